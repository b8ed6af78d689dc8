use std::io::Read;

use super::error::{Error, Result};
use crate::session::pending_put::PendingPut;

/// A PUT whose files the caller supplies. See
/// [`Session::leave_uploads_to_caller`](crate::Session::leave_uploads_to_caller).
#[derive(Clone, Debug)]
pub struct Upload(pub(super) Box<PendingPut>);

impl Upload {
    /// The path in the statement, without `file://`. Its last part may hold `*` and `?`.
    pub fn path(&self) -> &str {
        self.0.path()
    }

    /// Whether the statement asks for the files to be compressed. That is left to the caller.
    pub fn compresses(&self) -> bool {
        self.0.put.compresses
    }

    /// Whether the statement has `OVERWRITE = TRUE`.
    pub fn overwrites(&self) -> bool {
        self.0.put.overwrites
    }

    /// Stages one file, and blocks until it is durable. Unless the statement overwrites, it fails
    /// with [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if other bytes have that name.
    pub fn store(&self, name: &str, contents: impl Read) -> Result<()> {
        self.0.store(name, contents).map_err(Error::new)
    }
}
