//! One run of a graph: its tasks in order, its finalizer, and its automatic retries.
//!
//! A run keeps the definitions that it was made with. A task is ready once it has a started
//! predecessor and all of those have succeeded, so nothing follows a failure or a skip.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use snowmelt_types::{QualifiedName, Timestamp};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::alarms::Busy;
use super::graph::Graph;
use super::history::{self, Attempt, Cause, Entry, Log, Status};
use super::options::{CONFIG, shortest_interval};
use super::step::Step;
use crate::catalog::{Catalog, Id, Task};
use crate::database::Database;

pub struct Run {
    pub database: Arc<Database>,
    /// As it was when the run was asked for.
    pub catalog: Catalog,
    pub root: Arc<Task>,
    pub graph: Graph,
    /// The graph's entry for the attempt in hand, and its key among the runs under way.
    pub entry: Mutex<Entry>,
    pub key: u64,
    /// How each task last ended, in this attempt or an earlier one.
    pub ended: Mutex<BTreeMap<Id, Entry>>,
    pub steps: Mutex<BTreeMap<Id, Arc<Step>>>,
    pub cancelled: CancellationToken,
    /// Whether a failure now is one that no retry will follow, and that is not yet counted.
    pub counts_failure: AtomicBool,
    /// The runs that its tasks started by EXECUTE TASK, and the roots that led to it that way.
    pub started_runs: Mutex<Vec<Arc<Run>>>,
    callers: Mutex<Vec<Id>>,
    is_over: watch::Sender<bool>,
}

impl Run {
    pub fn new(
        database: &Arc<Database>,
        catalog: &Catalog,
        root: &Arc<Task>,
        cause: Cause,
        at: Timestamp,
    ) -> Self {
        let attempt = Attempt {
            root: root.id,
            version: root.version,
            group: Uuid::new_v4().to_string(),
            first_scheduled: at,
            last_success: catalog
                .task_progress
                .get(&root.id)
                .and_then(|it| it.last_success.clone()),
            number: 1,
            cause,
            config: root.definition.option(CONFIG).map(String::from),
        };
        let mut entry = Entry::new(Log::Graphs, root.id, catalog.task_name(root), attempt, at);
        let timetable = root.definition.timetable().zip(root.resumed_on);
        entry.next_scheduled = timetable.and_then(|(times, resumed)| times.next(resumed, at));
        Self {
            database: database.clone(),
            catalog: catalog.clone(),
            root: root.clone(),
            graph: Graph::around(catalog, root.id),
            entry: entry.into(),
            key: database.runner.new_key(),
            ended: Mutex::default(),
            steps: Mutex::default(),
            cancelled: database.closing.child_token(),
            counts_failure: false.into(),
            started_runs: Mutex::default(),
            callers: vec![root.id].into(),
            is_over: watch::Sender::new(false),
        }
    }

    pub fn name_of(&self, task: &Task) -> QualifiedName {
        self.catalog.task_name(task)
    }

    /// For a task that is scheduled at `at`.
    pub fn entry_of(&self, task: &Task, at: Timestamp) -> Entry {
        let graph = self.entry.lock();
        Entry {
            next_scheduled: graph.next_scheduled.filter(|_| task.is_root()),
            body: Some(task.definition.body.clone()),
            condition: task.definition.condition.clone(),
            ..Entry::new(Log::Tasks, task.id, self.name_of(task), graph.attempt.clone(), at)
        }
    }

    pub fn root_entry(&self) -> Entry {
        let scheduled = self.entry.lock().scheduled;
        self.entry_of(&self.root, scheduled)
    }

    pub fn is_past_root(&self) -> bool {
        self.ended.lock().contains_key(&self.root.id)
    }

    /// Whether to start it from the queue, or to retry it: not after a DROP or a SUSPEND.
    pub fn is_still_wanted(&self) -> bool {
        let catalog = self.database.state().catalog;
        let root = catalog.tasks.get(&self.root.id).filter(|it| catalog.live(it.schema).is_some());
        let is_unchanged = |root: &Arc<Task>| root.is_started() || !self.root.is_started();
        !self.cancelled.is_cancelled() && root.is_some_and(is_unchanged)
    }

    /// For EXECUTE TASK in one of its tasks. A run that closes a circle of such calls waits for the
    /// shortest interval, or the circle would spin and no wait could end.
    pub fn start_another(&self, other: Arc<Self>) {
        let (runner, callers) = (&self.database.runner, self.callers.lock().clone());
        if callers.contains(&other.root.id) {
            let pause = shortest_interval(&self.catalog.account);
            other.entry.lock().scheduled = self.database.clock.now().plus(pause);
            return runner.queue(other);
        }
        other.callers.lock().extend(callers);
        if runner.try_start(&other, true) && !self.database.schedules_in_background {
            self.started_runs.lock().push(other);
        }
    }

    /// Gives the graph's last entry.
    pub async fn over(&self) -> Entry {
        self.is_over.subscribe().wait_for(|is_over| *is_over).await.ok();
        self.entry.lock().clone()
    }

