//! Directory tables and external tables. Both are stored tables that a refresh brings in line with
//! some files: the rows of a file that went or changed are deleted, and those of a new one inserted.
//! So streams, tasks and dynamic tables follow them as they follow any table.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;
use snowmelt_catalog::{
    FILENAME, Id, Kind, Layout, LoadRecord, LoadRecordChange, Object, no_directory,
};
use snowmelt_database::State;
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::{Listing, Output};
use snowmelt_database::read::{self, FILE_URL, RELATIVE_PATH, StoredTable};
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::roots::path_in_bucket;
use snowmelt_stages::rows::Reading;
use snowmelt_storage::TableWriter;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};

use super::load::{Pending, unread};
use crate::objects::{external_table, pipe};
use crate::session::context::StatementContext;
use crate::session::stage_source::{StageSource, stage_source};
use crate::session::transaction::WriteSet;

/// What a refresh did about one file.
pub struct Registration {
    file: String,
    status: &'static str,
    pub warnings: Vec<String>,
}

pub fn registration_answer(registrations: &[Registration]) -> Result<Output> {
    Listing::of(registrations)
        .text("file", |it| it.file.clone())
        .text("status", |it| it.status.to_owned())
        .text("description", |it| it.warnings.join(" "))
        .finish()
}

fn directory_rows(files: &[Pending]) -> Listing<'_, Pending> {
    Listing::of(files)
        .text(RELATIVE_PATH, |it| it.file.path.clone())
        .int("SIZE", |it| it.file.size)
        .time("LAST_MODIFIED", |it| it.file.modified)
        .text("MD5", |it| it.checksum.clone())
        .text("ETAG", |it| it.checksum.clone())
        .text(FILE_URL, |it| it.file.url())
}

pub fn directory_layout() -> Layout {
    let mut layout = Layout::default();
    directory_rows(&[]).columns.into_iter().for_each(|column| _ = layout.add(column));
    layout
}

/// What differs between the files and the rows.
#[derive(Default)]
struct Difference {
    /// With whether a file of that name was there before.
    arrived: Vec<(StagedFile, bool)>,
    gone: Vec<(String, Arc<LoadRecord>)>,
}

/// `is_polled` leaves out the files that may still be being written.
pub async fn refresh_register(
    cx: &mut StatementContext,
    id: Id,
    path: &str,
    is_polled: bool,
) -> Result<Vec<Registration>> {
    let mut effects = WriteSet::new(cx.locks());
    loop {
        let state = cx.state()?;
        let dropped = || Error::new(ErrorKind::NotFound, "The object was dropped meanwhile.");
        let object = state.catalog.live(id).ok_or_else(dropped)?.clone();
        if cx.lock(&effects.locks, &state.catalog, [id], LockMode::Exclusive).await? {
            continue;
        }
        let done = stage_registration(cx, &state, &object, (path, is_polled), &mut effects).await?;
        cx.services.watcher.forget_fault(id);
        return cx.finish(effects).await.map(|()| done);
    }
}

/// Stages the refresh of an object, which need not exist yet.
pub async fn stage_registration(
    cx: &StatementContext,
    state: &State,
    object: &Object,
    (path, is_polled): (&str, bool),
    effects: &mut WriteSet,
) -> Result<Vec<Registration>> {
    let (source, pattern, layout) = if let Kind::ExternalTable(table) = &object.kind {
        (
            external_table::external_source(cx, state, table)?,
            table.pattern.as_deref(),
            &table.layout,
        )
    } else if let Kind::Stage(stage) = &object.kind
        && stage.has_directory
    {
        (stage_source(cx, object, "")?, None, &stage.layout)
    } else {
        return Err(no_directory(object));
    };
    let place = &source.place;
    let mut difference = Difference::default();
    let start = place.inside(path.trim_start_matches('/'));
    let is_within = |file: &str| path.is_empty() || file.starts_with(&start);
    let files = place.matching(pattern).await?;
    let present: HashSet<_> = files.iter().map(|file| &file.key).collect();
    for (key, known) in state.catalog.load_records_of(object.id, "") {
        if !present.contains(key) && (is_within(&known.file) || !key.starts_with(&place.key)) {
            difference.gone.push((key.clone(), known.clone()));
        }
    }
    for file in files.iter().filter(|file| is_within(&file.path)) {
        let known = state.catalog.load_record(object.id, &file.key);
        let is_ready = !is_polled || pipe::has_settled(&cx.database, place, file);
        if is_ready && known.is_none_or(|known| known.stamp != file.stamp) {
            difference.arrived.push((file.clone(), known.is_some()));
        }
    }
    apply_difference(cx, state, (object, layout), &source, difference, effects).await
}

