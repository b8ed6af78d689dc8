//! DROP and UNDROP. Only the consumer of a stream can keep a DROP waiting.

use snowmelt_catalog::{ACCOUNT, Catalog, Id, Object, already_exists, not_found, wrong_kind};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{self, CreateMode, DropObject, ObjectKind, Privilege};
use snowmelt_types::{ErrorKind, Namespace, Result, quote_identifier};

use super::{account, container, stream};
use crate::session::context::StatementContext;
use crate::session::status;

fn is_of(object: &Object, named: &statement::Object) -> bool {
    let statement::Object::InSchema(kind, _) = named else { return true };
    object.is_a(*kind)
}

pub fn last_name(object: &statement::Object) -> &str {
    match object {
        statement::Object::Database(name) => name,
        statement::Object::Schema(schema) => &schema.name,
        statement::Object::InSchema(_, name) => &name.name,
    }
}

pub fn parent_of(
    cx: &StatementContext,
    catalog: &Catalog,
    object: &statement::Object,
) -> Result<Id> {
    match object {
        statement::Object::Database(_) => Ok(ACCOUNT),
        statement::Object::Schema(name) => container::database_of(cx, catalog, name),
        statement::Object::InSchema(_, name) => {
            cx.parent_of(catalog, &cx.session.namespace.qualify(name)?)
        }
    }
}

pub fn resolve_named(
    cx: &StatementContext,
    catalog: &Catalog,
    object: &statement::Object,
    privilege: Privilege,
) -> Result<Object> {
    let found = match object {
        statement::Object::Database(name) => {
            // One of Snowflake's shared databases is merely missing, so that IF EXISTS excuses it.
            if account::is_snowflakes(catalog, name) {
                catalog.own_database(name)?;
            }
            cx.resolve_database(catalog, Some(name), privilege)
        }
        statement::Object::Schema(schema) => {
            cx.resolve_schema(catalog, schema.database.as_ref(), &schema.name, privilege)
        }
        statement::Object::InSchema(kind, name) => cx.resolve_any(catalog, *kind, name, privilege),
    }?;
    match object {
        statement::Object::InSchema(kind, _) if !is_of(found, object) => {
            Err(wrong_kind(found, *kind))
        }
        _ => Ok(Object::clone(found)),
    }
}

pub async fn drop_object(cx: &mut StatementContext, drop: &DropObject) -> Result<Output> {
    let mut edit = if let statement::Object::InSchema(ObjectKind::Stream, name) = &drop.object {
        stream::edit_after_consumers(cx, name).await?
    } else {
        cx.edit().await
    };
    let object = match resolve_named(cx, &edit.catalog, &drop.object, Privilege::Ownership) {
        Err(error) if drop.if_exists && error.kind() == ErrorKind::NotFound => {
            return Output::status(status::already_dropped(last_name(&drop.object)));
        }
        found => found?,
    };
    if object.is_materialized_view() != drop.is_materialized_view {
        return Err(wrong_kind(
            &object,
            if drop.is_materialized_view { "MATERIALIZED VIEW" } else { "TABLE" },
        ));
    }
    let current =
        cx.session.namespace.database.as_ref().and_then(|name| edit.catalog.child(ACCOUNT, name));
    let current = current.map(|database| database.id);
    snowmelt_catalog::check_unused(&edit.catalog, &object)?;
    edit.catalog.drop_object(object.id, cx.database.clock.now());
    cx.commit(edit).await?;
    if object.object_kind() == ObjectKind::Stage
        && let Err(error) = cx.services.roots.sweep(&cx.database).await
    {
        tracing::warn!(%error, "could not delete the files of a dropped stage");
    }
    if current == Some(object.id) {
        cx.session.namespace = Namespace::default();
    } else if current == Some(object.parent) {
        cx.session.namespace.schema.take_if(|schema| *schema == object.name);
    }
    Output::status(status::dropped(object.short_name()))
}

pub async fn undrop(cx: &mut StatementContext, named: &statement::Object) -> Result<Output> {
    let mut edit = cx.database.edit().await;
    let name = last_name(named);
    let catalog = &edit.catalog;
    let parent = parent_of(cx, &edit.catalog, named)?;
    let rights = cx.rights(catalog);
    if let Some(taken) = catalog.child(parent, name).filter(|it| rights.sees(it)) {
        return Err(already_exists(taken).with_hint("Rename it first."));
    }
    let dropped = catalog.all().filter(|object| {
        (object.parent, &*object.name) == (parent, name)
            && is_of(object, named)
            && rights.sees(object)
            && !catalog.has_expired(object, cx.database.clock.now())
    });
    let object = dropped.max_by_key(|object| object.dropped_on).cloned().ok_or_else(|| {
        not_found("A dropped object", quote_identifier(name))
            .with_hint("UNDROP reaches back as far as DATA_RETENTION_TIME_IN_DAYS.")
    })?;
    cx.authorize(catalog, &object, Privilege::Ownership)?;
    cx.authorize_creation(catalog, &object, CreateMode::New)?;
    edit.catalog.update(object.id, |object| object.dropped_on = None);
    cx.commit(edit).await?;
    let name = quote_identifier(name);
    let noun = object.object_kind().noun().replace(' ', "_");
    Output::status(format!("{noun} {name} successfully restored."))
}
