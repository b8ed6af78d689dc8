//! The open database: its published state, and the one way to change it.
//!
//! A reader takes a [`State`], in which the catalog and the tables are of the same moment. A writer
//! takes an [`Edit`], of which there is one at a time, changes its copy of the catalog, adds its
//! staged rows, and commits. The new state is published only when it is durable.
//!
//! This crate is internal; programs use `snowmelt`.

pub mod changes;
pub mod clock;
pub mod cluster_keys;
pub mod compaction;
mod edit;
pub mod locks;
pub mod memory;
pub mod output;
pub mod read;
pub mod reconcile;
pub mod reloads;
pub mod sequences;
pub mod threads;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow::array::TimestampMicrosecondArray;
use datafusion::execution::SessionState;
use parking_lot::Mutex;
use snowmelt_catalog::{Catalog, Id, Layout, SessionId, load_catalog};
use snowmelt_storage::{Durability, LogEntry, Snapshot, Store, TableId, TableWriter, joined};
use snowmelt_types::{ColumnType, ErrorKind, Result, Timestamp};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::clock::Clock;
use self::compaction::{Backlog, Pins};
use self::edit::{Head, Tip};
use self::locks::Locks;
use self::memory::Budget;
use self::reloads::Reloads;

pub use self::edit::{Edit, LogChange, Staged};

pub struct Database {
    pub store: Store,
    pub clock: Arc<Clock>,
    pub datafusion: SessionState,
    pub memory: Arc<Budget>,
    pub locks: Arc<Locks>,
    pub backlog: Backlog,
    pub pins: Pins,
    pub reloads: Reloads,
    pub closing: CancellationToken,
    /// Marked as changed after each commit.
    pub commits: watch::Sender<()>,
    observers: Mutex<Vec<Weak<dyn CommitObserver>>>,
    published: Mutex<Head>,
    /// The last commit of rows alone.
    staged: Mutex<Option<Staged>>,
    turn: Arc<tokio::sync::Mutex<Tip>>,
    /// Each background task holds a receiver.
    tasks: watch::Sender<()>,
}

#[derive(Clone)]
pub struct State {
    pub catalog: Catalog,
    pub snapshot: Snapshot,
    /// The snapshot holds exactly the commits up to this time.
    pub at: Timestamp,
}

impl State {
    pub fn seen_by(mut self, session: Option<SessionId>) -> Self {
        self.catalog.viewer = session;
        self
    }
}

/// A service that follows the catalog. The commit knows it by nothing else.
pub trait CommitObserver: Send + Sync {
    /// It may add to the edit, or fail it.
    fn before_commit(&self, _edit: &mut Edit) -> Result<()> {
        Ok(())
    }

    /// Called while the turn is still held, once readers can see objects that have changed.
    fn objects_changed(&self, catalog: &Catalog);

    /// Called after each commit, once readers can see it, with the tables whose rows it changed.
    fn committed(&self, _written: &BTreeSet<TableId>) {}
}

/// Whether the machines failed, and not the SQL. That suspends nothing, so that work goes on by itself
/// once the cause is gone.
pub fn is_outage(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Storage | ErrorKind::Unavailable)
}

impl Database {
    /// Stages rows of a table, with the time if it keeps that.
    pub fn writer(&self, table: TableId, layout: &Layout) -> TableWriter {
        match layout.row_time {
            Some(_) => {
                self.store.writer(table, layout.with_row_times().stored()).stamping(Arc::new(
                    TimestampMicrosecondArray::from_value(self.clock.now().0, 1)
                        .with_data_type(ColumnType::TIMESTAMP_LTZ.arrow()),
                ))
            }
            None => self.store.writer(table, layout.stored()),
        }
    }

    pub fn new(
        store: Store,
        clock: Arc<Clock>,
        datafusion: SessionState,
        memory: Arc<Budget>,
    ) -> Result<Arc<Self>> {
        let last_commit = store.last_commit();
        last_commit.map_or(Ok(()), |last| clock.resume_from(last))?;
        let catalog = load_catalog(store.records()?)?;
        let at = last_commit.unwrap_or(Timestamp::MIN);
        let head = Head::stored(State { catalog, snapshot: store.snapshot(), at });
        Ok(Arc::new(Self {
            datafusion,
            memory,
            locks: Arc::default(),
            backlog: Backlog::default(),
            pins: Pins::default(),
            reloads: Reloads::default(),
            closing: CancellationToken::new(),
            commits: watch::Sender::new(()),
            observers: Mutex::default(),
            staged: Mutex::default(),
            published: head.clone().into(),
            turn: Arc::new(Tip { head, durability: Durability::reached() }.into()),
            tasks: watch::Sender::new(()),
            store,
            clock,
        }))
    }

