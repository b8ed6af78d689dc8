//! Where our runs plug into differential's spine, arrange operator and join driver.
//!
//! Those traits are experimental, so no other module names them. A refresh is one time, and only
//! one is in flight, so a batch needs no time per row.
//!
//! A trace belongs to one dataflow, whose times are its own refreshes, so another could not import it. Its
//! first batch therefore stands for all that an [`index`](super::index) holds, and each later one has a
//! refresh's change only until that is settled.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use differential_dataflow::batcher::{Batcher, Extract};
use differential_dataflow::operators::arrange::arrangement::arrange_core;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::operators::join::{Fresh, JoinTactic, join_with_tactic};
use differential_dataflow::trace::TraceReader;
use differential_dataflow::trace::implementations::spine_fueled::{Merger, Spine, SpineBatch};
use timely::container::Accountable;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Capability, Concatenate, Operator};
use timely::progress::frontier::AntichainRef;

use super::index::Reader;
use super::work::Work;
use super::{RESTORE_TIME, RowStream, RunStream, Time};
use crate::data::{Layout, Rows, Run, Update};
use crate::health::Health;
use crate::sizes;

/// The join driver yields after this many records.
const JOIN_FUEL: usize = 1_000_000;

impl Accountable for Rows {
    /// Timely needs only that sender and receiver agree. Counting high makes the join driver yield
    /// as often as our own operators do, even when it finds no matches.
    fn record_count(&self) -> i64 {
        (cost(self) * (JOIN_FUEL / sizes().step_rows)) as i64
    }

    /// Timely would ask the count, which is never zero, and flush empty batches for ever.
    fn is_empty(&self) -> bool {
        self.len == 0
    }
}

fn cost(rows: &Rows) -> usize {
    rows.len.max(sizes().step_rows.div_ceil(16))
}

/// The runs of some times.
pub struct Batch {
    settled: Option<Rc<Reader>>,
    change: Option<Rc<RefCell<Run>>>,
}

impl Batch {
    fn change(&self) -> Option<Run> {
        self.change.as_ref().map(|run| run.borrow().clone()).filter(|run| !run.is_empty())
    }

    fn runs(&self) -> Vec<Run> {
        let mut runs = self.settled.as_ref().map_or(Vec::new(), |reader| reader.runs());
        runs.extend(self.change());
        runs
    }
}

impl SpineBatch for Batch {
    type Time = Time;
    type Merger = Union;

    fn len(&self) -> usize {
        1
    }
}

/// Two batches as one. It needs no fuel.
pub struct Union(Batch);

impl Merger<Batch> for Union {
    fn new(older: &Batch, newer: &Batch, _: AntichainRef<Time>) -> Self {
        let settled = older.settled.clone().or(newer.settled.clone());
        let unsettled = [newer, older].into_iter().find(|batch| batch.change().is_some());
        Self(Batch { settled, change: unsettled.and_then(|batch| batch.change.clone()) })
    }

    fn work(&mut self, _: &Batch, _: &Batch, _: &mut isize) {}

    fn done(self) -> Option<Batch> {
        Some(self.0).filter(|batch| batch.settled.is_some() || batch.change.is_some())
    }
}

/// Receives each time's one run, already sorted.
struct Handover {
    runs: Vec<Run>,
    reader: Rc<Reader>,
}

impl Batcher<Vec<Run>> for Handover {
    fn insert(&mut self, runs: &mut Vec<Run>) {
        self.runs.append(runs);
    }
}

impl Extract for Handover {
    type Time = Time;
    type Output = Batch;

    fn extract<'a>(
        &'a mut self,
        upper: AntichainRef<'_, Time>,
    ) -> (Option<Batch>, AntichainRef<'a, Time>) {
        assert!(self.runs.len() <= 1, "only one time is in flight");
        let batch = self.runs.pop().map(|run| match upper.less_equal(&(RESTORE_TIME + 1)) {
            true => Batch { settled: Some(Rc::clone(&self.reader)), change: None },
            false => Batch { settled: None, change: Some(self.reader.stage(run)) },
        });
        (batch, AntichainRef::new(&[]))
    }
}

type Trace = TraceAgent<Spine<Rc<Batch>>>;

fn runs(batches: impl IntoIterator<Item = Rc<Batch>>) -> Vec<Run> {
    batches.into_iter().flat_map(|batch| batch.runs()).collect()
}

/// Rows indexed by key, with one writer and any number of readers.
#[derive(Clone)]
pub struct Arrangement<'scope> {
    arranged: Arranged<'scope, Trace>,
    pub layout: Rc<Layout>,
    pub reader: Rc<Reader>,
}

impl<'scope> Arrangement<'scope> {
    /// `runs` must have one at the time of restoring, which is not read.
    pub fn new(runs: RunStream<'scope>, reader: Rc<Reader>) -> Self {
        let handover = Handover { runs: Vec::new(), reader: Rc::clone(&reader) };
        let arranged = arrange_core(runs, Pipeline, "Arrange", |_, _| handover);
        Self { arranged, layout: Rc::clone(&reader.layout), reader }
    }

