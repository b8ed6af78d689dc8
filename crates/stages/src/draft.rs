//! Writing a file so that it appears whole, or not at all.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use futures::executor::block_on;
use object_store::path::Path as Key;
use snowmelt_remote::Bucket;
use snowmelt_types::{Error, Result};
use tempfile::TempPath;
use xxhash_rust::xxh3::Xxh3;

use crate::file::{StagedFile, digest};
use crate::{failed, sync_name};

/// A file that is written under a hidden name, so that nobody reads half of it. Its calls block.
pub struct AtomicFile {
    /// It is not held open, since a statement may have thousands.
    temporary: TempPath,
    target: PathBuf,
    /// Where it is sent, if it is not to stay on this machine.
    object: Option<(Bucket, Key)>,
}

impl AtomicFile {
    pub fn new(target: PathBuf) -> Result<Self> {
        let directory = target.parent().unwrap_or(Path::new("."));
        let temporary = std::fs::create_dir_all(directory).and_then(|()| {
            let create =
                |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
            tempfile::Builder::new().prefix(".draft-").make_in(directory, create)
        });
        let temporary = temporary.map_err(|cause| failed("create", target.display(), cause))?;
        Ok(Self { temporary: temporary.into_temp_path(), target, object: None })
    }

    pub(crate) fn for_bucket(bucket: Bucket, key: Key, scratch: &Path) -> Result<Self> {
        let draft = Self::new(scratch.join(key.filename().unwrap_or_default()))?;
        Ok(Self { object: Some((bucket, key)), ..draft })
    }

    pub fn file(&self) -> Result<File> {
        File::options()
            .read(true)
            .write(true)
            .open(&self.temporary)
            .map_err(|cause| self.unwritable(cause))
    }

    pub fn unwritable(&self, cause: io::Error) -> Error {
        failed("write", self.target.display(), cause)
    }

    /// Whether a staged file has the same bytes.
    pub fn equals(&self, other: &StagedFile) -> Result<bool> {
        let hash = |bytes| {
            let hash = digest(bytes, Xxh3::new(), Xxh3::update);
            hash.map(|hash| hash.digest128()).map_err(|cause| failed("read", &other.name, cause))
        };
        Ok(hash(self.file()?.into())? == other.read(hash)?)
    }

    /// Makes it durable under its own name, and gives its size.
    pub fn publish(self) -> Result<u64> {
        let mut file = self.file()?;
        if let Some((bucket, key)) = &self.object {
            let size = file.metadata().map_err(|cause| self.unwritable(cause))?.len();
            return block_on(bucket.upload(key.clone(), file, size)).map(|()| size);
        }
        let Self { temporary, target, .. } = self;
        let publish = || {
            let size = file.seek(io::SeekFrom::End(0))?;
            file.sync_all()?;
            temporary.persist(&target)?;
            Ok(size)
        };
        let size =
            publish().map_err(|cause: io::Error| failed("write", target.display(), cause))?;
        sync_name(&target).map(|()| size)
    }
}
