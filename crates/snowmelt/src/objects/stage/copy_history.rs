//! INFORMATION_SCHEMA.COPY_HISTORY: the last load of each file into a table.

use std::sync::Arc;

use snowmelt_catalog::{Catalog, Kind, LoadRecord, LoadStatus};
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::{ObjectKind, Privilege};
use snowmelt_types::{Error, QualifiedName, Result, Timestamp};

use crate::objects::table_function::{Arguments, fetched};
use crate::session::services::Services;

#[derive(Clone)]
pub struct CopyRecord {
    pub record: Arc<LoadRecord>,
    pub table: QualifiedName,
    pub pipe: Option<QualifiedName>,
}

/// Of every table, oldest first.
pub fn copy_records(catalog: &Catalog) -> Vec<CopyRecord> {
    let entry = |((owner, _), record): (&(_, String), &Arc<LoadRecord>)| {
        let owner = catalog.live(*owner)?;
        let table = catalog.live(record.table)?;
        let pipe = matches!(owner.kind, Kind::Pipe(_)).then(|| catalog.name_of(owner));
        let is_load = matches!(table.kind, Kind::Table(_)) && record.status != LoadStatus::Earlier;
        is_load.then(|| CopyRecord { record: record.clone(), table: catalog.name_of(table), pipe })
    };
    let mut entries = Vec::from_iter(catalog.load_records.iter().filter_map(entry));
    entries.sort_by_key(|entry| entry.record.at);
    entries
}

pub fn copy_history(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let catalog = services.database.state().catalog;
    let table = arguments.name("TABLE_NAME")?;
    if table.is_none() && !arguments.is_for_view {
        return Err(Error::invalid("COPY_HISTORY needs a TABLE_NAME."));
    }
    let table = table
        .map(|name| arguments.cx.resolve_any(&catalog, ObjectKind::Table, &name, Privilege::Any))
        .transpose()?;
    let pipe = arguments.name("PIPE_NAME")?;
    let start = arguments.start("START_TIME")?.unwrap_or(Timestamp::MIN);
    let times = start..=arguments.time("END_TIME")?.unwrap_or(Timestamp::MAX);
    let mut entries = copy_records(&catalog);
    let rights = arguments.cx.rights(&catalog);
    for entry in entries.iter_mut().filter(|_| !arguments.is_for_view) {
        entry.pipe.take_if(|name| {
            catalog
                .find_in(ObjectKind::Pipe, name)
                .is_some_and(|pipe| !rights.may(pipe, &Privilege::Monitor))
        });
    }
    entries.retain(|CopyRecord { record, pipe: own, .. }| {
        table.is_none_or(|table| record.table == table.id)
            && times.contains(&record.at)
            && (pipe.is_none() || *own == pipe)
    });
    Ok(fetched(listing, move || std::future::ready(Ok(entries.clone()))))
}

/// The columns that say how each load went.
pub fn copy_outcomes(listing: Listing<'_, CopyRecord>) -> Listing<'_, CopyRecord> {
    listing
        .time("LAST_LOAD_TIME", |entry| entry.record.at)
        .int("ROW_COUNT", |entry| entry.record.rows_loaded)
        .int("ROW_PARSED", |entry| entry.record.rows_parsed)
        .text("FIRST_ERROR_MESSAGE", |it| Some(it.record.first_error.as_ref()?.message.clone()))
        .int("FIRST_ERROR_LINE_NUMBER", |entry| entry.record.first_error.as_ref()?.line)
        .int("ERROR_COUNT", |entry| entry.record.errors_seen)
        .int("ERROR_LIMIT", |entry| entry.record.error_limit)
}

fn listing(entries: &[CopyRecord]) -> Listing<'_, CopyRecord> {
    let files = Listing::of(entries)
        .text("FILE_NAME", |entry| entry.record.file.clone())
        .text("STAGE_LOCATION", |entry| entry.record.place.clone());
    copy_outcomes(files)
        .int("FILE_SIZE", |entry| entry.record.size)
        .int("FIRST_ERROR_CHARACTER_POS", |entry| entry.record.first_error.as_ref()?.character)
        .text("FIRST_ERROR_COLUMN_NAME", |entry| entry.record.first_error.as_ref()?.column.clone())
        .text("STATUS", |entry| {
            String::from(match entry.record.status {
                LoadStatus::Loaded => "Loaded",
                LoadStatus::PartiallyLoaded => "Partially loaded",
                LoadStatus::Failed => "Load failed",
                LoadStatus::Earlier => "Load skipped",
            })
        })
        .text("TABLE_CATALOG_NAME", |entry| entry.table.database.clone())
        .text("TABLE_SCHEMA_NAME", |entry| entry.table.schema.clone())
        .text("TABLE_NAME", |entry| entry.table.name.clone())
        .text("PIPE_CATALOG_NAME", |entry| Some(entry.pipe.as_ref()?.database.clone()))
        .text("PIPE_SCHEMA_NAME", |entry| Some(entry.pipe.as_ref()?.schema.clone()))
        .text("PIPE_NAME", |entry| Some(entry.pipe.as_ref()?.name.clone()))
        .time("PIPE_RECEIVED_TIME", |entry| entry.pipe.as_ref().map(|_| entry.record.at))
        .text("WARNING", |entry| entry.record.warning.clone())
}
