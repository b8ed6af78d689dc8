use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use snowmelt_types::Result;

use super::consolidate::consolidate;
use super::cursor::{RowRef, partition_point};
use super::{Chunk, Gauge, Layout, Page, Run, Spill, batch_size, is_worth_narrowing};

/// Merges any number of runs, about a chunk at a time, and lets go of each chunk it has read.
pub struct Merge {
    inputs: Vec<Input>,
    output: Vec<Arc<Chunk>>,
    spill: Spill,
    step_size: usize,
    narrows: bool,
}

struct Input {
    pages: VecDeque<Page>,
    /// How much of the first chunk has been read.
    row: usize,
    remaining: usize,
    is_subtracted: bool,
}

struct Slice {
    chunk: Arc<Chunk>,
    rows: Range<usize>,
    is_subtracted: bool,
}

impl Merge {
    pub fn new(runs: Vec<Run>) -> Self {
        Self::difference(runs, Vec::new())
    }

    pub fn difference(added: Vec<Run>, subtracted: Vec<Run>) -> Self {
        let runs =
            || added.iter().map(|it| (it, false)).chain(subtracted.iter().map(|it| (it, true)));
        let bytes = runs().map(|(run, _)| run.bytes()).sum();
        let rows = runs().map(|(run, _)| run.len()).sum();
        let step_size = batch_size(bytes, rows);
        let narrows = is_worth_narrowing(rows);
        let input = |(run, is_subtracted): (&Run, bool)| {
            let pages = run.pages().to_vec().into();
            Input { row: 0, remaining: run.len(), pages, is_subtracted }
        };
        let inputs = runs().filter(|(run, _)| !run.is_empty()).map(input).collect();
        Self { inputs, output: Vec::new(), spill: Spill::for_run(), step_size, narrows }
    }

    pub fn remaining(&self) -> usize {
        self.inputs.iter().map(|input| input.remaining).sum()
    }

    pub fn is_done(&self) -> bool {
        self.inputs.is_empty()
    }

    /// Returns the number of rows read.
    pub fn step(&mut self, layout: &Layout, gauge: &Gauge) -> Result<usize> {
        let mut slices = Vec::new();
        let mut rows = 0;
        while rows < self.step_size && !self.is_done() {
            rows += self.read(layout, &mut slices);
        }
        let negated =
            slices.iter().map(|it| it.is_subtracted.then(|| it.chunk.rows.negated()).transpose());
        let negated = negated.collect::<Result<Vec<_>>>()?;
        let parts = slices.iter().zip(&negated);
        let parts = parts
            .map(|(it, negated)| (negated.as_ref().unwrap_or(&it.chunk.rows), it.rows.clone()));
        let parts = Vec::from_iter(parts);
        let chunks = consolidate(&parts, layout, gauge, self.narrows)?;
        self.output.extend(self.spill.admit(chunks, gauge)?);
        Ok(rows)
    }

    /// Reads every input up to one shared bound, so that equal rows are always read together.
    fn read(&mut self, layout: &Layout, slices: &mut Vec<Slice>) -> usize {
        let remaining = self.remaining();
        let furthest = self.inputs.iter().map(|input| {
            let chunk = input.pages[0].chunk();
            let share = input.remaining * self.step_size / remaining;
            RowRef { chunk, row: (input.row + share).min(chunk.len() - 1) }
        });
        let Some(bound) = furthest.min_by(|a, b| a.compare(*b, layout, usize::MAX)) else {
            return 0;
        };
        let bound = RowRef { chunk: &Arc::clone(bound.chunk), row: bound.row };
        self.inputs.retain_mut(|input| {
            let chunk = input.pages[0].chunk();
            let is_within = |row| RowRef { chunk, row }.compare(bound, layout, usize::MAX).is_le();
            let end = partition_point(input.row, chunk.len(), is_within);
            if end > input.row {
                let is_subtracted = input.is_subtracted;
                slices.push(Slice {
                    chunk: Arc::clone(chunk),
                    rows: input.row..end,
                    is_subtracted,
                });
            }
            input.remaining -= end - input.row;
            input.row = end;
            if end == chunk.len() {
                input.pages.pop_front();
                input.row = 0;
            }
            input.remaining > 0
        });
        remaining - self.remaining()
    }

    pub fn finish(self) -> Run {
        Run::new(self.output)
    }
}