async fn apply_difference(
    cx: &StatementContext,
    state: &State,
    (object, layout): (&Object, &Layout),
    source: &StageSource,
    Difference { arrived, gone }: Difference,
    effects: &mut WriteSet,
) -> Result<Vec<Registration>> {
    let external = if let Kind::ExternalTable(table) = &object.kind { Some(table) } else { None };
    let mut done = Vec::new();
    let mut pending = Vec::new();
    let mut stale = HashSet::new();
    for (key, known) in gone {
        effects.load_records.push(LoadRecordChange::Forget(object.id, key));
        let file = format!("{}{}", known.place, known.file);
        done.push(Registration { file, status: "UNREGISTERED", warnings: Vec::new() });
        stale.insert(stored_name(&known, external.is_some()));
    }
    for (file, is_known) in arrived {
        let checksum = if external.is_some() { file.checksum().await? } else { file.md5().await? };
        let key = file.key.clone();
        let new = Pending { file, checksum };
        let record = unread(object.id, &source.place, &new, cx.database.clock.now());
        let known = state.catalog.load_record(object.id, &key);
        if known.is_none_or(|known| known.checksum != new.checksum) {
            stale.extend(is_known.then(|| stored_name(&record, external.is_some())));
            let status = if is_known { "REGISTERED_UPDATE" } else { "REGISTERED_NEW" };
            done.push(Registration { file: new.file.name.clone(), status, warnings: Vec::new() });
            pending.push(new);
        }
        effects.load_records.push(LoadRecordChange::Remember(object.id, key, Arc::new(record)));
    }
    let mut writer = cx.database.store.writer(object.table_id(), layout.stored());
    if !stale.is_empty() {
        let column = layout.position(if external.is_some() { FILENAME } else { RELATIVE_PATH })?;
        delete_rows(state, (object, layout), column, &stale, &mut writer).await?;
    }
    match external {
        _ if pending.is_empty() => {}
        None => writer.insert(directory_rows(&pending).into_batch()?.columns().to_vec()).await?,
        Some(table) => {
            let recipe = external_table::external_recipe(cx, state, table, source)?;
            let first = done.len() - pending.len();
            for (Pending { file, checksum }, done) in pending.iter().zip(&mut done[first..]) {
                let mut reading = Reading::start(&recipe, file, checksum);
                while let Some(rows) = reading.next().await {
                    writer.insert(rows.columns).await?;
                }
                let ending = reading.end().await?;
                ending.failure.map_or(Ok(()), Err)?;
                done.warnings = ending.summary.warnings;
            }
        }
    }
    effects.writes.push(writer.finish().await?);
    Ok(done)
}

/// What the rows of a file call it. Those of an external table have its path in the bucket.
fn stored_name(record: &LoadRecord, is_external: bool) -> String {
    let bucket = path_in_bucket(&record.place);
    if is_external { bucket + &record.file } else { record.file.clone() }
}

async fn delete_rows(
    state: &State,
    (object, layout): (&Object, &Layout),
    column: usize,
    names: &HashSet<String>,
    writer: &mut TableWriter,
) -> Result<()> {
    let table = StoredTable::new(object.table_id(), layout, state.snapshot.clone(), Timestamp::MAX);
    let mut batches = read::scan(&state.snapshot.table(table.id)?, table.at, table.everything())?;
    while let Some(batch) = batches.try_next().await? {
        let own = batch.column(column).as_string::<i32>().iter();
        let is_stale = BooleanArray::from_iter(own.map(|name| name.map(|it| names.contains(it))));
        let stale = filter_record_batch(&batch, &is_stale)?;
        let (values, ids) = stale.columns().split_at(layout.columns.len());
        writer.delete(ids[0].as_fixed_size_binary().clone(), values.to_vec()).await?;
    }
    Ok(())
}
