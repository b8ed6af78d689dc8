//! CREATE and ALTER STREAM.

use snowmelt_catalog::{Kind, Offset, Properties, Stream, wrong_kind};
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::Output;
use snowmelt_database::{Edit, State};
use snowmelt_sql::statement::{
    AlterStream, CloneStream, CreateMode, CreateStream, ObjectKind, Privilege,
};
use snowmelt_types::{Error, ObjectName, Result};

use crate::session::context::{StatementContext, already_there, created};
use crate::session::streams::{change_source, check_tracked, readable_point_of_all, stream_of};
use crate::session::time_travel::evaluate_point;

pub async fn create_stream(cx: &mut StatementContext, create: &CreateStream) -> Result<Output> {
    let mut edit = match create.mode {
        CreateMode::OrReplace => edit_after_consumers(cx, &create.name).await?,
        _ => cx.edit().await,
    };
    let state = edit.moment();
    let old = cx.resolve_if_exists(
        &state.catalog,
        ObjectKind::Table,
        &create.name,
        true,
        Privilege::Any,
    )?;
    let old = old.filter(|old| stream_of(old).is_some());
    if let (Some(old), CreateMode::IfNotExists) = (&old, create.mode) {
        return already_there(old);
    }
    let (stream, offset) = new_stream(cx, &state, create)?;
    if let (Some(old), CreateMode::OrAlter) = (&old, create.mode) {
        cx.authorize(&state.catalog, old, Privilege::Ownership)?;
        let is_same = |old: &Stream| {
            (&old.reads, old.append_only, old.insert_only)
                == (&stream.reads, stream.append_only, stream.insert_only)
        };
        if !stream_of(old).is_some_and(is_same) || create.point.is_some() {
            return Err(Error::invalid("CREATE OR ALTER can change only the comment of a stream."));
        }
        edit.catalog.update(old.id, |object| object.properties.comment.clone_from(&create.comment));
        return cx.commit(edit).await.and_then(|()| Output::done());
    }
    let properties = Properties {
        comment: create.comment.clone(),
        copies_grants: create.copies_grants,
        ..Properties::default()
    };
    let object = cx.new_object(
        &state.catalog,
        (&create.name, create.mode),
        properties,
        Kind::Stream(stream),
    )?;
    edit.catalog.create(object.clone(), create.mode)?;
    edit.catalog.offsets.insert(object.id, offset);
    cx.commit(edit).await?;
    Output::status(created(&object))
}

/// The clone starts at its source's offset, and has the same changes waiting.
pub async fn clone_stream(cx: &mut StatementContext, clone: &CloneStream) -> Result<Output> {
    let mut edit = edit_after_consumers(cx, &clone.name).await?;
    let catalog = &edit.before.catalog;
    let source = cx.resolve(catalog, ObjectKind::Stream, &clone.source, Privilege::Ownership)?;
    let object = cx.new_object(
        catalog,
        (&clone.name, clone.mode),
        source.properties.clone(),
        source.kind.clone(),
    )?;
    if clone.copies_grants {
        edit.catalog.copy_grants(source.id, object.id);
    }
    if !edit.catalog.create(object.clone(), clone.mode)? {
        return already_there(&object);
    }
    edit.catalog.offsets.extend(catalog.offsets.get(&source.id).map(|offset| (object.id, *offset)));
    cx.commit(edit).await?;
    Output::status(created(&object))
}

/// Waits for the transaction that is consuming the stream of this name, if there is one. Its
/// commit would otherwise move an offset that had already been copied or discarded.
pub async fn edit_after_consumers(cx: &StatementContext, name: &ObjectName) -> Result<Edit> {
    let locks = cx.locks();
    loop {
        let mut edit = cx.edit().await;
        let stream =
            cx.resolve_if_exists(&edit.catalog, ObjectKind::Table, name, true, Privilege::Any)?;
        let stream = stream.filter(|it| stream_of(it).is_some()).map(|it| it.id);
        if stream.is_none_or(|id| locks.holds(id, LockMode::Exclusive)) {
            edit.hold(locks);
            return Ok(edit);
        }
        let catalog = edit.catalog.clone();
        drop(edit);
        cx.lock(&locks, &catalog, stream, LockMode::Exclusive).await?;
    }
}

fn new_stream(
    cx: &StatementContext,
    state: &State,
    create: &CreateStream,
) -> Result<(Stream, Offset)> {
    let name = cx.session.namespace.qualify(&create.source)?;
    let privilege =
        if create.source_kind == ObjectKind::Stage { Privilege::Read } else { Privilege::Select };
    let source = cx.resolve(&state.catalog, create.source_kind, &name, privilege)?;
    if create.source_kind == ObjectKind::Stage {
        state.catalog.check_initialized(source)?;
    }
    if create.insert_only && (source.external_iceberg().is_none() || create.append_only) {
        return Err(Error::invalid("INSERT_ONLY is only for streams on external tables, and on Iceberg tables that another engine manages.").with_hint("On a table or a view, use APPEND_ONLY."));
    }
    let resolver = cx.resolver(state);
    let (_, reads) = change_source(&resolver, source)?;
    check_tracked(&resolver, &reads, create.append_only)?;
    let at = create.point.as_ref().map_or(Ok(state.at), |clause| {
        readable_point_of_all(&resolver, &reads, &evaluate_point(&resolver, clause)?, clause.before)
    })?;
    let stream = Stream {
        source: source.id,
        reads,
        append_only: create.append_only || create.insert_only,
        insert_only: create.insert_only,
        settings: resolver.settings.clone(),
    };
    Ok((stream, Offset { at, shows_initial_rows: create.show_initial_rows }))
}

pub async fn alter_stream(cx: &mut StatementContext, alter: &AlterStream) -> Result<Output> {
    let mut edit = cx.database.edit().await;
    if let Some(object) = cx.resolve_if_exists(
        &edit.catalog,
        ObjectKind::Table,
        &alter.name,
        alter.if_exists,
        Privilege::Ownership,
    )? {
        stream_of(&object).ok_or_else(|| wrong_kind(&object, ObjectKind::Stream))?;
        edit.catalog
            .update(object.id, |object| object.properties.comment.clone_from(&alter.comment));
        cx.commit(edit).await?;
    }
    Output::done()
}
