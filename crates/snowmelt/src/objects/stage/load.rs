//! COPY INTO a table.
//!
//! Unless any error ends the statement, each file's rows are staged apart, so that a file can be
//! left out whole. The rows and the memory of the files then commit together.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use snowmelt_catalog::{Catalog, DAY, FileError, Id, LoadRecord, LoadRecordChange, LoadStatus};
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::{Listing, Output};
use snowmelt_formats::{BadRow, FileFormat, Shape, Target as Wanted};
use snowmelt_sql::ast;
use snowmelt_sql::bind::{Binder, highest_field};
use snowmelt_sql::statement::{Load, LoadOptions, OnError, Privilege, Validation};
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::location::StageLocation;
use snowmelt_stages::roots::FILE_SCHEME;
use snowmelt_stages::rows::{Ending, FileScan, Finish, Reading, columns_of};
use snowmelt_stages::time_inputs::time_inputs;
use snowmelt_types::{ColumnMatch, Error, Result, Timestamp};

use super::evolution::{evolution, evolve};
use super::locate::{chosen_format, locate};
use super::validate::validate;
use crate::dml::{self, Inserter};
use crate::objects::file_format;
use crate::objects::messages::with_hint;
use crate::session::context::StatementContext;
use crate::session::results::PastLoad;
use crate::session::stage_source::StageSource;
use crate::session::state::LoadProgress;
use crate::session::transaction::{Prepared, Target, Verb, WriteSet};

/// How long a file is remembered after its load, if it is no longer there.
const DAYS_REMEMBERED: u32 = 64;
/// Of one load, for VALIDATE.
const BAD_ROWS_KEPT: usize = 10_000;

/// A COPY that is ready for its files.
pub struct Loader {
    pub place: StageLocation,
    pub options: LoadOptions,
    pub recipe: Arc<FileScan>,
    on_error: OnError,
    pub columns: Vec<String>,
    pub target: Target,
    pub effects: WriteSet,
}

/// A file that is to be loaded.
pub struct Pending {
    pub file: StagedFile,
    pub checksum: String,
}

pub struct Outcome {
    pub name: String,
    pub record: Arc<LoadRecord>,
    pub bad_rows: Vec<BadRow>,
}

impl Loader {
    pub fn table(&self) -> Id {
        self.target.object.id
    }
}

/// The files that were loaded from other local directories. When a project's folder is moved, they
/// turn up again under new keys.
pub struct Moved<'a>(HashMap<(String, String), (&'a str, &'a Arc<LoadRecord>)>);

impl<'a> Moved<'a> {
    pub fn new(catalog: &'a Catalog, owner: Id, place: &StageLocation) -> Self {
        let known = catalog
            .load_records_of(owner, FILE_SCHEME)
            .filter(|(key, _)| !key.starts_with(&place.key));
        let known = known.filter(|(_, record)| record.is_loaded());
        Self(
            known
                .map(|(key, it)| {
                    ((it.file.clone(), it.checksum.clone()), (&key[FILE_SCHEME.len()..], it))
                })
                .collect(),
        )
    }

    /// A load of the same path and bytes, whose file is no longer where it was.
    pub fn find(&self, file: &StagedFile, checksum: &str) -> Option<&'a Arc<LoadRecord>> {
        let (path, record) = *self.0.get(&(file.path.clone(), checksum.into()))?;
        matches!(Path::new(path).try_exists(), Ok(false)).then_some(record)
    }
}

/// What is remembered of a file from which nothing has been read.
pub fn unread(table: Id, place: &StageLocation, pending: &Pending, at: Timestamp) -> LoadRecord {
    LoadRecord {
        table,
        place: place.name.clone(),
        file: pending.file.path.clone(),
        size: pending.file.size,
        stamp: pending.file.stamp.clone(),
        checksum: pending.checksum.clone(),
        at,
        status: LoadStatus::Loaded,
        rows_parsed: 0,
        rows_loaded: 0,
        errors_seen: 0,
        error_limit: 1,
        first_error: None,
        warning: None,
    }
}

