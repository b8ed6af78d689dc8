//! The places in a plan at which a row can fail.
//!
//! They are those of the optimised plan, which has dropped the rows and the columns that the query never
//! computes. An expression that would fail only on those is not to blame.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result as DataFusionResult;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, TableScan,
};
use snowmelt_functions::{Subplan, SubplanKey, from_datafusion, may_fail, may_reject};
use snowmelt_types::{Result, quote_identifier};

use super::columns::{definition, label, origins};
use crate::read::planner::Planner;

/// Writing out shared parts can double a plan at each step.
const MOST_NODES: usize = 2000;

/// Expressions, and the rows that they are computed for.
pub struct Site {
    pub input: LogicalPlan,
    pub checks: Vec<Check>,
}

pub struct Check {
    pub expr: Expr,
    pub is_condition: bool,
    /// The first column of the result that depends on it.
    pub output: Option<String>,
}

/// The optimised plan, with each subplan in the place of its scans. `None` if that is too large.
pub fn as_one_tree(planner: &Planner, bound: LogicalPlan) -> Result<Option<LogicalPlan>> {
    let (plan, subplans) = planner.optimize_apart(bound)?;
    let mut known = HashMap::new();
    for subplan in subplans {
        let Some((plan, nodes)) = inlined(subplan.plan, &known)? else { return Ok(None) };
        known.insert(subplan.key, Inlined { plan, nodes, columns: subplan.columns });
    }
    Ok(inlined(plan, &known)?.map(|(plan, _)| plan))
}

struct Inlined {
    plan: LogicalPlan,
    nodes: usize,
    /// Those of the subplan that `plan` gives.
    columns: Vec<usize>,
}

fn inlined(
    plan: LogicalPlan,
    known: &HashMap<SubplanKey, Inlined>,
) -> Result<Option<(LogicalPlan, usize)>> {
    let mut nodes = 0;
    let plan = plan.transform_up(|node| {
        nodes += 1;
        let LogicalPlan::TableScan(scan) = &node else { return Ok(Transformed::no(node)) };
        if let Some(subplan) = Subplan::of(scan).and_then(|it| known.get(&it.key())) {
            nodes += subplan.nodes;
            let read = scan.projection.clone().unwrap_or(subplan.columns.clone());
            let read = read.iter().filter_map(|at| subplan.columns.binary_search(at).ok());
            let exprs = read.zip(node.schema().columns()).map(|(at, name)| {
                Expr::from(subplan.plan.schema().qualified_field(at))
                    .alias_qualified(name.relation, name.name)
            });
            return project(subplan.plan.clone(), exprs).map(Transformed::yes);
        }
        match scan.filters.iter().any(may_fail) {
            true => project(whole(scan)?, columns_of(&node)).map(Transformed::yes),
            false => Ok(Transformed::no(node)),
        }
    });
    let plan = plan.data().map_err(from_datafusion)?;
    Ok((nodes <= MOST_NODES).then_some((plan, nodes)))
}

pub fn columns_of(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}

