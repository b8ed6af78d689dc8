//! PIVOT, which is a GROUP BY with an aggregate for each value, and UNPIVOT, which is a join with
//! the names of the columns.

use std::collections::HashSet;

use datafusion::common::{JoinType, ScalarValue};
use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use snowmelt_functions::{self as functions, Operator, Typed, from_datafusion, text_literal};
use snowmelt_types::{ColumnType, Error, Result};
use sqlparser::ast;

use super::call::Call;
use super::constant::{evaluate, is_constant};
use super::errors::{Locate, refuse_any, start};
use super::from::qualify;
use super::plan::{self, Computed};
use super::planner::{Field, Planner, Rows, boolean, stored};
use super::scope::Scope;
use super::select_list::header;
use crate::names::fold;

const MAX_PIVOT_COLUMNS: usize = 2000;

/// A value that gets a column, and its alias.
type Heading = (Typed, Option<String>);

impl Planner<'_> {
    pub fn pivot(&self, factor: &ast::TableFactor, before: &[Field]) -> Result<Rows> {
        let ast::TableFactor::Pivot {
            table,
            aggregate_functions,
            value_column,
            value_source,
            default_on_null,
            alias,
        } = factor
        else {
            return Err(Error::internal("this is no PIVOT"));
        };
        let ([ast::ExprWithAlias { expr: ast::Expr::Function(function), alias: suffix }], [by]) =
            (&aggregate_functions[..], &value_column[..])
        else {
            return Err(Error::invalid("PIVOT takes one aggregate, and one column after FOR."));
        };
        let source = self.factor(table, before, &[])?;
        let mut scope = Scope::new(self, &source.fields);
        let call = Call::of(function)?;
        call.allow_only(&[])?;
        let mut args = scope.arguments(&call)?;
        if !functions::is_aggregate(&call.name) || args.len() > 1 {
            return Err(Error::invalid(
                "PIVOT takes an aggregate of one value, such as SUM(amount).",
            ));
        }
        let measured = args.pop().unwrap_or_else(|| boolean(lit(true)));
        scope.check_row_value(&measured.expr, "PIVOT")?;
        let pivoted = scope.row_value(by, "PIVOT")?;
        let headings = self.headings(value_source, &source, (header(by), pivoted.clone()))?;
        let too_many = format!("a PIVOT into over {MAX_PIVOT_COLUMNS} columns");
        refuse_any(&[(headings.len() > MAX_PIVOT_COLUMNS, &too_many)])?;

        let read = [&measured, &pivoted].map(|value| value.expr.column_refs());
        let is_key = |field: &&Field| !read.iter().flatten().any(|column| column.name == field.id);
        let keys = Vec::from_iter(source.visible().filter(is_key).cloned());
        let default =
            default_on_null.as_ref().map(|it| Scope::new(self, &[]).row_value(it, "PIVOT"));
        let default = default.transpose()?;
        let mut calls = Computed::default();
        let mut cells = Vec::new();
        for (value, alias) in headings {
            let suffix = suffix.as_ref().map(|it| format!("_{}", fold(it))).unwrap_or_default();
            let name = match alias {
                Some(alias) => alias + &suffix,
                None => self.heading_of(&value, &suffix)?,
            };
            let belongs = functions::binary(Operator::IsNotDistinctFrom, pivoted.clone(), value)?;
            let own = functions::choose(vec![belongs.expr], vec![measured.clone()])?;
            let cell = self.aggregate_call(&mut calls, &call.name, own)?;
            cells.push(match &default {
                Some(default) => (name, self.scalar("NVL", vec![cell, default.clone()])?),
                None => (name, cell),
            });
        }
        let key_values = Vec::from_iter(keys.iter().map(Field::value));
        let (groups, values) = self.aggregate(source.plan, &key_values, None, calls)?;
        let columns = Vec::from_iter(keys.into_iter().map(|key| key.name).zip(values).chain(cells));
        if columns.is_empty() {
            return Err(Error::invalid("This PIVOT has no columns."));
        }
        qualify(self.output(groups, columns)?, None, alias.as_ref())
    }

    fn headings(
        &self,
        written: &ast::PivotValueSource,
        source: &Rows,
        pivoted: (String, Typed),
    ) -> Result<Vec<Heading>> {
        let sorted = |rows, terms: &[ast::OrderByExpr]| {
            let kind = match terms {
                [] => ast::OrderByKind::All(ast::OrderByOptions::default()),
                terms => ast::OrderByKind::Expressions(terms.to_vec()),
            };
            self.order_result(self.distinct(rows)?, &ast::OrderBy { kind, interpolate: None })
        };
        match written {
            ast::PivotValueSource::List(values) => {
                let heading = |ast::ExprWithAlias { expr, alias }: &_| {
                    let value = Scope::new(self, &[]).row_value(expr, "PIVOT")?;
                    if !is_constant(&value.expr) {
                        return Err(
                            Error::invalid("PIVOT takes constants after IN.").at(start(expr))
                        );
                    }
                    Ok((value, alias.as_ref().map(fold)))
                };
                values.iter().map(heading).collect()
            }
            ast::PivotValueSource::Any(order) => {
                self.values_now(sorted(self.output(source.plan.clone(), vec![pivoted])?, order)?)
            }
            ast::PivotValueSource::Subquery(query) if query.order_by.is_some() => {
                self.values_now(self.query(query)?)
            }
            ast::PivotValueSource::Subquery(query) => {
                self.values_now(sorted(self.query(query)?, &[])?)
            }
        }
    }

    /// The distinct values that a query of one column gives, in its order.
    fn values_now(&self, rows: Rows) -> Result<Vec<Heading>> {
        let Rows { plan, fields } = self.decorrelated(rows)?;
        let [field] = &fields[..] else {
            return Err(Error::invalid("The subquery of PIVOT must have one column."));
        };
        refuse_any(&[(
            !super::decorrelate::outer_references(&plan).is_empty(),
            "a correlated PIVOT by ANY or by a subquery",
        )])?;
        let enough = LogicalPlanBuilder::new(plan).limit(0, Some(MAX_PIVOT_COLUMNS + 1));
        let mut values = Vec::new();
        for batch in self.binder.catalog.run_now(plan::build(enough)?)? {
            for row in 0..batch.num_rows() {
                values.push(
                    ScalarValue::try_from_array(batch.column(0), row).map_err(from_datafusion)?,
                );
            }
        }
        if values.len() <= MAX_PIVOT_COLUMNS {
            let mut seen = HashSet::new();
            values.retain(|value| seen.insert(value.clone()));
        }
        let typed =
            |value| field.column_type.map_or_else(Typed::null, |it| Typed::new(lit(value), it));
        Ok(values.into_iter().map(|value| (typed(value), None)).collect())
    }

    /// A value as it would be written, so text is in quotes.
    fn heading_of(&self, value: &Typed, suffix: &str) -> Result<String> {
        use ColumnType::{Boolean, Float, Int, Number};
        let text = evaluate(functions::cast(value.clone(), ColumnType::TEXT)?.expr)?;
        Ok(match (text.try_as_str().flatten(), value.column_type) {
            (None, _) => format!("NULL{suffix}"),
            (Some(text), Some(Boolean | Int | Number { .. } | Float)) => {
                text.to_uppercase() + suffix
            }
            (Some(text), _) => format!("'{text}{suffix}'"),
        })
    }

    pub fn unpivot(&self, factor: &ast::TableFactor, before: &[Field]) -> Result<Rows> {
        let ast::TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } =
            factor
        else {
            return Err(Error::internal("this is no UNPIVOT"));
        };
        let ast::Expr::Identifier(value) = value else {
            return Err(Error::invalid("UNPIVOT takes one name before FOR.").at(start(value)));
        };
        let source = self.factor(table, before, &[])?;
        let mut labels = Vec::new();
        let mut cells = Vec::new();
        for ast::ExprWithAlias { expr, alias } in columns {
            let (ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)) = expr else {
                return Err(
                    Error::invalid("UNPIVOT takes names of columns after IN.").at(start(expr))
                );
            };
            cells.push(Scope::new(self, &source.fields).row_value(expr, "UNPIVOT")?);
            labels.push(text_literal(&alias.as_ref().map_or_else(|| header(expr), fold)));
        }
        let is_kept = |field: &&Field| !cells.contains(&field.value());
        let kept =
            source.visible().filter(is_kept).map(|field| (field.name.clone(), field.value()));
        let mut outputs = Vec::from_iter(kept);

        let numbers =
            Vec::from_iter((0..cells.len() as i64).map(|it| Typed::new(lit(it), ColumnType::Int)));
        let number = Field::holding("", &self.ledger.fresh_id("column")?, &numbers[0]);
        let label = Field::holding("", &self.ledger.fresh_id(&fold(name))?, &labels[0]);
        let is_at =
            Vec::from_iter(numbers.iter().map(|it| number.value().expr.eq(it.expr.clone())));
        let names = self.values_plan(vec![numbers, labels], &[number, label.clone()])?;
        let cell = functions::choose(is_at, cells).located(start(&columns[0].expr))?;
        outputs.extend([(fold(name), label.value()), (fold(value), cell)]);
        let Rows { mut plan, fields } =
            self.output(plan::join(source.plan, names, JoinType::Inner, None)?, outputs)?;
        if *null_inclusion != Some(ast::NullInclusion::IncludeNulls) {
            plan =
                plan::filter(plan, fields.last().map(|cell| stored(cell.value()).is_not_null()))?;
        }
        qualify(Rows { plan, fields }, None, alias.as_ref())
    }
}
