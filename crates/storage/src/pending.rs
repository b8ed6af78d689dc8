//! A transaction's writes, as its own statements read them.
//!
//! Small writes are netted and joined as they pile up, so a statement does not pay for each one before it.
//! Only this view is condensed: the commit stores the writes as they were, which append-only streams need.

use std::collections::BTreeMap;

use snowmelt_types::Result;

use crate::compact::joined_inline;
use crate::history::Step;
use crate::slice::Slice;
use crate::store::Shared;
use crate::{StagedWrite, Store, TableId, net_change};

const STEPS_JOINED: usize = 16;

#[derive(Default)]
pub struct Pending {
    pub(crate) steps: BTreeMap<TableId, Vec<Step>>,
}

impl Pending {
    /// It touches only rows that are in memory.
    pub fn add(&mut self, store: &Store, write: &StagedWrite) {
        if write.is_empty() {
            return;
        }
        let steps = self.steps.entry(write.table()).or_default();
        steps.push(write.step().clone());
        let mut bytes = 0;
        let small = steps.iter().rev().take_while(|step| {
            bytes += step.slices().map(Slice::decoded_bytes).sum::<usize>();
            bytes <= store.shared.tuning.inline_bytes && step.slices().all(|it| it.part.is_inline())
        });
        let first = steps.len() - small.count();
        // If they cannot be joined, they serve as they are.
        if steps.len() - first >= STEPS_JOINED
            && let Ok(step) = joined(&store.shared, &steps[first..])
        {
            steps.splice(first.., [step]);
        }
    }
}

fn joined(shared: &Shared, steps: &[Step]) -> Result<Step> {
    let net = net_change::of(&shared.parts, &Vec::from_iter(steps))?;
    Ok(Step {
        truncates: net.truncates,
        deletes: joined_inline(shared, &net.deletes)?,
        inserts: joined_inline(shared, &net.inserts)?,
    })
}
