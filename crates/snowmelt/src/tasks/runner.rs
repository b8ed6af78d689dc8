//! Which graph runs are under way, and starting those that are due.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use snowmelt_types::Timestamp;

use super::alarms::Alarms;
use super::history::{Cause, Entry};
use super::options::{HEALTH_CHECK, Overlap};
use super::run::Run;
use crate::catalog::{Catalog, Id, Task};
use crate::database::Database;
use crate::execute::Context;

pub struct Runner {
    pub alarms: Alarms,
    /// No time before this counts as missed.
    opened: Timestamp,
    roots: Mutex<HashMap<Id, Runs>>,
    keys: AtomicU64,
}

#[derive(Default)]
struct Runs {
    under_way: Vec<Arc<Run>>,
    /// One that EXECUTE TASK asked for while it could not start. It is not stored.
    queued: Option<Arc<Run>>,
}

impl Runs {
    fn admit(&self, root: &Task) -> bool {
        match root.definition.overlap() {
            Overlap::None => self.under_way.is_empty(),
            Overlap::Children => self.under_way.iter().all(|run| run.is_past_root()),
            Overlap::All => true,
        }
    }

    fn start(&mut self, run: Arc<Run>) {
        self.under_way.push(run.clone());
        run.start();
    }

    fn start_queued(&mut self) -> bool {
        self.queued.take_if(|run| !run.is_still_wanted());
        let is_due = |run: &Arc<Run>| run.entry.lock().scheduled <= run.database.clock.now();
        let may_start =
            self.queued.as_ref().is_some_and(|run| is_due(run) && self.admit(&run.root));
        self.queued.take_if(|_| may_start).map(|run| self.start(run)).is_some()
    }
}

/// What a look at the tasks found.
#[derive(Default)]
pub struct Outlook {
    pub has_started: bool,
    pub next: Option<Timestamp>,
    /// A commit may make a triggered task due.
    pub watches_commits: bool,
}

impl Runner {
    pub fn new(opened: Timestamp) -> Self {
        Self { alarms: Alarms::default(), opened, roots: Mutex::default(), keys: 0.into() }
    }

    /// For a run's place in the catalog, which is emptied at every opening.
    pub fn new_key(&self) -> u64 {
        self.keys.fetch_add(1, Ordering::Relaxed)
    }

    /// Starts a run if its overlap policy allows. If not, it is queued or dropped.
    pub fn try_start(&self, run: &Arc<Run>, queues: bool) -> bool {
        let mut roots = self.roots.lock();
        let runs = roots.entry(run.root.id).or_default();
        let is_admitted = runs.admit(&run.root);
        if is_admitted {
            runs.start(run.clone());
        } else if queues {
            runs.queued = Some(run.clone());
        }
        is_admitted
    }

    /// Called when a run's root task has ended, and again when it has as a whole.
    pub fn make_way(&self, run: &Arc<Run>, has_ended: bool) {
        let mut roots = self.roots.lock();
        let runs = roots.entry(run.root.id).or_default();
        runs.under_way.retain(|other| !(has_ended && Arc::ptr_eq(other, run)));
        runs.start_queued();
        if runs.under_way.is_empty() && runs.queued.is_none() {
            roots.remove(&run.root.id);
        }
    }

    /// Leaves a run for its scheduled time. It takes the place of any other that is queued.
    pub fn queue(&self, run: Arc<Run>) {
        let database = run.database.clone();
        let root = run.root.id;
        self.roots.lock().entry(root).or_default().queued = Some(run);
        database.scheduler.wake.notify_waiters();
    }

    /// Queued runs hold the database, and so have to go for it to be freed.
    pub fn clear(&self) {
        self.roots.lock().clear();
    }

    pub fn under_way(&self) -> Vec<Arc<Run>> {
        self.roots.lock().values().flat_map(|runs| runs.under_way.clone()).collect()
    }

    /// When a started root with a SCHEDULE is next due.
    pub fn next_time(&self, catalog: &Catalog, root: &Task) -> Option<Timestamp> {
        let last_due = catalog.task_progress.get(&root.id).and_then(|progress| progress.last_due);
        let since = last_due.map_or(self.opened, |due| due.max(self.opened));
        root.definition.timetable()?.next(root.resumed_on?, since)
    }

    /// The next run of each root, as far as it is known.
    pub fn planned(&self, database: &Arc<Database>, catalog: &Catalog) -> Vec<Entry> {
        let roots = self.roots.lock();
        let planned = catalog.live_tasks().filter_map(|root| {
            let queued = roots.get(&root.id).and_then(|runs| runs.queued.as_ref());
            queued.filter(|run| run.is_still_wanted()).map(|run| run.root_entry()).or_else(|| {
                let at = self.next_time(catalog, root)?;
                Some(Run::new(database, catalog, root, Cause::Schedule, at).root_entry())
            })
        });
        planned.collect()
    }
}

/// Starts every run that is due.
pub async fn tick(database: &Arc<Database>) -> Outlook {
    let (runner, catalog, now) = (&database.runner, database.state().catalog, database.clock.now());
    let mut outlook = Outlook::default();
    for runs in runner.roots.lock().values_mut() {
        outlook.has_started |= runs.start_queued();
        let queued = runs.queued.as_ref().map(|run| run.entry.lock().scheduled);
        outlook.next = outlook.next.into_iter().chain(queued.filter(|at| *at > now)).min();
    }
    for root in catalog.live_tasks().filter(|task| task.is_started() && task.is_root()) {
        let (due, cause) = match root.definition.is_triggered() {
            true => (trigger_time(database, &catalog, root, now), Cause::Trigger),
            false => (runner.next_time(&catalog, root), Cause::Schedule),
        };
        outlook.watches_commits |= cause == Cause::Trigger;
        let Some(due) = due.filter(|due| *due <= now) else {
            outlook.next = outlook.next.into_iter().chain(due).min();
            continue;
        };
        let mut edit = database.edit().await;
        // It may have been suspended or replaced meanwhile.
        if edit.catalog.tasks.get(&root.id) == Some(root) {
            edit.catalog.task_progress.entry(root.id).or_default().last_due = Some(now);
            runner.try_start(&Arc::new(Run::new(database, &edit.catalog, root, cause, due)), false);
            edit.publish();
        }
        outlook.has_started = true;
    }
    outlook
}

/// When to run a triggered task or to look at it again, unless a commit comes first.
fn trigger_time(
    database: &Arc<Database>,
    catalog: &Catalog,
    root: &Task,
    now: Timestamp,
) -> Option<Timestamp> {
    if database.runner.roots.lock().get(&root.id).is_some_and(|runs| !runs.under_way.is_empty()) {
        return None;
    }
    let last_due = catalog.task_progress.get(&root.id).and_then(|progress| progress.last_due);
    let earliest = last_due.map(|due| due.plus(root.definition.trigger_interval(&catalog.account)));
    if earliest > Some(now) {
        return earliest;
    }
    // A condition that fails is left for a run to report.
    let session = Context::for_task(database, catalog, root, None);
    match session.test_condition(root).map(|(holds, _)| holds) {
        Ok(false) => last_due.max(root.resumed_on).map(|since| since.plus(HEALTH_CHECK).max(now)),
        _ => Some(now),
    }
}