    pub fn observe(&self, observer: Weak<dyn CommitObserver>) {
        self.observers.lock().push(observer);
    }

    fn observers(&self) -> Vec<Arc<dyn CommitObserver>> {
        self.observers.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Cancels the work under way, and waits for all that `spawn` started.
    pub async fn stop_tasks(&self) {
        self.closing.cancel();
        self.tasks.closed().await;
    }

    /// Starts a task that `stop_tasks` waits for.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let running = self.tasks.subscribe();
        tokio::spawn(async move {
            let result = work.await;
            drop(running);
            result
        })
    }

    pub fn state(&self) -> State {
        self.published.lock().state.clone()
    }

    /// The state, with a time that follows every commit in it and precedes every other.
    pub async fn moment(self: &Arc<Self>) -> State {
        loop {
            let (state, durability) = {
                let edit = self.edit_ahead().await;
                (edit.moment(), edit.rests_on())
            };
            if durability.wait().await.is_ok() {
                return state;
            }
        }
    }

    /// Waits for the turn to change the database, and until all earlier edits are published.
    pub async fn edit(self: &Arc<Self>) -> Edit {
        let tip = self.turn.clone().lock_owned().await;
        tip.durability.wait().await.ok();
        Edit::new(self, tip)
    }

    /// As `edit`, on top of commits that may still be on their way to the disk, so that it can share their
    /// sync. Nothing that it sees may be told to anyone until [`Edit::rests_on`] is durable.
    pub async fn edit_ahead(self: &Arc<Self>) -> Edit {
        Edit::new(self, self.turn.clone().lock_owned().await)
    }

    /// The entries of a log, of one subject or of all, by their times. Those that are only published
    /// are among them, so that reading needs no room on the disk.
    pub async fn log(
        &self,
        name: &str,
        of: Option<Id>,
        range: Range<Timestamp>,
    ) -> Result<Vec<LogEntry>> {
        let wanted = |note: &LogChange| match note {
            LogChange::Append { log, subject, at, body }
                if *log == name && of.is_none_or(|id| id == *subject) && range.contains(at) =>
            {
                Some(LogEntry {
                    subject: *subject,
                    at: *at,
                    committed: Timestamp::MAX,
                    body: body.clone(),
                })
            }
            _ => None,
        };
        let mut unsaved = Vec::from_iter(self.published.lock().unsaved.iter().filter_map(wanted));
        let mut entries = self.store.log(name, of, range).await?;
        if !unsaved.is_empty() {
            // A commit may have stored them meanwhile.
            let stored: HashSet<_> =
                entries.iter().map(|it| (it.subject, it.at, &it.body)).collect();
            unsaved.retain(|it| !stored.contains(&(it.subject, it.at, &it.body)));
            entries.append(&mut unsaved);
            entries.sort_by_key(|entry| entry.at);
        }
        Ok(entries)
    }

    /// Makes durable what has only been published.
    pub async fn save(self: &Arc<Self>) -> Result<()> {
        self.save_beyond(0).await?;
        self.save_sequences().await
    }

    /// Makes sure that no sequence will give again what it has given.
    pub async fn save_sequences(self: &Arc<Self>) -> Result<()> {
        let sequence_values = self.published.lock().state.catalog.sequence_values.clone();
        if sequence_values.has_unsaved() {
            let edit = self.edit().await;
            if sequence_values.has_unsaved() {
                edit.commit().await?;
            }
        }
        Ok(())
    }

    /// Of one session, or of all.
    pub async fn remove_temporaries(self: &Arc<Self>, session: Option<SessionId>) -> Result<()> {
        let mut edit = self.edit().await;
        if edit.catalog.remove_temporaries(session) {
            edit.commit().await?;
        }
        Ok(())
    }

    /// Makes durable what has only been published, if that is more than this many changes to logs.
    pub async fn save_beyond(self: &Arc<Self>, notes: usize) -> Result<()> {
        if self.published.lock().unsaved.len() > notes {
            self.edit().await.commit().await?;
        }
        Ok(())
    }
}

/// Runs work that blocks on the disk.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work)).await
}
