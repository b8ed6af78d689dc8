//! Turns a refresh's rows into one consolidated run on each worker.
//!
//! Rows are dealt into bounded partitions where they arise, and if many are equal they add up before they
//! travel. Each worker then sorts the partitions that it owns, and yields between steps. A load of any size
//! is thus one time, and no operator computes output that a later part of it would take back.

use std::mem;
use std::rc::Rc;

use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};
use snowmelt_types::Result;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Operator;

use super::{Context, RowStream, RunStream, Time};
use crate::data::{
    Buckets, Gauge, Layout, PartitionedRows, Placement, Rows, Run, Sorting, Spill, digests,
};
use crate::sizes;

#[derive(Clone, Serialize, Deserialize)]
struct Piece {
    worker: u64,
    partition: PartitionedRows,
}

/// If the runs are to be kept, an empty one comes first, at the time that is reserved for restoring.
pub fn render<'scope>(
    rows: RowStream<'scope>,
    layout: &Rc<Layout>,
    is_kept: bool,
    context: &Context,
) -> RunStream<'scope> {
    let pieces = split(rows, Rc::clone(layout), context.clone());
    collect(pieces, Rc::clone(layout), is_kept, context.clone())
}

fn buckets_for(layout: &Layout, workers: usize) -> Buckets {
    Buckets::new(if layout.placement == Placement::ByKey { workers } else { 1 })
}

/// A partition for each worker, or none at all.
fn deal(
    batches: &[Rows],
    workers: usize,
    layout: &Layout,
    gauge: &Gauge,
    spill: &mut Spill,
) -> Result<Vec<PartitionedRows>> {
    let mut deal =
        |batches: &[Rows]| buckets_for(layout, workers).deal(batches, layout, gauge, spill);
    match &layout.placement {
        Placement::Everywhere => {
            Ok(deal(batches)?.pop().map_or(Vec::new(), |it| vec![it; workers]))
        }
        Placement::ByColumns(columns) if workers > 1 => {
            let mut shares = vec![Vec::new(); workers];
            for rows in batches.iter().filter(|rows| rows.len > 0) {
                let digests = digests(columns.iter().map(|at| &rows.columns[*at]), rows.len)?;
                let owners = Vec::from_iter(digests.map(|it| (it as usize * workers) >> 32));
                for (worker, share) in shares.iter_mut().enumerate() {
                    let is_own = BooleanBuffer::collect_bool(rows.len, |row| owners[row] == worker);
                    share.push(rows.clone().filter(&is_own.into())?);
                }
            }
            shares.iter().map(|share| Ok(deal(share)?.pop().unwrap_or_default())).collect()
        }
        _ => deal(batches),
    }
}

fn split(
    rows: RowStream<'_>,
    layout: Rc<Layout>,
    context: Context,
) -> Stream<'_, Time, Vec<Piece>> {
    let workers = rows.scope().peers();
    let mut spill = Spill::for_partitions();
    let mut pieces = move |batches: &[Rows]| {
        for rows in batches.iter().filter(|rows| rows.len > 0) {
            context.health.count_rows(rows.weights().sum(rows.len));
        }
        let dealt = || deal(batches, workers, &layout, &context.gauge, &mut spill);
        let partitions = context.health.guard(dealt);
        let pieces = partitions
            .into_iter()
            .flatten()
            .zip(0..)
            .map(|(partition, worker)| Piece { worker, partition });
        pieces.filter(|piece| !piece.partition.is_empty())
    };
    rows.unary(Pipeline, "Split", |_, _| {
        move |input, output| {
            input.for_each_stamp(|time, batches| {
                let mut session = output.session(&time);
                let mut waiting = Vec::new();
                let mut rows = 0;
                for batch in batches {
                    rows += batch.len;
                    waiting.push(mem::take(batch));
                    if rows >= 2 * sizes().step_rows {
                        session.give_iterator(pieces(&mem::take(&mut waiting)));
                        rows = 0;
                    }
                }
                session.give_iterator(pieces(&waiting));
            });
        }
    })
}

fn collect(
    pieces: Stream<'_, Time, Vec<Piece>>,
    layout: Rc<Layout>,
    is_kept: bool,
    context: Context,
) -> RunStream<'_> {
    let scope = pieces.scope();
    let buckets = buckets_for(&layout, scope.peers());
    let by_worker = Exchange::new(|piece: &Piece| piece.worker);
    pieces.unary_frontier(by_worker, "Collect", move |initial, info| {
        let activator = scope.activator_for(info.address);
        let mut initial = is_kept.then_some(initial);
        let mut held = None;
        let mut stage = Stage::default();
        move |(input, frontier), output| {
            if let Some(initial) = initial.take() {
                output.session(&initial).give(Run::default());
            }
            input.for_each(|capability, pieces| {
                held = held.take().or_else(|| capability.retain_least(0));
                stage.partitions.extend(pieces.drain(..).map(|piece| piece.partition));
            });
            let Some(capability) = &held else { return };
            let is_complete = !frontier.less_equal(capability.time());
            let work = || stage.work(is_complete, (buckets, is_kept), &layout, &context.gauge);
            match context.health.guard(work) {
                Some(Progress::Waiting) => return,
                Some(Progress::Busy) => return activator.activate(),
                Some(Progress::Done(run)) if !run.is_empty() => {
                    context.health.count_output(run.len());
                    output.session(capability).give(run)
                }
                Some(Progress::Done(_)) | None => {}
            }
            (held, stage) = (None, Stage::default());
        }
    })
}

enum Progress {
    Waiting,
    Busy,
    Done(Run),
}

#[derive(Default)]
struct Stage {
    partitions: Vec<PartitionedRows>,
    runs: Vec<Run>,
    /// The sort in progress, and the rows that went into it.
    sorting: Option<(Sorting, usize)>,
    /// How many rows may wait before they are sorted early, which bounds the room that repeats take.
    patience: usize,
}

impl Stage {
    fn work(
        &mut self,
        is_complete: bool,
        (buckets, is_kept): (Buckets, bool),
        layout: &Layout,
        gauge: &Gauge,
    ) -> Result<Progress> {
        let mut spent = 0;
        loop {
            let (mut sorting, rows) = match self.sorting.take() {
                Some(sorting) => sorting,
                None if is_complete && self.partitions.is_empty() && self.runs.len() <= 1 => {
                    return Ok(Progress::Done(self.runs.pop().unwrap_or_default()));
                }
                None => {
                    let waiting = self.partitions.iter().map(PartitionedRows::len);
                    let rows = waiting.chain(self.runs.iter().map(Run::len)).sum();
                    if !is_complete
                        && rows <= self.patience.max(sizes().patient_steps * sizes().step_rows)
                    {
                        return Ok(Progress::Waiting);
                    }
                    let partitions = mem::take(&mut self.partitions);
                    let runs = mem::take(&mut self.runs);
                    (Sorting::new(partitions, runs, buckets, is_kept), rows)
                }
            };
            while let Some(read) = sorting.step(layout, gauge)? {
                spent += read.max(1);
                if spent >= 2 * sizes().step_rows {
                    self.sorting = Some((sorting, rows));
                    return Ok(Progress::Busy);
                }
            }
            let run = sorting.finish();
            let was_worthwhile = run.len() < rows / 4 * 3;
            self.patience = run.len() * if was_worthwhile { 3 } else { 16 };
            self.runs.push(run);
        }
    }
}