    pub fn start(self: Arc<Self>) {
        let (database, mut busy) = (self.database.clone(), self.database.runner.alarms.busy());
        database.spawn(async move {
            let mut retries = self.root.definition.retries(&self.catalog.account);
            loop {
                self.counts_failure.store(retries == 0, Ordering::Relaxed);
                busy = self.attempt(busy).await;
                if self.record().await != Status::Failed || retries == 0 || !self.is_still_wanted()
                {
                    break;
                }
                retries -= 1;
                let previous = self.entry.lock().attempt.clone();
                self.follow(previous, Cause::AutomaticRetry);
            }
            self.database.runner.make_way(&self, true);
            self.is_over.send_replace(true);
            self.database.scheduler.wake.notify_waiters();
            drop(busy);
        });
    }

    /// Makes this the attempt after `previous`. The tasks that did not fail stay done.
    pub fn follow(&self, previous: Attempt, cause: Cause) {
        let is_finalizer =
            |id: &Id| self.graph.finalizer(self.root.id).is_some_and(|it| it.id == *id);
        self.ended.lock().retain(|id, entry| !entry.status.is_error() && !is_finalizer(id));
        let attempt = Attempt { number: previous.number + 1, cause, ..previous };
        let (name, now) = (self.name_of(&self.root), self.database.clock.now());
        *self.entry.lock() = Entry::new(Log::Graphs, self.root.id, name, attempt, now);
    }

    async fn attempt(self: &Arc<Self>, busy: Busy) -> Busy {
        let root = self.root.id;
        let ready = self.graph.tasks.values().filter(|task| self.is_ready(task));
        let busy = self.run_from(ready.cloned().collect(), busy).await;
        let has_run = self.ended.lock().get(&root).is_some_and(|it| it.status != Status::Skipped);
        let finalizer = self.graph.finalizer(root).filter(|task| task.is_started() && has_run);
        self.run_from(finalizer.into_iter().cloned().collect(), busy).await
    }

    fn is_ready(&self, task: &Task) -> bool {
        let ended = self.ended.lock();
        let predecessors = task.definition.after.iter().filter_map(|id| self.graph.tasks.get(id));
        let mut awaited = predecessors.filter(|it| it.is_started() || it.is_root()).peekable();
        let may_run = task.is_root() || (task.is_started() && awaited.peek().is_some());
        let has_succeeded =
            |task: &Arc<Task>| ended.get(&task.id).is_some_and(|it| it.status == Status::Succeeded);
        may_run && !ended.contains_key(&task.id) && awaited.all(has_succeeded)
    }

    /// Runs these tasks side by side, and each other as it becomes ready.
    async fn run_from(self: &Arc<Self>, mut ready: Vec<Arc<Task>>, mut busy: Busy) -> Busy {
        let (database, mut running) = (&self.database, FuturesUnordered::new());
        loop {
            for task in ready.into_iter().filter(|_| !self.cancelled.is_cancelled()) {
                running.push(database.spawn(Step::new(self, task).run()));
            }
            if running.is_empty() {
                return busy;
            }
            drop(busy);
            // A step contains its panics, so it fails to join only as the runtime ends.
            let Some(Ok((entry, handed))) = running.next().await else {
                return database.runner.alarms.busy();
            };
            busy = handed;
            let id = entry.task;
            if entry.status.is_error() {
                let mut graph = self.entry.lock();
                graph.error = graph.error.take().or(entry.error.clone());
            }
            self.ended.lock().insert(id, entry);
            if id == self.root.id {
                database.runner.make_way(self, false);
            }
            ready = self.graph.children(id).filter(|task| self.is_ready(task)).cloned().collect();
        }
    }

    /// Logs the attempt, unless its root was skipped.
    async fn record(&self) -> Status {
        let statuses = Vec::from_iter(self.ended.lock().values().map(|entry| entry.status));
        let status = if self.cancelled.is_cancelled() || statuses.contains(&Status::Cancelled) {
            Status::Cancelled
        } else if statuses.iter().any(|status| status.is_error()) {
            Status::Failed
        } else if statuses == [Status::Skipped] {
            Status::Skipped
        } else {
            Status::Succeeded
        };
        let (database, mut edit) = (&self.database, self.database.edit().await);
        let entry = {
            let mut entry = self.entry.lock();
            (entry.status, entry.completed) = (status, Some(database.clock.now()));
            entry.clone()
        };
        if status == Status::Succeeded && edit.catalog.tasks.contains_key(&self.root.id) {
            let progress = edit.catalog.task_progress.entry(self.root.id).or_default();
            let success = (entry.attempt.group.clone(), entry.attempt.first_scheduled);
            // A retry of an old run must not take it back.
            let newest =
                progress.last_success.take().into_iter().chain([success]).max_by_key(|it| it.1);
            (progress.failures, progress.last_success) = (0, newest);
        }
        let mut recorded = match status {
            Status::Skipped => Ok(()),
            _ => history::append(&mut edit, self.key, &entry),
        };
        edit.publish();
        // A simulated wait stores its skips in bulk.
        if status != Status::Skipped || !database.clock.is_simulated() {
            recorded = recorded.and(database.save().await);
        }
        if let Err(error) = recorded {
            tracing::warn!(task = %entry.name, %error, "could not store the history of a run");
        }
        status
    }
}
