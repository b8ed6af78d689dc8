//! A hash join that spills, on top of DataFusion's, which does not.
//!
//! The build side is read first. If it fits, it becomes one [`Table`]. If not, both sides are dealt into
//! [buckets](buckets) by their keys, and joined a bucket at a time. A cross join cannot be dealt, and is here only to have
//! its batches sized.

mod buckets;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, JoinSide, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use snowmelt_types::Sizes;

use self::buckets::Bucket;
use self::table::Table;
use super::{Batches, Method, Plan, substitute};
use crate::memory::Budget;
use crate::read::bytes_of;
use crate::read::source::SourceExec;

/// What a hash table takes for each row, at worst.
const ENTRY_BYTES: usize = 40;
/// A table's rows become one batch, which cannot hold 2 GB of text.
const MOST_TABLE_BYTES: usize = 2000 << 20;

/// Any other operator stays as it is.
pub fn spilling_join(operator: Plan, budget: &Arc<Budget>) -> Plan {
    if !operator.is::<HashJoinExec>() && !operator.is::<CrossJoinExec>() {
        return operator;
    }
    let limit = operator.fetch();
    let join = substitute(operator, Spilling { budget: budget.clone(), shared: Mutex::default() });
    limit.into_iter().fold(join, |join, rows| Arc::new(LocalLimitExec::new(join, rows)))
}

type Building = Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>;

struct Spilling {
    budget: Arc<Budget>,
    /// A build side that all partitions probe, and how many have yet to start.
    shared: Mutex<Option<(Building, usize)>>,
}

enum Built {
    Whole(Arc<Table>),
    Dealt(Vec<Bucket>),
}

/// One run of a join.
#[derive(Clone)]
struct Join {
    operator: Plan,
    budget: Arc<Budget>,
    context: Arc<TaskContext>,
}

impl Method for Spilling {
    fn execute(
        &self,
        operator: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let join = Join { operator: operator.clone(), budget: self.budget.clone(), context };
        let start = |partition, probes| -> Result<Building> {
            let rows = operator.children()[0].execute(partition, join.context.clone())?.boxed();
            Ok(join.clone().build(rows, probes).map_ok(Arc::new).map_err(Arc::new).boxed().shared())
        };
        let building = match join.is_partitioned() {
            true => start(partition, 1)?,
            false => {
                let probes = operator.output_partitioning().partition_count();
                let mut shared = self.shared.lock();
                let (building, left) =
                    shared.take().map_or_else(|| start(0, probes).map(|it| (it, probes)), Ok)?;
                *shared = (left > 1).then(|| (building.clone(), left - 1));
                building
            }
        };
        let probing = async move {
            join.probe(&*building.await.map_err(DataFusionError::Shared)?, partition)
        };
        Ok(probing.try_flatten_stream().boxed())
    }

    fn anew(&self) -> Self {
        Self { budget: self.budget.clone(), shared: Mutex::default() }
    }
}

fn weight(rows: &RecordBatch) -> usize {
    bytes_of(rows) + ENTRY_BYTES * rows.num_rows()
}

/// Whether a table may grow by so much, in which case that is reserved.
fn fits(reserved: &MemoryReservation, bytes: usize) -> bool {
    reserved.size() + bytes <= MOST_TABLE_BYTES.min(Sizes::current().operator_bytes)
        && reserved.try_grow(bytes).is_ok()
}

impl Join {
    /// None for a join that cannot be done in parts.
    fn divisible(&self) -> Option<&HashJoinExec> {
        self.operator.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware)
    }

    fn is_partitioned(&self) -> bool {
        self.operator
            .downcast_ref::<HashJoinExec>()
            .is_some_and(|it| it.mode == PartitionMode::Partitioned)
    }

    fn reservation(&self, can_spill: bool) -> MemoryReservation {
        MemoryConsumer::new("join").with_can_spill(can_spill).register(self.context.memory_pool())
    }

    async fn build(self, mut rows: Batches, probes: usize) -> Result<Built> {
        let reserved = self.reservation(self.divisible().is_some());
        let mut batches = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            let bytes = weight(&batch);
            batches.push(batch);
            match self.divisible() {
                None => reserved.try_grow(bytes)?,
                Some(_) if fits(&reserved, bytes) => {}
                Some(join) => {
                    let release = move |batch: &RecordBatch| {
                        reserved.shrink(weight(batch).min(reserved.size()))
                    };
                    let all = stream::iter(batches).inspect(release).map(Ok).chain(rows).boxed();
                    return Ok(Built::Dealt(
                        buckets::deal(join, JoinSide::Left, all, 0, &self.budget).await?,
                    ));
                }
            }
        }
        Ok(Built::Whole(Table::new(&self, JoinSide::Left, batches, probes, reserved)?))
    }

    fn probe(self, built: &Built, partition: usize) -> Result<Batches> {
        let right = self.operator.children()[1].clone();
        let context = self.context.clone();
        let buckets = match built {
            Built::Whole(table) => {
                let own = if self.is_partitioned() { 0 } else { partition };
                return Ok(table.clone().probe(own, right.execute(partition, context)?.boxed()));
            }
            Built::Dealt(buckets) => buckets.clone(),
        };
        // Whether a build row has a match is known only to one who sees all the probing rows.
        let is_alone = self.is_partitioned() || buckets::is_row_by_row(&self, JoinSide::Right);
        let rows = match (is_alone, partition) {
            (true, _) => right.execute(partition, context.clone())?,
            (false, 0) => execute_stream(right, context.clone())?,
            (false, _) => return Ok(stream::empty().boxed()),
        };
        let (schema, order) = (self.operator.schema(), self.operator.output_ordering().cloned());
        let joined = buckets::join(self, buckets, rows.boxed(), 0);
        let Some(order) = order else { return Ok(joined) };
        let source = SourceExec::empty(schema, 1);
        source.give(0, joined);
        Ok(execute_stream(Arc::new(SortExec::new(order, source)), context)?.boxed())
    }
}
