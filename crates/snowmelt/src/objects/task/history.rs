//! The table functions of INFORMATION_SCHEMA that describe tasks, across all databases.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value as Json, json};
use snowmelt_catalog::task_options::{COMMENT, SCHEDULE, WAREHOUSE};
use snowmelt_catalog::{
    Catalog, DAY, Disclosure, Id, RunLog, RunRecord, RunStatus, Task, TaskGraph,
};
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::Privilege;
use snowmelt_types::{ColumnType, Error, QualifiedName, Result, Timestamp};
use uuid::Uuid;

use crate::objects::table_function::{Arguments, Naming, fetched};
use crate::session::queries::censored;
use crate::session::services::Services;
use crate::session::tasks::history;

const SHOWN_PAST: Duration = DAY.saturating_mul(7);
const SHOWN_FUTURE: Duration = DAY.saturating_mul(8);
const RECENT: Duration = Duration::from_secs(60 * 60);

/// A task's id, as it is shown.
pub fn uuid(id: Id) -> String {
    Uuid::from_u64_pair(0, id).to_string()
}

/// The word that a value is stored as, which is also the one to show.
pub fn word(value: impl Serialize) -> Option<String> {
    json!(value).as_str().map(String::from)
}

pub fn is_named(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted.to_uppercase() == name.to_uppercase())
}

fn refuse_graph_object(arguments: &mut Arguments, name: &str) -> Result<()> {
    let refusal = || Error::unsupported(format_args!("{name}, which names a TASK GRAPH object"));
    arguments.text(name)?.map_or(Ok(()), |_| Err(refusal()))
}

/// The runs that are planned or under way. Those are taken first, so that none falls in between.
fn current(services: &Arc<Services>, log: RunLog) -> Vec<RunRecord> {
    let catalog = services.database.state().catalog;
    let end = services.database.clock.now().plus(SHOWN_FUTURE);
    let mut entries = services.runner.planned(services, &catalog);
    entries.retain(|entry| entry.scheduled <= end);
    let under_way = catalog.task_runs.values().filter(|entry| entry.log == log);
    entries.extend(under_way.cloned());
    entries
}

fn explain(entries: &mut [RunRecord], disclosure: &Disclosure) {
    let errors = entries.iter_mut().filter_map(|entry| entry.error.as_mut());
    errors.for_each(|(_, failure)| disclosure.explain(failure));
}

async fn task_runs(
    services: Arc<Services>,
    range: Range<Timestamp>,
    limit: usize,
    is_wanted: impl Fn(&RunRecord) -> bool,
    (naming, disclosure): (Naming, Disclosure),
) -> Result<Vec<RunRecord>> {
    let named = |entry: RunRecord| RunRecord { name: naming.of(entry.task, entry.name), ..entry };
    let mut entries = Vec::from_iter(current(&services, RunLog::Tasks).into_iter().map(named));
    let ended = history::read(&services.database, RunLog::Tasks, None, range.clone()).await?;
    let ended = ended.map(|entry| entry.map(named));
    let ended = ended.filter(|entry| entry.as_ref().map_or(true, &is_wanted)).take(limit);
    let ended = ended.collect::<Result<Vec<_>>>()?;
    let has_ended = |entry: &RunRecord| {
        ended.iter().any(|it| (it.task, &it.attempt) == (entry.task, &entry.attempt))
    };
    entries.retain(|it| range.contains(&it.scheduled) && is_wanted(it) && !has_ended(it));
    entries.extend(ended);
    entries.sort_by_key(|entry| Reverse(entry.scheduled));
    entries.truncate(limit);
    explain(&mut entries, &disclosure);
    Ok(entries)
}

/// The runs of tasks or alerts, within the times and the limit that the arguments give.
pub fn listed_runs(
    services: Arc<Services>,
    arguments: &mut Arguments,
    columns: fn(&[RunRecord]) -> Listing<'_, RunRecord>,
    is_wanted: impl Fn(&RunRecord) -> bool + Clone + Send + Sync + 'static,
) -> Result<Relation> {
    let is_for_view = arguments.is_for_view;
    let oldest = arguments.now.minus(SHOWN_PAST);
    let start = arguments.start("SCHEDULED_TIME_RANGE_START")?.unwrap_or(oldest);
    // The clock may have moved since the caller worked out "seven days ago".
    if start < oldest.minus(Duration::from_secs(60)) && !is_for_view {
        return Err(Error::invalid("This history cannot reach back more than 7 days."));
    }
    let end = arguments.time("SCHEDULED_TIME_RANGE_END")?;
    let range = start..end.map_or(Timestamp::MAX, |end| end.plus(Duration::from_micros(1)));
    let limit = arguments.limit()?.unwrap_or(100);
    let monitored = arguments.monitored("MONITOR EXECUTION");
    let shown = (arguments.naming()?, monitored.disclosure.clone());
    let is_wanted = move |run: &RunRecord| {
        is_wanted(run) && monitored.has(run.task) && (!is_for_view || run.completed.is_some())
    };
    Ok(fetched(columns, move || {
        task_runs(services.clone(), range.clone(), limit, is_wanted.clone(), shown.clone())
    }))
}

