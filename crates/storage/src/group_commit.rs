//! Group commit: the commits that are ready together share one SQLite transaction, and so one sync.
//!
//! A commit is first *staged*: it is applied in memory, on top of those staged before it, and joins a
//! queue. One thread at a time writes all that has queued up. Only then do readers see it.
//!
//! The invariant: commits become durable in the order in which they were staged. If a group fails, so does
//! all that was staged after it, since that may rest on its rows.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use snowmelt_types::{Error, Result, Timestamp};
use tokio::sync::SetOnce;

use crate::StagedWrite;
use crate::database::{Counters, Edit};
use crate::history::History;
use crate::store::{Shared, Tables};

/// Tells how something that was staged has ended.
#[derive(Clone, Debug)]
pub struct Durability(Arc<SetOnce<Result<()>>>);

impl Durability {
    /// Of what is on the disk already.
    pub fn reached() -> Self {
        Self(Arc::new(SetOnce::new_with(Some(Ok(())))))
    }

    pub async fn wait(&self) -> Result<()> {
        self.0.wait().await.clone()
    }

    pub fn is_pending(&self) -> bool {
        !self.0.initialized()
    }

    /// Fails if it is known by now that it will never be durable.
    pub fn check(&self) -> Result<()> {
        self.0.get().cloned().unwrap_or(Ok(()))
    }

    fn settle(&self, outcome: Result<()>) {
        self.0.set(outcome).ok();
    }
}

/// What a commit or a compaction does to the disk.
pub(crate) struct Change {
    /// A compaction has none.
    pub at: Option<Timestamp>,
    pub writes: Vec<StagedWrite>,
    pub save: Box<Save>,
}

type Save = dyn FnOnce(&mut Edit) -> rusqlite::Result<()> + Send;

struct Entry {
    change: Option<Change>,
    on_durable: Box<dyn FnOnce() + Send>,
    durability: Durability,
}

pub(crate) struct Queue {
    /// With all that is staged.
    pub tables: Tables,
    pub last_issued: Timestamp,
    waiting: Vec<Entry>,
    is_being_written: bool,
}

/// What readers see.
pub(crate) struct Durable {
    pub tables: Tables,
    pub last_commit: Option<Timestamp>,
}

pub(crate) struct Commits {
    pub queue: Mutex<Queue>,
    pub durable: Mutex<Durable>,
    /// Held while a group is written and shown. Whoever holds it finds the disk equal to `durable`.
    pub writing: Mutex<()>,
}

impl Commits {
    pub fn new(tables: Tables, last_commit: Option<Timestamp>) -> Self {
        let last_issued = last_commit.unwrap_or(Timestamp::MIN);
        let queue =
            Queue { tables: tables.clone(), last_issued, waiting: vec![], is_being_written: false };
        Self {
            queue: queue.into(),
            durable: Durable { tables, last_commit }.into(),
            writing: Mutex::default(),
        }
    }
}

impl Queue {
    pub fn is_idle(&self) -> bool {
        !self.is_being_written
    }

    /// `on_durable` is called in the queue's order, before anyone who waits is told.
    pub fn push(
        &mut self,
        shared: &Arc<Shared>,
        change: Option<Change>,
        on_durable: impl FnOnce() + Send + 'static,
    ) -> Durability {
        let durability = Durability(Arc::default());
        let on_durable = Box::new(on_durable);
        self.waiting.push(Entry { change, on_durable, durability: durability.clone() });
        if !mem::replace(&mut self.is_being_written, true) {
            let shared = shared.clone();
            tokio::task::spawn_blocking(move || write_all(shared));
        }
        durability
    }
}

fn write_all(shared: Arc<Shared>) {
    let mut durable: Vec<Durability> = Vec::new();
    loop {
        let mut queue = shared.commits.queue.lock();
        let group = mem::take(&mut queue.waiting);
        let tables = queue.tables.clone();
        queue.is_being_written = !group.is_empty();
        drop(queue);
        if group.is_empty() {
            break;
        }
        durable.drain(..).for_each(|it| it.settle(Ok(())));
        durable = write_group(&shared, group, tables);
    }
    // Whoever is told next may drop the store, and expects that to release the directory.
    drop(shared);
    durable.iter().for_each(|it| it.settle(Ok(())));
}

/// Gives those to tell of its success.
fn write_group(shared: &Shared, mut group: Vec<Entry>, tables: Tables) -> Vec<Durability> {
    let _writing = shared.commits.writing.lock();
    let changes = Vec::from_iter(group.iter_mut().filter_map(|entry| entry.change.take()));
    let writes = Vec::from_iter(changes.iter().flat_map(|change| change.writes.clone()));
    let saved = catch_unwind(AssertUnwindSafe(|| save(shared, changes, tables)));
    if let Err(error) = saved.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) {
        fail(shared, group, writes, &error);
        return Vec::new();
    }
    let show = |Entry { on_durable, durability, .. }| {
        // The commit stands, and the queue must go on. The panic has been logged.
        drop(catch_unwind(AssertUnwindSafe(on_durable)));
        durability
    };
    group.into_iter().map(show).collect()
}

fn save(shared: &Shared, changes: Vec<Change>, tables: Tables) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let last_commit = changes.iter().filter_map(|change| change.at).next_back();
    Edit::run(&shared.parts.disk, |edit| {
        changes.into_iter().try_for_each(|change| (change.save)(edit))?;
        last_commit.map_or(Ok(()), |last_commit| {
            edit.put_counters(&Counters {
                last_commit: Some(last_commit),
                next_table_id: shared.next_table_id.load(Ordering::Relaxed),
                next_row_id: shared.next_row_id.load(Ordering::Relaxed),
            })
        })
    })?;
    last_commit.into_iter().for_each(|at| shared.mark.set(at));
    let mut durable = shared.commits.durable.lock();
    durable.last_commit = last_commit.or(durable.last_commit);
    let old = mem::replace(&mut durable.tables, tables);
    // Dropping a long history takes a while, and readers need not wait for it.
    drop(durable);
    drop(old);
    Ok(())
}

/// Takes back all that is staged.
fn fail(shared: &Shared, mut group: Vec<Entry>, mut writes: Vec<StagedWrite>, error: &Error) {
    let mut queue = shared.commits.queue.lock();
    group.append(&mut queue.waiting);
    writes.extend(group.iter().flat_map(|entry| &entry.change).flat_map(|it| it.writes.clone()));
    let mut durable = shared.commits.durable.lock();
    for write in &writes {
        write.set_committed(false);
        // Another version will bear the number of the one that failed.
        if let Some(history) = durable.tables.get_mut(&write.table().0) {
            *history = Arc::new(History { resolved: Arc::default(), ..History::clone(history) });
        }
    }
    queue.tables = durable.tables.clone();
    // Under the lock, so that nothing is staged on top of them unawares.
    group.iter().for_each(|entry| entry.durability.settle(Err(error.clone())));
    drop((queue, durable));
}
