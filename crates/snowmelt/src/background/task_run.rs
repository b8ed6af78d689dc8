//! Drives one run of one task: its condition, its body under a timeout, and its entry in the history.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use datafusion::common::ScalarValue;
use futures::{FutureExt, TryStreamExt};
use snowmelt_catalog::task_options::{self, TIMEOUT, WAREHOUSE};
use snowmelt_catalog::{Catalog, Failure, RunRecord, RunStatus, Task, TaskSuspension};
use snowmelt_database::threads::off_runtime;
use snowmelt_database::{Edit, is_outage};
use snowmelt_functions::cast_value;
use snowmelt_sql::statement::ParameterChange;
use snowmelt_sql::{Source, parse_expression};
use snowmelt_storage::closed;
use snowmelt_types::{ColumnType, Error, ErrorKind, OptionValue, Result};
use tokio::time::sleep;

use super::alerts;
use crate::execute::execute;
use crate::session::context::StatementContext;
use crate::session::resolver::Uses;
use crate::session::services::Services;
use crate::session::streams::renew_streams;
use crate::session::tasks::alarms::Busy;
use crate::session::tasks::graph_run::GraphRun;
use crate::session::tasks::history;
use crate::session::tasks::task_run::TaskRun;

pub async fn run_task(task_run: Arc<TaskRun>) -> (RunRecord, Busy) {
    let run = task_run.graph_run();
    let services = &run.services;
    let now = run.services.database.clock.now();
    let mut entry =
        if task_run.task.is_root() { run.root_entry() } else { run.entry_of(&task_run.task, now) };
    let limit = time_limit(&task_run, &run);
    // On a simulated clock the limit holds in real time too, for a body that never waits.
    let alarm = async {
        match services.database.clock.is_simulated() {
            true => *task_run.hold.lock() = services.runner.alarms.at(now.plus(limit)).await,
            false => pending().await,
        }
    };
    let work = AssertUnwindSafe(condition_and_body(&task_run, &run, &mut entry)).catch_unwind();
    let outcome = tokio::select! {
        biased;
        () = task_run.cancelled.cancelled() => Err(cancelled(&run)),
        () = alarm => Err(timed_out()),
        () = sleep(limit) => Err(timed_out()),
        outcome = work => outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))),
    };
    let busy = services.runner.alarms.busy();
    run.steps.lock().remove(&task_run.task.id);
    task_run.hold.lock().take();
    let is_to_blame = outcome.as_ref().is_err_and(|error| !is_outage(error.kind()));
    match outcome {
        Ok(true) => entry.status = RunStatus::Succeeded,
        Ok(false) => {
            let failure = Failure::new("0040003", "The task's condition evaluated to false.");
            entry.end(RunStatus::Skipped, failure);
        }
        Err(error) if task_run.cancelled.is_cancelled() => {
            entry.end(RunStatus::Cancelled, (&error).into())
        }
        Err(error) => entry.end(RunStatus::Failed, (&error).into()),
    }
    entry.condition_query_id = task_run.condition_query_id.lock().take();
    entry.return_value = task_run.return_value.lock().take();
    entry.completed = Some(services.database.clock.now());
    let mut edit = services.database.edit().await;
    if entry.status == RunStatus::Failed && is_to_blame && count_failure(&run, &mut edit) {
        entry.status = RunStatus::FailedAndAutoSuspended;
    }
    if let Err(error) = history::append(&mut edit, task_run.key, &entry) {
        tracing::warn!(task = %entry.name, %error, "could not record a run");
    }
    edit.publish();
    (entry, busy)
}

/// The root's timeout bounds the whole graph, but for its finalizer and tasks with their own.
fn time_limit(task_run: &TaskRun, run: &GraphRun) -> Duration {
    let definition = &task_run.task.definition;
    let account = &run.catalog.account;
    let whole = run.root.definition.timeout(account);
    let now = run.services.database.clock.now();
    let limit = match run.entry.lock().started {
        _ if definition.option(TIMEOUT).is_some() => definition.timeout(account),
        Some(started) if definition.finalizes.is_none() => started.plus(whole).since(now),
        _ => whole,
    };
    definition.statement_timeout().map_or(limit, |other| other.min(limit))
}

