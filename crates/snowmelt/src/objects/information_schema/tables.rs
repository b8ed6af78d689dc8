//! The views of tables and views, and of their columns and constraints.

use snowmelt_catalog::{ColumnDefault, Constraint, Kind, Numbering, Object, Rule};
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::{Privilege, type_family};
use snowmelt_types::{ColumnType, QualifiedName, Result, Timestamp};

use super::Inventory;
use crate::objects::ddl_text;
use crate::objects::listing::{Item, cluster_by};
use crate::objects::table::{self, ColumnRow};

pub fn tables(of: &Inventory) -> Result<Relation> {
    let stored = |(_, object): &Item| of.resolver.state.snapshot.table(object.table_id()).ok();
    Listing::of(&of.items(Object::is_relation))
        .name("TABLE", |(name, _)| name)
        .text("TABLE_OWNER", |(_, it)| it.owner.clone())
        .text("TABLE_TYPE", |(_, it)| {
            String::from(if matches!(it.kind, Kind::View(_)) {
                "VIEW"
            } else if matches!(it.kind, Kind::ExternalTable(_)) {
                "EXTERNAL TABLE"
            } else if it.is_materialized_view() {
                "MATERIALIZED VIEW"
            } else if it.is_temporary() {
                "TEMPORARY TABLE"
            } else {
                "BASE TABLE"
            })
        })
        .flag("IS_TRANSIENT", |(_, it)| it.properties.transient && !it.is_temporary())
        .text("CLUSTERING_KEY", |item| Some(cluster_by(item)).filter(|key| !key.is_empty()))
        .int("ROW_COUNT", |item| Some(stored(item)?.row_count(Timestamp::MAX)))
        .int("BYTES", |item| Some(stored(item)?.stored_bytes()))
        .int("RETENTION_TIME", |(_, it)| it.layout().map(|_| of.catalog.retention_days(it).into()))
        .nulls(&["SELF_REFERENCING_COLUMN_NAME", "REFERENCE_GENERATION"])
        .nulls(&["USER_DEFINED_TYPE_CATALOG", "USER_DEFINED_TYPE_SCHEMA", "USER_DEFINED_TYPE_NAME"])
        .flag("IS_INSERTABLE_INTO", |(_, it)| matches!(it.kind, Kind::Table(_)))
        .flag("IS_TYPED", |_| true)
        .null("COMMIT_ACTION")
        .time("CREATED", |(_, it)| it.created_on)
        .time("LAST_ALTERED", |item| {
            let written = stored(item).map(|table| table.version_at(Timestamp::MAX));
            written.max(Some(item.1.created_on))
        })
        .flag("AUTO_CLUSTERING_ON", |_| false)
        .text("COMMENT", |(_, it)| it.properties.comment.clone())
        .flag("IS_TEMPORARY", |(_, it)| it.is_temporary())
        .flag("IS_ICEBERG", |(_, it)| it.properties.iceberg.is_some())
        .flag("IS_DYNAMIC", |(_, it)| it.dynamic().is_some() && !it.is_materialized_view())
        .flag("IS_HYBRID", |_| false)
        .into_relation()
}

pub fn views(of: &Inventory) -> Result<Relation> {
    Listing::of(&of.items(|object| matches!(object.kind, Kind::View(_))))
        .name("TABLE", |(name, _)| name)
        .text("TABLE_OWNER", |(_, it)| it.owner.clone())
        .text("VIEW_DEFINITION", |(_, it)| {
            of.rights().may(it, &Privilege::Ownership).then(|| ddl_text::statement(of.catalog, it))
        })
        .constant("CHECK_OPTION", "NONE")
        .flag("IS_UPDATABLE", |_| false)
        .flag("INSERTABLE_INTO", |_| false)
        .flag("IS_SECURE", |(_, it)| it.properties.secure)
        .history(|(_, it)| it)
        .into_relation()
}

fn identity(row: &ColumnRow) -> Option<Numbering> {
    if let Some(ColumnDefault::Identity(numbering)) = row.column.default {
        Some(numbering)
    } else {
        None
    }
}

