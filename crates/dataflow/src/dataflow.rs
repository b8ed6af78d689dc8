use std::mem;
use std::sync::Arc;

use arrow::array::{RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use snowmelt_types::{ColumnType, Error, ErrorKind, RaiseOnDrop, Result, Timestamp, used_bytes};
use tokio::sync::Semaphore;

use crate::changes::Changes;
use crate::cluster::{Prefilters, Recipe};
use crate::data::{DiffColumn, Gauge, Rows, Run, batch_size};
use crate::disk::CheckpointStore;
use crate::errors::Errors;
use crate::plan::Plan;
use crate::pool::{Pool, Workers};
use crate::profile::{Counters, Profile};
use crate::render::{Blueprint, Inlet, SavedArrangements, Version};
use crate::sizes;
use crate::worker::{Command, reply};

/// Bounds the memory that wide rows take on their way in.
const PARCEL_BYTES: usize = 8 << 20;

/// A running plan. Feed it its sources' changes, and `finish` to learn how its result changed.
///
/// After an `Err`, or a call that was cancelled, it must be dropped.
pub struct Dataflow {
    id: u64,
    workers: Workers,
    plan: Arc<Plan>,
    gauge: Gauge,
    profile: Profile,
    interrupt: RaiseOnDrop,
    /// Rows not yet sent. They go out in large parcels, to each worker in turn.
    waiting: Vec<(Inlet, Rows)>,
    waiting_rows: usize,
    waiting_bytes: usize,
    next_worker: usize,
    permits: Vec<Arc<Semaphore>>,
    errors: Errors,
    /// Output that errors kept from being published.
    withheld: Vec<Run>,
    /// Whether all that was fed has been reported.
    is_settled: bool,
    clock: Option<i64>,
    /// Of each input, as far as they have been named in this refresh.
    versions: Vec<Option<Version>>,
    prefilters: Prefilters,
}

/// How a refresh ended.
pub enum Outcome {
    /// The result's net change since the last `Changed`.
    Changed(Changes),
    /// Some rows fail with this error. The dataflow goes on, and recovers when they go.
    Failed(Error),
}

/// The contents of a dataflow's arrangements, which are all of its state.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct SavedState {
    pub(crate) plan: u128,
    pub(crate) workers: Vec<SavedArrangements>,
    /// In place of `workers`: the name under which each process of a cluster has saved its share.
    pub(crate) in_cluster: Option<u64>,
    pub(crate) clock: Option<i64>,
    /// Those that an empty input holds back.
    pub(crate) errors: Errors,
    /// For the dataflow that goes on from here.
    #[serde(skip)]
    pub(crate) gauge: Gauge,
}

impl SavedState {
    pub fn is_of(&self, plan: &Plan) -> bool {
        self.plan == plan.fingerprint()
    }
}

/// Arrangements keep no types, so a decimal of another scale would come out as another number.
fn check_types(rows: &Rows, expected: Option<&[DataType]>) -> Result<()> {
    let found: Vec<_> = rows.columns.iter().map(|column| column.data_type().clone()).collect();
    match expected {
        Some(expected) if expected == found => Ok(()),
        Some(expected) => {
            let list = |types: &[DataType]| Vec::from_iter(types.iter().map(DataType::to_string));
            let found = list(&found).join(", ");
            let expected = list(expected).join(", ");
            Err(Error::internal(format!("a dataflow was fed ({found}) in place of ({expected})")))
        }
        None => Err(Error::internal("a dataflow was fed a source that it does not read")),
    }
}

impl Dataflow {
    /// A dataflow whose sources are empty, and which has not yet reported any result.
    /// Without a store to spill to, its memory has no limit.
    pub async fn start(
        pool: &Pool,
        plan: Arc<Plan>,
        recipe: Recipe,
        store: Option<&CheckpointStore>,
    ) -> Result<Self> {
        let gauge = store.map(CheckpointStore::gauge).unwrap_or_default();
        let mut dataflow = Self::new(pool, Arc::clone(&plan), gauge).await?;
        dataflow.install(recipe, Vec::new(), None).await?;
        for (input, rows) in plan.constants() {
            dataflow.push(Inlet::Input(input), Rows::new(rows, 1)).await?;
        }
        Ok(dataflow)
    }

    /// A dataflow that goes on where the saved one stood.
    pub async fn restore(
        pool: &Pool,
        plan: Arc<Plan>,
        recipe: Recipe,
        saved: SavedState,
    ) -> Result<Self> {
        let is_of_plan = saved.is_of(&plan);
        let mut dataflow = Self::new(pool, plan, saved.gauge).await?;
        let fits = match &dataflow.workers {
            Workers::Local(threads) => saved.workers.len() == threads.count,
            Workers::Remote(_) => saved.in_cluster.is_some(),
        };
        if !is_of_plan || !fits {
            return Err(Error::invalid(
                "The state was saved by another plan or number of workers.",
            ));
        }
        dataflow.clock = saved.clock;
        dataflow.errors = saved.errors;
        dataflow.install(recipe, saved.workers, saved.in_cluster).await?;
        Ok(dataflow)
    }

