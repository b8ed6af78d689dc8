//! The database directory: its lock, its format version and the names of its files.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use snowmelt_types::{Error, ErrorKind, Result, sync_directory};
use tempfile::TempDir;

use crate::disk::{damaged, failed};

/// Each format only adds to the one before, so an older directory needs nothing but a new number.
pub const FORMAT_VERSION: u64 = 2;
const FORMAT_PREFIX: &str = "snowmelt format ";
const FORMAT_FILE: &str = "format";
const LOCK_FILE: &str = "lock";
pub(crate) const DATABASE_FILE: &str = "commits.sqlite";
pub(crate) const FILES: &str = "parts";

pub(crate) fn file_name(part: u64) -> String {
    format!("{part:016x}.parquet")
}

/// The part that a file belongs to. A file still being written has `#` and a number after its name.
fn part_of(name: &str) -> Option<u64> {
    let name = name.split('#').next()?;
    let part = u64::from_str_radix(name.get(..16)?, 16).ok()?;
    (name == file_name(part)).then_some(part)
}

/// A directory that this process holds, until this is dropped.
pub(crate) struct Directory {
    pub path: PathBuf,
    lock: File,
    temporary: Option<TempDir>,
}

impl Directory {
    /// Creates the directory if need be, and tries the lock once.
    pub fn lock(path: Option<&Path>, holder: &str) -> Result<Self> {
        let (path, temporary) = match path {
            Some(path) if path.as_os_str().is_empty() => {
                return Err(Error::invalid("The name of the database's directory is empty."));
            }
            Some(path) => (path.to_owned(), None),
            None => {
                let temporary = TempDir::with_prefix("snowmelt-")
                    .map_err(|cause| failed("create a temporary directory", cause))?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let cannot_open = |cause| failed(format!("open '{}'", path.display()), cause);
        fs::create_dir_all(&path).map_err(cannot_open)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK_FILE));
        let mut lock = lock.map_err(cannot_open)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(in_use(&path)),
            Err(TryLockError::Error(cause)) => return Err(cannot_open(cause)),
        }
        // The name is only a courtesy: a full disk must not keep anyone from opening it.
        let name = format!("{holder} (process {})\n", std::process::id());
        let _ = lock.set_len(0).and_then(|()| lock.write_all(name.as_bytes()));
        Ok(Self { path, lock, temporary })
    }

    pub fn is_durable(&self) -> bool {
        self.temporary.is_none()
    }

    /// The directory's format, if it has one. One that we cannot read is an error.
    pub fn check_format(&self) -> Result<Option<u64>> {
        let text = match fs::read_to_string(self.path.join(FORMAT_FILE)) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(failed("read the format file", cause)),
        };
        let line = text.lines().next().and_then(|line| line.strip_prefix(FORMAT_PREFIX));
        match line.and_then(|version| version.parse().ok()) {
            Some(known @ 1..=FORMAT_VERSION) => Ok(Some(known)),
            Some(newer) if newer > FORMAT_VERSION => {
                let message = format!(
                    "The database in '{}' has format version {newer}, and this release reads only \
                     up to format version {FORMAT_VERSION}.",
                    self.path.display()
                );
                Err(Error::new(ErrorKind::Unsupported, message)
                    .with_hint("Open it with a newer release of Snowmelt."))
            }
            _ => Err(damaged(FORMAT_FILE, "it names no format version")),
        }
    }

    /// The last step of creating a database, and the only one of upgrading it.
    pub fn write_format(&self) -> io::Result<()> {
        let sync = |path: &Path| if self.is_durable() { sync_directory(path) } else { Ok(()) };
        let draft = self.path.join(FORMAT_FILE).with_extension("new");
        fs::write(&draft, format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n"))?;
        if self.is_durable() {
            File::options().write(true).open(&draft)?.sync_all()?;
        }
        sync(&self.path)?;
        fs::rename(&draft, self.path.join(FORMAT_FILE))?;
        sync(&self.path)?;
        // The directory itself may be new. Its parent need not be ours to read.
        let _ = sync(&self.path.join(".."));
        Ok(())
    }

    /// The files that look like ours, each with its part.
    pub fn part_files(&self) -> io::Result<Vec<(u64, PathBuf)>> {
        fs::create_dir_all(self.path.join(FILES))?;
        let mut files = Vec::new();
        for entry in fs::read_dir(self.path.join(FILES))? {
            let entry = entry?;
            let part = entry.file_name().to_str().and_then(part_of);
            files.extend(part.map(|part| (part, entry.path())));
        }
        Ok(files)
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing alone would not release the lock while a forked child has the descriptor.
        let _ = self.lock.set_len(0);
        let _ = self.lock.unlock();
    }
}

fn in_use(path: &Path) -> Error {
    let holder = fs::read_to_string(path.join(LOCK_FILE)).unwrap_or_default();
    let holder = if holder.is_empty() { "another process" } else { holder.trim_end() };
    let message = format!("The database in '{}' is in use by {holder}.", path.display());
    Error::new(ErrorKind::Locked, message)
}
