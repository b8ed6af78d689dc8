//! Drives one run of a graph: its tasks in order, its finalizer, and its automatic retries.
//!
//! A task is ready once it has a started predecessor and all of those have succeeded, so nothing
//! follows a failure or a skip.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use snowmelt_catalog::{RunCause, RunStatus, Task};

use super::task_run::run_task;
use crate::session::tasks::alarms::Busy;
use crate::session::tasks::graph_run::GraphRun;
use crate::session::tasks::history;
use crate::session::tasks::task_run::TaskRun;

pub fn start_run(run: Arc<GraphRun>) {
    let services = run.services.clone();
    let mut busy = run.services.runner.alarms.busy();
    services.database.spawn(async move {
        let mut retries = run.root.definition.retries(&run.catalog.account);
        loop {
            run.counts_failure.store(retries == 0, Ordering::Relaxed);
            busy = run_attempt(&run, busy).await;
            if record_attempt(&run).await != RunStatus::Failed
                || retries == 0
                || !run.is_still_wanted()
            {
                break;
            }
            retries -= 1;
            let previous = run.entry.lock().attempt.clone();
            run.follow(previous, RunCause::AutomaticRetry);
        }
        run.services.runner.make_way(&run, true);
        run.is_over.send_replace(true);
        run.services.scheduler.wake.notify_waiters();
        drop(busy);
    });
}

async fn run_attempt(run: &Arc<GraphRun>, busy: Busy) -> Busy {
    let root = run.root.id;
    let ready = run.graph.tasks.values().filter(|task| is_ready(run, task));
    let busy = run_from(run, ready.cloned().collect(), busy).await;
    let has_run = run.ended.lock().get(&root).is_some_and(|it| it.status != RunStatus::Skipped);
    let finalizer = run.graph.finalizer(root).filter(|task| task.is_started() && has_run);
    run_from(run, finalizer.into_iter().cloned().collect(), busy).await
}

fn is_ready(run: &GraphRun, task: &Task) -> bool {
    let ended = run.ended.lock();
    let predecessors = task.definition.after.iter().filter_map(|id| run.graph.tasks.get(id));
    let mut awaited = predecessors.filter(|it| it.is_started() || it.is_root()).peekable();
    let may_run = task.is_root() || (task.is_started() && awaited.peek().is_some());
    let has_succeeded =
        |task: &Task| ended.get(&task.id).is_some_and(|it| it.status == RunStatus::Succeeded);
    may_run && !ended.contains_key(&task.id) && awaited.all(has_succeeded)
}

/// Runs these tasks side by side, and each other as it becomes ready.
async fn run_from(run: &Arc<GraphRun>, mut ready: Vec<Task>, mut busy: Busy) -> Busy {
    let services = &run.services;
    let mut running = FuturesUnordered::new();
    loop {
        for task in ready.into_iter().filter(|_| !run.cancelled.is_cancelled()) {
            running.push(services.database.spawn(run_task(TaskRun::new(run, task))));
        }
        if running.is_empty() {
            return busy;
        }
        drop(busy);
        // A step contains its panics, so it fails to join only as the runtime ends.
        let Some(Ok((entry, handed))) = running.next().await else {
            return services.runner.alarms.busy();
        };
        busy = handed;
        let id = entry.task;
        if entry.status.is_error() {
            let mut graph = run.entry.lock();
            graph.error = graph.error.take().or(entry.error.clone());
        }
        run.ended.lock().insert(id, entry);
        if id == run.root.id {
            services.runner.make_way(run, false);
        }
        ready = run.graph.children(id).filter(|task| is_ready(run, task)).cloned().collect();
    }
}

/// Logs the attempt, unless its root was skipped.
async fn record_attempt(run: &GraphRun) -> RunStatus {
    let statuses = Vec::from_iter(run.ended.lock().values().map(|entry| entry.status));
    let status = if run.cancelled.is_cancelled() || statuses.contains(&RunStatus::Cancelled) {
        RunStatus::Cancelled
    } else if statuses.iter().any(|status| status.is_error()) {
        RunStatus::Failed
    } else if statuses == [RunStatus::Skipped] {
        RunStatus::Skipped
    } else {
        RunStatus::Succeeded
    };
    let services = &run.services;
    let mut edit = run.services.database.edit().await;
    let entry = {
        let mut entry = run.entry.lock();
        entry.status = status;
        entry.completed = Some(services.database.clock.now());
        entry.clone()
    };
    // An alert whose condition was false has done its job too.
    let is_success =
        status == RunStatus::Succeeded || status == RunStatus::Skipped && entry.is_alert;
    if is_success && edit.catalog.tasks().contains_key(&run.root.id) {
        let progress = edit.catalog.task_progress.entry(run.root.id).or_default();
        let success = (entry.attempt.group.clone(), entry.attempt.first_scheduled);
        // A retry of an old run must not take it back.
        let newest =
            progress.last_success.take().into_iter().chain([success]).max_by_key(|it| it.1);
        progress.failures = 0;
        progress.last_success = newest;
    }
    let mut recorded = match status {
        RunStatus::Skipped => Ok(()),
        _ => history::append(&mut edit, run.key, &entry),
    };
    edit.publish();
    // A simulated wait stores its skips in bulk.
    if status != RunStatus::Skipped || !services.database.clock.is_simulated() {
        recorded = recorded.and(services.database.save().await);
    }
    if let Err(error) = recorded {
        tracing::warn!(task = %entry.name, %error, "could not store the history of a run");
    }
    status
}
