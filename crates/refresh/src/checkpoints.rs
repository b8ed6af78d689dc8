//! When operator state is written to disk, and when its files are deleted.
//!
//! A table's state is saved a while after a refresh has changed it, and at a close. It is only a
//! cache, so nothing here fails a statement. `incremental` decides
//! whether a checkpoint can be used.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use snowmelt_catalog::Id;
use snowmelt_database::blocking;
use snowmelt_dataflow::{CheckpointStore, CheckpointStores, Memory};
use snowmelt_storage::joined;
use snowmelt_types::{Error, ErrorKind, Result};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use crate::incremental::Capture;
use crate::refresher::Refresher;

/// How often to look for work, while there is any to come.
const TICK: Duration = Duration::from_millis(500);

/// An empty file that says that the last process left no stray files.
const CLOSED: &str = "closed";

pub struct Checkpoints {
    root: PathBuf,
    /// A temporary database needs no checkpoints, though it may spill.
    pub is_durable: bool,
    stores: CheckpointStores,
    may_have_strays: AtomicBool,
    may_have_dropped: AtomicBool,
    wake: Notify,
    /// Held by a close, so that a second one does not release the database under it.
    closing: tokio::sync::Mutex<()>,
}

impl Checkpoints {
    pub fn new(directory: &Path, is_durable: bool, memory: Memory) -> Self {
        let root = directory.join("state");
        Self {
            may_have_strays: std::fs::remove_file(root.join(CLOSED)).is_err().into(),
            may_have_dropped: true.into(),
            stores: CheckpointStores::new(root.clone(), Arc::new(memory)),
            root,
            is_durable,
            wake: Notify::new(),
            closing: tokio::sync::Mutex::default(),
        }
    }

    pub fn note_unsaved(&self) {
        self.wake.notify_one();
    }

    pub fn note_dropped(&self) {
        self.may_have_dropped.store(true, SeqCst);
        self.wake.notify_one();
    }
}

/// Does `work` where it may block.
pub async fn with_checkpoint_store<T: Send + 'static>(
    refresher: &Arc<Refresher>,
    id: Id,
    work: impl FnOnce(Arc<CheckpointStore>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let refresher = refresher.clone();
    // A close waits for it, even if the caller is cancelled.
    joined(
        refresher.database.clone().spawn(async move {
            blocking(move || work(refresher.checkpoints.stores.of(id))).await
        }),
    )
    .await
}

/// Runs until the database closes.
pub async fn run(refresher: Arc<Refresher>) {
    let checkpoints = &refresher.checkpoints;
    loop {
        collect(&refresher).await;
        let unsaved = refresher.unsaved();
        for id in unsaved.iter().take_while(|_| !refresher.database.closing.is_cancelled()) {
            if let Some(snapshot) = refresher.snapshot_if_due(*id) {
                save(&refresher, *id, snapshot).await;
            }
        }
        let rest = async {
            if unsaved.is_empty() {
                checkpoints.wake.notified().await;
            }
            tokio::time::sleep(TICK).await;
        };
        if refresher.database.closing.run_until_cancelled(rest).await.is_none() {
            return;
        }
    }
}

/// Saves all that is unsaved. No refresh may be under way.
pub async fn close(refresher: &Arc<Refresher>) {
    let checkpoints = &refresher.checkpoints;
    let _only = checkpoints.closing.lock().await;
    // After an earlier close, the directory may be another process's.
    if !checkpoints.is_durable || refresher.database.store.path().is_err() {
        return;
    }
    for id in refresher.unsaved() {
        if let Some(snapshot) = refresher.last_snapshot(id) {
            save(refresher, id, snapshot).await;
        }
    }
    collect(refresher).await;
    // It fails if no table ever had state.
    drop(std::fs::write(checkpoints.root.join(CLOSED), ""));
}

async fn save(refresher: &Arc<Refresher>, id: Id, Capture { state, metadata }: Capture) {
    let began = Instant::now();
    let state = state.await;
    let write = move |store: Arc<CheckpointStore>| {
        // A merge may have found the last checkpoint damaged.
        if state.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unavailable) {
            store.discard();
        }
        store.write(&state?, serde_json::to_string(&metadata).map_err(Error::internal)?)
    };
    let saved = with_checkpoint_store(refresher, id, write).await;
    if let Err(error) = &saved {
        tracing::warn!(table = id, %error, "could not write a checkpoint");
    }
    refresher.note_checkpoint(id, began.elapsed(), saved.is_ok());
}

/// Deletes the state of the tables that are gone, and the files that a crash left.
async fn collect(refresher: &Arc<Refresher>) {
    if !refresher.checkpoints.may_have_dropped.swap(false, SeqCst) {
        return;
    }
    let refresher = refresher.clone();
    let collected = spawn_blocking(move || {
        let checkpoints = &refresher.checkpoints;
        let tables = refresher.database.state().catalog;
        let tables =
            tables.all().filter(|object| object.dynamic().is_some()).map(|object| object.id);
        refresher.pool.keep_only(tables.filter(|id| may_have_state(&refresher, *id)).collect());
        checkpoints.stores.retain(|id, _| may_have_state(&refresher, id));
        if checkpoints.may_have_strays.swap(false, SeqCst) {
            checkpoints.stores.remove_strays();
        }
    });
    collected.await.ok();
}

fn may_have_state(refresher: &Refresher, id: Id) -> bool {
    // A new table has a slot before it is in the catalog, so the catalog is read second.
    refresher.has_slot(id) || {
        let catalog = refresher.database.state().catalog;
        catalog.live(id).and_then(|it| it.dynamic()).is_some_and(|table| table.is_incremental)
    }
}