    /// Calls `join` on pairs of left and right runs such that each pair of rows meets once.
    pub fn join(
        self,
        right: Self,
        health: &Health,
        join: impl Fn(Vec<Run>, Vec<Run>) -> Work + 'static,
    ) -> RowStream<'scope> {
        let tactic = Tactic { join, health: health.clone() };
        join_with_tactic(self.arranged, right.arranged, "Join", tactic)
    }

    /// Each time's run, and the restored ones.
    pub fn changes(self) -> RunStream<'scope> {
        self.arranged.stream.flat_map(|span| runs(span.inner))
    }
}

/// Calls `react` with the earlier contents and the change of each input, for each refresh that
/// changes any.
///
/// Differential's reduce would also arrange the output, to learn what to retract. With one time in
/// flight the old output follows from the earlier contents, which halves the state.
pub fn on_change<'scope, const N: usize>(
    inputs: [Arrangement<'scope>; N],
    name: &str,
    health: &Health,
    react: impl Fn([Update; N]) -> Work + 'static,
) -> RowStream<'scope> {
    on_changes(inputs.into(), name, health, move |updates| {
        let mut updates = updates.into_iter();
        react([(); N].map(|()| updates.next().expect("each input has an update")))
    })
}

/// As [`on_change`], for any number of inputs.
pub fn on_changes<'scope>(
    inputs: Vec<Arrangement<'scope>>,
    name: &str,
    health: &Health,
    react: impl Fn(Vec<Update>) -> Work + 'static,
) -> RowStream<'scope> {
    let health = health.clone();
    let scope = inputs[0].arranged.stream.scope();
    let mut traces = Vec::from_iter(inputs.iter().map(|input| input.arranged.trace.clone()));
    let mut streams = Vec::from_iter(inputs.into_iter().map(|input| input.arranged.stream));
    let stream = if streams.len() == 1 { streams.remove(0) } else { scope.concatenate(streams) };
    stream.unary_frontier(Pipeline, name, move |_, info| {
        let activator = scope.activator_for(info.address);
        let mut changed = None;
        let mut queue = Queue::new();
        move |(input, frontier), output| {
            input.for_each(|capability, _| {
                changed = changed.take().or_else(|| capability.retain_least(0));
            });
            // One input has just one batch for each time, so there is no other to wait for.
            if let Some(capability) =
                changed.take_if(|at| traces.len() == 1 || !frontier.less_equal(at.time()))
                && *capability.time() != RESTORE_TIME
            {
                let updates =
                    traces.iter().map(|trace| update_at(trace, *capability.time())).collect();
                queue.push_back((capability, guarded(&health, || react(updates))));
            }
            // No change is merged with earlier ones until its time has passed.
            for trace in &mut traces {
                trace.set_logical_compaction(frontier.frontier());
                trace.set_physical_compaction(frontier.frontier());
            }
            if !drain(&mut queue, |capability, rows| {
                output.session(capability).give_container(rows)
            }) {
                activator.activate();
            }
        }
    })
}

/// Output that is still to be computed, each with the right to send it.
pub type Queue = VecDeque<(Capability<Time>, Box<dyn Iterator<Item = Rows>>)>;

/// Sends a bounded amount, and says whether that was all.
pub fn drain(queue: &mut Queue, mut send: impl FnMut(&Capability<Time>, &mut Rows)) -> bool {
    let mut spent = 0;
    while let Some((capability, work)) = queue.front_mut() {
        if spent >= sizes().step_rows {
            return false;
        }
        match work.next() {
            Some(mut rows) => {
                spent += cost(&rows);
                send(capability, &mut rows);
            }
            None => drop(queue.pop_front()),
        }
    }
    true
}

fn update_at(trace: &Trace, time: Time) -> Update {
    let mut update = Update { earlier: Vec::new(), change: Run::default() };
    trace.map_spans(|span| match &span.inner {
        Some(batch) if span.upper().less_equal(&time) => update.earlier.extend(batch.runs()),
        Some(batch) => update.change = batch.change().unwrap_or_default(),
        None => {}
    });
    update
}

/// Counts the rows that the work gives.
fn guarded(health: &Health, start: impl FnOnce() -> Work) -> Box<dyn Iterator<Item = Rows>> {
    let health = health.clone();
    let mut work = health.guard(|| Ok(start()));
    Box::new(std::iter::from_fn(move || {
        let work = work.as_mut()?;
        let rows = health.guard(|| work.next().transpose())??;
        health.count_output(rows.len);
        Some(rows)
    }))
}

struct Tactic<F> {
    join: F,
    health: Health,
}

impl<F: Fn(Vec<Run>, Vec<Run>) -> Work> JoinTactic<Time, Rc<Batch>, Rc<Batch>, Rows> for Tactic<F> {
    fn prep(
        &mut self,
        left: Vec<Rc<Batch>>,
        right: Vec<Rc<Batch>>,
        _: Fresh,
        time: Time,
    ) -> Box<dyn Iterator<Item = Rows>> {
        if time == RESTORE_TIME {
            return Box::new(std::iter::empty());
        }
        let (left, right) = (runs(left), runs(right));
        if left.is_empty() || right.is_empty() {
            return Box::new(std::iter::empty());
        }
        guarded(&self.health, || (self.join)(left, right))
    }
}
