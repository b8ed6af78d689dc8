//! Dynamic tables that start with the rows of another table: CLONE and BACKFILL FROM.

use futures::TryStreamExt;
use snowmelt_catalog::{Kind, Object, Suspension, wrong_kind};
use snowmelt_database::output::Output;
use snowmelt_database::{State, read};
use snowmelt_refresh::binding::definition;
use snowmelt_refresh::history::Trigger;
use snowmelt_refresh::run;
use snowmelt_refresh::sources::Sources;
use snowmelt_sql::statement::{
    CloneDynamicTable, CreateDynamicTable, Initialize, ObjectKind, PointInTime, Privilege,
};
use snowmelt_storage::{Projection, StagedWrite};
use snowmelt_types::{Error, ObjectName, Result, Timestamp};

use super::ddl::{check_place, region, set_options};
use crate::objects::{iceberg, policy};
use crate::session::context::{StatementContext, already_there, created};
use crate::session::time_travel::{evaluate_point, readable_point, time_of};

fn time_in(
    cx: &StatementContext,
    state: &State,
    table: &Object,
    clause: Option<&PointInTime>,
) -> Result<Timestamp> {
    if table.is_materialized_view() {
        return Err(wrong_kind(table, ObjectKind::Table));
    }
    let resolver = cx.resolver(state);
    clause.map_or(Ok(Timestamp::MAX), |it| {
        readable_point(&resolver, table, &evaluate_point(&resolver, it)?, it.before)
    })
}

/// The clone reads the same sources, and starts suspended.
pub async fn clone_dynamic_table(
    cx: &mut StatementContext,
    clone: &CloneDynamicTable,
) -> Result<Output> {
    let mut edit = cx.edit().await;
    let state = edit.before.clone();
    let source =
        cx.resolve(&state.catalog, ObjectKind::DynamicTable, &clone.source, Privilege::Select)?;
    // The clone shows its owner the text.
    cx.authorize(&state.catalog, source, Privilege::Monitor)?;
    policy::authorize_clone(cx, &state.catalog, source)?;
    if clone.options.frozen_where.is_some() {
        policy::authorize_raw_rows(cx, &state.catalog, source)?;
    }
    let at = time_in(cx, &state, source, clone.point.as_ref())?;
    let mut table = definition(source)?.clone();
    set_options(&mut table, &clone.options, &state.catalog.account)?;
    table.suspension = None;
    table.suspend(Suspension::Cloned, edit.now);
    let mut last = state.catalog.last_refresh(source.id).cloned();
    if let Some(last) = last.as_mut().filter(|_| clone.point.is_some()) {
        if table.is_custom() {
            return Err(Error::unsupported(
                "CLONE of a table with REFRESH USING at an earlier time",
            ));
        }
        // Which versions of its sources the old rows came from is no longer known.
        table.revision += 1;
        last.versions.clear();
        last.data_timestamp = last.data_timestamp.min(at);
    }
    let mut properties = source.properties.clone();
    properties.transient = clone.transient;
    properties.iceberg = iceberg::defined(
        cx,
        &state.catalog,
        &clone.name,
        clone.options.properties.iceberg.as_deref(),
        Some(source),
    )?
    .filter(|it| it.managed().is_some());
    properties.set(&clone.options.properties)?;
    let object = cx.new_object(
        &state.catalog,
        (&clone.name, clone.mode),
        properties,
        Kind::DynamicTable(Box::new(table)),
    )?;
    iceberg::check_columns(&object, &definition(&object)?.layout)?;
    if !edit.catalog.create(object.clone(), clone.mode)? {
        return already_there(&object);
    }
    if clone.options.properties.copies_grants {
        edit.catalog.copy_grants(source.id, object.id);
    }
    edit.catalog.copy_tags(source.id, object.id, |tag| tag);
    check_place(
        &cx.services.refresher.lineage(&State { catalog: edit.catalog.clone(), ..state.clone() }),
        &object,
    )?;
    edit.catalog.progress_mut(object.id).last = last;
    edit.storage.clone_table(object.table_id(), source.table_id(), at);
    cx.commit(edit).await?;
    Output::status(created(&object))
}

/// For a table whose first refresh needs it to exist, with any rows of BACKFILL FROM. If that refresh
/// fails, the table goes and the one that it replaced comes back.
pub async fn create_then_refresh(
    cx: &mut StatementContext,
    state: &State,
    create: &CreateDynamicTable,
    mut object: Object,
) -> Result<()> {
    let before = cx.state()?;
    let mut rows = None;
    if let Some((source, point)) = &create.backfill {
        rows = Some(backfill(cx, &before, &object, source, point.as_ref()).await?);
        let start = |clause: &PointInTime| {
            let resolver = cx.resolver(&before);
            time_of(&resolver, &evaluate_point(&resolver, clause)?, false)
        };
        let start = create.start.as_ref().map_or(Ok(state.at), start)?;
        object
            .dynamic_mut()
            .into_iter()
            .filter(|table| table.is_custom())
            .for_each(|table| table.start_at = Some(start));
    }
    let replaced = before.catalog.holder(&object).cloned();
    let (id, table) = (object.id, object.table_id());
    cx.create(object, create.mode, |edit| {
        edit.storage.create_table(table);
        rows.into_iter().for_each(|rows| edit.write(rows));
        Ok(())
    })
    .await?;
    if create.initialize == Some(Initialize::OnSchedule) {
        return Ok(());
    }
    let report = run::start(&cx.services.refresher, &[id], Trigger::Creation, None).await?.await?;
    let Err(error) = report.of(id) else { return cx.database.save().await };
    let mut edit = cx.edit().await;
    if edit.catalog.live(id).is_some() {
        edit.catalog.remove(id);
        replaced
            .into_iter()
            .for_each(|old| edit.catalog.update(old.id, |old| old.dropped_on = None));
    }
    cx.commit(edit).await.and(Err(error))
}

/// The rows to copy: the frozen ones, or all under REFRESH USING. Columns go by their positions.
async fn backfill(
    cx: &StatementContext,
    state: &State,
    object: &Object,
    source: &ObjectName,
    point: Option<&PointInTime>,
) -> Result<StagedWrite> {
    let table = definition(object)?;
    let source = cx.resolve_any(&state.catalog, ObjectKind::Table, source, Privilege::Select)?;
    let theirs = source.layout().ok_or_else(|| wrong_kind(source, ObjectKind::Table))?;
    state.catalog.check_initialized(source)?;
    if !source.properties.policies.is_empty() {
        return Err(Error::unsupported("BACKFILL FROM a table that has a policy"));
    }
    let (found, wanted) = (theirs.columns.len(), table.layout.columns.len());
    if found != wanted {
        return Err(Error::invalid(format!(
            "BACKFILL FROM has {found} columns, but the dynamic table has {wanted}."
        )));
    }
    let region = region(object, table, &Sources::new(state.clone()))?;
    let at = time_in(cx, state, source, point)?;
    let mut batches = read::scan(
        &state.snapshot.table(source.table_id())?,
        at,
        Projection { columns: theirs.stored(), row_id: false },
    )?;
    let mut writer = cx.database.writer(object.table_id(), &table.layout);
    while let Some(rows) = batches.try_next().await? {
        let values = rows.columns().iter().zip(&table.layout.columns).map(|(values, column)| {
            table.settings.cast_array(values, column.column_type).map_err(|error| {
                error.context(format_args!("In BACKFILL FROM, column {}", column.name))
            })
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        writer
            .insert(match &region {
                Some(region) => region.frozen_rows(&values)?,
                None => values,
            })
            .await?;
    }
    writer.finish().await
}
