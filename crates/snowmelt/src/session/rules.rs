//! What a table's definition does to the rows that are written: defaults, NOT NULL and CHECK.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use snowmelt_catalog::{ColumnDefault, Id, Layout, Object, Rule, TableColumn};
use snowmelt_database::output::{schema, with_schema};
use snowmelt_database::read::{evaluate, row_text};
use snowmelt_database::sequences::draw_value;
use snowmelt_functions::{Typed, assign, from_datafusion};
use snowmelt_refresh::frozen::Region;
use snowmelt_sql::bind::{compile, reads_nothing, short_circuit};
use snowmelt_sql::parse_expression;
use snowmelt_types::{Error, Result, Trace, quote_identifier};

use super::resolver::Resolver;

type Compiled = Result<Arc<dyn PhysicalExpr>>;

/// Bound for one statement. One that does not bind fails only the statements that need it.
#[derive(Clone)]
pub struct Rules {
    table: Id,
    pub layout: Layout,
    defaults: Vec<Option<Compiled>>,
    /// Each CHECK, and what its failure says.
    checks: Vec<(Compiled, String)>,
    /// That of a dynamic table, outside which DML can touch no row.
    pub region: Option<Arc<Region>>,
}

/// `layout` may be one that the table is about to have.
pub fn bind_rules(resolver: &Resolver, table: &Object, layout: &Layout) -> Rules {
    let default = |column: &TableColumn| {
        let compiled = |value: Typed| compile(&value.expr, &DFSchema::empty());
        column.default.as_ref().map(|_| default_of(resolver, table, column).and_then(compiled))
    };
    let checks = layout.constraints.iter().filter_map(|constraint| {
        let Rule::Check(text) = &constraint.rule else { return None };
        let name = constraint.is_named.then(|| quote_identifier(&constraint.name) + " ");
        let shown = format!("CHECK constraint {}({text})", name.unwrap_or_default());
        let check = resolver.cx.as_owner_of(table, || compile_check(resolver, table, layout, text));
        let check = check.map_err(|error| error.at(None).context(format_args!("In the {shown}")));
        Some((check, format!("A row violates the {shown} of {}.", quote_identifier(&table.name))))
    });
    let defaults = layout.columns.iter().map(default).collect();
    Rules {
        table: table.id,
        layout: layout.clone(),
        defaults,
        checks: checks.collect(),
        region: None,
    }
}

pub fn default_of(resolver: &Resolver, table: &Object, column: &TableColumn) -> Result<Typed> {
    let value = match &column.default {
        None | Some(ColumnDefault::Virtual(_)) => Ok(Typed::null()),
        Some(ColumnDefault::Identity(numbering)) => {
            resolver.note_draw();
            Ok(draw_value(&resolver.state.catalog, table.id, column.id, *numbering))
        }
        Some(ColumnDefault::Expression { text, namespace }) => {
            resolver.cx.as_owner_of(table, || {
                parse_expression(text).and_then(|value| resolver.binder(namespace).scalar(&value))
            })
        }
    };
    let value = value.and_then(|value| match reads_nothing(&value.expr) {
        true => resolver.settings.within(|| assign(value, column.column_type)),
        false => Err(Error::unsupported("a subquery")),
    });
    let name = quote_identifier(&column.name);
    value.map_err(|error| error.at(None).context(format_args!("In the DEFAULT of {name}")))
}

fn compile_check(resolver: &Resolver, table: &Object, layout: &Layout, text: &str) -> Compiled {
    let namespace = resolver.state.catalog.name_of(table).namespace();
    let (condition, schema) = resolver
        .binder(&namespace)
        .condition_over((&layout.visible(), &layout.collations()), &parse_expression(text)?)?;
    if condition.is_volatile() {
        return Err(Error::invalid("A random value cannot decide which rows are valid."));
    }
    // As in a query, `n = 0 OR 6 / n > 2` must not fail.
    let input = EmptyRelation { produce_one_row: false, schema: schema.clone() };
    let plan = LogicalPlanBuilder::new(LogicalPlan::EmptyRelation(input)).project([condition]);
    let plan = plan.and_then(LogicalPlanBuilder::build).and_then(short_circuit);
    compile(&plan.map_err(from_datafusion)?.expressions()[0], &schema)
}

impl Rules {
    /// Fails unless each rule binds, and each constant default fits its column.
    pub fn verify(&self) -> Result<()> {
        for (position, default) in self.defaults.iter().enumerate() {
            // No value may be drawn from a sequence.
            if default.clone().transpose()?.is_some_and(|default| !is_volatile(&default)) {
                self.default(position, 1)?;
            }
        }
        self.checks.iter().try_for_each(|(check, _)| check.clone().map(drop))
    }

    /// The values of a column that a statement leaves out.
    pub fn default(&self, position: usize, rows: usize) -> Result<ArrayRef> {
        let column = &self.layout.columns[position];
        let Some(default) = self.defaults[position].clone() else {
            return Ok(new_null_array(&column.column_type.arrow(), rows));
        };
        let empty = with_schema(&Arc::new(Schema::empty()), Vec::new(), rows)?;
        let name = quote_identifier(&column.name);
        let values = evaluate(&[default?], &empty);
        Ok(values
            .map_err(|error| error.context(format_args!("In the DEFAULT of {name}")))?
            .remove(0))
    }

    /// For whole rows that are written or deleted.
    pub fn check_region(&self, values: &[ArrayRef]) -> Result<()> {
        self.region.as_ref().map_or(Ok(()), |region| region.require_frozen(values))
    }

    /// `values` are whole rows. A CHECK that gives NULL is passed.
    pub fn check(&self, values: &[ArrayRef]) -> Result<()> {
        self.check_region(values)?;
        let mut columns = self.layout.columns.iter().zip(values);
        if let Some((column, nulls)) =
            columns.find(|(it, values)| it.not_null && values.logical_null_count() > 0)
        {
            let name = quote_identifier(&column.name);
            let error = Error::data(format!("NULL result in the non-nullable column {name}."));
            let row = nulls.logical_nulls().and_then(|it| it.iter().position(|is_valid| !is_valid));
            return Err(self.blame(error.with_code("100072", "22000"), values, row));
        }
        for (check, problem) in &self.checks {
            let rows =
                with_schema(&schema(&self.layout.visible()), values.to_vec(), values[0].len())?;
            let passed = evaluate(&[check.clone()?], &rows)?.remove(0);
            if passed.as_boolean().false_count() > 0 {
                let row = passed.as_boolean().iter().position(|it| it == Some(false));
                return Err(self.blame(
                    Error::data(problem).with_code("001185", "23514"),
                    values,
                    row,
                ));
            }
        }
        Ok(())
    }

    fn blame(&self, error: Error, values: &[ArrayRef], row: Option<usize>) -> Error {
        let names = self.layout.columns.iter().map(|column| quote_identifier(&column.name));
        let text = row.map(|row| format!("Row: {}", row_text(names.zip(values), row)));
        error.with_trace(text.map(|text| Trace { text, reads: [self.table].into() }))
    }
}