pub fn project(
    input: LogicalPlan,
    exprs: impl Iterator<Item = Expr>,
) -> DataFusionResult<LogicalPlan> {
    Projection::try_new(exprs.collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

/// A scan of all columns, with its filters as a step of their own.
pub fn whole(scan: &TableScan) -> DataFusionResult<LogicalPlan> {
    let all =
        LogicalPlanBuilder::scan(scan.table_name.clone(), scan.source.clone(), None)?.build()?;
    match conjunction(scan.filters.iter().cloned()) {
        Some(condition) => Filter::try_new(condition, Arc::new(all)).map(LogicalPlan::Filter),
        None => Ok(all),
    }
}

/// The likeliest come first: those that ordinary values can fail, and among them those nearest the tables.
/// `outputs` name the plan's last columns.
pub fn of(plan: &LogicalPlan, outputs: &[String]) -> Result<Vec<Site>> {
    let fields = plan.schema().fields();
    let names = fields.iter().enumerate().map(|(at, field)| {
        match (at + outputs.len()).checked_sub(fields.len()) {
            Some(named) => Some(quote_identifier(&outputs[named]).into_owned()),
            None => label(field.name()).map(String::from),
        }
    });
    let mut sites = Vec::new();
    add_sites(plan, &Vec::from_iter(names), &mut sites).map_err(from_datafusion)?;
    sites.retain(|site| !site.checks.is_empty());
    sites.sort_by_key(|site| !site.checks.iter().any(|check| may_reject(&check.expr)));
    Ok(sites)
}

/// `outputs` has the result's column for each of the node's. False if its rows would differ another time.
fn add_sites(
    node: &LogicalPlan,
    outputs: &[Option<String>],
    sites: &mut Vec<Site>,
) -> DataFusionResult<bool> {
    let mut inputs = node.inputs();
    let mut beneath =
        Vec::from_iter(inputs.iter().map(|it| vec![None; it.schema().fields().len()]));
    for (at, output) in outputs.iter().enumerate().rev().filter(|(_, output)| output.is_some()) {
        origins(node, at)
            .into_iter()
            .for_each(|(input, column)| beneath[input][column] = output.clone());
    }
    // The repeated part of a recursion cannot run by itself.
    if let LogicalPlan::RecursiveQuery(_) = node {
        inputs.truncate(1);
    }
    let mut is_repeatable = true;
    for (input, outputs) in inputs.iter().zip(&beneath) {
        is_repeatable &= add_sites(input, outputs, sites)?;
    }
    if is_repeatable {
        sites.extend(own_sites(node, outputs)?);
    }
    Ok(is_repeatable && !node.expressions().iter().any(Expr::is_volatile))
}

fn own_sites(node: &LogicalPlan, outputs: &[Option<String>]) -> DataFusionResult<Vec<Site>> {
    let site = |input: &LogicalPlan, checks| Site { input: input.clone(), checks };
    Ok(match node {
        LogicalPlan::Filter(filter) => vec![site(&filter.input, conditions([&filter.predicate]))],
        LogicalPlan::Sort(sort) => {
            vec![site(
                &sort.input,
                sort.expr.iter().flat_map(|key| checks(&key.expr, &None)).collect(),
            )]
        }
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
            let defined = outputs
                .iter()
                .enumerate()
                .filter_map(|(at, output)| Some(checks(definition(node, at)?, output)));
            vec![site(node.inputs()[0], defined.flatten().collect())]
        }
        LogicalPlan::Join(join) => vec![
            site(&join.left, conditions(join.on.iter().map(|(left, _)| left))),
            site(&join.right, conditions(join.on.iter().map(|(_, right)| right))),
            site(&pairs(join)?, conditions(&join.filter)),
        ],
        _ => Vec::new(),
    })
}

/// The pairs of rows that reach the parts of a join's condition that can fail.
fn pairs(join: &Join) -> DataFusionResult<LogicalPlan> {
    let terms = join.filter.iter().flat_map(split_conjunction);
    let safe = conjunction(terms.filter(|term| !may_fail(term)).cloned());
    let Join { left, right, on, join_constraint, null_equality, .. } = join.clone();
    Join::try_new(left, right, on, safe, JoinType::Inner, join_constraint, null_equality, false)
        .map(LogicalPlan::Join)
}

fn conditions<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Check> {
    let all = exprs.into_iter().flat_map(|expr| checks(expr, &None));
    all.map(|check| Check { is_condition: true, ..check }).collect()
}

/// The parts of an expression that are computed for each row, and can fail.
fn checks(expr: &Expr, output: &Option<String>) -> Vec<Check> {
    let mut found = Vec::new();
    let _never_fails = expr.apply(|part| {
        if matches!(part, Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)) {
            return Ok(TreeNodeRecursion::Continue);
        }
        if may_fail(part) && !part.is_volatile() {
            found.push(Check { expr: part.clone(), is_condition: false, output: output.clone() });
        }
        Ok(TreeNodeRecursion::Jump)
    });
    found
}
