//! How the files of an external table become its rows.

use std::sync::Arc;

use snowmelt_catalog::{ExternalTable, FILENAME, ROW_NUMBER, TableColumn};
use snowmelt_database::State;
use snowmelt_formats::{Shape, Target};
use snowmelt_sql::bind::Binder;
use snowmelt_sql::statement::{ObjectKind, Privilege};
use snowmelt_sql::{ast, parse_expression};
use snowmelt_stages::rows::{FileScan, Finish, columns_of};
use snowmelt_stages::time_inputs::time_inputs;
use snowmelt_types::{Column, ColumnType, Result};

use crate::objects::file_format;
use crate::session::context::StatementContext;
use crate::session::stage_source::{StageSource, stage_source};

pub fn external_source(
    cx: &StatementContext,
    state: &State,
    table: &ExternalTable,
) -> Result<StageSource> {
    let stage = cx.resolve(&state.catalog, ObjectKind::Stage, &table.stage, Privilege::Read)?;
    let source = stage_source(cx, stage, &table.prefix)?;
    Ok(StageSource { format: table.format.clone().unwrap_or(source.format), ..source })
}

pub fn external_recipe(
    cx: &StatementContext,
    state: &State,
    table: &ExternalTable,
    source: &StageSource,
) -> Result<Arc<FileScan>> {
    let named = |name| Ok(ast::Expr::Identifier(ast::Ident::new(name)));
    let values = table.values.iter().map(|text| parse_expression(text));
    let values =
        [named("VALUE")].into_iter().chain(values).chain([FILENAME, ROW_NUMBER].map(named));
    let values = values.collect::<Result<Vec<_>>>()?;
    let shape = Shape::Value;
    let mut format = file_format::resolve_format(cx, &state.catalog, &source.format)?;
    format.settings = table.settings.clone();
    let read = columns_of(&shape, &format);
    let columns = table.layout.visible();
    let (values, time_inputs) = cx.describe_with(state, &table.namespace, |binder| {
        let binder = &Binder { settings: &table.settings, ..*binder };
        let bound = binder.row_values((&read, None), &values, &columns);
        let bound = bound.map_err(|error| error.at(None))?;
        let time_inputs = time_inputs(binder, (&read, None), &values, &columns, &bound);
        Ok((bound, time_inputs))
    })?;
    let target = |(column, own): (Column, &TableColumn)| Target { column, not_null: own.not_null };
    let targets = columns.into_iter().zip(&table.layout.columns).map(target).collect();
    let finish = Finish::Computed { values, targets, truncates: false, time_inputs };
    let started = cx.database.clock.now();
    Ok(Arc::new(FileScan { format, shape, finish, skips_bad_rows: false, started }))
}

/// The columns of an external table that follow the user's own.
pub fn trailing_columns() -> [Column; 2] {
    [Column::new(FILENAME, ColumnType::TEXT), Column::new(ROW_NUMBER, ColumnType::Int)]
}