pub async fn copy_into_table(cx: &mut StatementContext, load: &Load) -> Result<Output> {
    let mut loader = prepare_load(cx, load, LockMode::Load, OnError::AbortStatement).await?;
    let files = loader.place.chosen(&load.files).await?;
    let catalog = with_own_load_records(cx, cx.state()?.catalog);
    let table = loader.table();
    forget_removed(cx, &catalog, table, &mut loader).await?;
    let moved = Moved::new(&catalog, table, &loader.place);
    let mut pending = Vec::new();
    let mut bytes = 0;
    for file in files {
        let known = catalog.load_record(table, &file.key);
        let known = known.filter(|known| known.is_loaded() && !loader.options.is_forced);
        if known.is_some_and(|known| known.stamp == file.stamp) {
            continue;
        }
        if loader.options.size_limit.is_some_and(|limit| bytes > limit) {
            break;
        }
        let checksum = if file.is_stream() { String::new() } else { file.checksum().await? };
        let moved = || moved.find(&file, &checksum).filter(|_| !loader.options.is_forced);
        if let Some(known) = known.filter(|known| known.checksum == checksum).or_else(moved) {
            let touched = Arc::new(LoadRecord { stamp: file.stamp, ..LoadRecord::clone(known) });
            loader.effects.load_records.push(LoadRecordChange::Remember(table, file.key, touched));
            continue;
        }
        bytes += file.size;
        pending.push(Pending { file, checksum });
    }
    if let Some(validation) = load.validation {
        return validate(&loader, pending, validation).await;
    }
    if let Some(changes) =
        evolution(load, (&loader.target, &loader.options, &loader.recipe), &pending).await?
    {
        drop(loader);
        evolve(cx, changes).await?;
        return Box::pin(copy_into_table(cx, load)).await;
    }
    let returns_failed_only = loader.options.returns_failed_only;
    let mut outcomes = load_files(cx, loader, table, pending).await?;
    let errors =
        outcomes.iter().flat_map(|it| it.bad_rows.iter().map(|bad| (it.name.clone(), bad.clone())));
    cx.session.results.note_load(PastLoad { table, errors: errors.collect() });
    if outcomes.is_empty() {
        return Output::status("Copy executed with 0 files processed.");
    }
    outcomes.retain(|it| !returns_failed_only || it.record.status != LoadStatus::Loaded);
    load_answer(&outcomes)
}

/// With what the open transaction has loaded.
fn with_own_load_records(cx: &StatementContext, mut catalog: Catalog) -> Catalog {
    let own = cx.session.transaction.iter().flat_map(|open| &open.effects.load_records);
    own.for_each(|change| catalog.change_load_records(change.clone()));
    catalog
}

pub async fn forget_removed(
    cx: &StatementContext,
    catalog: &Catalog,
    owner: Id,
    loader: &mut Loader,
) -> Result<()> {
    let before = cx.database.clock.now().minus(DAY * DAYS_REMEMBERED);
    let place = &loader.place;
    let old = catalog.load_records_of(owner, &place.key).filter(|(_, it)| it.at < before);
    for path in place.gone(old.map(|(key, _)| &key[place.key.len()..]).collect()).await? {
        loader
            .effects
            .load_records
            .push(LoadRecordChange::Forget(owner, format!("{}{path}", place.key)));
    }
    Ok(())
}

pub async fn prepare_load(
    cx: &mut StatementContext,
    load: &Load,
    mode: LockMode,
    on_error: OnError,
) -> Result<Loader> {
    if load.is_streaming {
        return Err(Error::invalid(
            "Rows from DATA_SOURCE come only through the channels of a pipe.",
        ));
    }
    let Prepared { mut targets, effects, .. } =
        cx.prepare(Verb::Insert, &[&load.table], mode, |_, _| Ok(())).await?;
    let state = cx.state()?;
    let target = targets.remove(0);
    let source = locate(cx, &state.catalog, &load.files.location, Privilege::Read)?;
    let format = chosen_format(cx, &state.catalog, load.format.as_ref(), &source)?;
    let StageSource { place, copy_options, .. } = source;
    let mut options = LoadOptions::default();
    for (name, value) in file_format::overlaid(&copy_options, &load.options) {
        options.set(&name, &value)?;
    }
    if options.purges {
        locate(cx, &state.catalog, &load.files.location, Privilege::Write)?;
    }
    let on_error = options.on_error.unwrap_or(on_error);
    let ((shape, finish), _) =
        cx.bind(&state, |binder| columns(binder, load, &target, &format, &options))?;
    let skips_bad_rows = match load.validation {
        Some(validation) => validation == Validation::Errors,
        None => on_error != OnError::AbortStatement,
    };
    let started = cx.database.clock.now();
    let recipe = Arc::new(FileScan { format, shape, finish, skips_bad_rows, started });
    let columns = load.columns.clone();
    Ok(Loader { place, options, recipe, on_error, columns, target, effects })
}

