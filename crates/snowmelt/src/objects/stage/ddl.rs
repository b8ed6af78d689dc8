//! CREATE STAGE, and the ALTER that stages share with file formats, pipes and external tables.

use snowmelt_catalog::{Catalog, Format, Kind, Object, Properties, Stage};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    AccessOptions, AlterFileObject, CreateMode, CreateStage, FileAction, ObjectKind, Options,
    Privilege, Settings,
};
use snowmelt_stages::is_absent;
use snowmelt_types::{Error, Result};

use super::load;
use super::locate::absolute_url;
use super::registration::{self, directory_layout, refresh_register, stage_registration};
use crate::objects::{file_format, pipe};
use crate::session::context::{StatementContext, already_there, created};
use crate::session::stage_source::stage_source;
use crate::session::transaction::WriteSet;

pub fn commented(settings: &Settings) -> Properties {
    Properties { comment: settings.comment.clone(), ..Properties::default() }
}

pub async fn create_stage(cx: &mut StatementContext, create: &CreateStage) -> Result<Output> {
    let CreateStage { modifiers, mode, name, settings } = create;
    let catalog = cx.state()?.catalog;
    let mut kind = Kind::Stage(Box::new(Stage {
        url: settings.url.clone(),
        integration: None,
        access: AccessOptions::default(),
        format: Format::default(),
        copy_options: Options::new(),
        has_directory: false,
        is_automatic: false,
        layout: directory_layout(),
    }));
    apply_settings(cx, &catalog, &mut kind, settings)?;
    let object =
        cx.new_object(&catalog, (name, *mode), cx.modified(commented(settings), *modifiers), kind)?;
    let refreshes =
        settings.has_directory == Some(true) && settings.refreshes_on_create != Some(false);
    create_register(cx, object, *mode, refreshes).await
}

/// Creates a stage or an external table, together with its first rows.
pub async fn create_register(
    cx: &mut StatementContext,
    object: Object,
    mode: CreateMode,
    refreshes: bool,
) -> Result<Output> {
    let state = cx.state()?;
    let mut effects = WriteSet::new(cx.locks());
    if !state.catalog.may_create(&object, mode)? {
        return already_there(&object);
    }
    let id = object.table_id();
    let mut remarks = vec![created(&object)];
    let found = if refreshes {
        stage_registration(cx, &state, &object, ("", false), &mut effects).await
    } else if object.object_kind() == ObjectKind::Stage {
        stage_source(cx, &object, "").map(|_| Vec::new())
    } else {
        Ok(Vec::new())
    };
    match found {
        Ok(files) => {
            remarks.extend(files.into_iter().find_map(|it| it.warnings.into_iter().next()))
        }
        // A stage can be set up before its files, or its bucket, can be reached.
        Err(error) if matches!(&object.kind, Kind::Stage(stage) if is_absent(&error) || stage.url.as_ref().is_some_and(|url| cx.services.roots.is_remote(url))) =>
        {
            remarks.extend(
                [Some(error.message()), error.hint()].into_iter().flatten().map(String::from),
            );
        }
        Err(error) => return Err(error),
    }
    cx.create(object, mode, |edit| {
        edit.storage.create_table(id);
        effects.apply(edit)
    })
    .await?;
    Output::status(remarks.join(" "))
}

pub fn apply_settings(
    cx: &StatementContext,
    catalog: &Catalog,
    kind: &mut Kind,
    settings: &Settings,
) -> Result<()> {
    let format = settings
        .format
        .as_ref()
        .map(|choice| file_format::qualified_format(cx, choice))
        .transpose()?;
    match kind {
        Kind::FileFormat(options) => file_format::set_format_options(options, format),
        Kind::Stage(stage) => set_stage_options(cx, catalog, stage, format, settings),
        Kind::Pipe(pipe) => pipe::set_pipe_options(pipe, settings),
        Kind::ExternalTable(_) if format.is_some() => unchangeable("FILE_FORMAT"),
        Kind::ExternalTable(table) => {
            table.is_automatic = settings.is_automatic.unwrap_or(table.is_automatic);
            Ok(())
        }
        Kind::Database
        | Kind::Schema
        | Kind::Table(_)
        | Kind::View(_)
        | Kind::DynamicTable(_)
        | Kind::Stream(_)
        | Kind::Procedure(_)
        | Kind::Function(_)
        | Kind::Sequence(_)
        | Kind::Secret(_)
        | Kind::Source(_)
        | Kind::Tag(_)
        | Kind::Policy(_)
        | Kind::Task(_) => Err(Error::internal("an object has no such settings")),
    }
}

