//! EXECUTE TASK.

use std::sync::Arc;

use snowmelt_catalog::task_options::CONFIG;
use snowmelt_catalog::{RunCause, RunLog, RunRecord, RunStatus, commit_graph, task_options};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{Execution, Privilege};
use snowmelt_types::{Error, ErrorKind, ObjectName, Result, Timestamp};

use super::history::word;
use crate::session::context::StatementContext;
use crate::session::tasks::graph_run::GraphRun;
use crate::session::tasks::history;

pub async fn execute_task(
    cx: &mut StatementContext,
    name: &ObjectName,
    how: &Execution,
) -> Result<Output> {
    let awaits = matches!(how, Execution::New { awaits: true, .. });
    if awaits && cx.session.task.is_some() {
        return Err(Error::unsupported("AWAIT inside a task").with_hint("Use AFTER instead."));
    }
    let run = plan_run(cx, name, how).await?;
    let services = &cx.services;
    let name = run.name_of(&run.root);
    if !awaits {
        start(cx, run).await?;
        return Output::status(format!("Task {} is scheduled to run immediately.", name.name));
    }
    if !services.runner.try_start(&run, false) {
        return Err(Error::new(
            ErrorKind::Locked,
            format!("The task '{name}' cannot start now: a run is under way."),
        ));
    }
    cx.session.unfinished.extend((!services.schedules_in_background).then(|| run.clone()));
    awaited(services.background.finish(&run).await?)
}

/// Starts a run, or queues it behind the one under way.
pub async fn start(cx: &mut StatementContext, run: Arc<GraphRun>) -> Result<()> {
    if let Some(task_run) = &cx.session.task {
        task_run.graph_run().start_another(run);
    } else if cx.services.runner.try_start(&run, true) && !cx.services.schedules_in_background {
        cx.session.unfinished.push(run);
        finish_runs(cx).await?;
    }
    Ok(())
}

/// Without a background scheduler, runs end before the next statement, as do those that they
/// start. Inside a transaction they may need its locks, so then they end after it.
pub async fn finish_runs(cx: &mut StatementContext) -> Result<()> {
    if cx.session.transaction.is_some() && !cx.session.unfinished.is_empty() {
        cx.services.runner.alarms.settled(&cx.database.locks).await;
        return Ok(());
    }
    while let Some(run) = cx.session.unfinished.pop() {
        cx.services.background.finish(&run).await?;
        cx.session.unfinished.append(&mut run.started_runs.lock());
    }
    Ok(())
}

async fn plan_run(
    cx: &mut StatementContext,
    name: &ObjectName,
    how: &Execution,
) -> Result<Arc<GraphRun>> {
    let name = cx.session.namespace.qualify(name)?;
    let mut edit = cx.database.edit().await;
    let task = cx.resolve_task(&edit.catalog, &name, Privilege::Operate)?.clone();
    let now = cx.database.clock.now();
    if !task.is_root() {
        let problem = format!("EXECUTE TASK needs the root of a graph, and '{name}' is none.");
        return Err(Error::invalid(problem));
    }
    snowmelt_catalog::Rights::check_runnable(&edit.catalog, &task)?;
    commit_graph(&mut edit.catalog, task.id, now)?;
    let catalog = edit.publish().catalog;
    let run =
        GraphRun::new(&cx.services, &catalog, &catalog.tasks()[&task.id], RunCause::Execute, now);
    match how {
        Execution::New { config: None, .. } => {}
        Execution::New { config: Some(overlay), .. } => {
            let stored = task.definition.option(CONFIG);
            let mut config = task_options::parse_config(stored.unwrap_or("{}"))?;
            task_options::merge(&mut config, task_options::parse_config(overlay)?);
            run.entry.lock().attempt.config = Some(config.to_string());
        }
        Execution::Retry(group) => resume_failed(&run, group.as_deref(), now).await?,
    }
    Ok(Arc::new(run))
}

/// Makes `run` the next attempt at one that failed.
async fn resume_failed(run: &GraphRun, group: Option<&str>, now: Timestamp) -> Result<()> {
    let database = &run.services.database;
    let root = &run.root;
    let refuse = |why: &str| {
        Error::invalid(format!("The task {} has no run to retry: {why}.", root.object.name))
    };
    let since = now.minus(history::KEPT);
    let mut graphs =
        history::read(database, RunLog::Graphs, Some(root.id), since..Timestamp::MAX).await?;
    let is_wanted = |entry: &RunRecord| group.is_none_or(|group| group == entry.attempt.group);
    let last = graphs.find(|entry| entry.as_ref().map_or(true, is_wanted)).transpose()?;
    let last = last.filter(|last| last.attempt.first_scheduled >= since);
    let RunRecord { attempt, status, .. } =
        last.ok_or_else(|| refuse("none began in the last 14 days"))?;
    let is_retrying = |other: &Arc<GraphRun>| other.entry.lock().attempt.group == attempt.group;
    if !status.is_error() {
        return Err(refuse("that run did not fail"));
    } else if attempt.version != root.version {
        return Err(refuse("its graph has changed since"));
    } else if run.services.runner.under_way().iter().any(is_retrying) {
        return Err(refuse("that run is being retried"));
    }
    let range = attempt.first_scheduled..Timestamp::MAX;
    for entry in history::read(database, RunLog::Tasks, None, range).await? {
        let entry = entry?;
        if entry.attempt.group == attempt.group {
            run.ended.lock().entry(entry.task).or_insert(entry);
        }
    }
    run.follow(attempt, RunCause::ManualRetry);
    Ok(())
}

fn awaited(entry: RunRecord) -> Result<Output> {
    let name = &entry.name.name;
    let state = word(entry.status).unwrap_or_default();
    if entry.status.is_error() {
        let kind = if entry.status == RunStatus::Cancelled {
            ErrorKind::Cancelled
        } else {
            ErrorKind::Data
        };
        let cause = entry.error.as_ref().map_or(String::new(), |(task, failure)| {
            format!(" Task {task} ended with error {}: {}", failure.code, failure.message)
        });
        let error = Error::new(kind, format!("The run of task {name} ended as {state}.{cause}"));
        return Err(error.with_trace(entry.error.and_then(|(_, failure)| failure.trace)));
    }
    Listing::of(&[()])
        .constant("MESSAGE", &format!("The run of task {name} ended as {state}."))
        .constant("GRAPH_RUN_GROUP_ID", &entry.attempt.group)
        .constant("STATUS", &state)
        .finish()
}
