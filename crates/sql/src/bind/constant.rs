//! Expressions that are evaluated while binding.

use std::sync::{Arc, LazyLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use snowmelt_functions::from_datafusion;
use snowmelt_types::{Error, Result};

use super::errors::{Locate, start};
use super::planner::Planner;
use super::scope::Scope;
use super::subquery::contains_subquery;
use crate::ast;

impl Planner<'_> {
    pub fn constant(&self, expr: &ast::Expr) -> Result<ScalarValue> {
        let value = Scope::new(self, &[]).row_value(expr, "a constant")?;
        if value.column_type.is_none() {
            return Ok(ScalarValue::Null);
        }
        evaluate(value.expr).located(start(expr))
    }
}

/// Whether an expression reads no row. It may still be volatile.
pub fn reads_nothing(expr: &Expr) -> bool {
    !expr.any_column_refs() && !expr.contains_outer() && !contains_subquery(expr)
}

pub fn is_constant(expr: &Expr) -> bool {
    reads_nothing(expr) && !expr.is_volatile()
}

/// The value of a bound expression that reads no row.
pub fn evaluate(expr: Expr) -> Result<ScalarValue> {
    static SCHEMA: LazyLock<DFSchema> = LazyLock::new(DFSchema::empty);
    if let Expr::Literal(value, _) = expr {
        return Ok(value);
    }
    if contains_subquery(&expr) {
        return Err(Error::unsupported("a subquery in place of a constant"));
    }
    if !reads_nothing(&expr) {
        return Err(Error::invalid("This value must be a constant."));
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let batch = RecordBatch::try_new_with_options(Arc::clone(SCHEMA.inner()), vec![], &one_row)?;
    let value = compile(&expr, &SCHEMA)?.evaluate(&batch).and_then(|value| match value {
        ColumnarValue::Scalar(value) => Ok(value),
        ColumnarValue::Array(array) => ScalarValue::try_from_array(&array, 0),
    });
    value.map_err(from_datafusion)
}

/// Readies a bound expression that has no subquery for evaluation.
pub fn compile(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    static PROPERTIES: LazyLock<ExecutionProps> = LazyLock::new(ExecutionProps::new);
    create_physical_expr(expr, schema, &PROPERTIES, &PhysicalPlanningContext::default())
        .map_err(from_datafusion)
}

pub fn integer(value: &ScalarValue) -> Option<i64> {
    match *value {
        ScalarValue::Int64(number) => number,
        ScalarValue::Decimal128(Some(number), _, 0) => i64::try_from(number).ok(),
        _ => None,
    }
}
