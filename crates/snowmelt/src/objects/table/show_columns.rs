//! SHOW COLUMNS, and SHOW of keys.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::json;
use snowmelt_catalog::{Catalog, ColumnDefault, Constraint, TableColumn};
use snowmelt_database::State;
use snowmelt_database::output::{Listing, Output};
use snowmelt_refresh::unique_keys::derived_key;
use snowmelt_sql::statement::{Show, ShowFilter, ShowKind, ShowScope, type_family};
use snowmelt_types::{ColumnType, Result};

use super::show::relation_columns;
use crate::objects::listing::{Item, filtered, filtered_by, in_scope};
use crate::session::context::StatementContext;
use crate::session::resolver::Resolver;

/// The length that is shown for a type that declares none.
const LONGEST_TEXT: u32 = 16 << 20;

pub struct ColumnRow<'a> {
    pub table: &'a Item<'a>,
    /// From 1.
    pub position: u64,
    pub column: TableColumn,
}

/// The name of a type in Snowflake's protocols.
pub fn type_name(column_type: ColumnType) -> String {
    match column_type {
        ColumnType::Int | ColumnType::Number { .. } => "FIXED".into(),
        ColumnType::Float => "REAL".into(),
        ColumnType::Varchar { .. } => "TEXT".into(),
        other => type_family(other),
    }
}

/// The most characters or bytes, and the most bytes.
pub fn lengths(column_type: ColumnType) -> Option<(u64, u64)> {
    let (length, bytes) = match column_type {
        ColumnType::Varchar { max_length } => (max_length.unwrap_or(LONGEST_TEXT), 4),
        ColumnType::Binary { max_length } => (max_length.unwrap_or(LONGEST_TEXT / 2), 1),
        _ => return None,
    };
    Some((length.into(), (u64::from(length) * bytes).min(length.max(LONGEST_TEXT).into())))
}

/// The precision and the scale of a fixed-point number.
pub fn digits(column_type: ColumnType) -> Option<(u64, u64)> {
    match column_type {
        ColumnType::Int => Some((38, 0)),
        ColumnType::Number { precision, scale } => Some((precision.into(), scale.into())),
        _ => None,
    }
}

pub fn second_digits(column_type: ColumnType) -> Option<u64> {
    use ColumnType::{Time, TimestampLtz, TimestampNtz, TimestampTz};
    match column_type {
        Time { precision } | TimestampNtz { precision } => Some(precision.into()),
        TimestampLtz { precision } | TimestampTz { precision } => Some(precision.into()),
        _ => None,
    }
}

fn data_type(column: &TableColumn) -> String {
    let mut shown = json!({ "type": type_name(column.column_type), "nullable": !column.not_null });
    let of_time = second_digits(column.column_type).map(|scale| (0, scale));
    if let Some((precision, scale)) = digits(column.column_type).or(of_time) {
        shown["precision"] = precision.into();
        shown["scale"] = scale.into();
    }
    if let Some((length, bytes)) = lengths(column.column_type) {
        shown["length"] = length.into();
        shown["byteLength"] = bytes.into();
        shown["fixed"] = false.into();
    }
    if let Some(collation) = &column.collation {
        shown["collation"] = collation.clone().into();
    }
    shown.to_string()
}