    async fn new(pool: &Pool, plan: Arc<Plan>, gauge: Gauge) -> Result<Self> {
        const PARCELS_IN_FLIGHT: usize = 2;
        let workers = pool.workers().await?;
        Ok(Self {
            id: pool.new_dataflow_id(),
            permits: (0..workers.size())
                .map(|_| Arc::new(Semaphore::new(PARCELS_IN_FLIGHT)))
                .collect(),
            workers,
            profile: Profile::new(Arc::clone(&plan)),
            plan,
            gauge,
            interrupt: RaiseOnDrop::default(),
            waiting: Vec::new(),
            waiting_rows: 0,
            waiting_bytes: 0,
            next_worker: 0,
            errors: Errors::default(),
            withheld: Vec::new(),
            is_settled: true,
            clock: None,
            versions: Vec::new(),
            prefilters: Prefilters::default(),
        })
    }

    async fn install(
        &mut self,
        recipe: Recipe,
        saved: Vec<SavedArrangements>,
        in_cluster: Option<u64>,
    ) -> Result<()> {
        match &self.workers {
            Workers::Local(threads) => {
                let plan = Arc::clone(&self.plan);
                let gauge = self.gauge.clone();
                let interrupt = self.interrupt.0.clone();
                let blueprint = Blueprint { plan, gauge, interrupt, is_prefiltered: false };
                threads.install(self.id, &blueprint, saved);
            }
            Workers::Remote(links) => {
                self.prefilters = Prefilters::new(&self.plan)?;
                let plan = self.plan.fingerprint();
                links.install(self.id, recipe, plan, in_cluster, &self.gauge).await?;
            }
        }
        self.advance().await.map(drop)
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// False once the workers have stopped.
    pub fn is_alive(&self) -> bool {
        self.workers.is_running()
    }

    /// Shows the bytes of state held, even while the dataflow works.
    pub fn gauge(&self) -> Gauge {
        self.gauge.clone()
    }

    pub fn profile(&self) -> Profile {
        self.profile.clone()
    }

    /// The most bytes of state held at once since the last call.
    pub fn take_peak_bytes(&self) -> usize {
        self.gauge.take_peak()
    }

    /// Inserts (1) or deletes (-1) rows of the source that [`Plan::sources`] gives this number.
    pub async fn feed(&mut self, source: usize, rows: &RecordBatch, weight: i64) -> Result<()> {
        let rows = Rows::new(rows, weight);
        check_types(&rows, self.plan.input_types(source))?;
        if weight == 0 {
            return Ok(());
        }
        let rows = self.prefilters.apply(source, rows)?;
        self.push(Inlet::Input(source), rows).await
    }

    /// Says what a source's rows are once this refresh has been fed. Dataflows that give the same version
    /// of a table share their indexes of it, so it must also differ whenever a column's name does.
    pub fn name_version(&mut self, source: usize, version: Version) {
        self.versions.resize(self.plan.input_count(), None);
        self.versions[source] = Some(version);
    }

    /// Gives the time that clock functions show. Until it is first given, no row meets a condition
    /// on them. If it goes back over rows that have aged out, the refresh fails as if state were lost.
    pub async fn set_clock(&mut self, now: Timestamp) -> Result<()> {
        let Some(input) = self.plan.clock() else { return Ok(()) };
        for (time, weight) in [(self.clock.replace(now.0), -1), (Some(now.0), 1)] {
            let Some(time) = time else { continue };
            let time = TimestampMicrosecondArray::from(vec![time]);
            let time = Arc::new(time.with_data_type(ColumnType::TIMESTAMP_LTZ.arrow()));
            let rows =
                Rows { columns: vec![time], diffs: vec![DiffColumn::Constant(weight)], len: 1 };
            self.push(Inlet::Input(input), rows).await?;
        }
        Ok(())
    }

    /// Says that these rows, with the row id last, are published already, so that a new dataflow
    /// reports only how its result differs from them.
    pub async fn already_published(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut rows = Rows::new(rows, -1);
        let id = rows.columns.pop();
        rows.columns.splice(..0, id);
        check_types(&rows, Some(self.plan.output_types()))?;
        self.push(Inlet::Output, rows).await
    }

    async fn push(&mut self, inlet: Inlet, rows: Rows) -> Result<()> {
        self.is_settled &= rows.len == 0;
        let bytes = used_bytes(&rows.columns);
        let size = batch_size(bytes, rows.len) / 2 + 1;
        for start in (0..rows.len).step_by(size) {
            let slice = rows.slice(start..rows.len.min(start + size));
            self.waiting_rows += slice.len;
            self.waiting_bytes += bytes / rows.len * slice.len;
            self.waiting.push((inlet, slice));
            if self.waiting_rows >= 2 * sizes().step_rows || self.waiting_bytes >= PARCEL_BYTES {
                let worker = self.next_worker;
                self.next_worker = (worker + 1) % self.workers.size();
                let permit = Arc::clone(&self.permits[worker]).acquire_owned().await;
                let permit = permit.ok().filter(|_| self.workers.is_running());
                let permit = Some(Box::new(permit.ok_or_else(|| self.workers.lost())?) as _);
                let batches = mem::take(&mut self.waiting);
                (self.waiting_rows, self.waiting_bytes) = (0, 0);
                self.workers.send(worker, self.id, Command::Feed { batches, permit });
            }
        }
        Ok(())
    }

    /// Ends the refresh.
    pub async fn finish(&mut self) -> Result<Outcome> {
        for chunk in mem::take(&mut self.withheld).into_iter().flat_map(Run::into_chunks) {
            self.push(Inlet::Output, chunk.to_rows(self.plan.output_types())?).await?;
        }
        let (output, mut counters) = self.advance().await?;
        let versions = mem::take(&mut self.versions);
        if self.plan.has_state() {
            self.workers.send_to_all(self.id, || Command::Settle(versions.clone()));
            // A new dataflow's copy of a shared index is to be gone before its state is looked at.
            if self.profile.refreshes() == 0 {
                self.advance().await?;
            }
        }
        counters.push(self.prefilters.take_counters(&self.plan));
        self.profile.add_refresh(&counters);
        let error = self.errors.first(&self.plan);
        self.is_settled = error.is_none();
        Ok(match error {
            Some(error) => {
                self.withheld = output;
                Outcome::Failed(error.clone())
            }
            None => Outcome::Changed(Changes::new(output, self.plan.output_types())),
        })
    }

    async fn advance(&mut self) -> Result<(Vec<Run>, Vec<Vec<Counters>>)> {
        let waiting = mem::take(&mut self.waiting);
        let workers = self.workers.size();
        (self.waiting_rows, self.waiting_bytes) = (0, 0);
        let replies = (0..workers).map(|worker| {
            let share = |(inlet, rows): &(Inlet, Rows)| {
                let range = rows.len * worker / workers..rows.len * (worker + 1) / workers;
                (!range.is_empty()).then(|| (*inlet, rows.slice(range)))
            };
            let batches = waiting.iter().filter_map(share).collect();
            self.workers.send(worker, self.id, Command::Feed { batches, permit: None });
            let (reply, receiver) = reply();
            self.workers.send(worker, self.id, Command::Advance(reply));
            receiver
        });
        let replies = try_join_all(replies.collect::<Vec<_>>()).await;
        let mut replies = replies.map_err(|_| self.workers.lost())?;
        let mut output = Vec::new();
        let mut counters = Vec::new();
        // A worker that lost a file drops rows, which may break an invariant on another.
        let is_cause = |error: &Error| error.kind() == ErrorKind::Storage;
        replies.sort_by_key(|reply| !reply.as_ref().is_err_and(is_cause));
        for reply in replies {
            let (run, tally) = reply?;
            output.push(run);
            self.errors.absorb(tally.errors);
            counters.push(tally.counters);
        }
        Ok((output, counters))
    }

    /// Whether the last refresh ended in [`Outcome::Changed`], and no other has begun.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Has the workers finish the merges that are overdue, before a last `save`. They do nothing else
    /// meanwhile.
    pub fn shorten(&self) {
        self.workers.send_to_all(self.id, || Command::Shorten);
    }

    /// The state as of this call, which must be settled. It copies no rows. The processes of a
    /// cluster write theirs to their own disks meanwhile.
    pub fn save(&self) -> BoxFuture<'static, Result<SavedState>> {
        if !self.is_settled {
            let problem = "A dataflow can be saved only after a successful refresh.";
            return std::future::ready(Err(Error::invalid(problem))).boxed();
        }
        let workers = self.workers.clone();
        let plan = Arc::clone(&self.plan);
        let clock = self.clock;
        let errors = self.errors.to_save(&plan);
        let state =
            move || SavedState { plan: plan.fingerprint(), clock, errors, ..SavedState::default() };
        if let Workers::Remote(links) = &self.workers {
            let saved = links.save(self.id);
            return async move { Ok(SavedState { in_cluster: Some(saved.await?), ..state() }) }
                .boxed();
        }
        let replies = Vec::from_iter((0..workers.size()).map(|worker| {
            let (reply, receiver) = reply();
            workers.send(worker, self.id, Command::Save(reply));
            receiver
        }));
        async move {
            let workers = try_join_all(replies).await.map_err(|_| workers.lost())?;
            Ok(SavedState { workers: workers.into_iter().collect::<Result<_>>()?, ..state() })
        }
        .boxed()
    }
}

impl Drop for Dataflow {
    fn drop(&mut self) {
        self.workers.send_to_all(self.id, || Command::Drop);
    }
}
