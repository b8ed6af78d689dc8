//! A join's input, which tells DataFusion its size, and its runtime filters its keys.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchemaRef, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    StatisticsArgs,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::{StreamExt, stream};

use super::runtime_filter::{Collector, RuntimeFilter};

const NAME: &str = "SizedInput";

#[derive(Clone, Debug)]
pub struct SizedInput {
    pub plan: LogicalPlan,
    pub rows: usize,
    /// Each with the column that has its keys.
    pub filters: Vec<(usize, Arc<RuntimeFilter>)>,
}

impl SizedInput {
    pub fn new(plan: LogicalPlan, rows: f64) -> Self {
        Self { plan, rows: rows as usize, filters: Vec::new() }
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }
}

/// No rule runs after this node is made, so none needs to find two alike.
impl PartialEq for SizedInput {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for SizedInput {}

impl PartialOrd for SizedInput {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for SizedInput {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.rows.hash(state);
    }
}

impl UserDefinedLogicalNodeCore for SizedInput {
    fn name(&self) -> &str {
        NAME
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.plan]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.plan.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(NAME)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { plan: inputs.remove(0), rows: self.rows, filters: self.filters.clone() })
    }
}

pub struct SizedInputPlanner;

#[async_trait]
impl ExtensionPlanner for SizedInputPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let node = node.as_any().downcast_ref::<SizedInput>();
        Ok(node
            .map(|node| SizedInputExec::plan(inputs[0].clone(), node.rows, node.filters.clone())))
    }
}

#[derive(Debug)]
struct SizedInputExec {
    input: Arc<dyn ExecutionPlan>,
    rows: usize,
    collector: Arc<Collector>,
}

impl SizedInputExec {
    fn plan(
        input: Arc<dyn ExecutionPlan>,
        rows: usize,
        filters: Vec<(usize, Arc<RuntimeFilter>)>,
    ) -> Arc<dyn ExecutionPlan> {
        let collector =
            Arc::new(Collector::new(filters, input.output_partitioning().partition_count()));
        Arc::new(Self { input, rows, collector })
    }
}

impl ExecutionPlan for SizedInputExec {
    fn name(&self) -> &str {
        NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(children.remove(0), self.rows, self.collector.filters.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.input.execute(partition, context)?;
        if self.collector.filters.is_empty() {
            return Ok(batches);
        }
        let (collector, ending) = (self.collector.clone(), self.collector.clone());
        let batches = batches.inspect(move |batch| collector.add(batch.as_ref().ok()));
        let end = stream::once(async move { ending.end(partition) }).filter_map(async |()| None);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.chain(end))))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let shares =
            args.partition().map_or(1, |_| self.input.output_partitioning().partition_count());
        let rows = Precision::Inexact(self.rows / shares.max(1));
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}

impl DisplayAs for SizedInputExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{NAME}: {} rows, {} filters", self.rows, self.collector.filters.len())
    }
}
