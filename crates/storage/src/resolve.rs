//! Finds the rows of a version.
//!
//! A delete names its rows by id and does not say where they are. To resolve it is to find them
//! and clear their bits. We start from the nearest version whose rows are known, a base or a
//! recent answer, and apply the net change between the two, forwards or backwards. So the work is
//! in proportion to what changed since the last scan.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;
use snowmelt_types::{Error, Result, Timestamp};

use crate::history::{Base, History, Step};
use crate::ids::Ids;
use crate::net_change::{self, NetChange};
use crate::part::Parts;
use crate::slice::{self, Slice};

/// How many answers a table remembers.
const REMEMBERED: usize = 4;

/// A larger delete is resolved in passes, which bounds its memory.
const IDS_AT_ONCE: usize = if cfg!(test) { 7 } else { 1 << 20 };

/// A search for one id costs about as much as a pass over this many rows.
const ROWS_PER_SEARCH: usize = 32;

/// Recent answers, for committed versions. Compaction starts afresh, to let go of their parts.
pub(crate) type Resolved = Mutex<Vec<Base>>;

impl History {
    /// The rows of a version, in the order of insertion unless the version is older than its base.
    pub fn rows(&self, parts: &Parts, number: u64) -> Result<Arc<[Slice]>> {
        let version = self.version(number);
        if version.at == Timestamp::MAX {
            // Another transaction's version may bear the same number, so this one is not kept.
            let committed = self.find(Timestamp(i64::MAX - 1)).filter(|n| *n >= version.epoch);
            let known = committed.map(|version| {
                self.rows(parts, version).map(|segments| Base { version, segments })
            });
            return self.rows_from(parts, known.transpose()?.as_ref(), number);
        }
        // Held throughout, so that scans which come together do the work once.
        let mut resolved = self.resolved.lock();
        // A later answer may be of a version that this snapshot does not have.
        let usable = resolved.iter().filter(|r| (version.epoch..=number).contains(&r.version));
        let known = usable.chain(self.bases.get(&version.epoch));
        let nearest = known.min_by_key(|known| known.version.abs_diff(number));
        if let Some(exact) = nearest.filter(|nearest| nearest.version == number) {
            return Ok(exact.segments.clone());
        }
        let segments = self.rows_from(parts, nearest, number)?;
        if resolved.len() == REMEMBERED {
            resolved.sort_by_key(|answer| answer.version);
            resolved.remove(0);
        }
        resolved.push(Base { version: number, segments: segments.clone() });
        Ok(segments)
    }

    /// Whether [`rows`](Self::rows) has only a few small writes to apply to rows that it knows.
    pub fn is_near(&self, number: u64) -> bool {
        const STEPS: usize = 32;
        let epoch = self.version(number).epoch;
        let Some(resolved) = self.resolved.try_lock() else { return false };
        let known = resolved.iter().chain(self.bases.get(&epoch)).map(|it| it.version);
        known.filter(|known| (epoch..=number).contains(known)).max().is_some_and(|known| {
            let mut steps = self.steps(known + 1..=number);
            let is_small = |step: &Step| step.slices().all(|slice| slice.part.is_inline());
            steps.by_ref().take(STEPS).all(is_small) && steps.next().is_none()
        })
    }

    /// The net change of the versions after `from`, up to `to`.
    pub fn changes(&self, parts: &Parts, from: u64, to: u64) -> Result<NetChange> {
        let mut net = self.net_change(parts, from + 1, to)?;
        if net.truncates {
            net.deletes = self.rows(parts, from)?.to_vec();
        }
        Ok(net)
    }

    /// The rows that the versions after `from`, up to `to`, brought into being.
    pub fn appended(&self, parts: &Parts, from: u64, to: u64) -> Result<Vec<Slice>> {
        let steps: Vec<&Step> = self.steps(from + 1..=to).collect();
        let truncates = steps.iter().any(|step| step.truncates);
        let before = if truncates { self.rows(parts, from)? } else { Arc::default() };
        net_change::appended(parts, &steps, &before)
    }

