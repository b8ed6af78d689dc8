//! A run: the refreshes of some tables, and of those upstream, at one data timestamp.
//!
//! Each table has a step, which waits for its turn in the table's queue and for its upstream steps.
//! The steps share one task, so a tick on which nothing changed never leaves it. A step with real
//! work starts a task for it, and so independent tables refresh side by side.
//!
//! A step begins as soon as the commits that it reads are staged, so a chain does not wait for a sync at
//! each link. It keeps its table's turn, and reports nothing, until they and its own are durable.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::{Shared, join_all};
use snowmelt_catalog::{Id, Object, Suspension, having_read};
use snowmelt_database::{Staged, State, is_outage};
use snowmelt_sql::statement::CreateMode;
use snowmelt_storage::{Durability, StagedWrite, joined};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result, Timestamp};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::binding::{Binding, definition};
use crate::history::{self, Ending, RefreshRecord, Trigger};
use crate::job::{Action, Job, RefreshStats, redefined};
use crate::lineage::Lineage;
use crate::refresher::{Refresher, RetainedState, Ticket};
use crate::sources::Sources;

const FAILURES_BEFORE_SUSPENSION: u32 = 5;

/// A table that exists only once its first refresh has committed.
pub struct Creation {
    pub object: Object,
    pub mode: CreateMode,
}

pub struct Done {
    pub name: QualifiedName,
    pub work: RefreshStats,
    pub duration: Duration,
    /// The time of its commit, if it made one.
    pub at: Timestamp,
}

/// A refresh that has succeeded, unless its commit fails.
#[derive(Clone)]
struct Upstream {
    table: (Id, QualifiedName),
    ended: Instant,
    /// Its newest version of the table is the one for this data timestamp.
    staged: Staged,
}

/// How a step tells those downstream that they can begin.
type Signal = Result<Upstream, Failed>;

#[derive(Clone)]
pub struct Failed {
    /// The table whose own refresh failed: this one, or one upstream.
    culprit: (Id, QualifiedName),
    error: Error,
}

type Outcome = Result<Done, Failed>;

pub struct Report {
    pub data_timestamp: Timestamp,
    trigger: Trigger,
    /// Upstream first.
    tables: Vec<(Id, Outcome)>,
}

impl Report {
    pub fn refreshed(&self) -> impl Iterator<Item = &Done> {
        self.tables.iter().filter_map(|(_, outcome)| outcome.as_ref().ok())
    }

    /// What was done for one table, or the error to show for it.
    pub fn of(&self, id: Id) -> Result<&Done> {
        let (_, outcome) =
            self.tables.iter().find(|(table, _)| *table == id).ok_or_else(redefined)?;
        outcome.as_ref().map_err(|Failed { culprit: (culprit, name), error }| {
            let trigger = if self.trigger == Trigger::Creation { "INITIAL" } else { "MANUAL" };
            let (which, code) = if *culprit == id { ("", "002742") } else { ("upstream ", "002753") };
            let context = format!(
                "Failed to refresh {which}dynamic table '{name}' ({trigger}, data timestamp {}): {}",
                self.data_timestamp,
                error.code(),
            );
            let is_own = self.trigger == Trigger::Creation && *culprit == id;
let error = if is_own { error.clone() } else { error.clone().without_suggestion() };
let sqlstate = error.sqlstate().to_owned();
error.context(context).with_code(code, &sqlstate)
        })
    }
}

struct RefreshRun {
    refresher: Arc<Refresher>,
    /// As of the data timestamp.
    state: State,
    rests_on: Durability,
    lineage: Arc<Lineage>,
    trigger: Trigger,
    creation: Option<Creation>,
    cancelled: CancellationToken,
    started: Instant,
}

/// Takes a data timestamp, and a place in each table's queue, before it returns. The future gives
/// the report, and dropping it cancels the refreshes that have not begun to commit.
pub async fn start(
    refresher: &Arc<Refresher>,
    roots: &[Id],
    trigger: Trigger,
    creation: Option<Creation>,
) -> Result<impl Future<Output = Result<Report>> + use<>> {
    // Binding every definition can take a while, and writers need not wait for it.
    refresher.lineage(&refresher.database.state());
    let edit = refresher.database.edit_ahead().await;
    let mut state = edit.moment();
    let rests_on = edit.rests_on();
    if let Some(Creation { object, mode }) = &creation {
        state.catalog.create(object.clone(), *mode)?;
    }
    let lineage = refresher.lineage(&state);
    let order = lineage.graph.refresh_order(roots).into_iter();
    let tickets: Vec<_> = order.map(|id| Ticket::new(refresher, id, state.at)).collect();
    drop(edit);

    let cancelled = refresher.database.closing.child_token();
    let cancel_on_drop = cancelled.clone().drop_guard();
    let refresher = refresher.clone();
    let started = Instant::now();
    let run = RefreshRun {
        refresher: refresher.clone(),
        state,
        rests_on,
        lineage,
        trigger,
        creation,
        cancelled,
        started,
    };
    let task = refresher.database.spawn(async move { Ok(run.all(tickets).await) });
    Ok(joined(task).inspect(|_| drop(cancel_on_drop)))
}

