//! SHOW and DESCRIBE of alerts, and the statement that creates one.

use snowmelt_catalog::task_options::{COMMENT, SCHEDULE, WAREHOUSE};
use snowmelt_catalog::{Alert, Task, TaskDefinition};
use snowmelt_database::output::Output;
use snowmelt_types::Result;

use crate::objects::listing::{Item, named, terse_listing};
use crate::objects::task::options_text;

pub fn show_alerts(items: &[Item], terse: bool) -> Result<Output> {
    let option = |name| {
        move |(_, object): &Item| Task::of(object)?.definition.option(name).map(String::from)
    };
    let state = |(_, object): &Item| {
        Some(String::from(if Task::of(object)?.is_started() { "started" } else { "suspended" }))
    };
    if terse {
        return terse_listing(items)
            .text("schedule", option(SCHEDULE))
            .text("state", state)
            .finish();
    }
    named(items)
        .text("owner", |(_, object)| object.owner.clone())
        .text("comment", option(COMMENT))
        .text("warehouse", option(WAREHOUSE))
        .text("schedule", option(SCHEDULE))
        .text("state", state)
        .text("condition", |(_, object)| {
            Some(Task::of(object)?.definition.alert.as_ref()?.condition.clone())
        })
        .sql("action", |(_, object)| Some(Task::of(object)?.definition.body.clone()))
        .constant("owner_role_type", "ROLE")
        .finish()
}

pub fn alert_text(definition: &TaskDefinition, alert: &Alert) -> String {
    format!(
        "{} if (exists ({})) then {}",
        options_text(definition),
        alert.condition,
        definition.body
    )
}
