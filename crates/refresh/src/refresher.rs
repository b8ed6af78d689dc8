//! What the engine holds in memory for dynamic tables. All of it can be made again.

use std::mem;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use snowmelt_catalog::{Catalog, Id};
use snowmelt_database::{CommitObserver, Database, Edit, State};
use snowmelt_dataflow::{Dataflow, Gauge, Pool, Profile};
use snowmelt_scheduler::Agenda;
use snowmelt_storage::TableId;
use snowmelt_types::{Result, Timestamp};
use tokio::sync::oneshot;

use crate::binding::Binding;
use crate::checkpoints::Checkpoints;
use crate::graph_history::record;
use crate::history::RefreshRecord;
use crate::idle_history::Streak;
use crate::incremental::{Capture, Running};
use crate::job::CustomRefresh;
use crate::lineage::Lineage;

/// A change of state waits this long to be saved, or this many times as long as the last save took.
const CHECKPOINT_DELAY: Duration = Duration::from_secs(5);
const CHECKPOINT_SPACING: u32 = 50;
const CHECKPOINT_RETRY: Duration = Duration::from_secs(300);

pub struct Refresher {
    pub custom: OnceLock<Box<dyn CustomRefresh>>,
    lineage: Mutex<Arc<Lineage>>,
    slots: Mutex<HashMap<Id, Slot>>,
    pub pool: Pool,
    pub checkpoints: Checkpoints,
    /// Last, so that it outlives the workers that write to its directory.
    pub database: Arc<Database>,
}

#[derive(Default)]
struct Slot {
    /// Ends with the last ticket in the queue.
    tail: Option<oneshot::Receiver<()>>,
    tickets: usize,
    last_tick: Option<Timestamp>,
    /// How long a refresh takes: the slowest lately.
    work: Duration,
    executing: Option<(Timestamp, RefreshRecord)>,
    kept: RetainedState,
    /// Of its newest dataflow, whether that is kept or at work.
    gauge: Gauge,
    profile: Option<Profile>,
    /// When `kept` is to be saved, if it has changed.
    checkpoint_due: Option<Instant>,
    checkpoint_took: Duration,
    /// Taken as a refresh ended, since a busy table is never found at rest.
    snapshot: Option<Capture>,
    streak: Streak,
}

impl Slot {
    fn schedule_checkpoint(&mut self) {
        let delay = CHECKPOINT_DELAY.max(self.checkpoint_took * CHECKPOINT_SPACING);
        self.checkpoint_due.get_or_insert_with(|| Instant::now() + delay);
    }

    fn is_checkpoint_due(&self) -> bool {
        self.checkpoint_due.is_some_and(|due| due <= Instant::now())
    }

    fn take_snapshot(&mut self, is_last: bool) {
        self.checkpoint_due = None;
        let snapshot = self.kept.running.as_ref().and_then(|running| running.snapshot(is_last));
        self.snapshot = snapshot.or(self.snapshot.take());
    }
}

/// What one refresh of a table leaves for the next.
#[derive(Default)]
pub struct RetainedState {
    pub binding: Option<Arc<Binding>>,
    pub running: Option<Running>,
}

impl CommitObserver for Refresher {
    fn before_commit(&self, edit: &mut Edit) -> Result<()> {
        record(self, edit)
    }

    /// Frees the state of dropped tables.
    fn objects_changed(&self, catalog: &Catalog) {
        self.slots.lock().retain(|id, slot| slot.tickets > 0 || catalog.live(*id).is_some());
        self.checkpoints.note_dropped();
    }
}

impl Refresher {
    pub fn new(database: Arc<Database>, pool: Pool, checkpoints: Checkpoints) -> Arc<Self> {
        let refresher = Arc::new(Self {
            custom: Default::default(),
            lineage: Mutex::default(),
            slots: Mutex::default(),
            pool,
            checkpoints,
            database,
        });
        refresher.database.observe(Arc::<Self>::downgrade(&refresher));
        refresher
    }

    pub fn lineage(&self, state: &State) -> Arc<Lineage> {
        let known = self.lineage.lock().clone();
        if known.catalog.has_same_objects(&state.catalog) {
            return known;
        }
        let lineage = Arc::new(Lineage::new(state, &known));
        *self.lineage.lock() = lineage.clone();
        lineage
    }

    pub fn clear(&self) {
        self.slots.lock().clear();
    }

    pub fn has_slot(&self, id: Id) -> bool {
        self.slots.lock().contains_key(&id)
    }

    /// The tables whose state is ahead of their checkpoints.
    pub fn unsaved(&self) -> Vec<Id> {
        let is_unsaved = |slot: &Slot| slot.checkpoint_due.is_some() || slot.snapshot.is_some();
        self.slots.lock().iter().filter(|(_, slot)| is_unsaved(slot)).map(|(id, _)| *id).collect()
    }

