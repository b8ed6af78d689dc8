//! One side of a join in memory, as DataFusion's operator holds it.
//!
//! That operator fixes the rows of its batches when a partition starts, and one wide value may be in every one of them.
//! So each prober has a few partitions of it, and moves on to the next, with fewer rows, on meeting wider ones.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, PartitionMode};
use futures::lock::Mutex;
use futures::stream::Peekable;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Batches, Join, Plan};
use crate::read::bounded::batch_size::{can_have_wide_rows, context_with, rows_of, widest_row};
use crate::read::source::SourceExec;

/// A stage ends at rows this many times as wide as it was sized for.
const TOLERANCE: usize = 8;
const STAGES: usize = 4;

/// A table has its own reservation, and so its operator needs none.
static UNCOUNTED: LazyLock<Arc<RuntimeEnv>> = LazyLock::new(Arc::default);

pub struct Table {
    operator: Plan,
    probes: Arc<SourceExec>,
    stages: usize,
    widest_row: usize,
    context: Arc<TaskContext>,
    _reserved: MemoryReservation,
}

impl Table {
    /// Only a hash join can hold its right side.
    pub fn new(
        join: &Join,
        side: JoinSide,
        batches: Vec<RecordBatch>,
        probers: usize,
        reserved: MemoryReservation,
    ) -> Result<Arc<Self>> {
        let is_swapped = side == JoinSide::Right;
        let schema = |is_right: bool| join.operator.children()[usize::from(is_right)].schema();
        let stages = if can_have_wide_rows(&schema(!is_swapped)) { STAGES } else { 1 };
        let widest_row = batches.iter().map(widest_row).max().unwrap_or(0);
        let held = SourceExec::empty(schema(is_swapped), 1);
        held.give(0, stream::iter(batches).map(Ok).boxed());
        let probes = SourceExec::empty(schema(!is_swapped), probers * stages);
        let operator = match join.operator.downcast_ref::<HashJoinExec>() {
            None => Arc::new(CrossJoinExec::new(held, probes.clone())),
            Some(hashed) => {
                let mut inputs: Vec<Plan> = vec![held, probes.clone()];
                inputs.rotate_left(is_swapped.into());
                let copy = hashed
                    .builder()
                    .reset_state()
                    .with_fetch(None)
                    .with_partition_mode(PartitionMode::CollectLeft);
                let copy = copy.with_new_children(inputs)?.build()?;
                if is_swapped {
                    copy.swap_inputs(PartitionMode::CollectLeft)?
                } else {
                    Arc::new(copy)
                }
            }
        };
        let context = join.context.clone();
        Ok(Arc::new(Self { operator, probes, stages, widest_row, context, _reserved: reserved }))
    }

    /// Every stage runs, even on no rows, since the last to end gives the held rows that had no match.
    pub fn probe(self: Arc<Self>, prober: usize, rows: Batches) -> Batches {
        let held = self.widest_row;
        let sized =
            rows.map(move |batch| (rows_of(held + batch.as_ref().map_or(0, widest_row)), batch));
        let rows = Arc::new(Mutex::new(Probe {
            batches: sized.boxed().peekable(),
            batch_rows: rows_of(held),
        }));
        let stages = stream::iter(0..self.stages)
            .then(move |stage| self.clone().stage(prober, stage, rows.clone()));
        stages.try_flatten().boxed()
    }

    async fn stage(
        self: Arc<Self>,
        prober: usize,
        stage: usize,
        probe: Arc<Mutex<Probe>>,
    ) -> Result<Batches> {
        let batch_rows =
            probe.lock().await.batch_rows.min(self.context.session_config().batch_size());
        let least = if stage + 1 < self.stages { batch_rows / TOLERANCE } else { 0 };
        let rows = stream::unfold(probe, move |probe| async move {
            let batch = probe.lock().await.next(least).await?;
            Some((batch, probe))
        });
        // A cross join's batches are as long as those that probe it.
        let most = if self.operator.is::<CrossJoinExec>() { batch_rows } else { usize::MAX };
        let pieces = rows.map_ok(move |batch| {
            let starts = (0..batch.num_rows()).step_by(most);
            stream::iter(starts.map(move |at| Ok(batch.slice(at, most.min(batch.num_rows() - at)))))
        });
        let partition = prober * self.stages + stage;
        self.probes.give(partition, pieces.try_flatten().boxed());
        let joined = self
            .operator
            .execute(partition, context_with(&self.context, batch_rows, UNCOUNTED.clone()))?;
        Ok(joined
            .inspect(move |_| {
                let _table = &self;
            })
            .boxed())
    }
}

/// The rows that are left to probe with.
struct Probe {
    /// Each with the size of a batch that it calls for.
    batches: Peekable<stream::BoxStream<'static, (usize, Result<RecordBatch>)>>,
    /// For the next stage.
    batch_rows: usize,
}

impl Probe {
    /// None also if the next batch calls for fewer rows than `least`.
    async fn next(&mut self, least: usize) -> Option<Result<RecordBatch>> {
        let (wanted, _) = Pin::new(&mut self.batches).peek().await?;
        if *wanted < least {
            self.batch_rows = *wanted;
            return None;
        }
        Some(self.batches.next().await?.1)
    }
}
