//! Lets any query be cancelled. DataFusion yields only at a plan's leaves, and a join, a window or a
//! costly function can run for hours between two reads of them.
//!
//! So plans run on threads of their own, which leaves the caller's runtime free to cancel them, and
//! within an [`Interrupt`]. A join that puts out rows is made to yield between batches. One whose filter
//! rejects them all never returns to its caller, so the filter itself checks the interrupt.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Once};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use snowmelt_functions::to_datafusion;
use snowmelt_sql::bind::map_join_filter;
use snowmelt_types::{Interrupt, RaiseOnDrop, Sizes};
use tokio::time::timeout;

use super::bounded::spilling_join;
use super::planner::estimated_rows;
use super::range_join::RangeJoinExec;
use super::unneeded::drop_unneeded_errors;
use crate::memory::Budget;
use crate::threads::query_threads;

struct InheritInterrupts;

type Erased = Box<dyn Any + Send>;

impl JoinSetTracer for InheritInterrupts {
    fn trace_future(&self, task: BoxFuture<'static, Erased>) -> BoxFuture<'static, Erased> {
        match Interrupt::current() {
            Some(interrupt) => Box::pin(interrupt.around(task)),
            None => task,
        }
    }

    fn trace_block(
        &self,
        work: Box<dyn FnOnce() -> Erased + Send>,
    ) -> Box<dyn FnOnce() -> Erased + Send> {
        work
    }
}

/// A query whose reader is away for so long keeps no other from starting.
const STALL: Duration = Duration::from_secs(1);

/// Makes each join spill, yield between batches, and check the interrupt in its filter.
pub fn stoppable_joins(
    plan: Arc<dyn ExecutionPlan>,
    memory: &Arc<Budget>,
) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_up(|node| {
        if !(node.is::<HashJoinExec>()
            || node.is::<NestedLoopJoinExec>()
            || node.is::<CrossJoinExec>()
            || node.is::<RangeJoinExec>())
        {
            return Ok(Transformed::no(node));
        }
        let join =
            map_join_filter(node, |filter| Ok(Arc::new(Stoppable { filter: filter.clone() })))?;
        let join = spilling_join(drop_unneeded_errors(join.data)?, memory);
        Ok(Transformed::yes(Arc::new(CooperativeExec::new(join)) as _))
    })
    .data()
}

fn is_large(plan: &dyn ExecutionPlan) -> bool {
    match &plan.children()[..] {
        [] => estimated_rows(plan) >= Some(Sizes::PRODUCTION.partition_rows),
        children => children.iter().any(|child| is_large(child.as_ref())),
    }
}

/// Runs a plan until it ends, or the stream is dropped.
pub fn execute(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    memory: Arc<Budget>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    static TRACER: Once = Once::new();
    // If the program has a tracer of its own, a query's further tasks stop only where they yield.
    TRACER.call_once(|| drop(set_join_set_tracer(&InheritInterrupts)));
    let threads = query_threads().map_err(to_datafusion)?;
    let mut relay = RecordBatchReceiverStream::builder(plan.schema(), 1);
    let sender = relay.tx();
    let forward = async move {
        let mut ticket = if is_large(&*plan) { Some(memory.admission.enter().await) } else { None };
        let mut batches = execute_stream(plan, context)?;
        while let Some(batch) = batches.next().await {
            let has_failed = batch.is_err();
            let room = match timeout(STALL, sender.reserve()).await {
                Ok(room) => room,
                Err(_) => {
                    drop(ticket.take());
                    sender.reserve().await
                }
            };
            if room.map(|room| room.send(batch)).is_err() || has_failed {
                break;
            }
        }
        Ok(())
    };
    let guard = RaiseOnDrop::default();
    relay.spawn_on(guard.0.clone().around(forward), threads);
    let hold_guard = move |_: &Result<RecordBatch>| {
        let _guard = &guard;
    };
    Ok(relay.build().inspect(hold_guard).boxed())
}

#[derive(Debug)]
struct Stoppable {
    filter: Arc<dyn PhysicalExpr>,
}

impl PartialEq for Stoppable {
    fn eq(&self, other: &Self) -> bool {
        self.filter.eq(&other.filter)
    }
}

impl Eq for Stoppable {}

impl Hash for Stoppable {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.filter.hash(state);
    }
}

impl fmt::Display for Stoppable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.filter.fmt(f)
    }
}

impl PhysicalExpr for Stoppable {
    fn data_type(&self, input: &Schema) -> Result<DataType> {
        self.filter.data_type(input)
    }

    fn nullable(&self, input: &Schema) -> Result<bool> {
        self.filter.nullable(input)
    }

    fn evaluate(&self, pairs: &RecordBatch) -> Result<ColumnarValue> {
        Interrupt::check().map_err(to_datafusion)?;
        self.filter.evaluate(pairs)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.filter]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { filter: children.remove(0) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.filter.fmt_sql(f)
    }
}