/// A view that no longer binds has none.
pub fn column_rows<'a>(resolver: &Resolver, tables: &'a [Item<'a>]) -> Vec<ColumnRow<'a>> {
    let rows = tables.iter().flat_map(|table| {
        let columns = relation_columns(resolver, table.1).unwrap_or_default().columns.into_iter();
        columns.zip(1..).map(move |(column, position)| ColumnRow { table, position, column })
    });
    rows.collect()
}

pub fn show_parts(cx: &StatementContext, state: &State, show: &Show) -> Result<Output> {
    let tables = in_scope(cx, &state.catalog, show)?;
    let kind = match show.kind {
        ShowKind::PrimaryKeys => "PRIMARY KEY",
        ShowKind::UniqueKeys => "UNIQUE",
        ShowKind::ImportedKeys => "FOREIGN KEY",
        ShowKind::ExportedKeys => return exported_keys(cx, state, &tables, show),
        _ => return show_columns(cx, state, &tables, show),
    };
    let seen = cx.rights(&state.catalog).seen();
    let rows =
        filtered_by(key_rows(state, &seen, &tables, kind), &show.filter, |row| &row.table.0.name)?;
    if show.kind == ShowKind::ImportedKeys {
        foreign_keys(&state.catalog, &rows)
    } else {
        keys(&rows)
    }
}

/// The foreign keys, of any table, that refer to these.
fn exported_keys(
    cx: &StatementContext,
    state: &State,
    tables: &[Item],
    show: &Show,
) -> Result<Output> {
    let everywhere = Show {
        filter: ShowFilter { scope: Some(ShowScope::Account), ..show.filter.clone() },
        ..*show
    };
    let (all, seen) =
        (in_scope(cx, &state.catalog, &everywhere)?, cx.rights(&state.catalog).seen());
    let ids = HashSet::<_>::from_iter(
        filtered(tables.to_vec(), &show.filter)?.iter().map(|(_, table)| table.id),
    );
    let mut rows = key_rows(state, &seen, &all, "FOREIGN KEY");
    rows.retain(|row| seen.referenced(&row.key).is_some_and(|it| ids.contains(&it.table.id)));
    foreign_keys(&state.catalog, &rows)
}

fn show_columns(
    cx: &StatementContext,
    state: &State,
    tables: &[Item],
    show: &Show,
) -> Result<Output> {
    let resolver = cx.resolver(state);
    if let (Some(ShowScope::Table(_)), [(_, named)]) = (&show.filter.scope, tables) {
        relation_columns(&resolver, named)?;
    }
    let rows = filtered_by(column_rows(&resolver, tables), &show.filter, |row| &row.column.name)?;
    let default = |is_identity: bool| {
        move |row: &ColumnRow| {
            let default = row.column.default.as_ref();
            let default = default.filter(|it| {
                matches!(it, ColumnDefault::Identity(_)) == is_identity
                    && row.column.expression().is_none()
            });
            default.map(ColumnDefault::text).unwrap_or_default()
        }
    };
    Listing::of(&rows)
        .text("table_name", |row| row.table.0.name.clone())
        .text("schema_name", |row| row.table.0.schema.clone())
        .text("column_name", |row| row.column.name.clone())
        .text("data_type", |row| data_type(&row.column))
        .text("null?", |row| String::from(if row.column.not_null { "NOT_NULL" } else { "true" }))
        .text("default", default(false))
        .text("kind", |row| {
            String::from(if row.column.expression().is_some() {
                "VIRTUAL_COLUMN"
            } else {
                "COLUMN"
            })
        })
        .text("expression", |row| row.column.expression().unwrap_or_default().to_owned())
        .text("comment", |row| row.column.comment.clone().unwrap_or_default())
        .text("database_name", |row| row.table.0.database.clone())
        .text("autoincrement", default(true))
        .finish()
}

/// One column of a key.
struct KeyRow<'a> {
    table: &'a Item<'a>,
    key: Cow<'a, Constraint>,
    index: usize,
    column: String,
}

fn key_rows<'a>(
    state: &State,
    seen: &Catalog,
    tables: &'a [Item<'a>],
    kind: &str,
) -> Vec<KeyRow<'a>> {
    let mut rows = Vec::new();
    for table @ (_, object) in tables {
        let declared = seen.constraints(object).into_iter().map(Cow::Borrowed);
        let derived = (kind == "UNIQUE").then(|| derived_key(state, object)).flatten();
        for key in declared.chain(derived.map(Cow::Owned)).filter(|it| it.rule.kind_name() == kind)
        {
            let names = object.layout().and_then(|layout| layout.names_of(key.rule.columns()));
            let names = names.into_iter().flatten().enumerate();
            rows.extend(names.map(|(index, column)| KeyRow {
                table,
                key: key.clone(),
                index,
                column,
            }));
        }
    }
    rows
}

fn keys(rows: &[KeyRow]) -> Result<Output> {
    Listing::of(rows)
        .time("created_on", |row| row.table.1.created_on)
        .text("database_name", |row| row.table.0.database.clone())
        .text("schema_name", |row| row.table.0.schema.clone())
        .text("table_name", |row| row.table.0.name.clone())
        .text("column_name", |row| row.column.clone())
        .int("key_sequence", |row| row.index as u64 + 1)
        .text("constraint_name", |row| row.key.name.clone())
        .text("rely", |row| row.key.rely.to_string())
        .text("comment", |row| row.key.comment.clone())
        .finish()
}

fn foreign_keys(catalog: &Catalog, rows: &[KeyRow]) -> Result<Output> {
    let parent = |row: &KeyRow| Some(catalog.name_of(catalog.referenced(&row.key)?.table));
    Listing::of(rows)
        .time("created_on", |row| row.table.1.created_on)
        .text("pk_database_name", |row| Some(parent(row)?.database))
        .text("pk_schema_name", |row| Some(parent(row)?.schema))
        .text("pk_table_name", |row| Some(parent(row)?.name))
        .text("pk_column_name", |row| catalog.referenced(&row.key)?.columns.get(row.index).cloned())
        .text("fk_database_name", |row| row.table.0.database.clone())
        .text("fk_schema_name", |row| row.table.0.schema.clone())
        .text("fk_table_name", |row| row.table.0.name.clone())
        .text("fk_column_name", |row| row.column.clone())
        .int("key_sequence", |row| row.index as u64 + 1)
        .constant("update_rule", "NO ACTION")
        .constant("delete_rule", "NO ACTION")
        .text("fk_name", |row| row.key.name.clone())
        .text("pk_name", |row| Some(catalog.referenced(&row.key)?.key?.name.clone()))
        .constant("deferrability", "NOT DEFERRABLE")
        .text("rely", |row| row.key.rely.to_string())
        .text("comment", |row| row.key.comment.clone())
        .finish()
}
