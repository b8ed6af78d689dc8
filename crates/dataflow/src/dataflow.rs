use std::mem;
use std::sync::Arc;

use arrow::array::{RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use futures::future::try_join_all;
use snowmelt_types::{ColumnType, Error, ErrorKind, Result, Timestamp};
use tokio::sync::{Semaphore, oneshot};

use crate::changes::Changes;
use crate::data::{Gauge, Lane, Rows, Run, batch_size};
use crate::disk::Shelf;
use crate::health::Errors;
use crate::plan::Plan;
use crate::pool::{Crew, Pool};
use crate::render::{Inlet, STEP_ROWS, SavedShare};
use crate::worker::Command;

/// Bounds the memory that wide rows take on their way in.
const PARCEL_BYTES: usize = 8 << 20;

/// A running plan. Feed it its sources' changes, and `finish` to learn how its result changed.
///
/// After an `Err`, or a call that was cancelled, it must be dropped.
pub struct Dataflow {
    id: u64,
    crew: Arc<Crew>,
    plan: Arc<Plan>,
    gauge: Gauge,
    /// Rows not yet sent. They go out in large parcels, to each worker in turn.
    waiting: Vec<(Inlet, Rows)>,
    waiting_rows: usize,
    waiting_bytes: usize,
    next_worker: usize,
    room: Vec<Arc<Semaphore>>,
    errors: Errors,
    /// Output that errors kept from being published.
    withheld: Vec<Run>,
    /// Whether all that was fed has been reported.
    is_settled: bool,
    clock: Option<i64>,
}

/// How a refresh ended.
pub enum Outcome {
    /// The result's net change since the last `Changed`.
    Changed(Changes),
    /// Some rows fail with this error. The dataflow goes on, and recovers when they go.
    Failed(Error),
}

/// The contents of a dataflow's arrangements, which are all of its state.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct SavedState {
    pub(crate) plan: u128,
    pub(crate) workers: Vec<SavedShare>,
    pub(crate) clock: Option<i64>,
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
            Err(Error::internal(format!("a dataflow was fed {found:?} in place of {expected:?}")))
        }
        None => Err(Error::internal("a dataflow was fed a source that it does not read")),
    }
}

impl Dataflow {
    /// A dataflow whose sources are empty, and which has not yet reported any result.
    /// Without a shelf to spill to, its memory has no limit.
    pub async fn start(pool: &Pool, plan: Arc<Plan>, shelf: Option<&Shelf>) -> Result<Self> {
        let gauge = shelf.map(Shelf::gauge).unwrap_or_default();
        let mut dataflow =
            Self::install(pool.crew()?, Arc::clone(&plan), Vec::new(), gauge).await?;
        for (input, rows) in plan.constants() {
            dataflow.push(Inlet::Input(input), Rows::new(rows, 1)).await?;
        }
        Ok(dataflow)
    }

    /// A dataflow that goes on where the saved one stood.
    pub async fn restore(pool: &Pool, plan: Arc<Plan>, saved: SavedState) -> Result<Self> {
        let crew = pool.crew()?;
        if !saved.is_of(&plan) || saved.workers.len() != crew.size {
            return Err(Error::invalid(
                "The state was saved by another plan or number of workers.",
            ));
        }
        let mut dataflow = Self::install(crew, plan, saved.workers, saved.gauge).await?;
        dataflow.clock = saved.clock;
        Ok(dataflow)
    }

