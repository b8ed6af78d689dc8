//! Loads the lines of JSON that came with a request, as COPY would load a file of them with ON_ERROR = CONTINUE.

use std::sync::Arc;

use bytes::Bytes;
use snowmelt_catalog::{ChannelAppend, ChannelError};
use snowmelt_database::locks::LockMode;
use snowmelt_formats::FileFormat;
use snowmelt_sql::statement::{Load, LoadOptions, OnError};
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::rows::{Ending, FileScan, Reading};
use snowmelt_types::{Error, OptionValue, Result};

use super::channels::Inlet;
use super::run::{copy_of, for_pipe};
use crate::dml::Inserter;
use crate::objects::stage::{self, Pending};
use crate::session::context::StatementContext;
use crate::session::transaction::{Prepared, Verb};

const ERROR_BYTES: usize = 1000;

pub async fn prepare_streamed(
    cx: &mut StatementContext,
    load: &Load,
) -> Result<(Prepared<()>, LoadOptions, Arc<FileScan>)> {
    let mut options = LoadOptions::default();
    for (name, value) in &load.options {
        options.set(name, value)?;
    }
    if load.format.is_some()
        || load.files.pattern.is_some()
        || options.purges
        || options.on_error.is_some_and(|it| it != OnError::Continue)
    {
        return Err(Error::invalid(
            "A streaming pipe has no FILE_FORMAT, PATTERN or PURGE, and its ON_ERROR is CONTINUE.",
        ));
    }
    // The limit on a request's size would not hold for bytes that are unpacked here.
    let format = FileFormat::from_options(
        &[("TYPE", "JSON"), ("COMPRESSION", "NONE")]
            .map(|(name, value)| (name.into(), OptionValue::Text(value.into()))),
    )?;
    let prepared =
        cx.prepare(Verb::Insert, &[&load.table], LockMode::Insert, |_, _| Ok(())).await?;
    let ((shape, finish), _) = cx.bind(&cx.state()?, |binder| {
        stage::load_columns(binder, load, &prepared.targets[0], &format, &options)
    })?;
    let scan =
        FileScan { format, shape, finish, skips_bad_rows: true, started: cx.database.clock.now() };
    Ok((prepared, options, Arc::new(scan)))
}

/// `append` has no counts yet. A row that does not fit is counted and left out, but text that is not JSON loads nothing.
pub async fn append_json(
    cx: &mut StatementContext,
    inlet: &Inlet,
    mut append: ChannelAppend,
    lines: Bytes,
) -> Result<()> {
    let catalog = cx.state()?.catalog;
    // The commit checks again, but by then the table may have evolved.
    append.in_turn(&catalog)?;
    let pipe = inlet.definition(cx, &catalog);
    if pipe.is_paused {
        return Err(Error::invalid("The pipe is paused.")
            .with_hint("Run ALTER PIPE ... SET PIPE_EXECUTION_PAUSED = FALSE."));
    }
    let mut owner =
        inlet.pipe.as_ref().map(|object| for_pipe(cx, &object.owner, pipe.namespace.clone()));
    let (cx, load) = (owner.as_mut().unwrap_or(cx), copy_of(&pipe)?);
    cx.session.defined_settings = inlet.pipe.as_ref().map(|_| pipe.settings);
    let request = [Pending {
        file: StagedFile::in_memory("the request", lines, cx.database.clock.now()),
        checksum: String::new(),
    }];
    let (Prepared { targets, mut effects, .. }, scan) = loop {
        let (prepared, options, scan) = prepare_streamed(cx, &load).await?;
        let Some(changes) =
            stage::evolution(&load, (&prepared.targets[0], &options, &scan), &request).await?
        else {
            break (prepared, scan);
        };
        drop(prepared);
        // A request that is refused must not leave its columns behind.
        let mut trial = Reading::start(&scan, &request[0].file, "");
        while trial.next().await.is_some() {}
        check_lines(&trial.end().await?)?;
        stage::evolve(cx, changes).await?;
    };
    let mut inserter = Inserter::of(&cx.database, &targets[0], &load.columns)?;
    let mut reading = Reading::start(&scan, &request[0].file, "");
    while let Some(rows) = reading.next().await {
        inserter.insert(&rows.columns).await?;
    }
    let ending = reading.end().await?;
    check_lines(&ending)?;
    let record = &mut append.record;
    record.rows_inserted = effects.writes.push_mut(inserter.finish().await?).inserted();
    (record.rows_parsed, record.rows_refused) =
        (ending.summary.rows_parsed, ending.summary.errors_seen);
    record.last_error = ending.summary.bad_rows.last().map(|bad| {
        let mut message = bad.error.message().to_owned();
        message.truncate(message.floor_char_boundary(ERROR_BYTES));
        ChannelError { message, offset_token: record.offset_token.clone(), at: scan.started }
    });
    append.key.table = targets[0].object.id;
    effects.channels.push(append);
    cx.finish(effects).await
}

/// A line that is no row at all fails the whole request.
fn check_lines(ending: &Ending) -> Result<()> {
    let unread =
        ending.summary.bad_rows.iter().find(|bad| bad.column.is_none()).map(|bad| &bad.error);
    let Some(cause) = ending.failure.as_ref().or(unread) else { return Ok(()) };
    // Its own hint would name an option of a file format.
    Err(Error::data(cause.message())
        .with_code(cause.code(), cause.sqlstate())
        .with_hint("Nothing of the request was loaded. Send a JSON object on each line, in UTF-8."))
}
