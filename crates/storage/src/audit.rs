//! Goes through all that the disk holds, to verify it or to copy it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use rusqlite::Connection;
use snowmelt_types::{Error, Result, sync_directory};

use crate::directory::{DATABASE_FILE, Directory, FILES, file_name};
use crate::disk::{damaged, failed, sqlite_cause};
use crate::part::Part;
use crate::store::Shared;
use crate::{Snapshot, Store, database};

/// The parts that the tables named at one moment. It keeps them on the disk.
pub struct Inventory {
    snapshot: Snapshot,
    parts: Vec<Arc<Part>>,
}

impl Store {
    /// Fails if SQLite's file is damaged. Commits wait while that is read.
    pub async fn inventory(&self) -> Result<Inventory> {
        self.take_stock(check_structure).await
    }

    /// Writes the database, as of one commit, into an empty directory. Commits wait while SQLite's
    /// file is copied, but not for the parts. A damaged part fails it.
    pub async fn copy_to(&self, path: PathBuf) -> Result<()> {
        let directory = Arc::new(Directory::lock(Some(&path), "a backup")?);
        let log = path.join(DATABASE_FILE);
        let inventory = self.take_stock(move |shared| {
            // What fails after this is the fault of the target.
            check_structure(shared)?;
            let copy = |from: &Connection| database::copy(from, &log).map_err(|e| sqlite_cause(&e));
            shared.parts.disk.query(|from| Ok(copy(from)))?.map_err(|e| unwritable(&log, e))?;
            File::open(&log).and_then(|log| log.sync_all()).map_err(|cause| unwritable(&log, cause))
        });
        let Inventory { snapshot, parts } = inventory.await?;
        let files = path.join(FILES);
        fs::create_dir(&files).map_err(|cause| unwritable(&files, cause))?;
        for part in parts {
            let target = files.join(file_name(part.id));
            snapshot.shared.blocking(move |shared| copy(shared, &part, &target)).await?;
        }
        let finish = move |_: &Shared| {
            let synced = sync_directory(&files);
            synced.and_then(|()| directory.write_format()).map_err(|cause| unwritable(&path, cause))
        };
        snapshot.shared.blocking(finish).await
    }

    /// Does `work` and lists the parts, with no commit in between.
    async fn take_stock(
        &self,
        work: impl FnOnce(&Shared) -> Result<()> + Send + 'static,
    ) -> Result<Inventory> {
        let store = self.clone();
        self.shared
            .blocking(move |shared| {
                let _writing = shared.commits.writing.lock();
                work(shared)?;
                Ok(Inventory {
                    snapshot: store.snapshot(),
                    parts: shared.parts.disk.query(named_parts)?,
                })
            })
            .await
    }
}

impl Inventory {
    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    /// Reads and decodes every part. Gives an error for each that is damaged.
    pub async fn verify(&self) -> Result<Vec<Error>> {
        let mut faults = Vec::new();
        for part in self.parts.iter().cloned() {
            let slots = Vec::from_iter(0..=part.description.columns.len());
            let decode = move |shared: &Shared| Ok(shared.parts.decode(&part, &slots).err());
            faults.extend(self.snapshot.shared.blocking(decode).await?);
        }
        Ok(faults)
    }
}

fn check_structure(shared: &Shared) -> Result<()> {
    let faults = shared.parts.disk.query(database::faults)?;
    if faults.is_empty() { Ok(()) } else { Err(damaged(DATABASE_FILE, faults.join("; "))) }
}

/// Copies of the store's own, whose end no janitor hears of.
fn named_parts(connection: &Connection) -> rusqlite::Result<Vec<Arc<Part>>> {
    let loaded = database::load(connection, &mpsc::channel().0)?;
    let mut parts = Vec::from_iter(loaded.parts.into_values());
    parts.retain(|part| Arc::strong_count(part) > 1);
    parts.sort_by_key(|part| part.id);
    Ok(parts)
}

fn copy(shared: &Shared, part: &Part, target: &Path) -> Result<()> {
    if part.is_inline() {
        return shared.parts.decode(part, &[]).map(drop);
    }
    let extents = &part.description.extents;
    let ranges = Vec::from_iter(extents.iter().map(|extent| extent.start..extent.end));
    let pieces = shared.parts.disk.read_file(part.id, &ranges)?;
    for (extent, bytes) in extents.iter().zip(&pieces) {
        let name = || format!("{FILES}/{}", file_name(part.id));
        extent.verify(bytes).map_err(|cause| damaged(name(), cause))?;
    }
    let write = || {
        let mut file = File::create_new(target)?;
        pieces.iter().try_for_each(|bytes| file.write_all(bytes))?;
        file.sync_all()
    };
    write().map_err(|cause| unwritable(target, cause))
}

fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Error {
    failed(format!("write '{}'", path.display()), cause)
}
