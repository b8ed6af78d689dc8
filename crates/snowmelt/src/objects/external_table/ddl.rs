//! CREATE EXTERNAL TABLE.

use snowmelt_catalog::{ExternalTable, Kind, Layout, duplicate_column};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{CreateExternalTable, Root};
use snowmelt_stages::location::whole_match;
use snowmelt_types::{Column, ColumnType, Error, Result};

use super::rows::{external_recipe, external_source, trailing_columns};
use crate::objects::{file_format, stage};
use crate::session::context::StatementContext;

pub async fn create_external_table(
    cx: &mut StatementContext,
    create: &CreateExternalTable,
) -> Result<Output> {
    let CreateExternalTable { mode, name, columns, partition_by, files, settings } = create;
    let Root::Stage(stage) = &files.location.root else {
        return Err(Error::invalid("The LOCATION of an external table is in a named stage."));
    };
    let mut layout = Layout::default();
    layout.add(Column::new("VALUE", ColumnType::Variant));
    for written in columns {
        if layout.find(&written.name).is_some() || written.name.starts_with("METADATA$") {
            return Err(duplicate_column(&written.name));
        }
        let column = layout.add(Column::new(&written.name, written.column_type));
        column.not_null = written.not_null;
        column.comment = written.comment.clone();
    }
    trailing_columns().into_iter().for_each(|column| _ = layout.add(column));
    partition_by.iter().try_for_each(|name| layout.position(name).map(drop))?;
    files.pattern.as_deref().map(whole_match).transpose()?;
    let table = ExternalTable {
        stage: cx.session.namespace.qualify(stage)?,
        prefix: files.location.prefix.clone(),
        pattern: files.pattern.clone(),
        format: settings
            .format
            .as_ref()
            .map(|choice| file_format::qualified_format(cx, choice))
            .transpose()?,
        values: columns.iter().map(|column| column.value.text.clone()).collect(),
        namespace: cx.session.namespace.clone(),
        partition_by: partition_by.clone(),
        is_automatic: settings.is_automatic.unwrap_or(true),
        layout,
        settings: cx.current_time_settings(),
    };
    let state = cx.state()?;
    external_recipe(cx, &state, &table, &external_source(cx, &state, &table)?)?;
    let kind = Kind::ExternalTable(Box::new(table));
    let object = cx.new_object(&state.catalog, (name, *mode), stage::commented(settings), kind)?;
    stage::create_register(cx, object, *mode, settings.refreshes_on_create != Some(false)).await
}
