//! The bytes of a file that is to be read, from this machine or from another.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

pub enum Contents {
    File(File),
    Stream {
        bytes: Box<dyn Read + Send>,
        size: u64,
        /// A directory for a copy, where the format cannot be read in order.
        scratch: PathBuf,
    },
}

impl From<File> for Contents {
    fn from(file: File) -> Self {
        Self::File(file)
    }
}

impl Contents {
    pub(crate) fn size(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Stream { size, .. } => Ok(*size),
        }
    }

    /// A file that can be read at any place.
    pub fn into_file(self) -> io::Result<File> {
        match self {
            Self::File(file) => Ok(file),
            Self::Stream { mut bytes, scratch, .. } => {
                let mut copy =
                    io::BufWriter::with_capacity(1 << 20, tempfile::tempfile_in(scratch)?);
                io::copy(&mut bytes, &mut copy)?;
                Ok(copy.into_inner()?)
            }
        }
    }
}

impl Read for Contents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(buffer),
            Self::Stream { bytes, .. } => bytes.read(buffer),
        }
    }
}
