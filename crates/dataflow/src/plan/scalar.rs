//! Expressions in a plan are DataFusion's, with each column named by its position: `#0`, `#1`...
//!
//! Positions make equal computations compare equal, whatever the query called their columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use snowmelt_functions::{from_datafusion, sql_text};
use snowmelt_types::Result;

pub fn column(position: usize) -> Expr {
    Expr::Column(Column::new_unqualified(format!("#{position}")))
}

pub fn null(data_type: &DataType) -> Result<Expr> {
    ScalarValue::try_new_null(data_type).map(lit).map_err(from_datafusion)
}

fn position(column: &Column) -> usize {
    column.name[1..].parse().expect("a plan's columns are named by position")
}

pub fn as_column(expression: &Expr) -> Option<usize> {
    expression.try_as_col().map(position)
}

/// As SQL. `names` are those of the input's columns.
pub fn show(expression: &Expr, names: &[String]) -> String {
    sql_text(expression, &|column| names[position(column)].clone())
}

pub fn schema(types: &[DataType]) -> DFSchema {
    let field =
        |(at, data_type): (usize, &DataType)| Field::new(format!("#{at}"), data_type.clone(), true);
    let fields: Vec<_> = types.iter().enumerate().map(field).collect();
    DFSchema::try_from(Schema::new(fields)).expect("positions are distinct")
}

pub fn types_of(expressions: &[Expr], input: &[DataType]) -> Result<Vec<DataType>> {
    let schema = schema(input);
    expressions
        .iter()
        .map(|expression| expression.get_type(&schema).map_err(from_datafusion))
        .collect()
}

/// Converts an expression that names the columns of `schema`.
pub fn by_position(expression: &Expr, schema: &DFSchema) -> Result<Expr> {
    let converted = expression.clone().transform_up(|expression| {
        Ok(match expression {
            Expr::Column(name) => Transformed::yes(column(schema.index_of_column(&name)?)),
            Expr::Alias(alias) => Transformed::yes(*alias.expr),
            other => Transformed::no(other),
        })
    });
    Ok(converted.map_err(from_datafusion)?.data)
}

pub fn substitute(expression: &Expr, replacement: impl Fn(usize) -> Expr) -> Expr {
    let substituted = expression.clone().transform_up(|expression| {
        Ok(match as_column(&expression) {
            Some(position) => Transformed::yes(replacement(position)),
            None => Transformed::no(expression),
        })
    });
    substituted.expect("the closure does not fail").data
}

/// Where `column` is among the `kept` ones.
pub fn place_among(kept: &[usize], column: usize) -> usize {
    kept.iter().position(|kept| *kept == column).expect("a column that is used is kept")
}

/// The same expression over only the `kept` columns, in that order.
pub fn narrow(expression: &Expr, kept: &[usize]) -> Expr {
    substitute(expression, |position| column(place_among(kept, position)))
}

pub fn columns_used<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<usize> {
    expressions.into_iter().flat_map(Expr::column_refs).map(position).collect()
}

/// The index of `item` in `list`, to which it is added if need be.
pub fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

pub fn compile(expression: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let context = PhysicalPlanningContext::default();
    create_physical_expr(expression, schema, &ExecutionProps::new(), &context)
        .map_err(from_datafusion)
}