pub fn task_history(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let errors_only = arguments.flag("ERROR_ONLY")?;
    let task = arguments.text("TASK_NAME")?;
    let schema = arguments.text("SCHEMA_NAME")?;
    let within = arguments.text("DATABASE_NAME")?;
    let root = arguments.text("ROOT_TASK_ID")?;
    let group = arguments.text("GRAPH_RUN_GROUP_ID")?;
    refuse_graph_object(arguments, "GRAPH_ID")?;
    if schema.is_some() && within.is_none() {
        return Err(Error::invalid("SCHEMA_NAME needs DATABASE_NAME."));
    }
    let is_wanted = move |RunRecord { name, attempt, status, is_alert, .. }: &RunRecord| {
        !is_alert
            && is_named(&task, &name.name)
            && is_named(&schema, &name.schema)
            && is_named(&within, &name.database)
            && is_named(&root, &uuid(attempt.root))
            && is_named(&group, &attempt.group)
            && (!errors_only || status.is_error())
    };
    listed_runs(services, arguments, task_columns, is_wanted)
}

fn task_columns(entries: &[RunRecord]) -> Listing<'_, RunRecord> {
    let listing = Listing::of(entries)
        .text("QUERY_ID", |it| it.query_id.clone())
        .text("NAME", |it| it.name.name.clone())
        .text("DATABASE_NAME", |it| it.name.database.clone())
        .text("SCHEMA_NAME", |it| it.name.schema.clone())
        .text("QUERY_TEXT", |it| it.body.as_deref().map(censored))
        .text("CONDITION_TEXT", |it| it.condition.clone())
        .text("STATE", |it| word(it.status))
        .text("ERROR_CODE", |it| Some(it.error.as_ref()?.1.code.clone()))
        .text("ERROR_MESSAGE", |it| Some(it.error.as_ref()?.1.message.clone()));
    ids(times(listing).time("COMPLETED_TIME", |it| it.completed))
        .text("RETURN_VALUE", |it| it.return_value.clone())
        .text("SCHEDULED_FROM", |it| word(it.attempt.cause))
        .int("ATTEMPT_NUMBER", |it| it.attempt.number)
        .text("CONFIG", |it| it.attempt.config.clone())
        .null("QUERY_HASH")
        .null("QUERY_HASH_VERSION")
        .null("QUERY_PARAMETERIZED_HASH")
        .null("QUERY_PARAMETERIZED_HASH_VERSION")
        .text("GRAPH_RUN_GROUP_ID", group)
        .null("BACKFILL_INFO")
        .null("SPCS_JOB_ID")
        .null("GRAPH_ID")
}

/// A run that its schedule has yet to start has no group.
fn group(entry: &RunRecord) -> Option<String> {
    (entry.status != RunStatus::Scheduled).then(|| entry.attempt.group.clone())
}

