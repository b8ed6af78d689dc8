use std::io::{Read, Write};

use snowmelt_types::{Error as Cause, ErrorKind};

use super::error::{Error, Result};
use crate::session::transfer::{PendingGet, PendingPut};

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

/// A GET whose files the caller is to deliver.
#[derive(Clone, Debug)]
pub struct Download(pub(super) PendingGet);

impl Download {
    /// Where the statement asks for them.
    pub fn directory(&self) -> &str {
        &self.0.directory
    }

    /// Of the files.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.files.iter().map(|(name, _)| name.as_str())
    }

    /// Blocks. It fails if the file has changed since the statement.
    pub fn copy(&self, index: usize, into: &mut impl Write) -> Result<()> {
        let changed = || {
            Cause::new(ErrorKind::NotFound, "The file has been replaced or removed since the GET.")
        };
        let (name, file) = self.0.files.get(index).ok_or_else(|| Error::new(changed()))?;
        let copied = file.read(|mut contents| {
            std::io::copy(&mut contents, into)
                .map_err(|cause| snowmelt_stages::failed("send", name, cause))
        });
        copied
            .and_then(|_| file.is_unchanged().then_some(()).ok_or_else(changed))
            .map_err(Error::new)
    }
}