impl RefreshRun {
    async fn all(self, tickets: Vec<Ticket>) -> Report {
        let mut signals = HashMap::<Id, Shared<oneshot::Receiver<Signal>>>::default();
        let steps = tickets.into_iter().map(|ticket| {
            let id = ticket.id;
            let (sender, receiver) = oneshot::channel();
            let upstream = self.lineage.graph.upstream(id).iter();
            let upstream = upstream.filter_map(|id| signals.get(id).cloned()).collect();
            signals.insert(id, receiver.shared());
            self.step(ticket, upstream, sender).map(move |outcome| (id, outcome))
        });
        let tables = join_all(steps.collect::<Vec<_>>()).await;
        Report { data_timestamp: self.state.at, trigger: self.trigger, tables }
    }

    async fn step(
        &self,
        mut ticket: Ticket,
        upstream: Vec<Shared<oneshot::Receiver<Signal>>>,
        downstream: oneshot::Sender<Signal>,
    ) -> Outcome {
        ticket.turn().await;
        let id = ticket.id;
        let signals = join_all(upstream).await.into_iter();
        let inputs: Result<Vec<_>, _> = signals.map(|it| it.expect("every step signals")).collect();
        let began = Instant::now();
        let mut entry = entry(&self.refresher, &self.lineage, id, self.trigger);
        entry.millis[0] = millis(self.started.elapsed());
        let table = (id, entry.name.clone());
        let mut downstream = Some(downstream);
        let mut signal = |signal| downstream.take().map(|sender| sender.send(signal).is_ok());

        let failed = match inputs {
            Ok(inputs) => {
                let last = inputs.iter().max_by_key(|input| input.ended);
                entry.last_dependency = last.map(|last| last.table.1.to_string());
                let mut kept = ticket.take_kept();
                let attempt = self.attempt(&ticket, &inputs, &mut kept, &mut entry);
                let attempt = AssertUnwindSafe(attempt).catch_unwind().await;
                let error = match attempt.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) {
                    Ok((work, staged)) => {
                        let Staged { state: State { at, .. }, durability } = staged.clone();
                        signal(Ok(Upstream {
                            table: table.clone(),
                            ended: Instant::now(),
                            staged,
                        }));
                        match durability.wait().await {
                            Ok(()) => {
                                ticket.keep(kept);
                                self.learn(&ticket, &entry, &work);
                                let duration = began.elapsed();
                                return Ok(Done { name: entry.name, work, duration, at });
                            }
                            Err(error) => error,
                        }
                    }
                    Err(error) => {
                        // A dataflow that was fed a version which never came to be is of no use.
                        if self.inputs_durable(&inputs, &table).await.is_ok() {
                            ticket.keep(kept);
                        }
                        error
                    }
                };
                let cause = self.inputs_durable(&inputs, &table).await.err();
                cause.unwrap_or(Failed { culprit: table, error })
            }
            Err(failed) => failed,
        };
        self.record_failure(id, entry, &failed, began).await;
        signal(Err(failed.clone()));
        Err(failed)
    }

    /// Waits until all that the step of `table` has read is on the disk.
    async fn inputs_durable(
        &self,
        inputs: &[Upstream],
        table: &(Id, QualifiedName),
    ) -> Result<(), Failed> {
        let upstream = inputs.iter().map(|input| (&input.table, &input.staged.durability));
        for (culprit, durability) in upstream.chain([(table, &self.rests_on)]) {
            durability.wait().await.map_err(|error| Failed { culprit: culprit.clone(), error })?;
        }
        Ok(())
    }

    fn learn(&self, ticket: &Ticket, entry: &RefreshRecord, work: &RefreshStats) {
        // A first load says nothing of the refreshes to come.
        if work.action != Action::NoData && !work.rebuilt {
            ticket.learn(self.refresher.database.clock.now().since(entry.start));
        }
    }

    /// After an error or a panic, `kept` has only what can go on.
    async fn attempt(
        &self,
        ticket: &Ticket,
        inputs: &[Upstream],
        kept: &mut RetainedState,
        entry: &mut RefreshRecord,
    ) -> Result<(RefreshStats, Staged)> {
        let began = Instant::now();
        let refreshed = inputs.iter().map(|it| (it.table.0, it.staged.state.clone())).collect();
        let sources = Sources { refreshed, ..Sources::new(self.state.clone()) };
        let job = self.job(ticket.id, sources, kept).await;
        entry.millis[1] = millis(began.elapsed());
        let job = Arc::new(job?);
        if job.has_no_data() {
            entry.ending = Ending::NoData;
            let staged = self.record_success(&job, inputs, None, entry).await?;
            return Ok((RefreshStats::default(), staged));
        }

        entry.warehouse.clone_from(&definition(&job.object)?.warehouse);
        ticket.show_executing(self.state.at, entry.clone());
        let task_job = job.clone();
        let cancelled = self.cancelled.clone();
        let mut running = kept.running.take();
        let (staged, running) = joined(self.refresher.database.spawn(async move {
            let staged = cancelled.run_until_cancelled(task_job.stage(&mut running)).await;
            Ok((staged.unwrap_or_else(|| Err(self::cancelled())), running))
        }))
        .await?;
        let (writes, work) = match staged {
            Ok(staged) => staged,
            Err(error) => {
                kept.running = running;
                return Err(having_read(error, &self.state.catalog, job.binding.access.reads()));
            }
        };
        if job.last.is_none() || work.action == Action::Reinitialize {
            let warehouse = definition(&job.object)?.initialization_warehouse.clone();
            entry.warehouse = warehouse.or(entry.warehouse.take());
        }
        entry.millis[2] = millis(began.elapsed()).saturating_sub(entry.millis[1]);
        entry.ending = Ending::Succeeded(work.clone());
        let staged = self.record_success(&job, inputs, Some(writes), entry).await?;
        kept.running = running;
        Ok((work, staged))
    }

    fn creation_of(&self, id: Id) -> Option<&Creation> {
        self.creation.as_ref().filter(|creation| creation.object.id == id)
    }

    /// The table as it is in `state`, unless its definition is no longer the one that was planned.
    fn current<'a>(&'a self, id: Id, state: &'a State) -> Result<&'a Arc<Object>> {
        let planned = self.state.catalog.get(id).ok_or_else(redefined)?;
        if self.creation_of(id).is_some() {
            return Ok(planned);
        }
        let revision = |object: &Object| object.dynamic().map(|table| table.revision);
        state
            .catalog
            .live(id)
            .filter(|now| revision(now) == revision(planned))
            .ok_or_else(redefined)
    }

    async fn job(&self, id: Id, mut sources: Sources, kept: &mut RetainedState) -> Result<Job> {
        if self.cancelled.is_cancelled() {
            return Err(cancelled());
        }
        if self.lineage.graph.is_cyclic(id) {
            return Err(cycle());
        }
        // Earlier runs have finished with the table since our data timestamp was taken.
        let now = self.refresher.database.state();
        let object = self.current(id, &now)?.clone();
        // So they may have read a later version of a dynamic table that this run does not reach.
        let consumed = now.catalog.last_refresh(id).into_iter().flat_map(|last| &last.versions);
        for (source, _) in consumed.filter(|(_, version)| **version > self.state.at) {
            sources.refreshed.entry(*source).or_insert_with(|| now.clone());
        }
        let binding = match kept.binding.take().filter(|known| known.is_current(&object, &sources))
        {
            Some(known) => known,
            None => {
                let binding =
                    self.cancelled.run_until_cancelled(Binding::stored(&object, &sources));
                Arc::new(binding.await.ok_or_else(cancelled)??.0)
            }
        };
        kept.binding = Some(binding.clone());
        let planned = self.lineage.inputs(id);
        let is_planned = |name: &QualifiedName| planned.iter().any(|input| input.name == *name);
        if !binding.lookups.iter().all(|lookup| is_planned(&lookup.name)) {
            return Err(redefined());
        }
        let last = match now.catalog.last_refresh(id) {
            Some(last) => Some((last.clone(), now.snapshot.table(object.table_id())?)),
            None => None,
        };
        Job::new(self.refresher.clone(), object, binding, sources, last)
    }

    /// One commit stores the rows, the versions that they came from, and the history's entry.
    async fn record_success(
        &self,
        job: &Job,
        inputs: &[Upstream],
        writes: Option<Vec<StagedWrite>>,
        entry: &mut RefreshRecord,
    ) -> Result<Staged> {
        let id = job.object.id;
        let mut edit = self.refresher.database.edit_ahead().await;
        // Those that have not failed by now are beneath this edit, and would take it with them.
        self.rests_on.check()?;
        inputs.iter().try_for_each(|input| input.staged.durability.check())?;
        self.current(id, &edit.before)?;
        if let Some(Creation { object, mode }) = self.creation_of(id) {
            if !edit.catalog.create(object.clone(), *mode)? {
                return Err(redefined());
            }
            edit.storage.create_table(object.table_id());
        }
        if job.object.layout() != Some(&job.binding.layout) {
            edit.catalog.update_dynamic(id, |table| table.layout = job.binding.layout.clone());
        }
        let progress = edit.catalog.progress_mut(id);
        progress.last = Some(job.progress());
        progress.failures = 0;
        entry.end = self.refresher.database.clock.now().max(entry.start);
        history::append(&self.refresher, &mut edit, id, self.state.at, entry)?;
        let Some(writes) = writes else { return edit.publish_in_turn() };
        writes.into_iter().for_each(|write| edit.write(write));
        edit.stage().await
    }

    async fn record_failure(
        &self,
        id: Id,
        mut entry: RefreshRecord,
        failed: &Failed,
        began: Instant,
    ) {
        let cause = (failed.culprit.0 == id).then(|| failed.error.kind());
        entry.millis[2] = millis(began.elapsed()).saturating_sub(entry.millis[1]);
        entry.ending = match cause {
            None => Ending::UpstreamFailed(failed.culprit.1.to_string()),
            Some(ErrorKind::Cancelled) => Ending::Cancelled((&failed.error).into()),
            Some(_) => Ending::Failed((&failed.error).into()),
        };
        let mut edit = self.refresher.database.edit().await;
        entry.end = self.refresher.database.clock.now().max(entry.start);
        let counts = self.trigger == Trigger::Scheduled
            && cause.is_some()
            && !self.refresher.database.closing.is_cancelled()
            && self.current(id, &edit.before).is_ok();
        let mut suspends = false;
        if self.trigger == Trigger::Scheduled
            && !self.refresher.database.closing.is_cancelled()
            && edit.catalog.live(id).is_some()
        {
            edit.catalog.progress_mut(id).failed_tick = Some(self.state.at);
        }
        if counts {
            tracing::warn!(table = %entry.name, error = entry.ending.message(), "a refresh failed");
        }
        if counts && !cause.is_some_and(is_outage) {
            let progress = edit.catalog.progress_mut(id);
            progress.failures += 1;
            suspends = progress.failures >= FAILURES_BEFORE_SUSPENSION;
        }
        let mut recorded = history::append(&self.refresher, &mut edit, id, self.state.at, &entry);
        if suspends {
            let now = edit.now;
            edit.catalog.update_dynamic(id, |table| table.suspend(Suspension::Errors, now));
            recorded = recorded.and(edit.commit().await.map(drop));
        } else {
            edit.publish();
        }
        if let Err(error) = recorded {
            tracing::warn!(table = %entry.name, %error, "could not record a failed refresh");
        }
    }
}

/// The history's entry for a refresh that begins now.
pub fn entry(refresher: &Refresher, lineage: &Lineage, id: Id, trigger: Trigger) -> RefreshRecord {
    let catalog = &lineage.catalog;
    let now = refresher.database.clock.now();
    let object = catalog.get(id).expect("a lineage's tables are in its catalog");
    let progress =
        refresher.database.state().catalog.progress.get(&id).cloned().unwrap_or_default();
    RefreshRecord {
        name: catalog.name_of(object),
        trigger,
        ending: Ending::Executing,
        start: now,
        end: now,
        previous: progress.last.as_ref().map(|last| last.data_timestamp),
        placed_on: progress.placed.as_ref().map_or(object.created_on, |(since, _)| *since),
        lag_millis: lineage.graph.lag(id).map(millis),
        millis: [0; 3],
        warehouse: None,
        last_dependency: None,
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "The refresh was cancelled.").with_code("002724", "57014")
}

pub fn cycle() -> Error {
    Error::invalid(
        "A dynamic table cannot read itself, directly or through others: that is a cycle.",
    )
}