/// False if the condition does not hold.
async fn condition_and_body(
    task_run: &Arc<TaskRun>,
    run: &GraphRun,
    entry: &mut RunRecord,
) -> Result<bool> {
    let services = &run.services;
    let task = &task_run.task;
    snowmelt_catalog::Rights::check_runnable(&services.database.state().catalog, task)?;
    let mut cx = task_context(services, &run.catalog, task, Some(task_run.clone()))?;
    let holds = if task.definition.alert.is_some() {
        let task_run = task_run.clone();
        let finds_rows;
        (finds_rows, cx) =
            off_runtime(async move { Ok((alerts::finds_rows(&mut cx, &task_run).await?, cx)) })
                .await?;
        finds_rows
    } else {
        check_condition(&cx, task).await?
    };
    if !holds {
        return Ok(false);
    }
    let mut edit = services.database.edit().await;
    entry.status = RunStatus::Executing;
    entry.started = Some(services.database.clock.now());
    let graph = {
        let mut graph = run.entry.lock();
        graph.status = RunStatus::Executing;
        graph.started = graph.started.or(entry.started);
        graph.clone()
    };
    edit.catalog.task_runs.extend([(task_run.key, entry.clone()), (run.key, graph)]);
    edit.commit().await?;
    let task = task.clone();
    let body = off_runtime(async move {
        let outcome = run_body(&mut cx, &task).await;
        Ok((outcome, cx.session.results.id(-1)))
    });
    let (outcome, query_id) = body.await?;
    entry.query_id = query_id;
    outcome.map(|()| true)
}

/// Counts a graph run's failure once. True if that suspends its root.
fn count_failure(run: &GraphRun, edit: &mut Edit) -> bool {
    let root = run.root.id;
    let now = edit.now;
    let is_started = edit.catalog.tasks().get(&root).is_some_and(|root| root.is_started());
    if !run.counts_failure.swap(false, Ordering::Relaxed) || !is_started {
        return false;
    }
    let progress = edit.catalog.task_progress.entry(root).or_default();
    progress.failures += 1;
    let limit = run.root.definition.failures_before_suspension(&run.catalog.account);
    let suspends = limit > 0 && progress.failures >= limit;
    if suspends {
        edit.catalog.update_task(root, |it| it.suspend(TaskSuspension::SuspendedDueToErrors, now));
    }
    suspends
}

fn cancelled(run: &GraphRun) -> Error {
    match run.services.database.closing.is_cancelled() {
        true => closed(),
        false => Error::new(ErrorKind::Cancelled, "The run was cancelled."),
    }
}

fn timed_out() -> Error {
    Error::new(ErrorKind::Cancelled, "The task reached its own timeout, or that of its root.")
        .with_code("000630", "57014")
}

/// NULL does not hold.
pub fn test_condition(cx: &StatementContext, task: &Task) -> Result<(bool, Uses)> {
    let Some(text) = &task.definition.condition else { return Ok((true, Uses::default())) };
    let condition = parse_expression(text)?;
    let (value, uses) = cx.bind(&cx.state()?, |binder| binder.constant(&condition))?;
    Ok((cast_value(&value, ColumnType::Boolean)? == ScalarValue::from(true), uses))
}

/// Also renews the streams that it finds empty.
async fn check_condition(cx: &StatementContext, task: &Task) -> Result<bool> {
    let (holds, uses) = test_condition(cx, task).map_err(|error| error.context("In WHEN"))?;
    renew_streams(cx, &uses).await.map(|()| holds)
}

async fn run_body(cx: &mut StatementContext, task: &Task) -> Result<()> {
    let body = Source::new(&task.definition.body);
    let mut output = execute(cx, &body, Default::default(), std::future::pending()).await?;
    while output.batches.try_next().await?.is_some() {}
    match cx.session.transaction.take() {
        Some(_) => Err(Error::invalid("The task left a transaction open. It was rolled back.")),
        None => Ok(()),
    }
}

/// A fresh session in the task's schema, with its owner's role, its warehouse and its parameters.
pub fn task_context(
    services: &Arc<Services>,
    catalog: &Catalog,
    task: &Task,
    task_run: Option<Arc<TaskRun>>,
) -> Result<StatementContext> {
    let mut cx = StatementContext::as_owner(services, catalog, &task.object);
    let is_parameter = |name: &str| name == "QUERY_TAG" || !task_options::is_property(name);
    let parameters = task.definition.options.iter().filter(|(name, _)| is_parameter(name));
    let parameters = parameters.map(|(name, text)| (name.clone(), OptionValue::Text(text.clone())));
    cx.session.settings =
        cx.session.settings.changed(&ParameterChange::Set(parameters.collect()))?;
    cx.session.warehouse = task.definition.option(WAREHOUSE).map(String::from);
    cx.session.task = task_run;
    Ok(cx)
}