pub fn columns(of: &Inventory) -> Result<Relation> {
    let tables = of.items(Object::is_relation);
    Listing::of(&table::column_rows(of.resolver, &tables))
        .name("TABLE", |row| &row.table.0)
        .text("COLUMN_NAME", |row| row.column.name.clone())
        .int("ORDINAL_POSITION", |row| row.position)
        .text("COLUMN_DEFAULT", |row| {
            row.column
                .default
                .as_ref()
                .filter(|_| identity(row).is_none() && row.column.expression().is_none())
                .map(ColumnDefault::text)
        })
        .flag("IS_NULLABLE", |row| !row.column.not_null)
        .text("DATA_TYPE", |row| match row.column.column_type {
            ColumnType::Varchar { .. } => "TEXT".into(),
            other => type_family(other),
        })
        .int("CHARACTER_MAXIMUM_LENGTH", |row| Some(table::lengths(row.column.column_type)?.0))
        .int("CHARACTER_OCTET_LENGTH", |row| Some(table::lengths(row.column.column_type)?.1))
        .int("NUMERIC_PRECISION", |row| Some(table::digits(row.column.column_type)?.0))
        .int("NUMERIC_PRECISION_RADIX", |row| table::digits(row.column.column_type).map(|_| 10))
        .int("NUMERIC_SCALE", |row| Some(table::digits(row.column.column_type)?.1))
        .int("DATETIME_PRECISION", |row| table::second_digits(row.column.column_type))
        .nulls(&["INTERVAL_TYPE", "INTERVAL_PRECISION", "CHARACTER_SET_NAME"])
        .text("COLLATION_NAME", |row| row.column.collation.clone())
        .flag("IS_SELF_REFERENCING", |_| false)
        .flag("IS_IDENTITY", |row| identity(row).is_some())
        .text("IDENTITY_GENERATION", |row| identity(row).map(|_| "BY DEFAULT".into()))
        .text("IDENTITY_START", |row| Some(identity(row)?.start.to_string()))
        .text("IDENTITY_INCREMENT", |row| Some(identity(row)?.increment.to_string()))
        .text("IDENTITY_ORDERED", |row| {
            Some(if identity(row)?.ordered { "YES" } else { "NO" }.into())
        })
        .text("COMMENT", |row| row.column.comment.clone())
        .text("IDENTITY_CYCLE", |row| identity(row).map(|_| "NO".into()))
        .nulls(&["IDENTITY_MAXIMUM", "IDENTITY_MINIMUM", "DATA_TYPE_ALIAS"])
        .into_relation()
}

struct ConstraintRow<'a> {
    name: QualifiedName,
    table: Item<'a>,
    constraint: &'a Constraint,
}

fn constraint_rows<'a>(
    of: &Inventory<'a>,
    is_wanted: impl Fn(&Rule) -> bool,
) -> Vec<ConstraintRow<'a>> {
    let mut rows = Vec::new();
    for table in of.items(Object::is_relation) {
        let constraints = of.catalog.constraints(table.1).into_iter();
        rows.extend(constraints.filter(|it| is_wanted(&it.rule)).map(|constraint| {
            let name = QualifiedName { name: constraint.name.clone(), ..table.0.clone() };
            ConstraintRow { name, table: table.clone(), constraint }
        }));
    }
    rows
}

pub fn constraints(of: &Inventory) -> Result<Relation> {
    Listing::of(&constraint_rows(of, |_| true))
        .name("CONSTRAINT", |row| &row.name)
        .name("TABLE", |row| &row.table.0)
        .text("CONSTRAINT_TYPE", |row| row.constraint.rule.kind_name().to_owned())
        .flag("IS_DEFERRABLE", |_| false)
        .flag("INITIALLY_DEFERRED", |_| false)
        .flag("ENFORCED", |row| matches!(row.constraint.rule, Rule::Check(_)))
        .text("COMMENT", |row| row.constraint.comment.clone())
        .flag("RELY", |row| row.constraint.rely)
        .into_relation()
}

pub fn check_constraints(of: &Inventory) -> Result<Relation> {
    Listing::of(&constraint_rows(of, |rule| matches!(rule, Rule::Check(_))))
        .name("CONSTRAINT", |row| &row.name)
        .text("CONSTRAINT_TABLE", |row| row.table.0.name.clone())
        .text("CHECK_CLAUSE", |row| match &row.constraint.rule {
            Rule::Check(text) => Some(text.clone()),
            _ => None,
        })
        .into_relation()
}

pub fn referential_constraints(of: &Inventory) -> Result<Relation> {
    let parent = |row: &ConstraintRow| {
        Some(of.catalog.name_of(of.catalog.referenced(row.constraint)?.table))
    };
    Listing::of(&constraint_rows(of, |rule| matches!(rule, Rule::ForeignKey { .. })))
        .name("CONSTRAINT", |row| &row.name)
        .text("UNIQUE_CONSTRAINT_CATALOG", |row| Some(parent(row)?.database))
        .text("UNIQUE_CONSTRAINT_SCHEMA", |row| Some(parent(row)?.schema))
        .text("UNIQUE_CONSTRAINT_NAME", |row| {
            Some(of.catalog.referenced(row.constraint)?.key?.name.clone())
        })
        .constant("MATCH_OPTION", "FULL")
        .constant("UPDATE_RULE", "NO ACTION")
        .constant("DELETE_RULE", "NO ACTION")
        .text("COMMENT", |row| row.constraint.comment.clone())
        .into_relation()
}
