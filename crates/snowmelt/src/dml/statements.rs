//! INSERT, UPDATE, DELETE and TRUNCATE, and appending Arrow batches.

use arrow::array::{ArrayRef, RecordBatch};
use futures::TryStreamExt;
use snowmelt_catalog::{ChannelAppend, Layout, LoadRecordChange, TableColumn};
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::Output;
use snowmelt_database::read;
use snowmelt_sql::bind::{Binder, RowsToChange};
use snowmelt_sql::statement::{Delete, Insert, ObjectKind, Privilege, Truncate, Update};
use snowmelt_sql::{ast, names};
use snowmelt_types::{ColumnType, Error, ObjectName, Result, quote_identifier};

use super::inserter::{Inserter, change_rows, listed};
use super::merge::joined_change;
use crate::session::context::StatementContext;
use crate::session::transaction::{Prepared, Target, Verb, once_durable};

/// The columns that a batch fills: all by position, or by name all that have no default.
fn columns_of(batch: &RecordBatch, layout: &Layout) -> Option<Vec<String>> {
    if batch.num_columns() == layout.columns.len() {
        return Some(Vec::new());
    }
    let mut names = Vec::new();
    for field in batch.schema_ref().fields() {
        let column = layout.find(field.name()).or(layout.find(&field.name().to_ascii_uppercase()));
        names.push(column.filter(|column| !names.contains(&column.name))?.name.clone());
    }
    let is_filled = |column: &TableColumn| column.default.is_some() || names.contains(&column.name);
    (!names.is_empty() && layout.columns.iter().all(is_filled)).then_some(names)
}

pub fn table_name(table: &ast::TableFactor) -> Result<ObjectName> {
    match table {
        ast::TableFactor::Table { name, .. } => names::object_name(name),
        _ => Err(Error::invalid("Only a table can be changed.")),
    }
}

/// Ends a statement that only inserts, and gives the number of rows.
async fn finish_insert<T>(
    cx: &mut StatementContext,
    Prepared { mut effects, .. }: Prepared<T>,
    inserter: Inserter,
) -> Result<u64> {
    let rows = effects.writes.push_mut(inserter.finish().await?).inserted();
    cx.finish(effects).await.map(|()| rows)
}

pub async fn insert(cx: &mut StatementContext, insert: &Insert) -> Result<Output> {
    let bind = |binder: &Binder, targets: &[Target]| {
        let columns = listed(&targets[0].layout, &insert.columns)?;
        binder.insert(insert, &Vec::from_iter(columns.iter().map(TableColumn::visible)))
    };
    let mode = if insert.overwrite { LockMode::Exclusive } else { LockMode::Insert };
    let prepared = cx.prepare(Verb::Insert, &[&insert.table], mode, bind).await?;
    let mut inserter = Inserter::of(&cx.database, &prepared.targets[0], &insert.columns)?;
    if insert.overwrite {
        inserter.writer.truncate();
    }
    inserter.insert_result(&cx.database, &prepared.bound).await?;
    Output::counts([("number of rows inserted", finish_insert(cx, prepared, inserter).await?)])
}

pub async fn append(
    cx: &mut StatementContext,
    table: &ObjectName,
    batches: impl Iterator<Item = RecordBatch>,
    channel: Option<ChannelAppend>,
) -> Result<u64> {
    let mut prepared = cx.prepare(Verb::Insert, &[table], LockMode::Insert, |_, _| Ok(())).await?;
    let layout = &prepared.targets[0].layout;
    let mut inserter = Inserter::of(&cx.database, &prepared.targets[0], &[])?;
    let settings = cx.current_time_settings();
    for batch in batches {
        let Some(names) = columns_of(&batch, layout) else {
            let found = batch.num_columns();
            let width = layout.columns.len();
            let problem = format!("A batch has {found} columns, but '{table}' has {width}.");
            return Err(Error::invalid(problem).with_code("002020", "21S01").with_hint(
        "A batch that names its columns as the table does can leave out those with a default.",
    ));
        };
        let columns = inserter.list(&names)?;
        let convert = |(values, column): (&ArrayRef, &TableColumn)| {
            let is_ours = !values.data_type().is_nested()
                || ColumnType::from_arrow(values.data_type()).is_some();
            let values = if is_ours {
                Ok(values.clone())
            } else {
                snowmelt_formats::nested_as_variants(values)
            };
            values.and_then(|values| settings.cast_array(&values, column.column_type)).map_err(
                |error| error.context(format_args!("Column {}", quote_identifier(&column.name))),
            )
        };
        let values = batch.columns().iter().zip(&columns).map(convert);
        inserter.insert(&values.collect::<Result<Vec<_>>>()?).await?;
    }
    let rows = prepared.effects.writes.push_mut(inserter.finish().await?).inserted();
    if let Some(mut append) = channel {
        // The name may be another table's by now, which then has no such channel.
        (append.key.table, append.record.rows_inserted, append.record.rows_parsed) =
            (prepared.targets[0].object.id, rows, rows);
        prepared.effects.channels.push(append);
    }
    cx.finish(prepared.effects).await.map(|()| rows)
}

