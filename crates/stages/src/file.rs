//! One file of a stage, on this machine or in a bucket.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use futures::executor::block_on;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use md5::{Digest, Md5};
use object_store::path::Path as Key;
use snowmelt_database::blocking;
use snowmelt_database::read::file_url;
use snowmelt_formats::Contents;
use snowmelt_remote::Bucket;
use snowmelt_types::{Error, Result, Timestamp};
use xxhash_rust::xxh3::Xxh3;

use crate::failed;

#[derive(Clone, Debug)]
pub struct StagedFile {
    /// Within its place.
    pub path: String,
    pub name: String,
    pub key: String,
    pub name_in_bucket: String,
    pub(crate) home: Home,
    pub size: u64,
    pub modified: Timestamp,
    pub stamp: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Home {
    Local(PathBuf),
    Memory(Bytes),
    Object { bucket: Bucket, key: Key, e_tag: Option<String>, scratch: PathBuf },
}

/// An object's bytes, for a thread that may block.
struct Download {
    pieces: BoxStream<'static, Result<Bytes>>,
    piece: Bytes,
    fault: Arc<OnceLock<Error>>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() && self.fault.get().is_none() {
            match block_on(self.pieces.next()) {
                Some(Ok(piece)) => self.piece = piece,
                Some(Err(error)) => drop(self.fault.set(error)),
                None => return Ok(0),
            }
        }
        match self.fault.get() {
            Some(error) => Err(io::Error::other(error.clone())),
            None => (&mut self.piece).reader().read(buffer),
        }
    }
}

impl StagedFile {
    /// Rows that came with a request, and are to be read as a file is.
    pub fn in_memory(name: &str, bytes: Bytes, modified: Timestamp) -> Self {
        let [path, name, key, name_in_bucket, stamp] = [name; 5].map(String::from);
        Self {
            path,
            name,
            key,
            name_in_bucket,
            size: bytes.len() as u64,
            home: Home::Memory(bytes),
            modified,
            stamp,
        }
    }

    /// Blocks. If the store fails, that is the error, whatever `reader` made of it: it would take the file for damaged.
    pub fn read<T>(&self, reader: impl FnOnce(Contents) -> Result<T>) -> Result<T> {
        match &self.home {
            Home::Local(path) => {
                reader(File::open(path).map_err(|cause| failed("open", &self.name, cause))?.into())
            }
            Home::Memory(bytes) => reader(Contents::Stream {
                bytes: Box::new(bytes.clone().reader()),
                size: self.size,
                scratch: std::env::temp_dir(),
            }),
            Home::Object { bucket, key, e_tag, scratch } => {
                let fault = Arc::<OnceLock<_>>::default();
                let pieces = bucket.read(key.clone(), 0..self.size, e_tag.clone());
                let bytes =
                    Box::new(Download { pieces, piece: Bytes::new(), fault: fault.clone() });
                let outcome =
                    reader(Contents::Stream { bytes, size: self.size, scratch: scratch.clone() });
                fault.get().cloned().map_or(outcome, Err)
            }
        }
    }

