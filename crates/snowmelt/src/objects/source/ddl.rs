//! CREATE and ALTER for secrets and sources, and CREATE TABLE ... FROM SOURCE.

use snowmelt_catalog::{
    Catalog, Kind, Mirror, Object, Properties, Secret, Source, SourcePosition, hand_over_mirrors,
};
use snowmelt_database::Edit;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    CreateMode, CreateTable, ObjectKind, Privilege, SourceAction, SourceChange, SourceOptions,
    SourceStatement,
};
use snowmelt_types::{ColumnType, Error, ObjectName, Result};

use super::connector;
use super::slots::{how_to_drop, own_slot};
use crate::session::context::StatementContext;

const DEFAULT_PORT: u16 = 5432;

pub async fn source_statement(
    cx: &mut StatementContext,
    statement: &SourceStatement,
) -> Result<Output> {
    let SourceStatement { kind, name, if_exists, action } = statement;
    match action {
        SourceAction::Create(mode, options) => create(cx, *kind, (name, *mode), options).await,
        SourceAction::Refresh => {
            if let Some(source) = cx.resolve_if_exists(
                &cx.state()?.catalog,
                *kind,
                name,
                *if_exists,
                Privilege::Operate,
            )? {
                Box::pin(connector::catch_up(&cx.services, source.id)).await?;
            }
            Output::done()
        }
        SourceAction::Alter(change) => alter(cx, statement, change).await,
    }
}

async fn alter(
    cx: &mut StatementContext,
    statement: &SourceStatement,
    change: &SourceChange,
) -> Result<Output> {
    let only_operates = matches!(change, SourceChange::Suspend | SourceChange::Resume);
    let privilege = if only_operates { Privilege::Operate } else { Privilege::Ownership };
    let mut edit = cx.edit().await;
    let Some(found) = cx.resolve_if_exists(
        &edit.catalog,
        statement.kind,
        &statement.name,
        statement.if_exists,
        privilege,
    )?
    else {
        return Output::done();
    };
    let (mut object, mut remark) = (Object::clone(&found), None);
    match change {
        SourceChange::Set(options) => {
            set(cx, &edit.catalog, &mut object, options)?;
            let address = |it: &Object| it.source().map(|it| (it.host.clone(), it.port));
            let slot = own_slot(&cx.services, &edit.catalog, object.id)
                .filter(|_| address(&object) != address(&found));
            remark = slot.map(|slot| format!("Statement executed successfully. If that is another server, and the old one stays, {}.", how_to_drop(&slot)));
        }
        SourceChange::UnsetComment => object.properties.comment = None,
        SourceChange::Rename(to) => cx.rename(&mut edit.catalog, object.id, to)?,
        SourceChange::Suspend => suspend(&mut object, true),
        SourceChange::Resume => {
            suspend(&mut object, false);
            remark = close_gap(cx, &mut edit, &object)?;
        }
    }
    if object != *found {
        edit.catalog.put(object);
    }
    cx.commit(edit).await?;
    if *change == SourceChange::Resume {
        cx.services.sources.get(found.id).activity.lock().fault = None;
    }
    remark.map_or_else(Output::done, Output::status)
}

fn suspend(object: &mut Object, is_suspended: bool) {
    if let Kind::Source(source) = &mut object.kind {
        source.is_suspended = is_suspended;
    }
}

/// After this, the mirrors of a source that had stopped at a gap are copied again.
fn close_gap(cx: &StatementContext, edit: &mut Edit, source: &Object) -> Result<Option<String>> {
    let (change, remark) = match edit.catalog.positions.source(source.id)? {
        Some(old) if !cx.services.sources.is_home(old.home) => {
            let remark = format!(
                "The source will make a slot of its own. If the database that it was copied from is gone, {}.",
                how_to_drop(&old.slot)
            );
            (SourcePosition::removal(), Some(remark))
        }
        Some(old) if old.gap.is_some() => (SourcePosition { gap: None, ..old }.change()?, None),
        _ => return Ok(None),
    };
    edit.catalog.change_positions(source.id, [change]);
    Ok(remark)
}

async fn create(
    cx: &mut StatementContext,
    kind: ObjectKind,
    name: (&ObjectName, CreateMode),
    options: &SourceOptions,
) -> Result<Output> {
    let catalog = cx.state()?.catalog;
    let blank = match kind == ObjectKind::Secret {
        true => Kind::Secret(Secret::default()),
        false => Kind::Source(Box::new(Source { port: DEFAULT_PORT, ..Source::default() })),
    };
    let mut object = cx.new_object(&catalog, name, Properties::default(), blank)?;
    set(cx, &catalog, &mut object, options)?;
    cx.create(object.clone(), name.1, |edit| {
        if let Some(old) = edit.before.catalog.holder(&object) {
            hand_over_mirrors(&edit.before.catalog, &mut edit.catalog, old.id, Some(object.id));
        }
        Ok(())
    })
    .await
}

fn set(
    cx: &StatementContext,
    catalog: &Catalog,
    object: &mut Object,
    options: &SourceOptions,
) -> Result<()> {
    let SourceOptions {
        comment,
        username,
        password,
        host,
        port,
        database,
        publication,
        secret,
        tls,
        root_certificate,
    } = options.clone();
    let assign = |own: &mut String, written: Option<String>| {
        written.into_iter().for_each(|text| *own = text)
    };
    object.properties.comment = comment.or(object.properties.comment.take());
    if let Kind::Secret(own) = &mut object.kind {
        assign(&mut own.username, username);
        assign(&mut own.password, password);
    } else if let Kind::Source(own) = &mut object.kind {
        assign(&mut own.host, host);
        assign(&mut own.database, database);
        assign(&mut own.publication, publication);
        own.port = port.unwrap_or(own.port);
        own.tls = tls.or(own.tls);
        own.root_certificate =
            root_certificate.or(own.root_certificate.take()).filter(|text| !text.is_empty());
        if let Some(name) = secret {
            let name =
                catalog.name_of(cx.resolve(catalog, ObjectKind::Secret, &name, Privilege::Read)?);
            (own.secret_namespace, own.secret) = (name.namespace(), name.name);
        }
    }
    Ok(())
}

pub async fn create_mirror(
    cx: &mut StatementContext,
    mut object: Object,
    create: &CreateTable,
    (source, table, types): (&ObjectName, &str, &[(String, ColumnType)]),
) -> Result<Output> {
    if object.is_temporary() {
        return Err(Error::invalid("A table FROM SOURCE cannot be TEMPORARY."));
    } else if !create.cluster_by.is_empty()
        || create.properties.row_timestamp.is_some()
        || !create.properties.policies.is_empty()
    {
        return Err(Error::invalid("A table FROM SOURCE takes its columns from there.")
            .with_hint("Add keys and policies afterwards, with ALTER."));
    }
    let source = cx.resolve(&cx.state()?.catalog, ObjectKind::Source, source, Privilege::Usage)?.id;
    object.properties.change_tracking = true;
    object.properties.mirror = Some(Mirror { source, table: table.into(), types: types.into() });
    connector::create_with_rows(cx, source, object, create.mode).await
}
