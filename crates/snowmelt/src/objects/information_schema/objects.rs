//! The views of databases, schemas, sequences and routines.

use snowmelt_catalog::{ACCOUNT, Kind};
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::{ObjectKind, Privilege, Routine};
use snowmelt_types::Result;

use super::Inventory;
use crate::objects::listing::Item;
use crate::objects::{routine, sequence};

pub fn catalog_name(of: &Inventory) -> Result<Relation> {
    Listing::of(&[()]).constant("CATALOG_NAME", &of.database.name).into_relation()
}

pub fn databases(of: &Inventory) -> Result<Relation> {
    Listing::of(&Vec::from_iter(of.catalog.children(ACCOUNT)))
        .text("DATABASE_NAME", |it| it.name.clone())
        .text("DATABASE_OWNER", |it| it.owner.clone())
        .flag("IS_TRANSIENT", |it| it.properties.transient)
        .history(|it| it)
        .int("RETENTION_TIME", |it| u64::from(of.catalog.retention_days(it)))
        .constant("TYPE", "STANDARD")
        .into_relation()
}

pub fn schemata(of: &Inventory) -> Result<Relation> {
    Listing::of(&Vec::from_iter(of.catalog.children(of.database.id)))
        .constant("CATALOG_NAME", &of.database.name)
        .text("SCHEMA_NAME", |it| it.name.clone())
        .text("SCHEMA_OWNER", |it| it.owner.clone())
        .flag("IS_TRANSIENT", |it| it.properties.transient || of.database.properties.transient)
        .flag("IS_MANAGED_ACCESS", |it| it.properties.managed_access)
        .int("RETENTION_TIME", |it| u64::from(of.catalog.retention_days(it)))
        .nulls(&["DEFAULT_CHARACTER_SET_CATALOG", "DEFAULT_CHARACTER_SET_SCHEMA"])
        .nulls(&["DEFAULT_CHARACTER_SET_NAME", "SQL_PATH"])
        .history(|it| it)
        .into_relation()
}

pub fn sequences(of: &Inventory) -> Result<Relation> {
    Listing::of(&of.items(|object| matches!(object.kind, Kind::Sequence(_))))
        .name("SEQUENCE", |(name, _)| name)
        .text("SEQUENCE_OWNER", |(_, it)| it.owner.clone())
        .constant("DATA_TYPE", "NUMBER")
        .int("NUMERIC_PRECISION", |_| 38)
        .int("NUMERIC_PRECISION_RADIX", |_| 10)
        .int("NUMERIC_SCALE", |_| 0)
        .text("START_VALUE", |(_, it)| Some(it.sequence()?.start.to_string()))
        .constant("MINIMUM_VALUE", &i64::MIN.to_string())
        .constant("MAXIMUM_VALUE", &i64::MAX.to_string())
        .text("NEXT_VALUE", |(_, it)| Some(sequence::next_value(of.catalog, it)?.to_string()))
        .text("INCREMENT", |(_, it)| Some(it.sequence()?.increment.to_string()))
        .constant("CYCLE_OPTION", "NO")
        .flag("ORDERED", |(_, it)| it.sequence().is_some_and(|it| it.ordered))
        .history(|(_, it)| it)
        .into_relation()
}

pub fn functions(of: &Inventory) -> Result<Relation> {
    routine_columns(of, &routines(of, ObjectKind::Function)?, "FUNCTION")
        .text("VOLATILITY", |(_, it)| {
            String::from(if it.immutable { "IMMUTABLE" } else { "VOLATILE" })
        })
        .flag("IS_NULL_CALL", |_| true)
        .flag("IS_SECURE", |((_, object), _)| object.properties.secure)
        .history(|((_, object), _)| object)
        .flag("IS_EXTERNAL", |_| false)
        .into_relation()
}

pub fn procedures(of: &Inventory) -> Result<Relation> {
    routine_columns(of, &routines(of, ObjectKind::Procedure)?, "PROCEDURE")
        .history(|((_, object), _)| object)
        .into_relation()
}

fn routines<'a>(of: &Inventory<'a>, kind: ObjectKind) -> Result<Vec<(Item<'a>, Routine)>> {
    let items = of.items(|object| object.object_kind() == kind).into_iter();
    items
        .filter_map(|item| Some(item.1.routine()?.parse().map(|routine| (item, routine))))
        .collect()
}

fn routine_columns<'a, 'i>(
    of: &Inventory,
    rows: &'a [(Item<'i>, Routine)],
    kind: &str,
) -> Listing<'a, (Item<'i>, Routine)> {
    Listing::of(rows)
        .name(kind, |((name, _), _)| name)
        .text(&format!("{kind}_OWNER"), |((_, object), _)| object.owner.clone())
        .text("ARGUMENT_SIGNATURE", |(_, routine)| routine::signature(routine))
        .text("DATA_TYPE", |(_, routine)| routine::returns(routine))
        .constant(&format!("{kind}_LANGUAGE"), "SQL")
        .sql(&format!("{kind}_DEFINITION"), |((_, object), routine)| {
            of.rights().may(object, &Privilege::Ownership).then(|| routine.body.clone())
        })
}
