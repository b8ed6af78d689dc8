//! Counts distinct values by grouping on them first. A set of values cannot spill, and groups can.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, ident, lit, when};
use snowmelt_functions::ranks::bare;
use snowmelt_types::Sizes;

use crate::memory::Budget;
use crate::read::StoredTable;

const VALUE: &str = "distinct value";

/// About what a set takes for a value.
const VALUE_BYTES: usize = 128;

/// For a plan that is already optimised. Sets are faster, and so stay where they are sure to fit.
pub fn group_distinct_values(plan: LogicalPlan, budget: &Budget) -> Result<LogicalPlan> {
    let most_rows = (budget.limit() / 8).min(Sizes::current().operator_bytes) / VALUE_BYTES;
    let is_large = |node: &LogicalPlan| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(false) };
        Ok(StoredTable::of(scan).is_none_or(|table| table.rows() as usize > most_rows))
    };
    plan.transform_up(|node| match &node {
        LogicalPlan::Aggregate(whole)
            if let Some((value, calls)) = divisible(whole)
                && node.exists(is_large)? =>
        {
            in_two_steps(whole, value, &calls).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    })
    .data()
}

/// The one value that is counted with DISTINCT, and all the calls, if the others can be taken in parts.
fn divisible(whole: &Aggregate) -> Option<(&Expr, Vec<&AggregateFunction>)> {
    // A coarser set would count a value once for each finer group.
    if whole.group_expr.iter().any(|it| matches!(it, Expr::GroupingSet(_))) {
        return None;
    }
    let mut value = None;
    let mut calls = Vec::new();
    for (call, field) in
        whole.aggr_expr.iter().zip(whole.schema.fields().iter().skip(whole.group_expr.len()))
    {
        let Expr::AggregateFunction(call) = bare(call) else { return None };
        let fits = match (call.func.name(), call.params.distinct, &call.params.args[..]) {
            ("count", true, [own]) => !own.is_volatile() && *value.get_or_insert(own) == own,
            ("count" | "min" | "max", false, [_]) => true,
            // A sum of floats would be rounded twice.
            ("sum", false, [_]) => matches!(field.data_type(), DataType::Decimal128(..)),
            _ => false,
        };
        calls
            .push(Some(call).filter(|it| {
                fits && it.params.filter.is_none() && it.params.order_by.is_empty()
            })?);
    }
    Some((value.filter(|it| it.any_column_refs())?, calls))
}

fn in_two_steps(
    whole: &Aggregate,
    value: &Expr,
    calls: &[&AggregateFunction],
) -> Result<LogicalPlan> {
    let name = |at: usize| format!("part {at}");
    let keys =
        whole.group_expr.iter().enumerate().map(|(at, key)| key.clone().unalias().alias(name(at)));
    let keys = Vec::from_iter(keys.chain([value.clone().alias(VALUE)]));
    let mut results = Vec::from_iter((0..whole.group_expr.len()).map(|at| ident(name(at))));
    let outer_keys = results.clone();
    let (mut parts, mut totals) = (Vec::new(), Vec::new());
    for &call in calls {
        let name = name(results.len());
        let mut total = call.clone();
        total.params.args = vec![ident(&name)];
        let (total, result) = match call.func.name() {
            _ if call.params.distinct => (count(ident(VALUE)), ident(&name)),
            "count" => (
                sum(ident(&name)),
                when(ident(&name).is_null(), lit(0_i64)).otherwise(ident(&name))?,
            ),
            _ => (Expr::AggregateFunction(total), ident(&name)),
        };
        parts.extend(
            (!call.params.distinct).then(|| Expr::AggregateFunction(call.clone()).alias(&name)),
        );
        totals.push(total.alias(name));
        results.push(result);
    }
    let inner = LogicalPlan::Aggregate(Aggregate::try_new(whole.input.clone(), keys, parts)?);
    let outer = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(inner), outer_keys, totals)?);
    let named = results
        .into_iter()
        .zip(whole.schema.columns())
        .map(|(it, column)| it.alias_qualified(column.relation, column.name));
    Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(outer))?))
}
