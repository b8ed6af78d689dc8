//! The store: opening and closing, the source of timestamps, and the order of commits.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use imbl::OrdMap;
use parking_lot::Mutex;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep};

use crate::cache::Cache;
use crate::compact::{self, Compaction};
use crate::directory::Directory;
use crate::disk::{Disk, closed};
use crate::group_commit::{Commits, Durability, Queue};
use crate::history::History;
use crate::janitor::{self, Chore};
use crate::mark::Mark;
use crate::part::Parts;
use crate::{Commit, LogEntry, Snapshot, StoredColumn, TableId, TableWriter, database};

const LOCK_RETRY: Duration = Duration::from_millis(20);

/// object_store does its own work on tokio's blocking threads, so ours must never take them all.
const BLOCKING_JOBS: usize = 64;

/// By table id.
pub(crate) type Tables = OrdMap<u64, Arc<History>>;

#[derive(Clone)]
pub struct StoreOptions {
    /// Without one, the store lives in a temporary directory and syncs nothing.
    pub directory: Option<PathBuf>,
    /// The most that decoded columns may take.
    pub cache_bytes: usize,
    /// How long to wait for another process to let go of the directory.
    pub lock_timeout: Duration,
    /// How others who find the directory locked are told of us.
    pub holder: String,
    pub clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
}

/// Sizes that are no part of the format.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    pub batch_rows: usize,
    pub inline_bytes: usize,
    pub part_rows: usize,
    pub part_bytes: usize,
    /// Compaction is due after this many writes, or bytes that are inline, deleted or expired.
    pub backlog_writes: usize,
    pub backlog_bytes: u64,
}

impl Tuning {
    pub const STANDARD: Self = Self {
        batch_rows: 8192,
        inline_bytes: 512 << 10,
        part_rows: 128 << 10,
        part_bytes: 32 << 20,
        backlog_writes: 64,
        backlog_bytes: 16 << 20,
    };
}

/// An open database. Without `close`, it stays open while any snapshot, writer or stream lives.
#[derive(Clone)]
pub struct Store {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub parts: Parts,
    pub mark: Mark,
    pub tuning: Tuning,
    pub next_table_id: AtomicU64,
    pub next_row_id: AtomicU64,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    pub commits: Commits,
    /// Closed when the store is.
    jobs: Arc<Semaphore>,
    janitor: Mutex<Option<thread::JoinHandle<()>>>,
}

impl Store {
    /// Opens the database, or creates it.
    pub async fn open(options: StoreOptions) -> Result<Self> {
        // A write holds some four parts in memory, which a small limit has no room for.
        let part_bytes = (options.cache_bytes / 12).clamp(4 << 20, Tuning::STANDARD.part_bytes);
        Self::open_tuned(options, Tuning { part_bytes, ..Tuning::STANDARD }).await
    }

    pub(crate) async fn open_tuned(options: StoreOptions, tuning: Tuning) -> Result<Self> {
        let started = Instant::now();
        loop {
            let attempt = options.clone();
            match joined(spawn_blocking(move || Shared::open(attempt, tuning))).await {
                Err(error)
                    if error.kind() == ErrorKind::Locked
                        && started.elapsed() < options.lock_timeout =>
                {
                    sleep(LOCK_RETRY).await;
                }
                opened => return opened.map(|shared| Self { shared: Arc::new(shared) }),
            }
        }
    }

    /// Waits for the commits in flight, and releases the directory. Later calls are cancelled.
    pub async fn close(&self) -> Result<()> {
        let shared = self.shared.clone();
        let shut_down = move || {
            shared.shut_down();
            Ok(())
        };
        let flushed = self.shared.commits.queue.lock().push(&self.shared, None, || ());
        // A task of its own, so that it goes on if the future is dropped.
        joined(tokio::spawn(async move {
            flushed.wait().await.ok();
            joined(spawn_blocking(shut_down)).await
        }))
        .await
    }

    /// The database's directory, in which the caller may keep `stages/`.
    pub fn path(&self) -> Result<PathBuf> {
        self.shared.parts.disk.path()
    }

    pub fn last_commit(&self) -> Option<Timestamp> {
        self.shared.commits.durable.lock().last_commit
    }

    /// A timestamp after every commit so far, those that are only staged included, and before all later ones.
    pub fn data_timestamp(&self) -> Timestamp {
        self.shared.issue(&mut self.shared.commits.queue.lock())
    }

