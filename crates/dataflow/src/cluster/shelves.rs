//! A host's directory, with a shelf for each table of each database that it has served.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use snowmelt_types::{Error, ErrorKind, Result};

use crate::{Memory, Shelf};

pub struct Shelves {
    /// All within it is ours to delete, whatever directory the user named.
    root: PathBuf,
    memory: Arc<Memory>,
    open: Mutex<HashMap<PathBuf, Arc<Shelf>>>,
    _lock: File,
}

impl Shelves {
    pub fn open(directory: &Path, memory: Memory) -> Result<Self> {
        let (root, shown) = (directory.join("worker-state"), directory.display());
        let cannot =
            |cause| Error::new(ErrorKind::Storage, format!("Cannot use '{shown}': {cause}."));
        let lock = fs::create_dir_all(&root).and_then(|()| File::create(root.join("lock")));
        let lock = lock.map_err(cannot)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(cause) => cannot(cause),
            TryLockError::WouldBlock => {
                Error::new(ErrorKind::Locked, format!("'{shown}' is in use by another worker."))
            }
        })?;
        Ok(Self { root, memory: memory.into(), open: Mutex::default(), _lock: lock })
    }

    fn directory_of(&self, database: u64) -> PathBuf {
        self.root.join(format!("{database:016x}"))
    }

    pub fn of(&self, database: u64, table: u64) -> Arc<Shelf> {
        let open = |path: &PathBuf| Shelf::open(path.clone(), self.memory.clone()).into();
        let path = self.directory_of(database).join(table.to_string());
        Arc::clone(self.open.lock().entry(path).or_insert_with_key(open))
    }

    /// Deletes the state of a database's other tables, unless a dataflow still has its shelf.
    pub fn keep_only(&self, database: u64, tables: &BTreeSet<u64>) {
        let mut open = self.open.lock();
        for entry in self.directory_of(database).read_dir().into_iter().flatten().flatten() {
            let table = entry.file_name().to_str().and_then(|name| name.parse().ok());
            let is_used = open.get(&entry.path()).is_some_and(|shelf| Arc::strong_count(shelf) > 1);
            if is_used || table.is_none_or(|table| tables.contains(&table)) {
                continue;
            }
            open.remove(&entry.path());
            if let Err(error) = fs::remove_dir_all(entry.path()) {
                tracing::warn!(table, %error, "could not delete a checkpoint");
            }
        }
    }
}
