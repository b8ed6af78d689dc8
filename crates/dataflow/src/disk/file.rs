//! A file of encoded chunks. It only grows, so a range of it that was written stays as it is.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use arrow::buffer::Buffer;
use memmap2::{MmapOptions, MmapRaw};
use snowmelt_types::{Error, ErrorKind, Result};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::sizes;

/// Half of what Linux allows by default. With none left, the allocator would end the process.
const MOST_MAPPINGS: usize = 32_768;
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

pub(super) fn failed(verb: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    let message = format!("Cannot {verb} operator state in '{}': {cause}", path.display());
    Error::new(ErrorKind::Storage, message)
}

#[derive(Debug)]
pub struct ChunkFile {
    /// Random, so that a name never comes back with other contents.
    pub name: u64,
    path: PathBuf,
    /// How many checkpoints on disk name it.
    keepers: AtomicUsize,
    mapping: OnceLock<MmapRaw>,
}

impl ChunkFile {
    pub fn new(directory: &Path, name: u64) -> Arc<Self> {
        let path = directory.join(format!("{name:016x}.chunks"));
        Arc::new(Self { name, path, keepers: 0.into(), mapping: OnceLock::new() })
    }

    pub fn name_of(path: &Path) -> Option<u64> {
        u64::from_str_radix(path.file_name()?.to_str()?.strip_suffix(".chunks")?, 16).ok()
    }

    pub fn keep(&self) {
        self.keepers.fetch_add(1, SeqCst);
    }

    pub fn release(&self) {
        self.keepers.fetch_sub(1, SeqCst);
    }
}

impl Drop for ChunkFile {
    fn drop(&mut self) {
        if self.mapping.take().is_some() {
            MAPPINGS.fetch_sub(1, SeqCst);
        }
        if *self.keepers.get_mut() == 0 {
            drop(fs::remove_file(&self.path));
        }
    }
}

/// Where one chunk is stored.
#[derive(Debug)]
pub struct Extent {
    pub(super) file: Arc<ChunkFile>,
    pub(super) start: usize,
    pub(super) length: usize,
    pub(super) checksum: u64,
    /// Whether this process has written these bytes, or has checked them.
    pub(super) is_sound: AtomicBool,
}

impl Extent {
    /// Its bytes, which stay in the file.
    pub fn map(&self) -> Result<Buffer> {
        let mapped = self.verify().and_then(|()| self.view());
        mapped.map_err(|cause| failed("read", &self.file.path, cause))
    }

    /// Reads the file, since through a mapping a short file or a bad sector would be a signal.
    fn verify(&self) -> io::Result<()> {
        if self.is_sound.load(SeqCst) {
            return Ok(());
        }
        let mut file = File::open(&self.file.path)?;
        let mut hasher = Xxh3Default::new();
        file.seek(SeekFrom::Start(self.start as u64))?;
        let mut buffer = vec![0; self.length.min(64 << 10)];
        for start in (0..self.length).step_by(buffer.len()) {
            let length = buffer.len().min(self.length - start);
            file.read_exact(&mut buffer[..length])?;
            hasher.update(&buffer[..length]);
        }
        if hasher.digest() != self.checksum {
            return Err(io::Error::other("a chunk does not match its checksum"));
        }
        self.is_sound.store(true, SeqCst);
        Ok(())
    }

    #[expect(unsafe_code, reason = "Arrow has no safe view of a file that is still growing")]
    fn view(&self) -> io::Result<Buffer> {
        let end = self.start + self.length;
        let mapping = match self.file.mapping.get() {
            Some(mapping) => mapping,
            None if MAPPINGS.load(SeqCst) >= MOST_MAPPINGS => {
                return Err(io::Error::other("too many files are mapped; raise --memory-limit"));
            }
            None => {
                // One mapping covers all that the file may come to hold.
                let file = File::open(&self.file.path)?;
                let length = sizes().file_bytes.max(end);
                let mapping = MmapOptions::new().len(length).map_raw_read_only(&file)?;
                self.file.mapping.get_or_init(|| {
                    MAPPINGS.fetch_add(1, SeqCst);
                    mapping
                })
            }
        };
        let start = NonNull::new(mapping.as_ptr().wrapping_add(self.start).cast_mut());
        let start = start.filter(|_| end <= mapping.len()).ok_or(io::ErrorKind::UnexpectedEof)?;
        // SAFETY: The range is within the mapping, which the buffer's owner keeps. We have written or
        // read all of it, we never change it, and the database's lock keeps other processes away.
        Ok(unsafe { Buffer::from_custom_allocation(start, self.length, self.file.clone()) })
    }
}

/// Writes chunks side by side. They should die at about one time, as a file goes only with its last.
#[derive(Default)]
pub struct Appender {
    file: Weak<ChunkFile>,
    length: usize,
}

impl Appender {
    /// It holds no descriptor between calls, as there can be thousands of appenders.
    pub fn append(&mut self, directory: &Path, bytes: &[u8]) -> Result<Arc<Extent>> {
        // After a failure the file's length is unknown, so it is taken up again only on success.
        let current = std::mem::take(&mut self.file).upgrade();
        let (file, start) =
            match current.filter(|_| self.length + bytes.len() <= sizes().file_bytes) {
                Some(file) => (file, self.length),
                None => (ChunkFile::new(directory, rand::random()), 0),
            };
        let write = || {
            if start == 0 {
                fs::create_dir_all(directory)?;
            }
            File::options().append(true).create_new(start == 0).open(&file.path)?.write_all(bytes)
        };
        write().map_err(|cause| failed("write", directory, cause))?;
        *self = Self { file: Arc::downgrade(&file), length: start + bytes.len() };
        let length = bytes.len();
        let checksum = xxh3_64(bytes);
        Ok(Arc::new(Extent { file, start, length, checksum, is_sound: true.into() }))
    }
}
