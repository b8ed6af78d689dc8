//! What a run of steps amounts to. Only row ids are read, and only those of the steps.

use foldhash::{HashMap, HashSet};
use snowmelt_types::Result;

use crate::history::Step;
use crate::part::Parts;
use crate::slice::Slice;

/// For each row id, its value before the steps and its value after them, where it has one.
#[derive(Default)]
pub(crate) struct Net {
    /// Every earlier row is gone too, and `deletes` is empty.
    pub truncates: bool,
    pub deletes: Vec<Slice>,
    pub inserts: Vec<Slice>,
}

/// Cancels each delete against the insert before it of the same id.
pub(crate) fn net(parts: &Parts, steps: &[&Step]) -> Result<Net> {
    let truncation = steps.iter().rposition(|step| step.truncates);
    let steps = &steps[truncation.unwrap_or(0)..];
    let first_insert = steps.iter().position(|step| !step.inserts.is_empty());

    // Walking backwards, `unmatched` leads from an id to its place in `deletes`.
    let mut unmatched: HashMap<u128, (u32, u32)> = HashMap::default();
    let mut deletes: Vec<(&Slice, Vec<usize>)> = Vec::new();
    let mut inserts = Vec::new();
    for (index, step) in steps.iter().enumerate().rev() {
        for slice in step.inserts.iter().rev() {
            let mut cancelled = Vec::new();
            if !unmatched.is_empty() {
                let ids = parts.ids(&slice.part)?;
                for row in slice.rows() {
                    if let Some((delete, deleted_row)) = unmatched.remove(&ids.get(row)) {
                        deletes[delete as usize].1.push(deleted_row as usize);
                        cancelled.push(row);
                    }
                }
            }
            inserts.push(slice.without(&cancelled));
        }
        for slice in step.deletes.iter().rev() {
            if first_insert.is_some_and(|first| first < index) {
                let (ids, delete) = (parts.ids(&slice.part)?, deletes.len() as u32);
                unmatched.reserve(slice.count());
                unmatched.extend(slice.rows().map(|row| (ids.get(row), (delete, row as u32))));
            }
            deletes.push((slice, Vec::new()));
        }
    }
    let deletes = deletes.iter().map(|(slice, cancelled)| slice.without(cancelled)).collect();
    let in_order = |reversed: Vec<Slice>| -> Vec<Slice> {
        reversed.into_iter().rev().filter(|slice| slice.count() > 0).collect()
    };
    Ok(Net {
        truncates: truncation.is_some(),
        deletes: in_order(deletes),
        inserts: in_order(inserts),
    })
}

/// The first insert of each id that was not live before the steps. `before` holds the rows that
/// were, and is needed only if a step truncates.
///
/// An id can come again only after it was deleted or truncated, so those are the ids to remember.
pub(crate) fn appended(parts: &Parts, steps: &[&Step], before: &[Slice]) -> Result<Vec<Slice>> {
    let last_insert = steps.iter().rposition(|step| !step.inserts.is_empty());
    let steps = &steps[..last_insert.map_or(0, |last| last + 1)];
    // Where ids count up, no truncated row reaches this id, and none need be read.
    let after_truncation = steps.iter().skip_while(|step| !step.truncates);
    let inserts = after_truncation.flat_map(|step| &step.inserts);
    let least_to_come = inserts.map(|slice| slice.part.description.ids.min).min();

    let mut gone: HashSet<u128> = HashSet::default();
    let mut truncatable = before.to_vec();
    let mut appended = Vec::new();
    for step in steps {
        let mut truncated = if step.truncates { std::mem::take(&mut truncatable) } else { vec![] };
        truncated.retain(|slice| Some(slice.part.description.ids.max) >= least_to_come);
        for slice in truncated.iter().chain(&step.deletes) {
            let ids = parts.ids(&slice.part)?;
            gone.extend(slice.rows().map(|row| ids.get(row)));
        }
        for slice in &step.inserts {
            let mut again = Vec::new();
            if !gone.is_empty() {
                let ids = parts.ids(&slice.part)?;
                again.extend(slice.rows().filter(|row| gone.contains(&ids.get(*row))));
            }
            appended.push(slice.without(&again));
            truncatable.push(slice.clone());
        }
    }
    Ok(appended)
}
