//! Databases, schemas and USE.

use snowmelt_sql::statement::{CreateDatabase, CreateMode, CreateSchema, SchemaName, Use};
use snowmelt_types::{Error, Namespace, Result};

use super::{Context, new_object};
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

impl Context {
    pub(super) async fn create_database(&mut self, create: &CreateDatabase) -> Result<Output> {
        let properties = Properties::new(&create.properties, create.transient)?;
        let object = new_object(&self.database, ACCOUNT, &create.name, &self.role, Kind::Database);
        let (id, owner) = (object.id, self.role.clone());
        let add = |edit: &mut Edit| add_public_schema(edit, id, &owner);
        let output = self.create(Object { properties, ..object }, create.mode, add).await?;
        self.use_object(Use::Database(create.name.clone()))?;
        Ok(output)
    }

    pub(super) async fn create_schema(&mut self, create: &CreateSchema) -> Result<Output> {
        if create.name.name == INFORMATION_SCHEMA {
            return Err(Error::invalid(format!("The name {INFORMATION_SCHEMA} is reserved.")));
        }
        let properties = Properties::new(&create.properties, create.transient)?;
        let parent = self.database_of(&self.database.state().catalog, &create.name)?;
        let object =
            new_object(&self.database, parent, &create.name.name, &self.role, Kind::Schema);
        let output = self.create(Object { properties, ..object }, create.mode, |_| Ok(())).await?;
        self.use_object(Use::Schema(create.name.clone()))?;
        Ok(output)
    }

    pub(super) fn database_name<'a>(&'a self, written: Option<&'a String>) -> Result<&'a String> {
        written.or(self.namespace.database.as_ref()).ok_or_else(|| {
            Error::invalid("This session has no current database.")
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
            Use::Schema(SchemaName { name, .. }) if name == INFORMATION_SCHEMA => {
                return Err(Error::unsupported(format_args!("USE SCHEMA {INFORMATION_SCHEMA}")));
            }
            Use::Schema(SchemaName { database, name }) => {
                let database = self.database_name(database.as_ref())?.clone();
                catalog.schema(&database, &name)?;
                self.namespace = Namespace { database: Some(database), schema: Some(name) };
            }
            Use::Warehouse(name) => self.warehouse = Some(name),
            Use::Role(name) => self.role = name,
        }
        Output::done()
    }
}
