//! Objects as the statements that would create them again.

use std::time::Duration;

use snowmelt_sql::write_identifier;
use snowmelt_types::{ColumnType, Error, QualifiedName, Result};

use crate::catalog::{
    Catalog, ConfiguredMode, DeclaredColumn, DynamicTable, Id, Kind, Lag, Layout, Object, Stream,
    Task,
};

pub fn get_ddl(catalog: &Catalog, kind: &str, name: &QualifiedName) -> Result<String> {
    let kind = kind.to_uppercase().replace(' ', "_");
    if kind == "TASK" {
        return Ok(task(catalog, catalog.task(name)?));
    }
    if !["TABLE", "DYNAMIC_TABLE", "VIEW", "STREAM", "PROCEDURE"].contains(&&*kind) {
        return Err(Error::unsupported(format_args!("GET_DDL of a {kind}")));
    }
    let object = catalog.object(name)?;
    // TABLE and VIEW stand for each other, and for a dynamic table.
    let is_loose = ["TABLE", "VIEW"].contains(&&*kind) && object.kind_name() != "STREAM";
    if !is_loose && object.kind_name() != kind {
        let problem = format!("Object '{name}' is a {}, not a {kind}.", object.kind_name());
        return Err(Error::invalid(problem).with_code("002203", "42601"));
    }
    Ok(format!("{};", statement(catalog, object)))
}

/// Without its `;`.
pub fn statement(catalog: &Catalog, object: &Object) -> String {
    let (name, properties) = (write_identifier(&object.name), properties(object));
    let transient = if object.properties.transient { "transient " } else { "" };
    match &object.kind {
        Kind::Table(layout) => {
            let columns = layout
                .columns
                .iter()
                .map(|c| column(&c.name, Some(c.column_type), c.not_null, c.comment.as_deref()));
            let (columns, keys) = (list(columns), clustering(layout));
            format!("create or replace {transient}table {name}{columns}{keys}{properties}")
        }
        Kind::View(view) => {
            let declared = |c: &DeclaredColumn| column(&c.name, None, false, c.comment.as_deref());
            let columns = list(view.query.columns.iter().map(declared));
            format!("create or replace view {name}{columns}{properties} as {}", view.query.text)
        }
        Kind::DynamicTable(table) => {
            let columns = table.layout.columns.iter().enumerate().map(|(position, c)| {
                let declared = table.query.columns.get(position).and_then(|c| c.column_type);
                column(&c.name, declared, false, c.comment.as_deref())
            });
            let (columns, options, query) = (list(columns), options(table), &table.query.text);
            format!(
                "create or replace {transient}dynamic table {name}{columns}{options}{properties}\n as {query}"
            )
        }
        Kind::Stream(Stream { source, append_only, .. }) => {
            let source = catalog.get(*source).map_or("table \"?\"".into(), |source| {
                let QualifiedName { database, schema, name } = catalog.name_of(source);
                let name = [database, schema, name].map(|part| write_identifier(&part)).join(".");
                format!("{} {name}", source.kind_name().to_lowercase().replace('_', " "))
            });
            let mode = if *append_only { " append_only = true" } else { "" };
            format!("create or replace stream {name} on {source}{mode}{properties}")
        }
        Kind::Procedure(procedure) => {
            format!(
                "create or replace procedure {}{}",
                write_identifier(&procedure.name),
                procedure.text
            )
        }
        Kind::Database | Kind::Schema => {
            format!(
                "create or replace {transient}{} {name}{properties}",
                object.kind_name().to_lowercase()
            )
        }
    }
}

