//! From a bound plan to one that can run.
//!
//! One of DataFusion's rules cannot be stopped halfway. So a planner owns all that it needs, and can be
//! left behind on a thread of its own by a statement that is cancelled.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, StatisticsArgs, StatisticsContext,
};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use futures::{StreamExt, TryStreamExt};
use snowmelt_functions::{OptimizedSubplan, Subplan, from_datafusion, may_reject, optimize_apart};
use snowmelt_sql::bind::{null_safe_keys, short_circuit, view_parents};
use snowmelt_types::{Interrupt, Result};

use super::bounded::{
    batch_rows, group_distinct_values, paced_projections, spilling_top_sorts, streaming_windows,
    with_batch_rows,
};
use super::joins::{SizedInputPlanner, plan_joins};
use super::materialized::Materializations;
use super::range_join::{RangeJoinPlanner, range_joins};
use super::ranking::{TopKPlanner, own_ranks, top_ks};
use super::stoppable::{self, stoppable_joins};
use crate::Database;
use crate::memory::Budget;
use crate::output::Batches;
use crate::threads::off_runtime;

pub struct Planner {
    session: SessionState,
    memory: Arc<Budget>,
}

impl Planner {
    pub fn new(database: &Database) -> Self {
        Self { session: database.datafusion.clone(), memory: database.memory.clone() }
    }

    pub fn optimize_apart(
        &self,
        plan: LogicalPlan,
    ) -> Result<(LogicalPlan, Vec<OptimizedSubplan>)> {
        optimize_apart(plan, |plan| self.session.optimize(&plan).and_then(null_safe_keys))
    }

    /// Its partitions run side by side.
    pub fn start(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Batches> {
        let batches = stoppable::execute(plan, self.session.task_ctx(), self.memory.clone());
        Ok(batches.map_err(from_datafusion)?.map_err(from_datafusion).boxed())
    }

    /// Each subplan is planned in full, and the result reads its rows as it would a table's.
    pub async fn optimize(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let (plan, subplans) = self.optimize_apart(plan)?;
        let mut materialized = Materializations::default();
        for subplan in subplans {
            let mut rows = self.physical(materialized.read_by(subplan.plan)?).await?;
            // A union has the partitions of all its branches, so a chain of them would double at each.
            let most = self.session.config().target_partitions();
            if rows.output_partitioning().partition_count() > most {
                let dealt = RepartitionExec::try_new(rows, Partitioning::RoundRobinBatch(most));
                rows = Arc::new(dealt.map_err(from_datafusion)?);
            }
            materialized.add(subplan.key, subplan.columns, rows);
        }
        materialized.read_by(plan)
    }

    /// Plans without optimising again.
    pub async fn physical(&self, optimized: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = view_parents(optimized)
            .and_then(short_circuit)
            .and_then(plan_joins)
            .and_then(|plan| group_distinct_values(plan, &self.memory))
            .and_then(top_ks)
            .and_then(range_joins)
            .map_err(from_datafusion)?;
        let rows = batch_rows(&plan, &self.memory).map_err(from_datafusion)?;
        let mut session = Cow::Borrowed(&self.session);
        if rows < session.config().batch_size() {
            *session.to_mut().config_mut() = self.session.config().clone().with_batch_size(rows);
        }
        if let Ok(parallel) = planned(&session, &plan, &self.memory).await {
            return Ok(parallel);
        }
        // DataFusion can lose track of an order as it repartitions, and then cannot use its own plan.
        session.to_mut().config_mut().options_mut().execution.target_partitions = 1;
        planned(&session, &plan, &self.memory).await
    }
}

/// Plans on a thread of its own, unless the plan is so small that changing threads would take longer.
pub async fn in_good_time<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    plan: LogicalPlan,
    planning: impl FnOnce(LogicalPlan) -> F,
) -> Result<T> {
    if is_small(&plan) { Box::pin(planning(plan)).await } else { off_runtime(planning(plan)).await }
}

fn is_small(plan: &LogicalPlan) -> bool {
    const MOST_PARTS: usize = 100;
    let mut parts = 0;
    let may_be_slow = plan.exists(|node| {
        let is_simple = match node {
            LogicalPlan::TableScan(scan) => Subplan::of(scan).is_none(),
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_) => true,
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) | LogicalPlan::EmptyRelation(_) => true,
            _ => false,
        };
        parts += 1;
        let walked = node.apply_expressions(|expr| {
            expr.apply(|part| {
                parts += 1;
                // A call on constants is evaluated while planning, and some are slow.
                let is_slow = matches!(part, Expr::ScalarFunction(_)) && may_reject(part);
                Ok(if parts > MOST_PARTS || is_slow {
                    TreeNodeRecursion::Stop
                } else {
                    TreeNodeRecursion::Continue
                })
            })
        });
        Ok(!is_simple || walked? == TreeNodeRecursion::Stop)
    });
    may_be_slow.is_ok_and(|it| !it)
}

async fn planned(
    session: &SessionState,
    plan: &LogicalPlan,
    memory: &Arc<Budget>,
) -> Result<Arc<dyn ExecutionPlan>> {
    Interrupt::check()?;
    let planner = DefaultPhysicalPlanner::with_extension_planners(vec![
        Arc::new(RangeJoinPlanner),
        Arc::new(SizedInputPlanner),
        Arc::new(TopKPlanner),
    ]);
    let plan = planner.create_physical_plan(plan, session).await;
    plan.and_then(own_ranks)
        .and_then(paced_projections)
        .and_then(|plan| spilling_top_sorts(plan, memory))
        .and_then(|plan| streaming_windows(plan, memory))
        .and_then(|plan| stoppable_joins(plan, memory))
        .map(|plan| with_batch_rows(plan, session.config().batch_size()))
        .map_err(from_datafusion)
}

pub fn estimated_rows(plan: &dyn ExecutionPlan) -> Option<usize> {
    let statistics = StatisticsContext::new().compute(plan, &StatisticsArgs::new()).ok()?;
    statistics.num_rows.get_value().copied()
}