    pub fn snapshot_if_due(&self, id: Id) -> Option<Capture> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(&id)?;
        if slot.is_checkpoint_due() && slot.tickets == 0 {
            slot.take_snapshot(false);
        }
        slot.snapshot.take()
    }

    pub fn last_snapshot(&self, id: Id) -> Option<Capture> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(&id)?;
        slot.take_snapshot(true);
        slot.snapshot.take()
    }

    pub fn note_checkpoint(&self, id: Id, took: Duration, is_written: bool) {
        if let Some(slot) = self.slots.lock().get_mut(&id) {
            slot.checkpoint_took = took;
            if !is_written {
                // The cause is seldom gone in a few seconds, and each attempt is logged.
                slot.checkpoint_due = Some(Instant::now() + CHECKPOINT_RETRY);
            }
        }
    }

    pub fn agenda(&self, lineage: &Lineage, catalog: &Catalog, now: Timestamp) -> Agenda {
        let slots = self.slots.lock();
        lineage.graph.agenda(now, |id| {
            let slot = slots.get(&id);
            let refreshed = catalog.last_refresh(id).map(|last| last.data_timestamp);
            let failed = catalog.progress.get(&id).and_then(|progress| progress.failed_tick);
            let since = refreshed.max(failed).or_else(|| Some(catalog.get(id)?.created_on));
            snowmelt_scheduler::Activity {
                last_tick: since.max(slot.and_then(|slot| slot.last_tick)).unwrap_or(now),
                work: slot.map_or(Duration::ZERO, |slot| slot.work),
                is_refreshing: slot.is_some_and(|slot| slot.tickets > 0),
            }
        })
    }

    pub fn periods(&self, lineage: &Lineage) -> Vec<(Id, Duration)> {
        let slots = self.slots.lock();
        lineage.graph.periods(|id| slots.get(&id).map_or(Duration::ZERO, |slot| slot.work))
    }

    pub fn skip_tick(&self, id: Id, at: Timestamp) {
        self.slots.lock().entry(id).or_default().last_tick = Some(at);
    }

    pub fn with_streak<T>(&self, id: Id, work: impl FnOnce(&mut Streak) -> T) -> T {
        work(&mut self.slots.lock().entry(id).or_default().streak)
    }

    pub fn watch(&self, id: Id, dataflow: &Dataflow) {
        if let Some(slot) = self.slots.lock().get_mut(&id) {
            slot.gauge = dataflow.gauge();
            slot.profile = Some(dataflow.profile());
        }
    }

    /// Of the table's newest dataflow, if this process has started one.
    pub fn profile(&self, id: Id) -> Option<Profile> {
        self.slots.lock().get(&id)?.profile.clone()
    }

    pub fn state_bytes(&self, id: Id) -> u64 {
        self.slots.lock().get(&id).map_or(0, |slot| slot.gauge.level() as u64)
    }

    pub fn is_busy(&self) -> bool {
        self.slots.lock().values().any(|slot| slot.executing.is_some())
    }

    /// The refreshes under way, each with its table and data timestamp.
    pub fn executing(&self) -> Vec<(Id, Timestamp, RefreshRecord)> {
        let slots = self.slots.lock();
        let under_way = slots.iter().filter_map(|(id, slot)| Some((*id, slot.executing.clone()?)));
        under_way.map(|(id, (at, entry))| (id, at, entry)).collect()
    }
}

/// A place in a table's queue, which is given up when this is dropped.
pub struct Ticket {
    pub id: Id,
    refresher: Arc<Refresher>,
    previous: Option<oneshot::Receiver<()>>,
    _done: oneshot::Sender<()>,
}

impl Ticket {
    /// The caller has held the database's turn since it took the data timestamp.
    pub fn new(refresher: &Arc<Refresher>, id: Id, data_timestamp: Timestamp) -> Self {
        let (_done, tail) = oneshot::channel();
        let mut slots = refresher.slots.lock();
        let slot = slots.entry(id).or_default();
        slot.tickets += 1;
        slot.last_tick = Some(data_timestamp);
        Self { id, refresher: refresher.clone(), previous: slot.tail.replace(tail), _done }
    }

    /// Waits until the table is ours.
    pub async fn turn(&mut self) {
        if let Some(previous) = self.previous.take() {
            previous.await.ok();
        }
    }

    fn with_slot<T>(&self, work: impl FnOnce(&mut Slot) -> T) -> T {
        work(self.refresher.slots.lock().entry(self.id).or_default())
    }

    /// Until it is put back, a failure or a panic costs the table its operator state.
    pub fn take_kept(&self) -> RetainedState {
        self.with_slot(|slot| mem::take(&mut slot.kept))
    }

    /// Whatever `kept` has put out must have been committed.
    pub fn keep(&self, mut kept: RetainedState) {
        let version = || {
            let table = self.refresher.database.state().snapshot.table(TableId(self.id)).ok()?;
            Some(table.version_at(Timestamp::MAX))
        };
        let is_new = self.refresher.checkpoints.is_durable
            && kept.running.as_mut().is_some_and(|running| running.note_published(version));
        let is_first_change = self.with_slot(|slot| {
            slot.kept = kept;
            let is_first_change = is_new && slot.checkpoint_due.is_none();
            if is_first_change {
                slot.schedule_checkpoint();
            } else if slot.is_checkpoint_due() {
                slot.take_snapshot(false);
            }
            is_first_change
        });
        if is_first_change {
            self.refresher.checkpoints.note_unsaved();
        }
    }

    pub fn show_executing(&self, data_timestamp: Timestamp, entry: RefreshRecord) {
        self.with_slot(|slot| slot.executing = Some((data_timestamp, entry)));
    }

    /// A slow refresh counts at once, and fades over some twenty quicker ones.
    pub fn learn(&self, took: Duration) {
        self.with_slot(|slot| slot.work = took.max(slot.work * 7 / 8));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let is_live = self.refresher.database.state().catalog.live(self.id).is_some();
        let is_last = self.with_slot(|slot| {
            slot.executing = None;
            slot.tickets = slot.tickets.saturating_sub(1);
            slot.tickets == 0
        });
        if is_last && !is_live {
            self.refresher.slots.lock().remove(&self.id);
            self.refresher.checkpoints.note_dropped();
        }
    }
}