/// Loads the files, and has `owner` remember them.
pub async fn load_files(
    cx: &mut StatementContext,
    mut loader: Loader,
    owner: Id,
    files: Vec<Pending>,
) -> Result<Vec<Outcome>> {
    let bytes_total = files.iter().map(|pending| pending.file.size).sum();
    let mut progress = LoadProgress { rows: 0, bytes_read: 0, bytes_total };
    let new_inserter = || Inserter::of(&cx.database, &loader.target, &loader.columns);
    let mut inserter = new_inserter()?;
    let mut room = BAD_ROWS_KEPT;
    let mut outcomes = Vec::new();
    for pending in files {
        let file = &pending.file;
        let earlier = progress;
        let mut reading = Reading::start(&loader.recipe, file, &pending.checksum);
        while let Some(rows) = reading.next().await {
            let inserted = inserter.insert(&rows.columns).await;
            inserted.map_err(|error| error.context(format_args!("Cannot load '{}'", file.name)))?;
            progress.rows += rows.columns[0].len() as u64;
            progress.bytes_read = earlier.bytes_read + rows.bytes_read;
            progress.bytes_total = progress.bytes_total.max(progress.bytes_read);
            cx.session.on_progress.iter().for_each(|report| report(progress));
        }
        let ending = reading.end().await?;
        if let (OnError::AbortStatement, Some(failure)) = (loader.on_error, &ending.failure) {
            return Err(failure.clone());
        }
        let unread = unread(loader.table(), &loader.place, &pending, loader.recipe.started);
        let record =
            Arc::new(judge(unread, &ending, progress.rows - earlier.rows, loader.on_error));
        if loader.on_error != OnError::AbortStatement {
            let own = std::mem::replace(&mut inserter, new_inserter()?);
            if record.is_loaded() {
                loader.effects.writes.push(own.finish().await?);
            }
        }
        if !file.is_stream() {
            let change = LoadRecordChange::Remember(owner, file.key.clone(), record.clone());
            loader.effects.load_records.push(change);
            // A file with a row that was not loaded is the only copy of that row.
            let is_spent = loader.options.purges && record.status == LoadStatus::Loaded;
            loader.effects.purged.extend(is_spent.then(|| file.clone()));
        }
        let mut bad_rows = ending.summary.bad_rows;
        bad_rows.truncate(room);
        room -= bad_rows.len();
        outcomes.push(Outcome { name: file.name.clone(), record, bad_rows });
    }
    loader.effects.writes.push(inserter.finish().await?);
    cx.finish(loader.effects).await.map(|()| outcomes)
}

