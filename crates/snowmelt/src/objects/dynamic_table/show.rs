//! SHOW DYNAMIC TABLES.

use std::collections::HashMap;

use snowmelt_catalog::{ConfiguredMode, DynamicTable};
use snowmelt_database::State;
use snowmelt_database::output::Output;
use snowmelt_refresh::binding::definition;
use snowmelt_refresh::graph_history::Scheduling;
use snowmelt_types::Result;

use super::ddl_text;
use crate::objects::listing::{Item, cluster_by, comment, named, sizes};
use crate::session::context::StatementContext;

pub fn show_dynamic_tables(cx: &StatementContext, state: &State, items: &[Item]) -> Result<Output> {
    let catalog = &state.catalog;
    let lineage = cx.services.refresher.lineage(state);
    let of = |value: fn(&DynamicTable) -> Option<String>| move |(_, o): &Item| value(o.dynamic()?);
    let rights = cx.rights(catalog);
    let scheduling = |(_, o): &Item| {
        definition(o).ok().filter(|_| rights.reads_text(o)).map(|t| Scheduling::of(&lineage, o, t))
    };
    let mode = |table: &DynamicTable| match table.configured_mode {
        ConfiguredMode::Auto if table.is_incremental => Some("INCREMENTAL".into()),
        ConfiguredMode::Auto => Some("FULL".into()),
        _ => Some(ddl_text::configured_mode(table).into()),
    };
    let listing = sizes(named(items).text("cluster_by", cluster_by), state)
        .text("owner", |(_, object)| object.owner.clone())
        .text("target_lag", of(|table| ddl_text::target_lag(table.lag)))
        .text("refresh_mode", of(mode))
        .text("refresh_mode_reason", of(|table| table.full_reason.clone()))
        .text("warehouse", |(_, o)| o.dynamic()?.warehouse.clone().filter(|_| rights.reads_text(o)))
        .text("comment", comment)
        .text("text", |(_, object)| crate::objects::ddl_text::readable(&cx.rights(catalog), object))
        .constant("automatic_clustering", "OFF")
        .text("scheduling_state", |item| scheduling(item).map(|it| it.state().to_owned()))
        .time("last_suspended_on", |item| scheduling(item)?.suspended_on)
        .constant("is_clone", "false")
        .constant("is_replica", "false")
        .text("is_iceberg", |(_, it)| it.properties.iceberg.is_some().to_string())
        .time("data_timestamp", |(_, o)| catalog.last_refresh(o.id).map(|last| last.data_timestamp))
        .constant("owner_role_type", "ROLE")
        .null("execute_as_user")
        .null("secondary_role_names")
        .null("insert_only_inputs")
        .text(
            "immutable_where",
            of(|t| Some(format!("IMMUTABLE WHERE ({})", t.frozen_where.as_ref()?))),
        )
        .text(
            "initialization_warehouse",
            of(|t| Some(t.initialization_warehouse.clone().unwrap_or_default())),
        )
        .text("backfill_from", of(|table| Some(table.backfill_from.as_ref()?.to_string())))
        .text("scheduler", of(|table| ddl_text::scheduler(table).map(String::from)))
        .text("frozen_where", of(|table| table.frozen_where.clone()))
        .text("configured_refresh_mode", of(|table| Some(ddl_text::configured_mode(table).into())));
    if !cx.is_strict(catalog) {
        return listing.finish();
    }
    let reasons = HashMap::<_, _>::from_iter(
        items.iter().map(|(_, o)| (o.id, super::strict::full_reason(state, o, 0))),
    );
    listing
        .text("snowflake_refresh_mode", |(_, o)| {
            String::from(if reasons[&o.id].is_some() { "FULL" } else { "INCREMENTAL" })
        })
        .text("snowflake_refresh_mode_reason", |(_, o)| reasons[&o.id].clone())
        .finish()
}

pub fn show_materialized_views(
    cx: &StatementContext,
    state: &State,
    items: &[Item],
) -> Result<Output> {
    let catalog = &state.catalog;
    sizes(named(items).text("cluster_by", cluster_by), state)
        .time("refreshed_on", |(_, o)| catalog.last_refresh(o.id).map(|last| last.data_timestamp))
        .text("owner", |(_, object)| object.owner.clone())
        .constant("invalid", "false")
        .text("comment", comment)
        .text("text", |(_, object)| crate::objects::ddl_text::readable(&cx.rights(catalog), object))
        .constant("is_secure", "false")
        .finish()
}