    async fn install(
        crew: Arc<Crew>,
        plan: Arc<Plan>,
        mut saved: Vec<SavedShare>,
        gauge: Gauge,
    ) -> Result<Self> {
        const PARCELS_IN_FLIGHT: usize = 2;
        let id = crew.install(|worker| Command::Install {
            plan: Arc::clone(&plan),
            saved: saved.get_mut(worker).map(mem::take).unwrap_or_default(),
            gauge: gauge.clone(),
        });
        let mut dataflow = Self {
            id,
            room: (0..crew.size).map(|_| Arc::new(Semaphore::new(PARCELS_IN_FLIGHT))).collect(),
            crew,
            plan,
            gauge,
            waiting: Vec::new(),
            waiting_rows: 0,
            waiting_bytes: 0,
            next_worker: 0,
            errors: Errors::default(),
            withheld: Vec::new(),
            is_settled: true,
            clock: None,
        };
        dataflow.advance().await?;
        Ok(dataflow)
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// False once the workers have stopped.
    pub fn is_alive(&self) -> bool {
        self.crew.is_running()
    }

    /// Shows the bytes of state held, even while the dataflow works.
    pub fn gauge(&self) -> Gauge {
        self.gauge.clone()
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
        self.push(Inlet::Input(source), rows).await
    }

    /// Gives the time that clock functions show. Until it is first given, no row meets a condition
    /// on them.
    pub async fn set_clock(&mut self, now: Timestamp) -> Result<()> {
        let Some(input) = self.plan.clock() else { return Ok(()) };
        for (time, weight) in [(self.clock.replace(now.0), -1), (Some(now.0), 1)] {
            let Some(time) = time else { continue };
            let time = TimestampMicrosecondArray::from(vec![time]);
            let time = Arc::new(time.with_data_type(ColumnType::TIMESTAMP_LTZ.arrow()));
            let rows = Rows { columns: vec![time], lanes: vec![Lane::Constant(weight)], len: 1 };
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
        let bytes = rows.columns.iter().map(|column| column.to_data().get_slice_memory_size());
        let bytes = bytes.sum::<Result<usize, _>>()?;
        let size = batch_size(bytes, rows.len) / 2 + 1;
        for start in (0..rows.len).step_by(size) {
            let slice = rows.slice(start..rows.len.min(start + size));
            self.waiting_rows += slice.len;
            self.waiting_bytes += bytes / rows.len * slice.len;
            self.waiting.push((inlet, slice));
            if self.waiting_rows >= 2 * STEP_ROWS || self.waiting_bytes >= PARCEL_BYTES {
                let worker = self.next_worker;
                self.next_worker = (worker + 1) % self.crew.size;
                let permit = Arc::clone(&self.room[worker]).acquire_owned().await;
                let permit = Some(permit.map_err(|_| self.crew.lost())?);
                let batches = mem::take(&mut self.waiting);
                (self.waiting_rows, self.waiting_bytes) = (0, 0);
                self.crew.send(worker, self.id, Command::Feed { batches, permit });
            }
        }
        Ok(())
    }

    /// Ends the refresh.
    pub async fn finish(&mut self) -> Result<Outcome> {
        for chunk in mem::take(&mut self.withheld).into_iter().flat_map(Run::into_chunks) {
            self.push(Inlet::Output, chunk.to_rows(self.plan.output_types())?).await?;
        }
        let output = self.advance().await?;
        self.is_settled = self.errors.first().is_none();
        Ok(match self.errors.first() {
            Some(error) => {
                self.withheld = output;
                Outcome::Failed(error.clone())
            }
            None => Outcome::Changed(Changes::new(output, self.plan.output_types())),
        })
    }

    async fn advance(&mut self) -> Result<Vec<Run>> {
        let (waiting, workers) = (mem::take(&mut self.waiting), self.crew.size);
        (self.waiting_rows, self.waiting_bytes) = (0, 0);
        let replies = (0..workers).map(|worker| {
            let share = |(inlet, rows): &(Inlet, Rows)| {
                let range = rows.len * worker / workers..rows.len * (worker + 1) / workers;
                (!range.is_empty()).then(|| (*inlet, rows.slice(range)))
            };
            let batches = waiting.iter().filter_map(share).collect();
            self.crew.send(worker, self.id, Command::Feed { batches, permit: None });
            let (reply, receiver) = oneshot::channel();
            self.crew.send(worker, self.id, Command::Advance(reply));
            receiver
        });
        let replies = try_join_all(replies.collect::<Vec<_>>()).await;
        let (mut replies, mut output) = (replies.map_err(|_| self.crew.lost())?, Vec::new());
        // A worker that lost a file drops rows, which may break an invariant on another.
        let is_cause = |error: &Error| error.kind() == ErrorKind::Storage;
        replies.sort_by_key(|reply| !reply.as_ref().is_err_and(is_cause));
        for reply in replies {
            let (run, errors) = reply?;
            output.push(run);
            self.errors.absorb(errors);
        }
        Ok(output)
    }

    /// Whether the last refresh ended in [`Outcome::Changed`], and no other has begun.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Has the workers finish the merges that are overdue, before a last `save`. They do nothing else
    /// meanwhile.
    pub fn shorten(&self) {
        (0..self.crew.size).for_each(|worker| self.crew.send(worker, self.id, Command::Shorten));
    }

    /// The state as of this call, which must be settled. It copies no rows.
    pub fn save(&self) -> impl Future<Output = Result<SavedState>> + use<> {
        let ask = |worker| {
            let (reply, receiver) = oneshot::channel();
            self.crew.send(worker, self.id, Command::Save(reply));
            receiver
        };
        let replies = self.is_settled.then(|| Vec::from_iter((0..self.crew.size).map(ask)));
        let (crew, plan, clock) = (Arc::clone(&self.crew), Arc::clone(&self.plan), self.clock);
        async move {
            let replies = replies.ok_or_else(|| {
                Error::invalid("A dataflow can be saved only after a successful refresh.")
            })?;
            let workers = try_join_all(replies).await.map_err(|_| crew.lost())?;
            let workers = workers.into_iter().collect::<Result<_>>()?;
            Ok(SavedState { plan: plan.fingerprint(), workers, clock, gauge: Gauge::default() })
        }
    }
}

impl Drop for Dataflow {
    fn drop(&mut self) {
        (0..self.crew.size).for_each(|worker| self.crew.send(worker, self.id, Command::Drop));
    }
}