    fn net_change(&self, parts: &Parts, first: u64, last: u64) -> Result<NetChange> {
        net_change::of(parts, &self.steps(first..=last).collect::<Vec<_>>())
    }

    /// `known` is of the same epoch. Without it, the epoch is replayed from its start.
    fn rows_from(&self, parts: &Parts, known: Option<&Base>, number: u64) -> Result<Arc<[Slice]>> {
        let version = self.version(number);
        let rows = match known {
            None => self.net_change(parts, version.epoch, number)?.inserts,
            Some(known) if known.version <= number => {
                let net = self.net_change(parts, known.version + 1, number)?;
                [subtract(parts, &known.segments, &net.deletes)?, net.inserts].concat()
            }
            Some(known) => {
                let net = self.net_change(parts, number + 1, known.version)?;
                [subtract(parts, &known.segments, &net.inserts)?, net.deletes].concat()
            }
        };
        let found = slice::count(&rows);
        let expected = version.rows;
        if found != expected {
            let at = version.at;
            return Err(Error::internal(format!(
                "the table's version of {at} should have {expected} rows, but has {found}"
            )));
        }
        Ok(rows.into())
    }
}

/// Takes out of `rows` those whose id is in `removed`.
fn subtract(parts: &Parts, rows: &[Slice], removed: &[Slice]) -> Result<Vec<Slice>> {
    let mut left = Cow::Borrowed(rows);
    let mut ids = Vec::with_capacity(IDS_AT_ONCE.min(slice::count(removed) as usize));
    for slice in removed {
        if ids.len() + slice.count() > IDS_AT_ONCE {
            left = without_ids(parts, &left, &mut ids)?.into();
            ids.clear();
        }
        let all = parts.ids(&slice.part)?;
        ids.extend(slice.rows().map(|row| all.get(row)));
    }
    without_ids(parts, &left, &mut ids)
}

fn without_ids(parts: &Parts, rows: &[Slice], sorted: &mut [u128]) -> Result<Vec<Slice>> {
    sorted.sort_unstable();
    let set = LazyCell::new(|| sorted.iter().copied().collect::<HashSet<u128>>());

    let mut left = Vec::with_capacity(rows.len());
    for slice in rows {
        let summary = slice.part.description.ids;
        let wanted = &sorted[sorted.partition_point(|id| *id < summary.min)..];
        let wanted = &wanted[..wanted.partition_point(|id| *id <= summary.max)];
        if wanted.is_empty() {
            left.push(slice.clone());
            continue;
        }
        let ids = parts.ids(&slice.part)?;
        let found = search(parts, slice, &ids, wanted)
            .unwrap_or_else(|| slice.rows().filter(|row| set.contains(&ids.get(*row))).collect());
        left.push(slice.without(&found));
    }
    left.retain(|slice| slice.count() > 0);
    Ok(left)
}

/// Looks up each wanted id, unless a pass over the slice would be cheaper.
fn search(parts: &Parts, slice: &Slice, ids: &Ids, wanted: &[u128]) -> Option<Vec<usize>> {
    if let Ids::Consecutive(first) = ids {
        let rows = wanted.iter().map(|id| (id - first) as usize);
        return Some(rows.filter(|row| slice.range.contains(row)).collect());
    }
    // A part that several writes share may hold an id more than once.
    if !slice.spans_part() || wanted.len() * ROWS_PER_SEARCH > slice.range.len() {
        return None;
    }
    let order = (!slice.part.description.ids.ascending).then(|| parts.order(&slice.part, ids));
    let row_at = |rank: usize| order.as_ref().map_or(rank, |order| order[rank] as usize);
    let find = |id: &u128| {
        let mut low = 0;
        let mut high = slice.range.len() - 1;
        while low < high {
            let middle = low.midpoint(high);
            if ids.get(row_at(middle)) < *id { low = middle + 1 } else { high = middle }
        }
        Some(row_at(low)).filter(|row| ids.get(*row) == *id)
    };
    Some(wanted.iter().filter_map(find).collect())
}