    /// All that is durable.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { shared: self.shared.clone(), tables: self.shared.tables() }
    }

    /// An id that nothing committed, before or after, has from another call.
    pub fn new_table_id(&self) -> TableId {
        TableId(self.shared.next_table_id.fetch_add(1, Ordering::Relaxed))
    }

    /// Ids that no row has had, for a writer that has to know them.
    pub fn new_row_ids(&self, count: usize) -> impl Iterator<Item = u128> + use<> {
        let first = self.shared.next_row_id.fetch_add(count as u64, Ordering::Relaxed);
        (first..first + count as u64).map(u128::from)
    }

    /// All catalog records, in the order of their keys. This blocks: it is meant for opening.
    pub fn records(&self) -> Result<Vec<(String, String)>> {
        self.shared.parts.disk.query(database::records)
    }

    /// The entries of one subject or of all, by `at` and then in the order of appending.
    pub async fn log(
        &self,
        log: &str,
        subject: Option<u64>,
        range: Range<Timestamp>,
    ) -> Result<Vec<LogEntry>> {
        let log = log.to_owned();
        let read = move |shared: &Shared| {
            shared.parts.disk.query(|connection| database::log(connection, &log, subject, range))
        };
        self.shared.blocking(read).await
    }

    /// The `at` of the log's oldest entry.
    pub async fn log_start(&self, log: &'static str) -> Result<Option<Timestamp>> {
        let read = move |shared: &Shared| {
            shared.parts.disk.query(|connection| database::log_start(connection, log))
        };
        self.shared.blocking(read).await
    }

    /// Waits until the parts that nothing refers to any longer are off the disk.
    pub async fn swept(&self) {
        self.shared.swept().await;
    }

    /// The table need not exist until the commit.
    pub fn writer(&self, table: TableId, columns: Vec<StoredColumn>) -> TableWriter {
        TableWriter::new(self.shared.clone(), table, columns)
    }

    /// Returns the commit's timestamp once it is durable. It goes on if the future is dropped.
    pub async fn commit(&self, commit: Commit) -> Result<Timestamp> {
        let (at, durability) = self.stage(commit, &Durability::reached(), |at, _| (at, || ()))?;
        durability.wait().await.map(|()| at)
    }

    /// Queues a commit, unless the one that it `rests_on` has failed. It blocks if it clones a table.
    ///
    /// `then` gets its timestamp and the tables as it leaves them. It gives a result, and what to do once
    /// the commit is durable.
    pub fn stage<T, F: FnOnce() + Send + 'static>(
        &self,
        commit: Commit,
        rests_on: &Durability,
        then: impl FnOnce(Timestamp, Snapshot) -> (T, F),
    ) -> Result<(T, Durability)> {
        self.shared.check_open()?;
        let mut queue = self.shared.commits.queue.lock();
        rests_on.check()?;
        let at = self.shared.issue(&mut queue);
        let mut tables = queue.tables.clone();
        let change = commit.apply(&self.shared, &mut tables, at)?;
        queue.tables = tables.clone();
        let (result, on_durable) = then(at, Snapshot { shared: self.shared.clone(), tables });
        Ok((result, queue.push(&self.shared, Some(change), on_durable)))
    }

    /// As `stage`, with nothing to write: `on_durable` takes its turn after the commits before it.
    pub fn follow(
        &self,
        rests_on: &Durability,
        on_durable: impl FnOnce() + Send + 'static,
    ) -> Result<Durability> {
        let mut queue = self.shared.commits.queue.lock();
        rests_on.check()?;
        if !queue.is_idle() {
            return Ok(queue.push(&self.shared, None, on_durable));
        }
        drop(queue);
        on_durable();
        Ok(Durability::reached())
    }

    /// Whether `compact` would be worth its cost. Cheap enough to ask after every commit.
    pub fn needs_compaction(&self, table: TableId, keep_from: Timestamp) -> bool {
        let is_due = |history: &Arc<_>| compact::is_due(history, keep_from, &self.shared.tuning);
        self.shared.check_open().is_ok() && self.shared.tables().get(&table.0).is_some_and(is_due)
    }

    /// Tidies a table's storage, and drops the history that no read from `keep_from` on needs.
    /// It makes no version, may run beside readers and writers, and ignores a dropped table.
    pub async fn compact(&self, table: TableId, keep_from: Timestamp) -> Result<()> {
        self.shared.check_open()?;
        let current = move |shared: &Shared| shared.tables().get(&table.0).cloned();
        let Some(lock) = current(&self.shared).map(|history| history.compacting.clone()) else {
            return Ok(());
        };
        let alone = lock.lock_owned().await;
        let prepare = move |shared: &Shared| {
            current(shared).map_or(Ok(None), |old| Compaction::prepare(shared, &old, keep_from))
        };
        if let Some(compaction) = self.shared.blocking(prepare).await? {
            let durability = {
                let mut queue = self.shared.commits.queue.lock();
                let change = compaction.apply(&mut queue.tables, table);
                queue.push(&self.shared, change, move || drop(alone))
            };
            durability.wait().await?;
        }
        self.shared.swept().await;
        Ok(())
    }
}