    /// Some of its bytes, or fewer if it ends before they do.
    pub async fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let range = range.start.min(self.size)..range.end.min(self.size);
        match self.home.clone() {
            Home::Memory(bytes) => {
                Ok(bytes[range.start.min(range.end) as usize..range.end as usize].into())
            }
            Home::Object { bucket, key, e_tag, .. } => {
                bucket.read(key, range, e_tag).map_ok(Vec::from).try_concat().await
            }
            Home::Local(path) => {
                let read = move || {
                    let (mut file, mut bytes) = (File::open(&path)?, Vec::new());
                    file.seek(io::SeekFrom::Start(range.start))?;
                    file.take(range.end.saturating_sub(range.start))
                        .read_to_end(&mut bytes)
                        .map(|_| bytes)
                };
                let name = self.name.clone();
                blocking(move || read().map_err(|cause| failed("read", name, cause))).await
            }
        }
    }

    /// Where it really is.
    pub fn url(&self) -> String {
        match &self.home {
            Home::Local(path) => file_url(path),
            Home::Memory(_) | Home::Object { .. } => self.name.clone(),
        }
    }

    /// A store has summed an object's bytes already.
    fn e_tag(&self) -> Option<String> {
        self.stamp
            .split_once('-')
            .filter(|_| matches!(self.home, Home::Object { .. }))
            .map(|(_, tag)| tag.into())
    }

    /// Whether it is a named pipe or the like, which has no identity to remember.
    pub fn is_stream(&self) -> bool {
        self.stamp.is_empty()
    }

    /// Whether it has the time and the size of the file that had `stamp`, as its copy in a backup does.
    pub fn is_copy_of(&self, stamp: &str) -> bool {
        // A local stamp is `inode-time-size`, and an object's `size-etag`.
        let time_and_size = |stamp| str::split_once(stamp, '-').map(|(_, rest)| rest);
        time_and_size(&self.stamp) == time_and_size(stamp)
    }

    /// Whether it has the size and the time that it was listed with. An object that changes cannot be read on.
    pub fn is_unchanged(&self) -> bool {
        let time = |found: &std::fs::Metadata| found.modified().ok().map(Timestamp::from);
        let is_same = |found| time(&found) == Some(self.modified) && found.len() == self.size;
        match &self.home {
            Home::Local(path) => self.is_stream() || path.metadata().is_ok_and(is_same),
            Home::Memory(_) | Home::Object { .. } => true,
        }
    }

    pub async fn checksum(&self) -> Result<String> {
        if let Some(tag) = self.e_tag() {
            return Ok(tag);
        }
        let hash = self.digest(Xxh3::new(), Xxh3::update).await?;
        Ok(format!("{:032x}", hash.digest128()))
    }

    pub async fn md5(&self) -> Result<String> {
        if let Some(tag) = self.e_tag() {
            return Ok(tag);
        }
        let hash = self.digest(Md5::new(), |hash, bytes| hash.update(bytes)).await?;
        Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    async fn digest<H: Send + 'static>(&self, hash: H, add: fn(&mut H, &[u8])) -> Result<H> {
        let staged = self.clone();
        blocking(move || {
            staged.read(|contents| {
                digest(contents, hash, add).map_err(|cause| failed("read", &staged.name, cause))
            })
        })
        .await
    }

    /// A link can make a file from anywhere look staged, and that one is not ours to delete.
    pub fn check_removable(&self) -> Result<()> {
        let Home::Local(path) = &self.home else { return Ok(()) };
        let mut directories = path.ancestors().skip(1).take(self.path.matches('/').count());
        match directories.find(|directory| directory.is_symlink()) {
            Some(link) => Err(Error::invalid(format!(
                "'{}' lies behind the link '{}', and is not removed.",
                self.name,
                link.display()
            ))),
            None => Ok(()),
        }
    }

    /// Removes it, unless it has changed since it was listed.
    pub async fn purge(&self) -> Result<()> {
        let is_same = match &self.home {
            Home::Memory(_) | Home::Local(_) => self.is_unchanged(),
            Home::Object { bucket, key, e_tag, .. } => {
                bucket.head(key.clone()).await?.is_some_and(|now| now.e_tag == *e_tag)
            }
        };
        if is_same { self.remove().await } else { Ok(()) }
    }

    pub async fn remove(&self) -> Result<()> {
        self.check_removable()?;
        let path = match &self.home {
            Home::Local(path) => path,
            Home::Memory(_) => return Ok(()),
            Home::Object { bucket, key, .. } => return bucket.delete(key.clone()).await,
        };
        match tokio::fs::remove_file(path).await {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(failed("remove", &self.name, cause))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn digest<H>(
    mut bytes: impl Read,
    mut hash: H,
    add: fn(&mut H, &[u8]),
) -> io::Result<H> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match bytes.read(&mut buffer) {
            Ok(0) => return Ok(hash),
            Ok(length) => add(&mut hash, &buffer[..length]),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}
