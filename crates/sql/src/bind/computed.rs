//! What a table's definition adds to its stored columns: collations, and columns that are computed.

use std::ops::ControlFlow;

use snowmelt_functions::{self as functions, Collation, TimeSettings};
use snowmelt_types::{Column, Error, Result, quote_identifier};
use sqlparser::ast;

use super::planner::{Field, Planner, Rows};
use super::scope::Scope;
use super::{Binder, Relation, plan};
use crate::names::object_name;

#[derive(Default)]
pub struct Extras {
    /// Names of columns, each with its collation.
    pub collations: Vec<(String, String)>,
    /// Each may read those before it.
    pub computed: Vec<ComputedColumn>,
    /// What they are computed under, if not under the reader's.
    pub settings: Option<TimeSettings>,
    /// Whether the last stored column is one that `*` leaves out, and that DML does not write.
    pub hides_last: bool,
}

pub struct ComputedColumn {
    pub column: Column,
    pub value: ast::Expr,
    /// Among all the table's columns. `*` leaves out one that has none.
    pub position: Option<usize>,
}

impl Relation {
    pub fn extended(self, extras: Extras) -> Self {
        match extras.collations.is_empty() && extras.computed.is_empty() && !extras.hides_last {
            true => self,
            false => Self::Extended { relation: Box::new(self), extras },
        }
    }
}

pub fn collate_fields(fields: &mut [Field], collations: &[(String, String)]) -> Result<()> {
    for (column, collation) in collations {
        for field in fields.iter_mut().filter(|field| field.name == *column) {
            field.collation = Collation::of_column(collation)?;
        }
    }
    Ok(())
}

impl Planner<'_> {
    /// The computed columns come last, in the plan and among the fields.
    pub fn with_extras(&self, mut rows: Rows, extras: &Extras) -> Result<Rows> {
        collate_fields(&mut rows.fields, &extras.collations)?;
        let planner = Planner::new(self.binder, self.ledger);
        for ComputedColumn { column, value, position } in &extras.computed {
            let value = extras.settings.as_ref().unwrap_or(self.binder.settings).within(|| {
                functions::cast(
                    Scope::new(&planner, &rows.fields).row_value(value, "a virtual column")?,
                    column.column_type,
                )
            });
            let value = value.map_err(|error| error.at(None).context(&column.name))?;
            let id = self.ledger.fresh_id(&column.name)?;
            let field = Field::holding(&column.name, &id, &value);
            rows.fields.push(Field { is_hidden: position.is_none(), ..field });
            rows.plan = plan::extend(rows.plan, vec![self.ledger.define_as(id, value.expr)?])?;
        }
        Ok(rows)
    }

    /// The same, with each field in its declared place.
    pub fn extended(&self, mut rows: Rows, extras: &Extras) -> Result<Rows> {
        let stored = rows.fields.len();
        rows.fields[stored - 1].is_hidden |= extras.hides_last;
        let Rows { plan, mut fields } = self.with_extras(rows, extras)?;
        for (field, computed) in fields.split_off(stored).into_iter().zip(&extras.computed) {
            fields.insert(computed.position.unwrap_or(usize::MAX).min(fields.len()), field);
        }
        Ok(Rows { plan, fields })
    }
}

impl Binder<'_> {
    /// Checks the expression of a virtual column over the columns before it.
    pub fn check_virtual(
        &self,
        earlier: &[Column],
        column: &Column,
        value: &ast::Expr,
    ) -> Result<()> {
        let refuse = |what: &str, code| {
            let name = quote_identifier(&column.name);
            Error::invalid(format!("Invalid usage of {what} in {name} virtual column definition."))
                .with_code(code, "42601")
        };
        let is_built_in = |call: &ast::Function| {
            let name = object_name(&call.name).map(|name| name.to_string()).unwrap_or_default();
            functions::is_scalar(&name) && !name.starts_with("CURRENT_")
                || functions::HigherOrder::named(&name).is_some()
        };

        let found = ast::visit_expressions(value, |part| {
            ControlFlow::Break(match part {
                ast::Expr::Subquery(_)
                | ast::Expr::Exists { .. }
                | ast::Expr::InSubquery { .. } => refuse("subquery", "011202"),
                ast::Expr::Value(ast::ValueWithSpan {
                    value: ast::Value::Placeholder(_), ..
                }) => refuse("a variable or a position", "011205"),
                ast::Expr::Function(call) if !is_built_in(call) => {
                    refuse(&format!("the function {}", call.name), "011201")
                }

                _ => return ControlFlow::Continue(()),
            })
        });
        if let ControlFlow::Break(error) = found {
            return Err(error);
        }
        let fields = Vec::from_iter(
            earlier.iter().map(|it| Field::new(&it.name, &it.name, Some(it.column_type))),
        );
        self.with_planner(|planner| {
            let value = Scope::new(planner, &fields).row_value(value, "a virtual column")?;
            if functions::Size::of(&value.expr).has_context {
                return Err(refuse("a non-deterministic function", "011201"));
            }
            functions::assign(value, column.column_type)
                .map_err(|it| it.with_code("001482", "42601"))
        })
        .map(drop)
    }
}
