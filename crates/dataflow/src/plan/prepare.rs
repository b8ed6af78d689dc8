//! From a bound query to one that is ready to lower: checked, given row ids, and optimised.

use std::fmt::Display;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, Filter, JoinType, LogicalPlan, TableProviderFilterPushDown, Volatility,
};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use snowmelt_functions::{from_datafusion, to_datafusion};
use snowmelt_types::{Error, ErrorKind, Result};

use crate::row_ids::with_row_ids;

/// The reason for a full refresh, from what the query does: "uses LIMIT".
pub fn not_maintained(what_it_does: impl Display) -> Error {
    let reason = format!("The query {what_it_does}, which cannot be maintained incrementally.");
    Error::new(ErrorKind::Unsupported, reason).with_code("002711", "0A000")
}

/// The reason why this operator cannot be maintained.
pub fn refuse(plan: &LogicalPlan) -> Error {
    not_maintained(match plan {
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Left | JoinType::Right | JoinType::Full => "uses an outer join",
            _ => "uses a subquery, EXCEPT or INTERSECT",
        },
        LogicalPlan::Window(_) if numbers_copies(plan) => "uses EXCEPT ALL or INTERSECT ALL",
        LogicalPlan::Window(_) => "uses a window function",
        LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => "uses LIMIT",
        LogicalPlan::RecursiveQuery(_) => "uses WITH RECURSIVE",
        LogicalPlan::Subquery(_) => "uses LATERAL",
        other => return not_maintained(format!("needs the operator {}", other.display())),
    })
}

/// The binder numbers the equal rows of a set operation, in a column that it names so.
fn numbers_copies(window: &LogicalPlan) -> bool {
    window.schema().fields().last().is_some_and(|field| field.name().starts_with("copy#"))
}

pub fn prepare(query: &LogicalPlan) -> Result<LogicalPlan> {
    // A recursion counts its rounds with a volatile function, which the user never wrote.
    let recursion = query.apply_with_subqueries(|node| match node {
        LogicalPlan::RecursiveQuery(_) => Err(to_datafusion(refuse(node))),
        _ => Ok(TreeNodeRecursion::Continue),
    });
    recursion.map_err(from_datafusion)?;
    // Before the rest, since it is the reason that no rewording of the query can remove.
    check_expressions(query, unrepeatable)?;
    check_expressions(query, unsupported)?;
    // Columns are pruned and joins ordered while lowering.
    let optimizer = Optimizer::with_rules(vec![
        Arc::new(SimplifyExpressions::new()),
        Arc::new(PushDownFilter::new()),
    ]);
    let context = OptimizerContext::new().without_query_execution_start_time();
    let optimized = optimizer.optimize(with_row_ids(query)?, &context, |_, _| {});
    Ok(optimized.and_then(|plan| plan.transform_up(lift_filters)).map_err(from_datafusion)?.data)
}

/// A dataflow is fed every row, so the filters that a table took over go back above its scan.
fn lift_filters(node: LogicalPlan) -> datafusion::error::Result<Transformed<LogicalPlan>> {
    let LogicalPlan::TableScan(mut scan) = node else { return Ok(Transformed::no(node)) };
    let filters = std::mem::take(&mut scan.filters);
    let offers = scan.source.supports_filters_pushdown(&Vec::from_iter(&filters))?;
    let taken = filters
        .into_iter()
        .zip(offers)
        .filter(|(_, offer)| *offer == TableProviderFilterPushDown::Exact);
    let scan = LogicalPlan::TableScan(scan);
    Ok(Transformed::yes(match conjunction(taken.map(|(filter, _)| filter)) {
        Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(scan))?),
        None => scan,
    }))
}

fn check_expressions(query: &LogicalPlan, objection: fn(&Expr) -> Option<Error>) -> Result<()> {
    let check = |expression: &Expr| match objection(expression) {
        Some(error) => Err(to_datafusion(error)),
        None => Ok(TreeNodeRecursion::Continue),
    };
    let checked =
        query.apply_with_subqueries(|node| node.apply_expressions(|root| root.apply(check)));
    checked.map(drop).map_err(from_datafusion)
}

/// A retraction must reproduce the row that was inserted.
fn unrepeatable(expression: &Expr) -> Option<Error> {
    let Expr::ScalarFunction(call) = expression else { return None };
    let sqlstate = match call.func.signature().volatility {
        Volatility::Immutable => return None,
        Volatility::Stable => "0A000",
        Volatility::Volatile => "42601",
    };
    let name = call.name().to_uppercase();
    let error = not_maintained(format!("calls the non-deterministic function {name}"));
    Some(error.with_code("002711", sqlstate))
}

fn unsupported(expression: &Expr) -> Option<Error> {
    match expression {
        Expr::Exists(_)
        | Expr::InSubquery(_)
        | Expr::ScalarSubquery(_)
        | Expr::SetComparison(_) => Some(not_maintained("uses a subquery outside FROM")),
        Expr::GroupingSet(_) => Some(not_maintained("uses ROLLUP, CUBE or GROUPING SETS")),
        _ => None,
    }
}
