//! What follows the name in the statement that creates a dynamic table.

use std::time::Duration;

use snowmelt_catalog::{ConfiguredMode, DynamicTable, Lag, Object};
use snowmelt_sql::{write_identifier, write_string as string};

use crate::objects::ddl_text::{
    clustering, collate, column, list, properties, settings, written_name,
};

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
    let backfill =
        table.backfill_from.as_ref().map(|name| format!(" backfill from {}", written_name(name)));
    format!(
        "{settings}{}{}{}",
        clustering(&table.layout),
        frozen.unwrap_or_default(),
        backfill.unwrap_or_default()
    )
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
        ConfiguredMode::Custom => "CUSTOM_INCREMENTAL",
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

pub fn dynamic_table_text(object: &Object, table: &DynamicTable) -> String {
    let columns = table.layout.columns.iter().enumerate().map(|(position, c)| {
        let declared = table.query.columns.get(position);
        let collation = collate(declared.and_then(|c| c.collation.as_deref()));
        column(&c.name, declared.and_then(|c| c.column_type), &collation, c.comment.as_deref())
    });
    let options =
        if table.is_materialized_view { clustering(&table.layout) } else { options(table) };
    let body = if table.is_custom() {
        format!("refresh using ({})", table.query.text)
    } else {
        format!("as {}", table.query.text)
    };
    format!("{}{options}{}\n {body}", list(columns), properties(object))
}
