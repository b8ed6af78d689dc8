//! Loads a pipe's new files. It remembers them apart from the table's own loads.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use snowmelt_catalog::{
    Catalog, FileError, Id, LoadRecord, LoadRecordChange, LoadStatus, Object, Pipe,
};
use snowmelt_database::Database;
use snowmelt_database::locks::LockMode;
use snowmelt_sql::statement::{
    FileStatement, Load, ObjectKind, OnError, Privilege, Root, Statement,
};
use snowmelt_sql::{Source, parse};
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::location::StageLocation;
use snowmelt_types::{Error, ErrorKind, Namespace, Result, Timestamp};

use super::show::as_pipe;
use crate::objects::stage::{self, Moved, Outcome, Pending};
use crate::session::context::StatementContext;

/// A file that another program wrote more recently than this may be incomplete.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// So that a backlog commits in steps, and no step holds much in memory.
const FILES_PER_COMMIT: usize = 1000;

pub const ON_ERROR: OnError = OnError::SkipFile(1);

pub fn copy_of(pipe: &Pipe) -> Result<Load> {
    match &parse(&Source::new(&*pipe.text)).map_err(|error| error.at(None))?.statement {
        Statement::Files(statement) if let FileStatement::Load(load) = &**statement => {
            Ok(load.clone())
        }
        _ => Err(Error::internal("a pipe holds no COPY")),
    }
}

/// Whether it takes the network to reach the files of a COPY.
pub fn reads_bucket(cx: &StatementContext, catalog: &Catalog, load: &Load) -> bool {
    match &load.files.location.root {
        Root::Url(url) => cx.services.roots.is_remote(url),
        Root::Stage(name) => cx
            .resolve(catalog, ObjectKind::Stage, name, Privilege::Read)
            .is_ok_and(|it| stage::is_in_bucket(&cx.services, it)),
        Root::Table(_) | Root::User => false,
    }
}

/// Whether a file that was found by polling can be taken to be whole.
pub fn has_settled(database: &Database, place: &StageLocation, file: &StagedFile) -> bool {
    let now = Timestamp::from(SystemTime::now());
    let distance = now.since(file.modified).max(file.modified.since(now));
    place.is_internal
        || place.bucket.is_some()
        || database.clock.is_simulated()
        || distance >= SETTLING_TIME
}

/// A pipe loads as its owner, and outside any transaction of whoever asks.
pub fn for_pipe(cx: &StatementContext, owner: &str, namespace: Namespace) -> StatementContext {
    let mut own = StatementContext::new(cx.services.clone()).acting_as(owner);
    own.session.namespace = namespace;
    own.session.base_directory = cx.session.base_directory.clone();
    own.session.settings.lock_timeout = cx.session.settings.lock_timeout;
    own
}

/// Loads the new files. A REFRESH gives a prefix, and also takes those from before the pipe.
pub async fn run_pipe(
    cx: &StatementContext,
    object: &Object,
    pipe: &Pipe,
    refreshed: Option<&str>,
) -> Result<Vec<Outcome>> {
    let mut own = for_pipe(cx, &object.owner, pipe.namespace.clone());
    own.session.defined_settings = Some(pipe.settings.clone());
    let load = copy_of(pipe)?;
    if load.is_streaming {
        return Err(Error::invalid("A streaming pipe has no files to load."));
    }
    let mut outcomes = Vec::new();
    loop {
        let (step, is_last) = pipe_step(&mut own, object.id, &load, refreshed).await?;
        outcomes.extend(step);
        if is_last {
            return Ok(outcomes);
        }
    }
}

async fn pipe_step(
    cx: &mut StatementContext,
    id: Id,
    load: &Load,
    refreshed: Option<&str>,
) -> Result<(Vec<Outcome>, bool)> {
    let catalog = cx.state()?.catalog;
    let mut place = stage::locate(cx, &catalog, &load.files.location, Privilege::Read)?.place;
    if let Some(prefix) = refreshed.filter(|prefix| !prefix.is_empty()) {
        place.prefix = place.inside(prefix.trim_start_matches('/'));
    }
    let mut files = place.matching(load.files.pattern.as_deref()).await?;
    let is_news = |catalog: &Catalog, file: &StagedFile| {
        catalog.load_record(id, &file.key).is_none_or(|known| {
            // A file from before the pipe has no checksum by which a restored database would know it.
            let is_same = match known.status {
                LoadStatus::Earlier => file.is_copy_of(&known.stamp),
                _ => known.stamp == file.stamp,
            };
            !is_same || refreshed.is_some() && !known.is_loaded()
        })
    };
    let is_ready = |file: &_| refreshed.is_some() || has_settled(&cx.database, &place, file);
    let unlisted = catalog
        .get(id)
        .and_then(|it| as_pipe(it)?.unlisted_before)
        .filter(|_| refreshed.is_none() && place.bucket.is_some());
    files.retain(|file| {
        is_news(&catalog, file)
            && is_ready(file)
            && unlisted.is_none_or(|before| file.modified >= before)
    });
    if files.is_empty() {
        return Ok((Vec::new(), true));
    }
    let mut loader = stage::prepare_load(cx, load, LockMode::Insert, ON_ERROR).await?;
    cx.lock(&loader.effects.locks, &catalog, [id], LockMode::Exclusive).await?;
    let catalog = cx.state()?.catalog;
    catalog.live(id).ok_or_else(|| Error::new(ErrorKind::NotFound, "The pipe was dropped."))?;
    stage::forget_removed(cx, &catalog, id, &mut loader).await?;
    files.retain(|file| is_news(&catalog, file));
    // A REFRESH tries failed files again, and so would never get past them in steps.
    let is_last = files.len() <= FILES_PER_COMMIT || refreshed.is_some();
    let moved = Moved::new(&catalog, id, &loader.place);
    let mut pending = Vec::new();
    for file in files.into_iter().take(if is_last { usize::MAX } else { FILES_PER_COMMIT }) {
        let checksum = file.checksum().await?;
        let known = catalog.load_record(id, &file.key).filter(|known| known.is_loaded());
        match known.or_else(|| moved.find(&file, &checksum)) {
            Some(known) => {
                let seen = Arc::new(seen_again(known, &file, &checksum));
                loader.effects.load_records.push(LoadRecordChange::Remember(id, file.key, seen));
            }
            None => pending.push(Pending { file, checksum }),
        }
    }
    if let Some(changes) =
        stage::evolution(load, (&loader.target, &loader.options, &loader.recipe), &pending).await?
    {
        drop(loader);
        return stage::evolve(cx, changes).await.map(|()| (Vec::new(), false));
    }
    let outcomes = stage::load_files(cx, loader, id, pending).await?;
    for outcome in outcomes.iter().filter(|_| refreshed.is_none()) {
        let error = outcome.record.first_error.as_ref().map(|first| first.message.clone());
        if let Some(problem) = error.or(outcome.record.warning.clone()) {
            tracing::warn!(file = outcome.name, problem, "a pipe met a problem in a file");
        }
    }
    Ok((outcomes, is_last))
}

/// A pipe loads no name twice, as in Snowflake. If the contents differ, the history says so.
fn seen_again(known: &LoadRecord, file: &StagedFile, checksum: &str) -> LoadRecord {
    let mut record = LoadRecord { stamp: file.stamp.clone(), ..known.clone() };
    if known.checksum != checksum {
        let message = "The file changed after the pipe had loaded it, and was not loaded again.";
        tracing::warn!(file = file.name, message);
        let error =
            FileError { message: message.into(), line: None, character: None, column: None };
        record.first_error = Some(error);
    }
    record
}
