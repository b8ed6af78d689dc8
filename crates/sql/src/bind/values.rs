//! VALUES, as a table and as the source of an INSERT.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Values, lit};
use snowmelt_functions::{Typed, from_datafusion, unify};
use snowmelt_types::{Column, ColumnType, Error, Result};

use super::constant::{evaluate, reads_nothing};
use super::dml::{assign, check_insert_width};
use super::errors::{Locate, start};
use super::plan;
use super::planner::{Field, Planner, Rows, stored};
use super::scope::Scope;
use super::subquery::contains_subquery;
use crate::ast;
use crate::names::position;

impl Planner<'_> {
    pub fn values(&self, values: &ast::Values) -> Result<Rows> {
        let ast::Values { explicit_row: _, value_keyword: _, rows } = values;
        let width = rows.first().map_or(0, |row| row.content.len());
        let mut scope = Scope::new(self, &[]);
        let mut columns = vec![Vec::with_capacity(rows.len()); width];
        for row in rows {
            if row.content.len() != width || width == 0 {
                let error = Error::invalid("Every row of VALUES needs the same number of values.");
                return Err(error.at(position(row.opening_token.0.span)));
            }
            for (column, cell) in columns.iter_mut().zip(&row.content) {
                column.push(scope.row_value(cell, "VALUES")?);
            }
        }
        let columns = columns.into_iter().map(unify).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = (1..=width).map(|ordinal| format!("COLUMN{ordinal}")).collect();
        let fields = names
            .iter()
            .zip(&columns)
            .map(|(name, cells)| Ok(Field::holding(name, &self.ledger.fresh_id(name)?, &cells[0])));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        Ok(Rows { plan: self.values_plan(columns, &fields)?, fields })
    }

    /// Converts each cell to its target on its own, so rows need no type in common.
    pub fn values_into(&self, values: &ast::Values, targets: &[Column]) -> Result<LogicalPlan> {
        let ast::Values { explicit_row: _, value_keyword: _, rows } = values;
        let mut scope = Scope::new(self, &[]);
        let mut columns = vec![Vec::with_capacity(rows.len()); targets.len()];
        for row in rows {
            check_insert_width(targets.len(), row.content.len())
                .located(position(row.opening_token.0.span))?;
            for ((column, cell), target) in columns.iter_mut().zip(&row.content).zip(targets) {
                let value = scope.assigned_value(cell, target, "VALUES")?;
                column.push(assign(value, target).and_then(folded).located(start(cell))?);
            }
        }
        let fields = self.fresh_fields(targets.iter().map(|c| (&c.name, Some(c.column_type))))?;
        if columns.iter().flatten().all(|cell| cell.expr.as_literal().is_some()) {
            scan_literals(columns, &fields)
        } else {
            self.values_plan(columns, &fields)
        }
    }

    pub fn values_plan(&self, columns: Vec<Vec<Typed>>, fields: &[Field]) -> Result<LogicalPlan> {
        let is_plain = columns.iter().flatten().all(|cell| reads_nothing(&cell.expr));
        let mut rows = vec![Vec::new(); columns.first().map_or(0, Vec::len)];
        for column in columns {
            rows.iter_mut().zip(column).for_each(|(row, cell)| row.push(cell));
        }
        if !is_plain {
            let rows = rows.into_iter().map(|row| self.conform(plan::one_row()?, row, fields));
            return plan::union_all(rows.collect::<Result<_>>()?);
        }
        let values = rows.into_iter().map(|row| row.into_iter().map(stored).collect()).collect();
        let schema = Arc::new(DFSchema::try_from(schema(fields)).map_err(from_datafusion)?);
        Ok(LogicalPlan::Values(Values { schema, values }))
    }
}

fn schema(fields: &[Field]) -> SchemaRef {
    let field = |field: &Field| {
        ArrowField::new(&field.id, field.column_type.unwrap_or(ColumnType::Boolean).arrow(), true)
    };
    Arc::new(Schema::new(fields.iter().map(field).collect::<Vec<_>>()))
}

/// Evaluates a cell now, while its position is known.
fn folded(cell: Typed) -> Result<Typed> {
    match cell.column_type {
        Some(column_type) if !contains_subquery(&cell.expr) => {
            Ok(Typed::new(lit(evaluate(cell.expr)?), column_type))
        }
        _ => Ok(cell),
    }
}

/// Literals become one batch, where the optimiser would visit each of them many times over.
fn scan_literals(columns: Vec<Vec<Typed>>, fields: &[Field]) -> Result<LogicalPlan> {
    let arrays = columns.into_iter().map(|cells| {
        let values =
            cells.into_iter().map(|cell| evaluate(cell.expr)).collect::<Result<Vec<_>>>()?;
        ScalarValue::iter_to_array(values).map_err(from_datafusion)
    });
    let batch = RecordBatch::try_new(schema(fields), arrays.collect::<Result<_>>()?)?;
    let table = MemTable::try_new(batch.schema(), vec![vec![batch]]).map_err(from_datafusion)?;
    plan::build(LogicalPlanBuilder::scan("values", provider_as_source(Arc::new(table)), None))
}
