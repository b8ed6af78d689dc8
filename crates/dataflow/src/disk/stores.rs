//! The checkpoint stores of one database, in a coordinator or in a worker process.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::file::ChunkFile;
use super::store::Files;
use super::{CheckpointStore, SpillConfig};
use crate::Memory;

/// The folder with every table's chunks. Several checkpoints may name one.
const CHUNKS: &str = "chunks";

type Stores = HashMap<u64, Arc<CheckpointStore>>;

/// A directory with one store for each table, named by the table's id. There must be only one
/// `CheckpointStores` for a directory. All its methods block.
pub struct CheckpointStores {
    root: PathBuf,
    spill_config: SpillConfig,
    open: Mutex<Option<Stores>>,
}

impl CheckpointStores {
    /// The directory need not exist.
    pub fn new(root: PathBuf, memory: Arc<Memory>) -> Self {
        let spill_config =
            SpillConfig { memory, directory: root.join(CHUNKS), indexes: Arc::default() };
        Self { root, spill_config, open: Mutex::default() }
    }

    pub fn of(&self, table: u64) -> Arc<CheckpointStore> {
        let open = || self.store(table, &mut Files::default());
        Arc::clone(self.stores().entry(table).or_insert_with(open))
    }

    /// Deletes the files that no checkpoint names, unless that has been done. So does any other first use.
    pub fn remove_strays(&self) {
        drop(self.stores());
    }

    /// Deletes the state of each table that `keep` rejects. It is also told whether anyone still holds
    /// that table's store, and nobody can open one while it decides.
    pub fn retain(&self, keep: impl Fn(u64, bool) -> bool) {
        for table in self.tables().into_iter().filter(|table| !keep(*table, false)) {
            let mut stores = self.stores();
            if keep(table, stores.get(&table).is_some_and(|store| Arc::strong_count(store) > 1)) {
                continue;
            }
            stores.remove(&table).iter().for_each(|store| store.discard());
        }
    }

    /// The tables that have a directory.
    fn tables(&self) -> Vec<u64> {
        let entries = self.root.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    fn store(&self, table: u64, files: &mut Files) -> Arc<CheckpointStore> {
        let directory = self.root.join(table.to_string());
        Arc::new(CheckpointStore::open(directory, self.spill_config.clone(), files))
    }

    /// All are opened at once, since only all their checkpoints together say which files are needed.
    fn stores(&self) -> MappedMutexGuard<'_, Stores> {
        let open_all = || {
            let mut files = Files::default();
            let stores =
                self.tables().into_iter().map(|it| (it, self.store(it, &mut files))).collect();
            let entries = self.spill_config.directory.read_dir().into_iter().flatten().flatten();
            for path in entries.map(|entry| entry.path()) {
                if ChunkFile::name_of(&path).is_some_and(|name| !files.contains_key(&name)) {
                    drop(fs::remove_file(path));
                }
            }
            stores
        };
        MutexGuard::map(self.open.lock(), |open| open.get_or_insert_with(open_all))
    }
}
