//! An aggregate is written once, as a [`Fold`]; this makes each of DataFusion's accumulators of it.

use std::fmt::Debug;
use std::slice;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use snowmelt_types::{Interrupt, Result};

use crate::to_datafusion;

/// Folds rows into a state per group.
pub trait Fold: Debug + Send + Sync + 'static {
    type State: Clone + Debug + Default + Send + Sync;

    /// The argument whose NULLs are skipped.
    fn subject(&self) -> usize {
        0
    }

    /// Adds each `(row, group)`.
    fn add(
        &self,
        states: &mut [Self::State],
        columns: &[ArrayRef],
        rows: impl Iterator<Item = (usize, usize)>,
    ) -> Result<()>;

    /// Takes back the oldest rows, as a window slides.
    fn remove(
        &self,
        state: &mut Self::State,
        columns: &[ArrayRef],
        rows: impl Iterator<Item = usize>,
    );

    /// Appends the bytes that `merge` reads.
    fn save(&self, state: &Self::State, bytes: &mut Vec<u8>);

    fn merge(&self, state: &mut Self::State, saved: &[u8]);

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef>;

    fn heap_size(state: &Self::State) -> usize;
}

/// A fold with its groups. As an `Accumulator` it has just one.
#[derive(Debug)]
pub struct Groups<F: Fold> {
    fold: F,
    states: Vec<F::State>,
}

impl<F: Fold> Groups<F> {
    pub fn new(fold: F, count: usize) -> Self {
        Self { fold, states: vec![F::State::default(); count] }
    }
}

/// Adds the rows that pass the filter and are not NULL.
fn add<F: Fold>(
    fold: &F,
    states: &mut [F::State],
    columns: &[ArrayRef],
    filter: Option<&BooleanArray>,
    group: impl Fn(usize) -> usize,
) -> DataFusionResult<()> {
    let subject = &columns[fold.subject()];
    let passed = filter.and_then(|filter| {
        NullBuffer::union(Some(&NullBuffer::new(filter.values().clone())), filter.nulls())
    });
    let pair = |row| (row, group(row));
    match NullBuffer::union(subject.logical_nulls().as_ref(), passed.as_ref()) {
        Some(kept) => fold.add(states, columns, kept.valid_indices().map(pair)),
        None => fold.add(states, columns, (0..subject.len()).map(pair)),
    }
    .map_err(to_datafusion)
}

fn save<F: Fold>(fold: &F, states: &[F::State]) -> Vec<ArrayRef> {
    let mut bytes = Vec::new();
    let offsets = OffsetBuffer::from_lengths(states.iter().map(|state| {
        let start = bytes.len();
        fold.save(state, &mut bytes);
        bytes.len() - start
    }));
    vec![Arc::new(LargeBinaryArray::new(offsets, bytes.into(), None))]
}

impl<F: Fold> GroupsAccumulator for Groups<F> {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> DataFusionResult<()> {
        self.states.resize(count, F::State::default());
        add(&self.fold, &mut self.states, columns, filter, |row| groups[row])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> DataFusionResult<ArrayRef> {
        self.fold.finish(&emit_to.take_needed(&mut self.states)).map_err(to_datafusion)
    }

    fn state(&mut self, emit_to: EmitTo) -> DataFusionResult<Vec<ArrayRef>> {
        Ok(save(&self.fold, &emit_to.take_needed(&mut self.states)))
    }

    fn merge_batch(
        &mut self,
        saved: &[ArrayRef],
        groups: &[usize],
        count: usize,
    ) -> DataFusionResult<()> {
        self.states.resize(count, F::State::default());
        for (saved, &group) in saved[0].as_binary::<i64>().iter().zip(groups) {
            self.fold.merge(&mut self.states[group], saved.unwrap_or_default());
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        columns: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> DataFusionResult<Vec<ArrayRef>> {
        let mut states = vec![F::State::default(); columns[0].len()];
        add(&self.fold, &mut states, columns, filter, |row| row)?;
        Ok(save(&self.fold, &states))
    }

    /// Called after every batch, so the heap is estimated from a sample of the groups.
    fn size(&self) -> usize {
        let stride = self.states.len() / 256 + 1;
        let sampled: usize = self.states.iter().step_by(stride).map(F::heap_size).sum();
        self.states.capacity() * size_of::<F::State>() + sampled * stride
    }
}

impl<F: Fold> Accumulator for Groups<F> {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> DataFusionResult<()> {
        add(&self.fold, slice::from_mut(&mut self.states[0]), columns, None, |_| 0)
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        // A window calls this for each row's frame, and never yields in between.
        Interrupt::check().map_err(to_datafusion)?;
        ScalarValue::try_from_array(&self.fold.finish(&self.states).map_err(to_datafusion)?, 0)
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&save(&self.fold, &self.states)[0], 0)?])
    }

    fn merge_batch(&mut self, saved: &[ArrayRef]) -> DataFusionResult<()> {
        GroupsAccumulator::merge_batch(self, saved, &vec![0; saved[0].len()], 1)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> DataFusionResult<()> {
        let subject = &columns[self.fold.subject()];
        let rows = (0..subject.len()).filter(|&row| subject.is_valid(row));
        self.fold.remove(&mut self.states[0], columns, rows);
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }
}
