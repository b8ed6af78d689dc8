//! The one row of a batch that an expression fails on, and the part of the expression that does.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::physical_expr::PhysicalExpr;
use snowmelt_functions::{from_datafusion, seal, sql_text};
use snowmelt_sql::bind::compile;
use snowmelt_types::{Error, Interrupt, Result};

use super::columns::shortened;
use super::sites::Check;
use crate::read::evaluate;

pub const MOST_COLUMNS: usize = 16;
const LONGEST_VALUE: usize = 100;

/// Sealed, so that AND and OR spare their right side as they do in a query.
fn compiled(expr: &Expr, schema: &DFSchemaRef) -> Result<[Arc<dyn PhysicalExpr>; 1]> {
    let data_type = expr.get_type(schema).map_err(from_datafusion)?;
    compile(&seal(expr.clone(), data_type), schema).map(|it| [it])
}

pub struct Search<'a> {
    check: &'a Check,
    compiled: [Arc<dyn PhysicalExpr>; 1],
    schema: &'a DFSchemaRef,
    wanted: &'a Error,
}

impl Search<'_> {
    /// A kernel fails a whole batch, so that is halved until a row stands alone.
    pub fn among(&self, rows: &RecordBatch) -> Result<Option<Row>> {
        Interrupt::check()?;
        let Err(error) = evaluate(&self.compiled, rows) else { return Ok(None) };
        let half = rows.num_rows() / 2;
        if half > 0 {
            return match self.among(&rows.slice(0, half))? {
                None => self.among(&rows.slice(half, rows.num_rows() - half)),
                found => Ok(found),
            };
        }
        let row = Row { values: rows.clone(), schema: self.schema.clone() };
        // A row that one term of a condition rejects does not fail by another.
        let mut terms = split_conjunction(&self.check.expr).into_iter();
        let is_rejected =
            self.check.is_condition && terms.any(|term| row.holds(term) == Some(false));
        Ok((!is_rejected && self.wanted.message().ends_with(error.message())).then_some(row))
    }
}

pub struct Row {
    values: RecordBatch,
    schema: DFSchemaRef,
}

impl Row {
    pub fn search<'a>(
        check: &'a Check,
        input: &'a LogicalPlan,
        wanted: &'a Error,
    ) -> Result<Search<'a>> {
        let schema = input.schema();
        Ok(Search { check, compiled: compiled(&check.expr, schema)?, schema, wanted })
    }

    fn evaluate(&self, expr: &Expr) -> Result<ArrayRef> {
        Ok(evaluate(&compiled(expr, &self.schema)?, &self.values)?.remove(0))
    }

    /// `None` if it fails, or is no condition.
    fn holds(&self, condition: &Expr) -> Option<bool> {
        Some(self.evaluate(condition).ok()?.as_boolean_opt()?.true_count() > 0)
    }

    /// The innermost part of a failing expression that fails.
    pub fn culprit<'e>(&self, expr: &'e Expr) -> &'e Expr {
        let mut reached = Vec::new();
        if let Expr::Case(case) = expr {
            reached.extend(case.expr.as_deref());
            let mut result = case.else_expr.as_deref();
            for (when, then) in &case.when_then_expr {
                reached.push(when);
                let test =
                    case.expr.clone().map_or(*when.clone(), |value| (*value).eq(*when.clone()));
                if self.holds(&test) != Some(false) {
                    result = Some(then);
                    break;
                }
            }
            reached.extend(result);
        } else {
            let _never_fails = expr.apply_children(|child| {
                reached.push(child);
                Ok(TreeNodeRecursion::Continue)
            });
        }
        let failing = reached.into_iter().find(|part| self.evaluate(part).is_err());
        failing.map_or(expr, |part| self.culprit(part))
    }

    /// One value of an expression, as SQL would write it.
    pub fn value(&self, expr: &Expr) -> Option<String> {
        self.evaluate(expr).ok().map(|values| value_text(&values, 0))
    }

    pub fn column(&self, column: &Column) -> Option<&ArrayRef> {
        Some(self.values.column(self.schema.maybe_index_of_column(column)?))
    }
}

fn value_text(values: &ArrayRef, row: usize) -> String {
    let value = ScalarValue::try_from_array(values, row).unwrap_or(ScalarValue::Null);
    shortened(sql_text(&lit(value), &|_| String::new()), LONGEST_VALUE)
}

/// Such as `A = 1, B = 'x'`, for the first few columns.
pub fn row_text<'a>(
    columns: impl Iterator<Item = (impl Display, &'a ArrayRef)>,
    row: usize,
) -> String {
    let mut texts = Vec::from_iter(
        columns
            .take(MOST_COLUMNS + 1)
            .map(|(name, values)| format!("{name} = {}", value_text(values, row))),
    );
    texts.iter_mut().skip(MOST_COLUMNS).for_each(|more| *more = "...".into());
    texts.join(", ")
}