pub async fn truncate(cx: &mut StatementContext, truncate: &Truncate) -> Result<Output> {
    if cx
        .resolve_if_exists(
            &cx.state()?.catalog,
            ObjectKind::Table,
            &truncate.table,
            truncate.if_exists,
            Privilege::Truncate,
        )?
        .is_some()
    {
        let mut prepared = cx
            .prepare(Verb::Truncate, &[&truncate.table], LockMode::Exclusive, |_, _| Ok(()))
            .await?;
        let mut inserter = Inserter::of(&cx.database, &prepared.targets[0], &[])?;
        inserter.writer.truncate();
        prepared
            .effects
            .load_records
            .push(LoadRecordChange::ForgetAll(prepared.targets[0].object.id));
        finish_insert(cx, prepared, inserter).await?;
    }
    Output::done()
}

pub async fn update(cx: &mut StatementContext, update: &Update) -> Result<Output> {
    let Update { table, assignments, from, selection } = update;
    let selection = selection.as_ref();
    let (rows, multi_joined) = if from.is_empty() {
        (change_table_rows(cx, Verb::Update, table, assignments, selection).await?, 0)
    } else {
        let counts = joined_change(cx, Verb::Update, table, assignments, from, selection).await?;
        (counts.updated, counts.multi_joined)
    };
    Output::counts([
        ("number of rows updated", rows),
        ("number of multi-joined rows updated", multi_joined),
    ])
}

pub async fn delete(cx: &mut StatementContext, delete: &Delete) -> Result<Output> {
    let Delete { table, from, selection } = delete;
    let rows = if from.is_empty() {
        change_table_rows(cx, Verb::Delete, table, &[], selection.as_ref()).await?
    } else {
        joined_change(cx, Verb::Delete, table, &[], from, selection.as_ref()).await?.deleted
    };
    Output::counts([("number of rows deleted", rows)])
}

/// An UPDATE of one table, or a DELETE if there are no assignments.
async fn change_table_rows(
    cx: &mut StatementContext,
    verb: Verb,
    table: &ast::TableFactor,
    assignments: &[ast::Assignment],
    selection: Option<&ast::Expr>,
) -> Result<u64> {
    let bind = |binder: &Binder, _: &[Target]| binder.rows_to_change(table, assignments, selection);
    let prepared = cx.prepare(verb, &[&table_name(table)?], LockMode::Change, bind).await?;
    once_durable(prepared.effects.rests_on.clone(), apply_change(cx, prepared)).await
}

async fn apply_change(cx: &mut StatementContext, prepared: Prepared<RowsToChange>) -> Result<u64> {
    let Prepared { bound: RowsToChange { plan, assigned }, targets, mut effects } = prepared;
    let Target { object, layout, rules, .. } = &targets[0];
    let mut writer = cx.database.writer(object.table_id(), layout);
    let mut batches = read::run_source_first(&cx.database, &plan).await?;
    while let Some(batch) = batches.try_next().await? {
        let values = &batch.columns()[layout.columns.len() + 1..];
        change_rows(&mut writer, rules, &batch, &assigned, values).await?;
    }
    let rows = effects.writes.push_mut(writer.finish().await?).deleted();
    cx.finish(effects).await.map(|()| rows)
}
