//! Databases, schemas and USE.

use snowmelt_catalog::{
    ACCOUNT, Catalog, DEFAULT_SCHEMA, INFORMATION_SCHEMA, Id, Kind, Object, Properties,
};
use snowmelt_database::Edit;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    self, AlterContainer, ContainerAction, CreateDatabase, CreateMode, CreateSchema, PointInTime,
    Privilege, SchemaName, Use,
};
use snowmelt_types::{Error, ErrorKind, Namespace, Result};

use super::clone::{clone_contents, clone_time, start_streams};
use crate::objects::drop::{last_name, parent_of, resolve_named};
use crate::session::context::{StatementContext, already_there, created, new_object};

/// The database that a new directory starts with.
pub fn create_first_database(edit: &mut Edit, name: &str, owner: &str) -> Result<()> {
    let database = new_object(&edit.database, ACCOUNT, name, owner, Kind::Database);
    edit.catalog.create(database.clone(), CreateMode::New)?;
    add_public_schema(edit, database.id, owner)
}

fn add_public_schema(edit: &mut Edit, database: Id, owner: &str) -> Result<()> {
    let schema = new_object(&edit.database, database, DEFAULT_SCHEMA, owner, Kind::Schema);
    edit.catalog.create(schema, CreateMode::New).map(drop)
}

fn check_schema_name(name: &str) -> Result<()> {
    match name {
        INFORMATION_SCHEMA => Err(Error::invalid(format!("The name {name} is reserved."))),
        _ => Ok(()),
    }
}

pub async fn create_database(cx: &mut StatementContext, create: &CreateDatabase) -> Result<Output> {
    let properties = Properties::new(&create.properties, create.transient)?;
    let object = new_object(&cx.database, ACCOUNT, &create.name, &cx.session.role, Kind::Database);
    let source = create.source.clone().map(statement::Object::Database);
    let output = create_container(
        cx,
        Object { properties, ..object },
        create.mode,
        source,
        create.point.as_ref(),
    )
    .await?;
    // A future grant may have given it to a role that this one does not hold.
    use_object(cx, Use::Database(create.name.clone())).ok();
    Ok(output)
}

pub async fn create_schema(cx: &mut StatementContext, create: &CreateSchema) -> Result<Output> {
    check_schema_name(&create.name.name)?;
    let properties = Properties::new(&create.properties, create.transient)?;
    let parent = database_of(cx, &cx.database.state().catalog, &create.name)?;
    let object =
        new_object(&cx.database, parent, &create.name.name, &cx.session.role, Kind::Schema);
    let source = create.source.clone().map(statement::Object::Schema);
    let output = create_container(
        cx,
        Object { properties, ..object },
        create.mode,
        source,
        create.point.as_ref(),
    )
    .await?;
    use_object(cx, Use::Schema(create.name.clone())).ok();
    Ok(output)
}

async fn create_container(
    cx: &mut StatementContext,
    mut object: Object,
    mode: CreateMode,
    source: Option<statement::Object>,
    point: Option<&PointInTime>,
) -> Result<Output> {
    let mut edit = cx.database.edit().await;
    cx.authorize_creation(&edit.catalog, &object, mode)?;
    if let Some(old) = edit.catalog.holder(&object).filter(|_| mode == CreateMode::OrAlter).cloned()
    {
        if old.properties.transient != object.properties.transient {
            return Err(Error::invalid("CREATE OR ALTER cannot change TRANSIENT."));
        }
        edit.catalog.put(Object { properties: object.properties, ..Object::clone(&old) });
        return cx.commit(edit).await.and_then(|()| Output::done());
    }
    let source = source
        .map(|source| resolve_named(cx, &edit.catalog, &source, Privilege::Usage))
        .transpose()?;
    let at = source
        .as_ref()
        .zip(point)
        .map(|(source, point)| clone_time(&cx.resolver(&edit.before), source, point))
        .transpose()?;
    if let Some(Object { properties: theirs, .. }) = &source {
        let own = &mut object.properties;
        own.comment = own.comment.take().or(theirs.comment.clone());
        own.retention_days = own.retention_days.or(theirs.retention_days);
        own.max_extension_days = own.max_extension_days.or(theirs.max_extension_days);
    }
    if !edit.catalog.create(object.clone(), mode)? {
        return already_there(&object);
    }
    match &source {
        Some(source) => clone_contents(cx, &mut edit, source, &object, at).await?,
        None if object.parent == ACCOUNT => {
            add_public_schema(&mut edit, object.id, &cx.session.role)?
        }
        None => {}
    }
    cx.commit(edit).await?;
    if let Some(at) = cx.committed.filter(|_| source.is_some()) {
        start_streams(&cx.database, object.id, at).await?;
    }
    Output::status(created(&object))
}

