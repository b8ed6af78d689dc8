//! Builds single plan nodes.
//!
//! Names are resolved already, so these skip `LogicalPlanBuilder`'s searches and rewrites.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, NullEquality, UnnestOptions};
use datafusion::logical_expr::expr::Alias;
use datafusion::logical_expr::{
    Aggregate, Case, Expr, ExprSchemable, Filter, Join, JoinConstraint, JoinType, LogicalPlan,
    LogicalPlanBuilder, Projection, Union, Unnest, Window,
};
use snowmelt_functions::from_datafusion;
use snowmelt_types::Result;

use super::ledger::{Ledger, Named};

pub fn column(id: &str) -> Expr {
    Expr::Column(Column::new_unqualified(id))
}

pub fn case(arms: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let arms = arms.into_iter().map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(None, arms.collect(), otherwise.map(Box::new)))
}

pub fn build(builder: datafusion::error::Result<LogicalPlanBuilder>) -> Result<LogicalPlan> {
    builder.and_then(LogicalPlanBuilder::build).map_err(from_datafusion)
}

/// What a SELECT without FROM reads.
pub fn one_row() -> Result<LogicalPlan> {
    build(Ok(LogicalPlanBuilder::empty(true)))
}

pub fn project(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let exprs = Vec::from_iter(exprs);
    let projection = match schema_of_columns(&input, &exprs) {
        Some(schema) => Projection::try_new_with_schema(exprs, Arc::new(input), Arc::new(schema)),
        None => Projection::try_new(exprs, Arc::new(input)),
    };
    projection.map(LogicalPlan::Projection).map_err(from_datafusion)
}

/// The schema of a wide projection. DataFusion would search all of the input's columns for each.
fn schema_of_columns(input: &LogicalPlan, exprs: &[Expr]) -> Option<DFSchema> {
    const WIDE: usize = 64;
    let schema =
        Some(input.schema()).filter(|it| it.fields().len() >= WIDE && exprs.len() >= WIDE)?;
    let known = HashMap::<_, _>::from_iter(
        schema.iter().map(|(table, field)| ((table, field.name()), field)),
    );
    let field = |column: &Column| known.get(&(column.relation.as_ref(), &column.name)).copied();
    let fields = exprs.iter().map(|expr| match expr {
        Expr::Column(column) => Some((column.relation.clone(), field(column)?.clone())),
        Expr::Alias(Alias { expr, relation, name, metadata: None })
            if let Expr::Column(column) = &**expr =>
        {
            Some((relation.clone(), Arc::new(field(column)?.as_ref().clone().with_name(name))))
        }
        other => other.to_field(schema).ok(),
    });
    DFSchema::new_with_metadata(fields.collect::<Option<_>>()?, schema.metadata().clone()).ok()
}

/// All but the one that DataFusion adds to grouping sets.
pub fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    let columns = plan.schema().columns().into_iter();
    columns.filter(|it| it.name != Aggregate::INTERNAL_GROUPING_ID).map(Expr::Column).collect()
}

/// Projects, unless that would change nothing.
pub fn keep(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    if columns(&input) == exprs { Ok(input) } else { project(input, exprs) }
}

/// Adds columns to those of `input`.
pub fn extend(input: LogicalPlan, added: Vec<Named>) -> Result<LogicalPlan> {
    if added.is_empty() {
        return Ok(input);
    }
    let kept = columns(&input).into_iter();
    project(input, kept.chain(added.into_iter().map(Named::aliased)))
}

pub fn filter(input: LogicalPlan, predicate: Option<Expr>) -> Result<LogicalPlan> {
    let Some(predicate) = predicate else { return Ok(input) };
    Filter::try_new(predicate, Arc::new(input)).map(LogicalPlan::Filter).map_err(from_datafusion)
}

pub fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    condition: Option<Expr>,
) -> Result<LogicalPlan> {
    let left = Arc::new(left);
    let right = Arc::new(right);
    let on = JoinConstraint::On;
    let nulls = NullEquality::NullEqualsNothing;
    Join::try_new(left, right, Vec::new(), condition, join_type, on, nulls, false)
        .map(LogicalPlan::Join)
        .map_err(from_datafusion)
}

pub fn window(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Window::try_new(calls, Arc::new(input)).map(LogicalPlan::Window).map_err(from_datafusion)
}

/// The lists are equally long in each row. The first tells the items of one row apart.
pub fn unnest(input: LogicalPlan, lists: Vec<Column>) -> Result<LogicalPlan> {
    Unnest::try_new(Arc::new(input), lists, UnnestOptions::new().with_preserve_nulls(false))
        .map(LogicalPlan::Unnest)
        .map_err(from_datafusion)
}

pub fn union_all(inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    match <[_; 1]>::try_from(inputs) {
        Ok([only]) => Ok(only),
        Err(inputs) => Union::try_new(inputs.into_iter().map(Arc::new).collect())
            .map(LogicalPlan::Union)
            .map_err(from_datafusion),
    }
}

/// Expressions that are each computed once, into a column.
#[derive(Default)]
pub struct Computed(pub Vec<Named>);

impl Computed {
    /// The column that holds `expr`.
    pub fn column(&mut self, ledger: &Ledger, label: &str, expr: Expr) -> Result<Expr> {
        if matches!(expr, Expr::Column(_)) {
            return Ok(expr);
        }
        if let Some(known) = self.0.iter().find(|known| known.expr == expr) {
            return Ok(known.column());
        }
        let named = ledger.define(label, expr)?;
        let column = named.column();
        self.0.push(named);
        Ok(column)
    }

    pub fn defines(&self, column: &Column) -> bool {
        self.0.iter().any(|named| named.id == column.name)
    }

    pub fn is_read_by(&self, expr: &Expr) -> bool {
        !self.0.is_empty() && expr.column_refs().into_iter().any(|column| self.defines(column))
    }
}
