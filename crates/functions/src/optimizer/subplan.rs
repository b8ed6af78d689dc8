//! A part of a query that is planned by itself, and computed once for all its readers.
//!
//! DataFusion holds a plan as a tree. A CTE that is read twice would be there twice, and a chain of such
//! CTEs doubles at each link. Its rules also cost far more than a tall plan's height. So the binder puts
//! such a part behind a scan, where the plan around it sees only a table.
//!
//! Whatever must know of every step of a query has to look behind these scans, by [`subplans`] or
//! [`any_node`]. A subplan reads no column of an enclosing query, and no recursion's own rows.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, TableReference};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableProviderFilterPushDown, TableScan,
    TableSource,
};
use snowmelt_types::with_deep_stack;

/// Its columns are those of its plan, by position. A clone is the same subplan.
#[derive(Clone)]
pub struct Subplan(Arc<Inner>);

struct Inner {
    name: TableReference,
    plan: LogicalPlan,
    schema: SchemaRef,
    is_barrier: bool,
}

/// Tells subplans apart, for as long as they are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SubplanKey(usize);

impl Subplan {
    /// No table of the statement may have this name.
    pub fn new(name: TableReference, plan: LogicalPlan) -> Self {
        Self::of_kind(name, plan, false)
    }

    /// One that takes no filter of its readers, whose failure could betray a row that it leaves out.
    pub fn barrier(name: TableReference, plan: LogicalPlan) -> Self {
        Self::of_kind(name, plan, true)
    }

    fn of_kind(name: TableReference, plan: LogicalPlan, is_barrier: bool) -> Self {
        let fields = (plan.schema().fields().iter().zip(1..))
            .map(|(field, at)| Field::new(format!("${at}"), field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Self(Arc::new(Inner { name, plan, schema, is_barrier }))
    }

    /// The subplan that a scan reads, if it reads one.
    pub fn of(scan: &TableScan) -> Option<&Self> {
        scan.source.downcast_ref()
    }

    pub fn key(&self) -> SubplanKey {
        SubplanKey(Arc::as_ptr(&self.0).addr())
    }

    pub fn plan(&self) -> &LogicalPlan {
        &self.0.plan
    }

    /// Another subplan, whose scan can stand in for that of this one.
    pub fn with_plan(&self, plan: LogicalPlan) -> Self {
        Self::of_kind(self.0.name.clone(), plan, self.0.is_barrier)
    }

    /// Its columns are called `$1`, `$2` and so on.
    pub fn scan(&self) -> Result<LogicalPlan> {
        LogicalPlanBuilder::scan(self.0.name.clone(), Arc::new(self.clone()), None)?.build()
    }

    /// A scan whose columns have the names that they have in the plan.
    pub fn read(&self) -> Result<LogicalPlan> {
        let scan = self.scan()?;
        let columns = scan.schema().columns().into_iter().zip(self.plan().schema().columns());
        let renamed =
            columns.map(|(old, new)| Expr::Column(old).alias_qualified(new.relation, new.name));
        Projection::try_new(renamed.collect(), Arc::new(scan)).map(LogicalPlan::Projection)
    }
}

impl TableSource for Subplan {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// It may leave out the rows that no reader wants, but gives each reader those of the others too.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        Ok(vec![if self.0.is_barrier { Unsupported } else { Inexact }; filters.len()])
    }
}

impl Drop for Inner {
    /// A chain of subplans is as deep as all of their plans together.
    fn drop(&mut self) {
        let plan = mem::take(&mut self.plan);
        with_deep_stack(|| drop(plan));
    }
}

/// Calls `visit` for each scan of a subplan that is in `plan` itself.
pub(super) fn for_each_scan(plan: &LogicalPlan, mut visit: impl FnMut(&TableScan, &Subplan)) {
    let _never_fails = plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Some(subplan) = Subplan::of(scan)
        {
            visit(scan, subplan);
        }
        Ok(TreeNodeRecursion::Continue)
    });
}

/// All the subplans that a plan reads, directly or not. Each comes once, after those that it reads.
pub fn subplans(plan: &LogicalPlan) -> Vec<Subplan> {
    fn add(plan: &LogicalPlan, seen: &mut HashSet<SubplanKey>, found: &mut Vec<Subplan>) {
        for_each_scan(plan, |_, subplan| {
            if seen.insert(subplan.key()) {
                with_deep_stack(|| add(subplan.plan(), seen, found));
                found.push(subplan.clone());
            }
        });
    }
    let mut found = Vec::new();
    add(plan, &mut HashSet::new(), &mut found);
    found
}

/// Whether any node of a plan or of its subplans passes `test`.
pub fn any_node(
    plan: &LogicalPlan,
    mut test: impl FnMut(&LogicalPlan) -> Result<bool>,
) -> Result<bool> {
    for plan in subplans(plan).iter().map(Subplan::plan).chain([plan]) {
        if plan.exists(&mut test)? {
            return Ok(true);
        }
    }
    Ok(false)
}
