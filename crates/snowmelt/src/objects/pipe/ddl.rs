//! CREATE PIPE, and its options.

use std::sync::Arc;
use std::time::SystemTime;

use snowmelt_catalog::{
    Catalog, Kind, LoadRecord, LoadRecordChange, LoadStatus, Object, Pipe, Properties,
};
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{CreatePipe, Load, ObjectKind, OnError, Privilege, Settings};
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::is_absent;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};

use super::run::{ON_ERROR, for_pipe, reads_bucket};
use super::streamed::prepare_streamed;
use crate::objects::stage::{self, Pending};
use crate::session::context::{StatementContext, already_there, created};

pub async fn create_pipe(cx: &mut StatementContext, create: &CreatePipe) -> Result<Output> {
    let CreatePipe { mode, name, settings, load } = create;
    let pipe = Pipe {
        text: load.text.clone(),
        namespace: cx.session.namespace.clone(),
        is_automatic: settings.is_automatic.unwrap_or(false),
        is_paused: settings.is_paused.unwrap_or(false),
        is_streaming: load.ast.is_streaming,
        unlisted_before: None,
        integration: settings.integration.clone(),
        settings: cx.current_time_settings(),
    };
    check_automatic(&pipe)?;
    let properties = Properties { comment: settings.comment.clone(), ..Properties::default() };
    let catalog = cx.state()?.catalog;
    let mut object = cx.new_object(&catalog, (name, *mode), properties, Kind::Pipe(pipe))?;
    if !catalog.may_create(&object, *mode)? {
        return already_there(&object);
    }
    let (earlier, remark) = earlier_files(cx, &catalog, &object, &load.ast).await?;
    if let (None, Kind::Pipe(pipe)) = (&earlier, &mut object.kind) {
        // Stores give the times of files in whole seconds.
        pipe.unlisted_before =
            Some(Timestamp(Timestamp::from(SystemTime::now()).0 / 1_000_000 * 1_000_000));
    }
    let status = created(&object) + &remark;
    cx.create(object, *mode, |edit| {
        earlier.into_iter().flatten().for_each(|change| edit.catalog.change_load_records(change));
        Ok(())
    })
    .await?;
    Output::status(status)
}

/// Checks a pipe's COPY, and finds the files that are not new to it. Otherwise a pipe that is
/// replaced would load them all again. `None` if they cannot be listed.
async fn earlier_files(
    cx: &StatementContext,
    catalog: &Catalog,
    pipe: &Object,
    load: &Load,
) -> Result<(Option<Vec<LoadRecordChange>>, String)> {
    let is_set =
        |name| load.options.iter().any(|it| it.0 == name && it.1.as_boolean() != Some(false));
    let refused = [
        (!load.files.names.is_empty(), "FILES"),
        (load.validation.is_some(), "VALIDATION_MODE"),
        (is_set("FORCE"), "FORCE"),
        (is_set("SIZE_LIMIT"), "SIZE_LIMIT"),
    ];
    if let Some((_, option)) = refused.iter().find(|(is_written, _)| *is_written) {
        return Err(Error::invalid(format!("The COPY of a pipe cannot have {option}.")));
    }
    let table = cx.resolve_any(catalog, ObjectKind::Table, &load.table, Privilege::Insert)?;
    cx.authorize(catalog, table, Privilege::Select)?;
    let table = table.id;
    let mut own = for_pipe(cx, &cx.session.role, cx.session.namespace.clone());
    if load.is_streaming {
        return prepare_streamed(&mut own, load).await.map(|_| (Some(Vec::new()), String::new()));
    }
    let found = async {
        let loader = stage::prepare_load(&mut own, load, LockMode::Insert, ON_ERROR).await?;
        if loader.options.on_error == Some(OnError::AbortStatement) {
            return Err(Error::invalid("A pipe cannot have ON_ERROR = ABORT_STATEMENT."));
        }
        Ok((loader.place.matching(load.files.pattern.as_deref()).await?, loader.place))
    };
    // With no listing, only their times will tell the old files, which is not sure enough in place of a pipe that has loaded some.
    let has_loaded = |old: &Arc<Object>| catalog.load_records_of(old.id, "").next().is_some();
    let is_out_of_reach = |error: &Error| {
        !catalog.holder(pipe).is_some_and(has_loaded)
            && error.kind() != ErrorKind::Invalid
            && reads_bucket(cx, catalog, load)
    };
    let (files, place) = match found.await {
        Err(error) if is_absent(&error) || is_out_of_reach(&error) => {
            return Ok((None, format!(" It cannot load yet: {}", error.message())));
        }
        found => found?,
    };
    let remark = match files.len() {
        0 => String::new(),
        count => format!(" Files already staged: {count}. ALTER PIPE ... REFRESH loads them."),
    };
    let note = |file: StagedFile| {
        let pending = Pending { file, checksum: String::new() };
        let record = stage::unread(table, &place, &pending, cx.database.clock.now());
        let record = Arc::new(LoadRecord { status: LoadStatus::Earlier, ..record });
        LoadRecordChange::Remember(pipe.id, pending.file.key, record)
    };
    Ok((Some(files.into_iter().map(note).collect()), remark))
}

fn check_automatic(pipe: &Pipe) -> Result<()> {
    match pipe.is_automatic && pipe.is_streaming {
        true => Err(Error::invalid("A streaming pipe cannot have AUTO_INGEST.")),
        false => Ok(()),
    }
}

pub fn set_pipe_options(pipe: &mut Pipe, settings: &Settings) -> Result<()> {
    pipe.integration = settings.integration.clone().or(pipe.integration.take());
    pipe.is_paused = settings.is_paused.unwrap_or(pipe.is_paused);
    pipe.is_automatic = settings.is_automatic.unwrap_or(pipe.is_automatic);
    check_automatic(pipe)
}