impl Shared {
    fn open(options: StoreOptions, tuning: Tuning) -> Result<Self> {
        let directory = Directory::lock(options.directory.as_deref(), &options.holder)?;
        let ((chores, to_do), mark) = (mpsc::channel(), Mark::new(&directory.path));
        let disk = Arc::new(Disk::open(directory, chores.clone())?);
        let cache = Arc::new(Cache::new(options.cache_bytes));
        let loaded = disk.query(|connection| database::load(connection, &chores))?;
        mark.check(loaded.counters.last_commit)?;
        disk.remove_orphans(|part| loaded.parts.contains_key(&part))?;
        let next_id = loaded.parts.keys().max().map_or(1, |last| last + 1).into();
        let last_commit = loaded.counters.last_commit;
        // Nothing may fail after this, or the janitor would take the dropped state for garbage.
        let janitor = janitor::start(disk.clone(), cache.clone(), to_do)?;
        Ok(Self {
            parts: Parts { disk, cache, chores, next_id, uncommitted: Arc::default() },
            mark,
            tuning,
            next_table_id: loaded.counters.next_table_id.into(),
            next_row_id: loaded.counters.next_row_id.into(),
            clock: options.clock,
            commits: Commits::new(loaded.tables, last_commit),
            jobs: Arc::new(Semaphore::new(BLOCKING_JOBS)),
            janitor: Mutex::new(Some(janitor)),
        })
    }

    fn shut_down(&self) {
        self.jobs.close();
        if let Some(janitor) = self.janitor.lock().take() {
            let _ = self.parts.chores.send(Chore::Stop);
            let _ = janitor.join();
        }
        self.parts.disk.close();
    }

    pub fn check_open(&self) -> Result<()> {
        if self.jobs.is_closed() { Err(closed()) } else { Ok(()) }
    }

    fn issue(&self, queue: &mut Queue) -> Timestamp {
        queue.last_issued = (self.clock)().max(queue.last_issued.plus(Duration::from_micros(1)));
        queue.last_issued
    }

    /// Those that are durable.
    pub fn tables(&self) -> Tables {
        self.commits.durable.lock().tables.clone()
    }

    /// Waits until the parts that were dropped so far are off the disk.
    pub async fn swept(&self) {
        let (report, done) = oneshot::channel();
        let _ = self.parts.chores.send(Chore::Report(report));
        let _ = done.await;
    }

    /// Starts `work` on a blocking thread.
    pub async fn start<T, F>(self: &Arc<Self>, work: F) -> Result<JoinHandle<Result<T>>>
    where
        T: Send + 'static,
        F: FnOnce(&Self) -> Result<T> + Send + 'static,
    {
        let permit = self.jobs.clone().acquire_owned().await.map_err(|_| closed())?;
        let shared = self.clone();
        Ok(spawn_blocking(move || {
            let _permit = permit;
            work(&shared)
        }))
    }

    pub async fn blocking<T, F>(self: &Arc<Self>, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Self) -> Result<T> + Send + 'static,
    {
        joined(self.start(work).await?).await
    }
}

impl Drop for Shared {
    /// The janitor must stop before the state lets go of its parts.
    fn drop(&mut self) {
        self.shut_down();
    }
}

/// The result of a task, which may have panicked.
pub async fn joined<T>(job: JoinHandle<Result<T>>) -> Result<T> {
    job.await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => Err(Error::from_panic(&*panic)),
        Err(_) => Err(closed()),
    })
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("last_commit", &self.last_commit()).finish_non_exhaustive()
    }
}