/// How a file's fields become the listed columns.
pub fn columns(
    binder: &Binder,
    load: &Load,
    table: &Target,
    format: &FileFormat,
    options: &LoadOptions,
) -> Result<(Shape, Finish)> {
    let listed = dml::listed(&table.layout, &load.columns)?;
    let targets =
        Vec::from_iter(listed.iter().map(|c| Wanted { column: c.visible(), not_null: c.not_null }));
    let column_match = options.column_match;
    let truncate = options.truncates;
    let is_by_name = column_match != ColumnMatch::ByPosition;
    let (shape, values, alias) = match &load.transform {
        Some(_) if is_by_name => {
            return Err(Error::invalid(
                "A COPY cannot have both a SELECT and MATCH_BY_COLUMN_NAME.",
            ));
        }
        _ if !load.metadata.is_empty() && !is_by_name => {
            return Err(Error::invalid("INCLUDE_METADATA needs MATCH_BY_COLUMN_NAME."));
        }
        Some(select) => {
            let shape = Shape::Fields(highest_field(&select.values));
            (shape, select.values.clone(), select.alias.as_deref())
        }
        None if load.metadata.is_empty() => {
            return Ok((Shape::Columns { targets, column_match, truncate }, Finish::AsRead));
        }
        None => {
            load.metadata.iter().try_for_each(|(name, _)| table.layout.position(name).map(drop))?;
            let source =
                |it: &Wanted| load.metadata.iter().find(|(name, _)| *name == it.column.name);
            let value = |it: &Wanted| {
                let name = source(it).map_or(&it.column.name, |(_, metadata)| metadata);
                ast::Expr::Identifier(ast::Ident::with_quote('"', name))
            };
            let read = targets.iter().filter(|target| source(target).is_none()).cloned().collect();
            let shape = Shape::Columns { targets: read, column_match, truncate };
            (shape, targets.iter().map(value).collect(), None)
        }
    };
    let visible = Vec::from_iter(targets.iter().map(|target| target.column.clone()));
    let read = columns_of(&shape, format);
    let bound = binder.row_values((&read, alias), &values, &visible)?;
    let time_inputs = time_inputs(binder, (&read, alias), &values, &visible, &bound);
    Ok((shape, Finish::Computed { values: bound, targets, truncates: truncate, time_inputs }))
}

fn judge(
    unread: LoadRecord,
    Ending { summary, failure }: &Ending,
    rows: u64,
    on_error: OnError,
) -> LoadRecord {
    let rows_parsed = summary.rows_parsed;
    let errors_seen = summary.errors_seen.max(failure.is_some().into());
    let error_limit = match on_error {
        OnError::AbortStatement => 1,
        OnError::Continue => rows_parsed.max(1),
        OnError::SkipFile(limit) => limit,
        OnError::SkipFileShare(percent) => (rows_parsed as f64 * percent / 100.0) as u64 + 1,
    };
    let (status, rows_loaded) = match errors_seen {
        0 => (LoadStatus::Loaded, rows),
        _ if failure.is_some() || errors_seen >= error_limit || rows == 0 => {
            (LoadStatus::Failed, 0)
        }
        _ => (LoadStatus::PartiallyLoaded, rows),
    };
    let at_row = |BadRow { error, line, character, column }: &BadRow| FileError {
        message: with_hint(error),
        line: Some(*line),
        character: *character,
        column: column.clone(),
    };
    let of_file =
        |error| FileError { message: with_hint(error), line: None, character: None, column: None };
    let first_error = summary.bad_rows.first().map(at_row).or(failure.as_ref().map(of_file));
    let warning = Some(summary.warnings.join(" ")).filter(|text| !text.is_empty());
    LoadRecord {
        status,
        rows_parsed,
        rows_loaded,
        errors_seen,
        error_limit,
        first_error,
        warning,
        ..unread
    }
}

pub fn status_word(status: LoadStatus) -> String {
    String::from(match status {
        LoadStatus::Loaded => "LOADED",
        LoadStatus::PartiallyLoaded => "PARTIALLY_LOADED",
        LoadStatus::Failed => "LOAD_FAILED",
        LoadStatus::Earlier => "LOAD_SKIPPED",
    })
}

pub fn load_answer(outcomes: &[Outcome]) -> Result<Output> {
    Listing::of(outcomes)
        .text("file", |it| it.name.clone())
        .text("status", |it| status_word(it.record.status))
        .int("rows_parsed", |it| it.record.rows_parsed)
        .int("rows_loaded", |it| it.record.rows_loaded)
        .int("error_limit", |it| it.record.error_limit)
        .int("errors_seen", |it| it.record.errors_seen)
        .text("first_error", |it| Some(it.record.first_error.as_ref()?.message.clone()))
        .int("first_error_line", |it| it.record.first_error.as_ref()?.line)
        .int("first_error_character", |it| it.record.first_error.as_ref()?.character)
        .text("first_error_column_name", |it| it.record.first_error.as_ref()?.column.clone())
        .text("warning", |it| it.record.warning.clone())
        .finish()
}
