//! Databases, schemas and USE.

use snowmelt_sql::statement::{
    self, AlterContainer, ContainerAction, CreateDatabase, CreateMode, CreateSchema, SchemaName,
    Use,
};
use snowmelt_types::{Error, ErrorKind, Namespace, Result};

use super::clone::{clone_contents, start_streams};
use super::drop::last_name;
use super::{Context, already_there, created, new_object};
use crate::catalog::{
    ACCOUNT, Catalog, DEFAULT_SCHEMA, INFORMATION_SCHEMA, Id, Kind, Object, Properties,
};
use crate::database::Edit;
use crate::output::Output;

/// The database that a new directory starts with.
pub fn create_database(edit: &mut Edit, name: &str, owner: &str) -> Result<()> {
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

impl Context {
    pub(super) async fn create_database(&mut self, create: &CreateDatabase) -> Result<Output> {
        let properties = Properties::new(&create.properties, create.transient)?;
        let object = new_object(&self.database, ACCOUNT, &create.name, &self.role, Kind::Database);
        let source = create.source.clone().map(statement::Object::Database);
        let output =
            self.create_container(Object { properties, ..object }, create.mode, source).await?;
        self.use_object(Use::Database(create.name.clone()))?;
        Ok(output)
    }

    pub(super) async fn create_schema(&mut self, create: &CreateSchema) -> Result<Output> {
        check_schema_name(&create.name.name)?;
        let properties = Properties::new(&create.properties, create.transient)?;
        let parent = self.database_of(&self.database.state().catalog, &create.name)?;
        let object =
            new_object(&self.database, parent, &create.name.name, &self.role, Kind::Schema);
        let source = create.source.clone().map(statement::Object::Schema);
        let output =
            self.create_container(Object { properties, ..object }, create.mode, source).await?;
        self.use_object(Use::Schema(create.name.clone()))?;
        Ok(output)
    }

    async fn create_container(
        &mut self,
        mut object: Object,
        mode: CreateMode,
        source: Option<statement::Object>,
    ) -> Result<Output> {
        let mut edit = self.database.edit().await;
        let source = source.map(|source| self.named(&edit.catalog, &source)).transpose()?;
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
            Some(source) => clone_contents(&mut edit, source, &object).await?,
            None if object.parent == ACCOUNT => {
                add_public_schema(&mut edit, object.id, &self.role)?
            }
            None => {}
        }
        self.commit(edit).await?;
        if let Some(at) = self.committed.filter(|_| source.is_some()) {
            start_streams(&self.database, object.id, at).await?;
        }
        Output::status(created(&object))
    }

    pub(super) async fn alter_container(&mut self, alter: &AlterContainer) -> Result<Output> {
        let mut edit = self.database.edit().await;
        let mut object = match self.named(&edit.catalog, &alter.object) {
            Err(error) if alter.if_exists && error.kind() == ErrorKind::NotFound => {
                return Output::done();
            }
            found => found?,
        };
        let (catalog, mut namespace) = (&mut edit.catalog, self.namespace.clone());
        match &alter.action {
            ContainerAction::Set(written) => {
                object.properties.set(written)?;
                catalog.put(object);
            }
            ContainerAction::Unset(names) => {
                names.iter().for_each(|name| object.properties.unset(*name));
                catalog.put(object);
            }
            ContainerAction::Rename(to) => {
                check_schema_name(last_name(to))?;
                let parent = match to {
                    statement::Object::Schema(SchemaName { database: None, .. }) => object.parent,
                    _ => self.parent_of(catalog, to)?,
                };
                catalog.move_to(object.id, parent, last_name(to))?;
                catalog.follow_moves(&edit.before.catalog);
                namespace = catalog.moved(&edit.before.catalog, &namespace);
            }
            ContainerAction::Swap(other) => {
                catalog.swap(&object, &self.named(&edit.before.catalog, other)?);
                catalog.follow_moves(&edit.before.catalog);
            }
        }
        self.commit(edit).await?;
        self.namespace = namespace;
        Output::done()
    }

    pub(super) fn database_name<'a>(&'a self, written: Option<&'a String>) -> Result<&'a String> {
        written.or(self.namespace.database.as_ref()).ok_or_else(|| {
            Error::invalid("This session does not have a current database.")
                .with_code("090105", "22000")
                .with_hint("Run USE DATABASE, or qualify the name.")
        })
    }

    pub(super) fn database_of(&self, catalog: &Catalog, schema: &SchemaName) -> Result<Id> {
        Ok(catalog.database(self.database_name(schema.database.as_ref())?)?.id)
    }

    pub(super) fn use_object(&mut self, target: Use) -> Result<Output> {
        let catalog = self.database.state().catalog;
        match target {
            Use::Database(name) => {
                let public = catalog.child(catalog.database(&name)?.id, DEFAULT_SCHEMA);
                let schema = public.map(|schema| schema.name.clone());
                self.namespace = Namespace { database: Some(name), schema };
            }
            Use::Schema(SchemaName { database, name }) => {
                let database = self.database_name(database.as_ref())?.clone();
                match &*name {
                    INFORMATION_SCHEMA => catalog.database(&database)?,
                    _ => catalog.schema(&database, &name)?,
                };
                self.namespace = Namespace { database: Some(database), schema: Some(name) };
            }
            Use::Warehouse(name) => self.warehouse = Some(name),
            Use::Role(name) => self.role = name,
            Use::SecondaryRoles(names) => self.secondary_roles = names,
        }
        Output::done()
    }
}
