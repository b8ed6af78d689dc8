use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use snowmelt_types::{Error as Cause, ErrorKind};

use super::error::{Error, Result};
use crate::objects::stage;
use crate::session::transfer::{PendingGet, PendingPut};

/// A PUT whose files the caller supplies. See
/// [`Session::leave_uploads_to_caller`](crate::Session::leave_uploads_to_caller).
#[derive(Clone, Debug)]
pub struct Upload(pub(super) Box<PendingPut>);

impl Upload {
    /// The files on this machine that the path of a PUT names.
    #[doc(hidden)]
    pub fn local_files(path: &Path) -> Result<Vec<PathBuf>> {
        stage::local_files(path).map_err(Error::new)
    }

    /// Whether PUT leaves a file that starts with these bytes as it is.
    #[doc(hidden)]
    pub fn is_compressed(start: &[u8]) -> bool {
        stage::compression_of(start).is_some()
    }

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