pub async fn alter_container(cx: &mut StatementContext, alter: &AlterContainer) -> Result<Output> {
    let mut edit = cx.database.edit().await;
    let only_comments = match &alter.action {
        ContainerAction::Set(written) => {
            *written
                == statement::Properties { comment: written.comment.clone(), ..Default::default() }
        }
        ContainerAction::Unset(names) => names[..] == [statement::Property::Comment],
        _ => false,
    };
    let privilege = if only_comments { Privilege::Modify } else { Privilege::Ownership };
    let mut object = match resolve_named(cx, &edit.catalog, &alter.object, privilege) {
        Err(error) if alter.if_exists && error.kind() == ErrorKind::NotFound => {
            return Output::done();
        }
        found => found?,
    };
    let catalog = &mut edit.catalog;
    let mut namespace = cx.session.namespace.clone();
    match &alter.action {
        ContainerAction::Set(written) => {
            object.properties.set(written)?;
            catalog.put(object);
        }
        ContainerAction::Unset(names) => {
            names.iter().for_each(|name| object.properties.unset(*name));
            catalog.put(object);
        }
        ContainerAction::ManageAccess(is_on) => {
            catalog.update(object.id, |it| it.properties.managed_access = *is_on)
        }
        ContainerAction::Rename(to) => {
            check_schema_name(last_name(to))?;
            let parent = match to {
                statement::Object::Schema(SchemaName { database: None, .. }) => object.parent,
                _ => parent_of(cx, catalog, to)?,
            };
            cx.authorize_creation(
                catalog,
                &Object { parent, name: last_name(to).into(), ..object.clone() },
                CreateMode::New,
            )?;
            catalog.move_to(object.id, parent, last_name(to))?;
            catalog.follow_moves(&edit.before.catalog);
            namespace = catalog.moved(&edit.before.catalog, &namespace);
        }
        ContainerAction::Swap(other) => {
            catalog.swap(
                &object,
                &resolve_named(cx, &edit.before.catalog, other, Privilege::Ownership)?,
            );
            catalog.follow_moves(&edit.before.catalog);
        }
    }
    cx.commit(edit).await?;
    cx.session.namespace = namespace;
    Output::done()
}

pub fn database_of(cx: &StatementContext, catalog: &Catalog, schema: &SchemaName) -> Result<Id> {
    Ok(cx.resolve_database(catalog, schema.database.as_ref(), Privilege::Any)?.id)
}

pub fn use_object(cx: &mut StatementContext, target: Use) -> Result<Output> {
    let catalog = cx.database.state().catalog;
    match target {
        Use::Database(name) => {
            let database = cx.resolve_database(&catalog, Some(&name), Privilege::Usage)?;
            let public = catalog
                .child(database.id, DEFAULT_SCHEMA)
                .filter(|it| cx.rights(&catalog).sees(it));
            let schema = public.map(|schema| schema.name.clone());
            cx.session.namespace = Namespace { database: Some(name), schema };
        }
        Use::Schema(SchemaName { database, name }) => {
            let database = cx.database_name(database.as_ref())?.clone();
            match &*name {
                INFORMATION_SCHEMA => {
                    cx.resolve_database(&catalog, Some(&database), Privilege::Usage)?
                }
                _ => cx.resolve_schema(&catalog, Some(&database), &name, Privilege::Usage)?,
            };
            cx.session.namespace = Namespace { database: Some(database), schema: Some(name) };
        }
        Use::Warehouse(name) => {
            cx.rights(&catalog).authorize_warehouse(Some(&name))?;
            cx.session.warehouse = Some(name);
        }
        Use::Role(name) => {
            cx.session.login.check_role(&catalog, &name)?;
            cx.session.role = name;
        }
        Use::SecondaryRoles(names) => {
            names
                .iter()
                .filter(|name| !matches!(name.as_str(), "ALL" | "NONE"))
                .try_for_each(|name| cx.session.login.check_role(&catalog, name))?;
            cx.session.secondary_roles = names;
        }
    }
    Output::done()
}
