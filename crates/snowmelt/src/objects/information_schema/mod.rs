//! The views of INFORMATION_SCHEMA. Each is a function from an [`Inventory`] to a listing, and an
//! entry in [`VIEWS`]. Its rows are those of the moment at which the query is bound.

mod files;
mod objects;
mod privileges;
mod tables;

use std::sync::Arc;

use snowmelt_catalog::{Catalog, INFORMATION_SCHEMA, Object, Rights};
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::Privilege;
use snowmelt_types::{Error, QualifiedName, Result};

use super::listing::Item;
use crate::session::resolver::Resolver;

type View = fn(&Inventory) -> Result<Relation>;

const VIEWS: &[(&str, View)] = &[
    ("APPLICABLE_ROLES", privileges::applicable_roles),
    ("CHECK_CONSTRAINTS", tables::check_constraints),
    ("COLUMNS", tables::columns),
    ("DATABASES", objects::databases),
    ("ENABLED_ROLES", privileges::enabled_roles),
    ("EXTERNAL_TABLES", files::external_tables),
    ("FILE_FORMATS", files::formats),
    ("FUNCTIONS", objects::functions),
    ("INFORMATION_SCHEMA_CATALOG_NAME", objects::catalog_name),
    ("LOAD_HISTORY", files::load_history),
    ("OBJECT_PRIVILEGES", privileges::of_objects),
    ("PIPES", files::pipes),
    ("PROCEDURES", objects::procedures),
    ("REFERENTIAL_CONSTRAINTS", tables::referential_constraints),
    ("SCHEMATA", objects::schemata),
    ("SEQUENCES", objects::sequences),
    ("STAGES", files::stages),
    ("TABLES", tables::tables),
    ("TABLE_CONSTRAINTS", tables::constraints),
    ("TABLE_PRIVILEGES", privileges::of_tables),
    ("USAGE_PRIVILEGES", privileges::of_usage),
    ("VIEWS", tables::views),
];

/// One database, as a session sees it.
pub struct Inventory<'a> {
    pub resolver: &'a Resolver<'a>,
    pub catalog: &'a Catalog,
    pub database: &'a Arc<Object>,
}

pub fn information_view(resolver: &Resolver, name: &QualifiedName) -> Result<Relation> {
    let catalog = &resolver.state.catalog;
    let database = resolver.cx.resolve_database(catalog, Some(&name.database), Privilege::Any)?;
    match VIEWS.iter().find(|(known, _)| *known == name.name) {
        Some((_, view)) => view(&Inventory {
            resolver,
            catalog: &resolver.cx.rights(catalog).narrowed(Rights::reaches),
            database,
        }),
        None => Err(Error::unsupported(format_args!("{INFORMATION_SCHEMA}.{}", name.name))
            .suggesting(&name.name, VIEWS.iter().map(|(known, _)| known))),
    }
}

impl<'a> Inventory<'a> {
    pub fn rights(&self) -> Rights<'a> {
        self.resolver.cx.rights(&self.resolver.state.catalog)
    }

    /// Some of the objects in the database's schemas.
    pub fn items(&self, is_wanted: impl Fn(&Object) -> bool) -> Vec<Item<'a>> {
        let objects = self.catalog.contents(self.database.id).into_iter();
        let item = |object: &'a Arc<Object>| {
            (
                QualifiedName { name: object.short_name().into(), ..self.catalog.name_of(object) },
                object,
            )
        };
        objects.filter(|object| is_wanted(object)).map(item).collect()
    }
}
