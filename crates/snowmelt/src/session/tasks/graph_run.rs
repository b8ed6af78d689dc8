//! One run of a graph. It keeps the definitions that it was made with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use snowmelt_catalog::task_options::{CONFIG, shortest_interval};
use snowmelt_catalog::{Catalog, Id, RunAttempt, RunCause, RunLog, RunRecord, Task, TaskGraph};
use snowmelt_types::{QualifiedName, Timestamp};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::task_run::TaskRun;
use crate::session::services::Services;

pub struct GraphRun {
    pub services: Arc<Services>,
    /// As it was when the run was asked for.
    pub catalog: Catalog,
    pub root: Task,
    pub graph: TaskGraph,
    /// The graph's entry for the attempt in hand, and its key among the runs under way.
    pub entry: Mutex<RunRecord>,
    pub key: u64,
    /// How each task last ended, in this attempt or an earlier one.
    pub ended: Mutex<BTreeMap<Id, RunRecord>>,
    pub steps: Mutex<BTreeMap<Id, Arc<TaskRun>>>,
    pub cancelled: CancellationToken,
    /// Whether a failure now is one that no retry will follow, and that is not yet counted.
    pub counts_failure: AtomicBool,
    /// The runs that its tasks started by EXECUTE TASK, and the roots that led to it that way.
    pub started_runs: Mutex<Vec<Arc<GraphRun>>>,
    callers: Mutex<Vec<Id>>,
    pub is_over: watch::Sender<bool>,
}

impl GraphRun {
    pub fn new(
        services: &Arc<Services>,
        catalog: &Catalog,
        root: &Task,
        cause: RunCause,
        at: Timestamp,
    ) -> Self {
        let attempt = RunAttempt {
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
        let mut entry =
            RunRecord::new(RunLog::Graphs, root.id, catalog.name_of(&root.object), attempt, at);
        entry.is_alert = root.definition.alert.is_some();
        let timetable = root.definition.timetable().zip(root.resumed_on);
        entry.next_scheduled = timetable.and_then(|(times, resumed)| times.next(resumed, at));
        Self {
            services: services.clone(),
            catalog: catalog.clone(),
            root: root.clone(),
            graph: TaskGraph::around(catalog, root.id),
            entry: entry.into(),
            key: services.runner.new_key(),
            ended: Mutex::default(),
            steps: Mutex::default(),
            cancelled: services.database.closing.child_token(),
            counts_failure: false.into(),
            started_runs: Mutex::default(),
            callers: vec![root.id].into(),
            is_over: watch::Sender::new(false),
        }
    }

    pub fn name_of(&self, task: &Task) -> QualifiedName {
        self.catalog.name_of(&task.object)
    }

    /// For a task that is scheduled at `at`.
    pub fn entry_of(&self, task: &Task, at: Timestamp) -> RunRecord {
        let graph = self.entry.lock();
        RunRecord {
            next_scheduled: graph.next_scheduled.filter(|_| task.is_root()),
            body: Some(task.definition.body.clone()),
            condition: task
                .definition
                .alert
                .as_ref()
                .map(|it| it.condition.clone())
                .or(task.definition.condition.clone()),
            is_alert: graph.is_alert,
            ..RunRecord::new(RunLog::Tasks, task.id, self.name_of(task), graph.attempt.clone(), at)
        }
    }

    pub fn root_entry(&self) -> RunRecord {
        let scheduled = self.entry.lock().scheduled;
        self.entry_of(&self.root, scheduled)
    }

    pub fn is_past_root(&self) -> bool {
        self.ended.lock().contains_key(&self.root.id)
    }

    /// Whether to start it from the queue, or to retry it: not after a DROP or a SUSPEND.
    pub fn is_still_wanted(&self) -> bool {
        let catalog = self.services.database.state().catalog;
        let root = catalog.tasks().get(&self.root.id).filter(|it| catalog.live(it.id).is_some());
        let is_unchanged = |root: &Task| root.is_started() || !self.root.is_started();
        !self.cancelled.is_cancelled() && root.is_some_and(is_unchanged)
    }

    /// For EXECUTE TASK in one of its tasks. A run that closes a circle of such calls waits for the
    /// shortest interval, or the circle would spin and no wait could end.
    pub fn start_another(&self, other: Arc<Self>) {
        let runner = &self.services.runner;
        let callers = self.callers.lock().clone();
        if callers.contains(&other.root.id) {
            let pause = shortest_interval(&self.catalog.account);
            other.entry.lock().scheduled = self.services.database.clock.now().plus(pause);
            return runner.queue(other);
        }
        other.callers.lock().extend(callers);
        if runner.try_start(&other, true) && !self.services.schedules_in_background {
            self.started_runs.lock().push(other);
        }
    }

    /// Gives the graph's last entry.
    pub async fn over(&self) -> RunRecord {
        self.is_over.subscribe().wait_for(|is_over| *is_over).await.ok();
        self.entry.lock().clone()
    }

    /// Makes this the attempt after `previous`. The tasks that did not fail stay done.
    pub fn follow(&self, previous: RunAttempt, cause: RunCause) {
        let is_finalizer =
            |id: &Id| self.graph.finalizer(self.root.id).is_some_and(|it| it.id == *id);
        self.ended.lock().retain(|id, entry| !entry.status.is_error() && !is_finalizer(id));
        let attempt = RunAttempt { number: previous.number + 1, cause, ..previous };
        let name = self.name_of(&self.root);
        let now = self.services.database.clock.now();
        *self.entry.lock() = RunRecord::new(RunLog::Graphs, self.root.id, name, attempt, now);
    }
}