fn task(catalog: &Catalog, Task { name, definition, .. }: &Task) -> String {
    let name_of = |id: &Id| catalog.tasks.get(id).map(|task| write_identifier(&task.name));
    let mut text = format!("create or replace task {}", write_identifier(name));
    for (option, value) in &definition.options {
        let value = if option == "WAREHOUSE" { write_identifier(value) } else { string(value) };
        text += &format!(" {} = {value}", option.to_lowercase());
    }
    let after = Vec::from_iter(definition.after.iter().filter_map(name_of)).join(", ");
    for (clause, value) in [
        ("finalize =", definition.finalizes.as_ref().and_then(name_of)),
        ("after", Some(after).filter(|names| !names.is_empty())),
        ("when", definition.condition.clone()),
    ] {
        text.extend(value.map(|value| format!(" {clause} {value}")));
    }
    format!("{text} as {};", definition.body)
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn list(items: impl Iterator<Item = String>) -> String {
    let items = Vec::from_iter(items).join(",\n\t");
    if items.is_empty() { items } else { format!("(\n\t{items}\n)") }
}

fn column(
    name: &str,
    column_type: Option<ColumnType>,
    not_null: bool,
    comment: Option<&str>,
) -> String {
    let column_type = match column_type {
        // It is shown as NUMBER(38,0), but that is another type.
        Some(ColumnType::Int) => " INT".into(),
        Some(other) => format!(" {other}"),
        None => String::new(),
    };
    let not_null = if not_null { " NOT NULL" } else { "" };
    let comment = comment.map(|text| format!(" COMMENT {}", string(text))).unwrap_or_default();
    format!("{}{column_type}{not_null}{comment}", write_identifier(name))
}

/// ` name = value` for each option that is set.
fn settings<const N: usize>(options: [(&str, Option<String>); N]) -> String {
    options.into_iter().filter_map(|(name, value)| Some(format!(" {name} = {}", value?))).collect()
}

fn properties(Object { properties, .. }: &Object) -> String {
    settings([
        ("data_retention_time_in_days", properties.retention_days.map(|days| days.to_string())),
        (
            "max_data_extension_time_in_days",
            properties.max_extension_days.map(|days| days.to_string()),
        ),
        ("change_tracking", properties.change_tracking.then(|| "true".into())),
        ("comment", properties.comment.as_deref().map(string)),
    ])
}

fn clustering(layout: &Layout) -> String {
    match layout.cluster_by.join(", ") {
        keys if keys.is_empty() => keys,
        keys => format!(" cluster by ({keys})"),
    }
}

fn options(table: &DynamicTable) -> String {
    let initialize = if table.initializes_on_create { "ON_CREATE" } else { "ON_SCHEDULE" };
    let settings = settings([
        ("target_lag", target_lag(table.lag).as_deref().map(string)),
        ("scheduler", scheduler(table).map(String::from)),
        ("refresh_mode", Some(configured_mode(table).into())),
        ("initialize", Some(initialize.into())),
        ("warehouse", table.warehouse.as_deref().map(write_identifier)),
        (
            "initialization_warehouse",
            table.initialization_warehouse.as_deref().map(write_identifier),
        ),
    ]);
    let frozen =
        table.frozen_where.as_ref().map(|condition| format!(" frozen where ({condition})"));
    format!("{settings}{}{}", clustering(&table.layout), frozen.unwrap_or_default())
}

pub fn scheduler(table: &DynamicTable) -> Option<&'static str> {
    let state = if table.lag == Lag::SchedulerDisabled { "DISABLE" } else { "ENABLE" };
    table.names_scheduler.then_some(state)
}

pub fn configured_mode(table: &DynamicTable) -> &'static str {
    match table.configured_mode {
        ConfiguredMode::Auto => "AUTO",
        ConfiguredMode::Full => "FULL",
        ConfiguredMode::Incremental => "INCREMENTAL",
        ConfiguredMode::Adaptive => "ADAPTIVE",
    }
}

pub fn target_lag(lag: Lag) -> Option<String> {
    if lag == Lag::Downstream { Some("DOWNSTREAM".into()) } else { lag.interval().map(lag_text) }
}

/// The normal form, such as `1 minute, 30 seconds`.
pub fn lag_text(lag: Duration) -> String {
    const UNITS: [(&str, u128); 5] = [
        ("day", 86_400_000),
        ("hour", 3_600_000),
        ("minute", 60_000),
        ("second", 1000),
        ("millisecond", 1),
    ];
    let mut rest = lag.as_millis();
    let parts = UNITS.into_iter().filter_map(|(unit, millis)| {
        let count = rest / millis;
        rest %= millis;
        (count > 0).then(|| format!("{count} {unit}{}", if count > 1 { "s" } else { "" }))
    });
    Vec::from_iter(parts).join(", ")
}
