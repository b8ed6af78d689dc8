//! SHOW TASKS and DESCRIBE TASK.

use serde_json::json;
use snowmelt_catalog::task_options::{
    COMMENT, COMPLETION, CONFIG, OVERLAP, Overlap, SCHEDULE, WAREHOUSE,
};
use snowmelt_catalog::{ACCOUNT, Catalog, Task};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{Privilege, ShowFilter};
use snowmelt_types::{ColumnType, ObjectName, Result};

use super::history::{Listed, uuid, word};
use crate::objects::listing::{filtered, scope_id};
use crate::session::context::StatementContext;

pub fn show_tasks(
    cx: &StatementContext,
    terse: bool,
    roots_only: bool,
    filter: &ShowFilter,
) -> Result<Output> {
    let catalog = cx.database.state().catalog;
    let within = scope_id(cx, &catalog, filter.scope.as_ref())?;
    let catalog = cx.rights(&catalog).seen();
    let is_wanted = |task: &&Task| {
        let database = catalog.get(task.object.parent).map_or(ACCOUNT, |schema| schema.parent);
        [ACCOUNT, database, task.object.parent].contains(&within)
            && (task.is_root() || !roots_only)
            && task.definition.alert.is_none()
    };
    let tasks = catalog.live_tasks().filter(is_wanted);
    let mut tasks = Vec::from_iter(tasks.map(|task| (catalog.name_of(&task.object), task)));
    tasks.sort_by_cached_key(|(it, _)| [&it.database, &it.schema, &it.name].map(String::clone));
    let tasks = filtered(tasks, filter)?.into_iter();
    let listed = Vec::from_iter(tasks.map(|(_, task)| Listed::new(&catalog, task)));
    if !terse {
        return listing(&catalog, &listed);
    }
    Listing::of(&listed)
        .time("created_on", |it| it.task.object.created_on)
        .text("name", |it| it.name.name.clone())
        .null("kind")
        .text("database_name", |it| it.name.database.clone())
        .text("schema_name", |it| it.name.schema.clone())
        .text("schedule", |it| it.option(SCHEDULE))
        .finish()
}

pub fn describe_task(cx: &StatementContext, name: &ObjectName) -> Result<Output> {
    let catalog = cx.database.state().catalog;
    let (task, seen) =
        (cx.resolve_task(&catalog, name, Privilege::Monitor)?, cx.rights(&catalog).seen());
    listing(&seen, &[Listed::new(&seen, task)])
}

fn listing(catalog: &Catalog, tasks: &[Listed]) -> Result<Output> {
    let relations = |Listed { task, predecessors, .. }: &Listed| {
        let mut relations = json!({ "Predecessors": predecessors });
        let finalizer =
            catalog.tasks().values().find(|it| it.definition.finalizes == Some(task.id));
        let root = task.definition.finalizes.and_then(|id| catalog.tasks().get(&id));
        for (key, task) in [("FinalizerTask", finalizer), ("FinalizedRootTask", root)] {
            if let Some(task) = task {
                relations[key] = catalog.name_of(&task.object).to_string().into();
            }
        }
        relations.to_string()
    };
    let of_root = |it: &Listed, text: String| it.task.is_root().then_some(text);
    Listing::of(tasks)
        .time("created_on", |it| it.task.object.created_on)
        .text("name", |it| it.name.name.clone())
        .text("id", |it| uuid(it.task.id))
        .text("database_name", |it| it.name.database.clone())
        .text("schema_name", |it| it.name.schema.clone())
        .text("owner", |it| it.task.object.owner.clone())
        .text("comment", |it| it.option(COMMENT).unwrap_or_default())
        .text("warehouse", |it| it.option(WAREHOUSE))
        .text("schedule", |it| it.option(SCHEDULE))
        .json("predecessors", ColumnType::Array, |it| Some(it.predecessors.clone()))
        .text("state", Listed::state)
        .sql("definition", |it| it.task.definition.body.clone())
        .text("condition", |it| it.task.definition.condition.clone())
        .text("allow_overlapping_execution", |it| {
            of_root(it, (it.task.definition.overlap() != Overlap::None).to_string())
        })
        .text("error_integration", |it| it.option("ERROR_INTEGRATION"))
        .time("last_committed_on", |it| it.task.committed_on)
        .time("last_suspended_on", |it| Some(it.task.last_suspended?.0))
        .constant("owner_role_type", "ROLE")
        .text("config", |it| it.option(CONFIG))
        .text("task_relations", relations)
        .text("last_suspended_reason", |it| word(it.task.last_suspended?.1))
        .text("success_integration", |it| it.option("SUCCESS_INTEGRATION"))
        .text("scheduling_mode", |it| {
            let mode = if it.option(COMPLETION).is_some() { "FLEXIBLE" } else { "FIXED" };
            it.option(WAREHOUSE).is_none().then(|| mode.to_owned())
        })
        .text("target_completion_interval", |it| it.option(COMPLETION))
        .null("execute_as_user")
        .text("overlap_policy", |it| of_root(it, it.option(OVERLAP).unwrap_or("NO_OVERLAP".into())))
        .finish()
}
