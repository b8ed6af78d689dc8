//! The rows that INSERT, UPDATE and DELETE write.

use datafusion::logical_expr::{Expr, LogicalPlan};
use snowmelt_functions::{self as functions, Typed};
use snowmelt_types::{Column, Error, Result, quote_identifier, row_id};

use super::computed::Extras;
use super::decorrelate::decorrelate;
use super::errors::{Locate, invalid, name_start, query_start, refusal, start};
use super::from::{TableName, in_full, qualify, reference, scan};
use super::planner::{Field, Planner, Rows};
use super::query::bare_body;
use super::scope::Scope;
use super::{Relation, RowsToChange, plan};
use crate::ast;
use crate::names::object_name;

impl Planner<'_> {
    pub fn changing(&self, table: &ast::TableFactor) -> Result<Self> {
        Ok(match table {
            ast::TableFactor::Table { name, .. } => self.writing(&object_name(name)?),
            _ => self.clone(),
        })
    }

    pub fn rows_to_insert(&self, query: &ast::Query, targets: &[Column]) -> Result<LogicalPlan> {
        if let Some(ast::SetExpr::Values(values)) = bare_body(query) {
            return decorrelate(self.ledger, self.values_into(values, targets)?);
        }
        let rows = self.query(query)?;
        check_insert_width(targets.len(), rows.fields.len())
            .and_then(|()| self.assign(rows, targets))
            .located(query_start(query))
    }

    pub fn assign(&self, rows: Rows, targets: &[Column]) -> Result<LogicalPlan> {
        let pairs = || rows.fields.iter().zip(targets);
        if pairs().all(|(field, target)| field.column_type == Some(target.column_type)) {
            return Ok(rows.plan);
        }
        let values = pairs()
            .map(|(field, target)| Ok((target.name.clone(), assign(field.value(), target)?)))
            .collect::<Result<_>>()?;
        Ok(self.output(rows.plan, values)?.plan)
    }

    pub fn rows_to_change(
        &self,
        table: &ast::TableFactor,
        assignments: &[ast::Assignment],
        selection: Option<&ast::Expr>,
    ) -> Result<RowsToChange> {
        let (rows, columns) = self.target(table)?;
        let mut scope = Scope::for_select(self, &rows.fields, &[]);
        let mut outputs = plan::columns(&rows.plan);
        outputs.truncate(columns.len() + 1);
        let (assigned, values) = scope.assignments(&rows.fields, &columns, assignments)?;
        for (index, value) in assigned.iter().zip(values) {
            outputs.push(self.ledger.define(&columns[*index].name, value)?.aliased());
        }
        let selection = selection.map(|expr| scope.row_condition(expr, "WHERE")).transpose()?;
        let input = plan::extend(rows.plan.clone(), scope.draws.unwrap_or_default())?;
        let plan = plan::project(plan::filter(input, selection)?, outputs)?;
        Ok(RowsToChange { plan: decorrelate(self.ledger, plan)?, assigned })
    }

    /// The table to change. After its stored columns, its plan has the row id, which is not among its
    /// fields, and then its virtual columns.
    pub fn target(&self, table: &ast::TableFactor) -> Result<(Rows, Vec<Column>)> {
        let Some(TableName { name, alias, args: None, version: None, sample: None }) =
            TableName::of(table)?
        else {
            return Err(Error::invalid("Only a table, as it is now, can be changed."));
        };
        let at = name_start(name);
        let name = self.namespace.qualify(&object_name(name)?).located(at)?;
        let unchangeable = || Error::invalid(format!("'{name}' cannot be changed.")).at(at);
        let (relation, extras) = match self.binder.catalog.relation(&name, None).located(at)? {
            Relation::Extended { relation, extras } => (*relation, extras),
            plain => (plain, Extras::default()),
        };
        let Relation::Table { mut columns, provider } = relation else {
            return Err(unchangeable().with_hint("It is a view. Change the tables that it reads."));
        };
        if provider.schema().fields().len() == columns.len() {
            return Err(unchangeable());
        }
        let mut fields =
            self.fresh_fields(columns.iter().map(|c| (&c.name, Some(c.column_type))))?;
        let id = self.ledger.fresh_id(row_id::COLUMN)?;
        let ids = fields.iter().map(|field| field.id.as_str()).chain([id.as_str()]);
        let mut plan = scan(reference(&name), provider, ids)?;
        if extras.hides_last {
            let mut order = plan::columns(&plan);
            order.swap(columns.len() - 1, columns.len());
            plan = plan::project(plan, order)?;
            columns.pop();
            fields[columns.len()].is_hidden = true;
        }
        let rows = self.protected(
            self.with_extras(Rows { plan, fields }, &extras)?,
            &self.binder.catalog.protection(&name)?,
        )?;
        Ok((qualify(rows, Some(in_full(name)), alias)?, columns))
    }
}

impl Scope<'_> {
    /// The position in the table of each column that a SET names, and their new values.
    pub fn assignments(
        &mut self,
        table: &[Field],
        columns: &[Column],
        assignments: &[ast::Assignment],
    ) -> Result<(Vec<usize>, Vec<Expr>)> {
        let mut assigned = Vec::new();
        let mut values = Vec::new();
        for ast::Assignment { target, value } in assignments {
            let ast::AssignmentTarget::ColumnName(name) = target else {
                return Err(refusal("SET of a list of columns", start(value)));
            };
            let index = Scope::new(self.planner, table).field_index(name)?;
            let Some(column) = columns.get(index) else {
                let message = format!("The computed column '{}' cannot be set.", table[index].name);
                return Err(Error::invalid(message).at(name_start(name)));
            };
            if assigned.contains(&index) {
                let message = format!("Duplicate column name '{}'.", column.name);
                return Err(invalid("002025", message).at(name_start(name)));
            }
            let new =
                assign(self.assigned_value(value, column, "SET")?, column).located(start(value))?;
            values.push(new.expr);
            assigned.push(index);
        }
        Ok((assigned, values))
    }

    /// A value for a column, in VALUES or in SET.
    pub fn assigned_value(
        &mut self,
        value: &ast::Expr,
        column: &Column,
        clause: &str,
    ) -> Result<Typed> {
        if let ast::Expr::Identifier(ast::Ident { value: word, quote_style: None, .. }) = value
            && word.eq_ignore_ascii_case("DEFAULT")
            && let Some(table) = &self.planner.written
        {
            let table = self.planner.namespace.qualify(table)?;
            return self
                .planner
                .binder
                .catalog
                .default_value(&table, &column.name)
                .located(start(value));
        }
        self.row_value(value, clause)
    }
}

pub fn assign(value: Typed, target: &Column) -> Result<Typed> {
    functions::assign(value, target.column_type)
        .map_err(|error| error.context(format!("Column {}", quote_identifier(&target.name))))
}

pub fn check_insert_width(expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let problem = "Insert value list does not match column list";
    Err(Error::invalid(format!("{problem}: expecting {expected} but got {found}."))
        .with_code("002020", "21S01"))
}