pub async fn alter_file_object(
    cx: &mut StatementContext,
    alter: &AlterFileObject,
) -> Result<Output> {
    let AlterFileObject { kind, name, if_exists, action } = alter;
    let mut edit = cx.edit().await;
    let name = cx.session.namespace.qualify(name)?;
    let only_pauses = matches!(action, FileAction::Set(settings) if *settings == Settings { is_paused: settings.is_paused, ..Settings::default() });
    let is_refresh = matches!(action, FileAction::Refresh(_));
    let privilege = if *kind == ObjectKind::Pipe && (is_refresh || only_pauses) {
        Privilege::Operate
    } else if *kind == ObjectKind::Stage && is_refresh {
        Privilege::Write
    } else {
        Privilege::Ownership
    };
    let Some(object) = cx.resolve_if_exists(&edit.catalog, *kind, &name, *if_exists, privilege)?
    else {
        return Output::done();
    };
    if object.object_kind() != *kind {
        return Err(snowmelt_catalog::wrong_kind(&object, kind));
    }
    let mut object = Object::clone(&object);
    match action {
        FileAction::Rename(to) => cx.rename(&mut edit.catalog, object.id, to)?,
        FileAction::Set(settings) => {
            apply_settings(cx, &edit.catalog, &mut object.kind, settings)?;
            object.properties.comment = settings.comment.clone().or(object.properties.comment);
            edit.catalog.put(object);
        }
        FileAction::UnsetComment => {
            edit.catalog.update(object.id, |it| it.properties.comment = None)
        }
        FileAction::Refresh(path) => {
            drop(edit);
            return refresh_files(cx, &object, path).await;
        }
    }
    cx.commit(edit).await.and_then(|()| Output::done())
}

async fn refresh_files(cx: &mut StatementContext, object: &Object, path: &str) -> Result<Output> {
    let Kind::Pipe(pipe) = &object.kind else {
        return registration::registration_answer(
            &refresh_register(cx, object.id, path, false).await?,
        );
    };
    if pipe.is_paused {
        let hint = "Run ALTER PIPE ... SET PIPE_EXECUTION_PAUSED = FALSE.";
        return Err(Error::invalid("The pipe is paused.").with_hint(hint));
    }
    load::load_answer(&pipe::run_pipe(cx, object, pipe, Some(path)).await?)
}

fn set_stage_options(
    cx: &StatementContext,
    catalog: &Catalog,
    stage: &mut Stage,
    format: Option<Format>,
    settings: &Settings,
) -> Result<()> {
    if let Some(format) = format {
        file_format::resolve_format(cx, catalog, &format)?;
        stage.format = format;
    }
    match (&settings.url, &stage.url) {
        (Some(_), None) => return unchangeable("The URL of an internal stage"),
        (Some(url), _) => stage.url = Some(absolute_url(cx, url)?),
        (None, _) => {}
    }
    let is_moved = settings
        .access
        .get("ENDPOINT")
        .is_some_and(|new| stage.access.get("ENDPOINT") != Some(new));
    if let Some(url) = stage.url.as_ref().filter(|_| is_moved) {
        // It takes the same right as a new URL.
        absolute_url(cx, url)?;
    }
    let leaves_endpoint = settings.url.as_ref().is_some_and(|url| url.starts_with("s3://"))
        && stage.access.0.remove("ENDPOINT").is_some();
    // Keys are never shown to a store that they were not given for.
    if is_moved || leaves_endpoint || settings.integration.is_some() {
        stage.access.0.retain(|name, _| !name.starts_with("CREDENTIALS"));
    } else if !settings.access.within("CREDENTIALS").is_empty() {
        stage.integration = None;
    }
    stage.access.overlay(&settings.access);
    stage.integration = settings.integration.clone().or(stage.integration.take());
    let options = settings.copy_options.clone().unwrap_or_default();
    stage.copy_options = file_format::overlaid(&stage.copy_options, &options);
    stage.has_directory = settings.has_directory.unwrap_or(stage.has_directory);
    stage.is_automatic = settings.is_automatic.unwrap_or(stage.is_automatic);
    Ok(())
}

fn unchangeable(option: &str) -> Result<()> {
    Err(Error::invalid(format!("{option} cannot be changed.")))
}