fn times(listing: Listing<'_, RunRecord>) -> Listing<'_, RunRecord> {
    listing
        .time("SCHEDULED_TIME", |it| it.scheduled)
        .time("QUERY_START_TIME", |it| it.started)
        .time("NEXT_SCHEDULED_TIME", |it| it.next_scheduled)
}

fn ids(listing: Listing<'_, RunRecord>) -> Listing<'_, RunRecord> {
    listing
        .text("ROOT_TASK_ID", |it| uuid(it.attempt.root))
        .int("GRAPH_VERSION", |it| it.attempt.version)
        .int("RUN_ID", |it| it.attempt.first_scheduled.0.div_euclid(1000).cast_unsigned())
}

fn graph_columns<const IS_COMPLETE: bool>(entries: &[RunRecord]) -> Listing<'_, RunRecord> {
    let mut listing = times(
        Listing::of(entries)
            .text("ROOT_TASK_NAME", |it| it.name.name.clone())
            .text("DATABASE_NAME", |it| it.name.database.clone())
            .text("SCHEMA_NAME", |it| it.name.schema.clone())
            .text("STATE", |it| word(it.status))
            .text("SCHEDULED_FROM", |it| word(it.attempt.cause))
            .text("FIRST_ERROR_TASK_NAME", |it| Some(it.error.as_ref()?.0.clone()))
            .text("FIRST_ERROR_CODE", |it| Some(it.error.as_ref()?.1.code.clone()))
            .text("FIRST_ERROR_MESSAGE", |it| Some(it.error.as_ref()?.1.message.clone())),
    );
    if IS_COMPLETE {
        listing = listing.time("COMPLETED_TIME", |it| it.completed);
    }
    ids(listing)
        .int("ATTEMPT_NUMBER", |it| it.attempt.number)
        .text("CONFIG", |it| it.attempt.config.clone())
        .text("GRAPH_RUN_GROUP_ID", group)
        .null("BACKFILL_INFO")
        .null("GRAPH_ID")
        .null("GRAPH_NAME")
}

pub fn current_graphs(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let limit = arguments.limit()?.unwrap_or(1000);
    let root = arguments.text("ROOT_TASK_NAME")?;
    refuse_graph_object(arguments, "GRAPH_NAME")?;
    let monitored = arguments.monitored("MONITOR EXECUTION");
    Ok(fetched(graph_columns::<false>, move || {
        let mut entries = current(&services, RunLog::Graphs);
        entries.retain(|entry| {
            !entry.is_alert && monitored.has(entry.task) && is_named(&root, &entry.name.name)
        });
        entries.sort_by_key(|entry| Reverse(entry.scheduled));
        entries.truncate(limit);
        async { Ok(entries) }
    }))
}

pub fn complete_graphs(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let limit = arguments.limit()?.unwrap_or(1000);
    let root = arguments.text("ROOT_TASK_NAME")?;
    refuse_graph_object(arguments, "GRAPH_NAME")?;
    let errors_only = arguments.flag("ERROR_ONLY")?;
    let since = arguments.now.minus(if arguments.is_for_view { history::KEPT } else { RECENT });
    let monitored = arguments.monitored("MONITOR EXECUTION");
    Ok(fetched(graph_columns::<true>, move || {
        let services = services.clone();
        let root = root.clone();
        let monitored = monitored.clone();
        async move {
            let range = since.minus(SHOWN_FUTURE)..Timestamp::MAX;
            let entries = history::read(&services.database, RunLog::Graphs, None, range).await?;
            let mut entries = entries.collect::<Result<Vec<_>>>()?;
            entries.retain(|entry| {
                entry.completed >= Some(since)
                    && monitored.has(entry.task)
                    && !entry.is_alert
                    && is_named(&root, &entry.name.name)
                    && (!errors_only || entry.status.is_error())
            });
            entries.sort_by_key(|entry| Reverse(entry.completed));
            entries.truncate(limit);
            explain(&mut entries, &monitored.disclosure);
            Ok(entries)
        }
    }))
}

/// A task with the names that its row shows.
#[derive(Clone)]
pub struct Listed {
    pub name: QualifiedName,
    pub task: Task,
    pub predecessors: Json,
}

impl Listed {
    pub fn new(catalog: &Catalog, task: &Task) -> Self {
        let after = task.definition.after.iter().filter_map(|id| catalog.tasks().get(id));
        let predecessors =
            after.map(|parent| catalog.name_of(&parent.object).to_string()).collect();
        Self { name: catalog.name_of(&task.object), task: task.clone(), predecessors }
    }

    pub fn option(&self, name: &str) -> Option<String> {
        self.task.definition.option(name).map(String::from)
    }

    pub fn state(&self) -> String {
        String::from(if self.task.is_started() { "started" } else { "suspended" })
    }
}

pub fn dependents(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let name = arguments.name("TASK_NAME")?;
    let name = name.ok_or_else(|| Error::invalid("TASK_DEPENDENTS needs a TASK_NAME."))?;
    let is_recursive = arguments.take("RECURSIVE", ColumnType::Boolean)? != Some(false.into());
    let catalog = services.database.state().catalog;
    let id = arguments.cx.resolve_task(&catalog, &name, Privilege::Monitor)?.id;
    let mut tasks = TaskGraph::around(&catalog, id).descendants(id);
    tasks.retain(|task| is_recursive || task.id == id || task.parents().any(|parent| parent == id));
    let seen = arguments.cx.rights(&catalog).seen();
    let listed = Vec::from_iter(
        tasks
            .iter()
            .filter(|task| seen.get(task.id).is_some())
            .map(|task| Listed::new(&seen, task)),
    );
    Ok(fetched(dependent_columns, move || std::future::ready(Ok(listed.clone()))))
}

fn dependent_columns(tasks: &[Listed]) -> Listing<'_, Listed> {
    Listing::of(tasks)
        .time("CREATED_ON", |it| it.task.object.created_on)
        .text("NAME", |it| it.name.name.clone())
        .text("DATABASE_NAME", |it| it.name.database.clone())
        .text("SCHEMA_NAME", |it| it.name.schema.clone())
        .text("OWNER", |it| it.task.object.owner.clone())
        .text("COMMENT", |it| it.option(COMMENT))
        .text("WAREHOUSE", |it| it.option(WAREHOUSE))
        .text("SCHEDULE", |it| it.option(SCHEDULE))
        .json("PREDECESSORS", ColumnType::Array, |it| Some(it.predecessors.clone()))
        .text("STATE", Listed::state)
        .sql("DEFINITION", |it| it.task.definition.body.clone())
        .text("CONDITION", |it| it.task.definition.condition.clone())
}
