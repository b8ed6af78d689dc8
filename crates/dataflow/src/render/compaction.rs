//! Merges an index's runs between refreshes, so that a refresh does not wait for it.
//!
//! Readers take all the runs together, so rows may move among them. A merge's inputs stay until it is done,
//! so one that fails loses nothing.

use std::mem;

use snowmelt_types::Result;

use crate::data::{Gauge, Layout, Merge, Run};

/// Runs whose sum does not change, unless one is added.
#[derive(Default)]
pub struct Compactor {
    waiting: Vec<Run>,
    tasks: Vec<Task>,
}

struct Task {
    /// None once a step has failed.
    merge: Option<Merge>,
    inputs: Vec<Run>,
    /// In a rebase, another's runs. They are subtracted from the inputs, and then stand beside what is left.
    base: Vec<Run>,
}

pub struct Step {
    pub rows_read: usize,
    /// A rebase has ended, and found too little in common.
    pub has_diverged: bool,
}

fn rows(runs: &[Run]) -> usize {
    runs.iter().map(Run::len).sum()
}

impl Compactor {
    pub fn new(runs: Vec<Run>) -> Self {
        Self { waiting: runs, tasks: Vec::new() }
    }

    pub fn add(&mut self, run: Run) {
        self.waiting.extend(Some(run).filter(|run| !run.is_empty()));
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.tasks.iter().flat_map(|task| &task.inputs).chain(&self.waiting)
    }

    /// Puts another run in the place of each. A merge that is under way may bring the old rows back.
    pub fn replace(&mut self, new: impl Fn(&Run) -> Result<Run>) -> Result<()> {
        let merging = self.tasks.iter_mut().flat_map(|task| &mut task.inputs);
        for run in merging.chain(&mut self.waiting) {
            *run = new(run)?;
        }
        self.waiting.retain(|run| !run.is_empty());
        Ok(())
    }

    /// If much of our rows are in runs that `other` lacks, starts to write them as its runs and a difference.
    pub fn rebase(&mut self, other: &Self) {
        const TOLERATED_SHARE: usize = 8;
        let theirs = |run: &Run| other.runs().find(|their| their.id() == run.id());
        // Two checkpoints that name one run each restore a copy.
        for run in &mut self.waiting {
            *run = theirs(run).unwrap_or(run).clone();
        }
        let unshared: usize = self.runs().filter(|run| theirs(run).is_none()).map(Run::len).sum();
        if unshared * TOLERATED_SHARE <= self.runs().map(Run::len).sum()
            || unshared < crate::sizes().step_rows
            || self.tasks.iter().any(|task| !task.base.is_empty())
        {
            return;
        }
        let is_ours = |their: &Run| self.runs().any(|run| run.id() == their.id());
        let base = Vec::from_iter(other.runs().filter(|run| !is_ours(run)).cloned());
        if base.is_empty() {
            return;
        }
        let (shared, inputs): (_, Vec<_>) =
            self.runs().cloned().partition(|it| theirs(it).is_some());
        let merge = Some(Merge::difference(inputs.clone(), base.clone()));
        *self = Self { waiting: shared, tasks: vec![Task { merge, inputs, base }] };
    }

    /// Does a bounded step, if there is any to do. The smallest merge goes first, so that a long one lets no
    /// small runs pile up.
    pub fn step(&mut self, layout: &Layout, gauge: &Gauge) -> Result<Option<Step>> {
        let failed = self.tasks.extract_if(.., |task| task.merge.is_none());
        self.waiting.extend(failed.flat_map(|task| task.inputs));
        self.start_merge();
        let remaining = |at: &usize| self.tasks[*at].merge.as_ref().map(Merge::remaining);
        let Some(at) = (0..self.tasks.len()).min_by_key(remaining) else { return Ok(None) };
        let mut merge = self.tasks[at].merge.take().expect("failed tasks are gone");
        let mut step = Step { rows_read: merge.step(layout, gauge)?, has_diverged: false };
        if !merge.is_done() {
            self.tasks[at].merge = Some(merge);
            return Ok(Some(step));
        }
        let Task { inputs, mut base, .. } = self.tasks.swap_remove(at);
        let merged = merge.finish();
        step.has_diverged = !base.is_empty() && merged.len() > rows(&inputs) / 2;
        if step.has_diverged {
            self.waiting.extend(inputs);
        } else {
            self.waiting.extend(mem::take(&mut base));
            self.add(merged);
        }
        Ok(Some(step))
    }

    /// Takes the smallest runs of which none is much larger than those before it together.
    fn start_merge(&mut self) {
        self.waiting.sort_by_key(Run::len);
        for start in 0..self.waiting.len() {
            let mut rows = self.waiting[start].len();
            let partners = self.waiting[start + 1..].iter().take_while(|run| {
                let is_alike = run.len() <= rows + rows / 2;
                rows += run.len();
                is_alike
            });
            let end = start + 1 + partners.count();
            if end > start + 1 {
                let inputs: Vec<_> = self.waiting.drain(start..end).collect();
                let merge = Some(Merge::new(inputs.clone()));
                return self.tasks.push(Task { merge, inputs, base: Vec::new() });
            }
        }
    }
}
