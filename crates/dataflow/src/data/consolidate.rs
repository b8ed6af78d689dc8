//! Sorts rows, adds up the equal ones, and drops those that come to nothing.
//!
//! Only prefixes and positions are sorted. Columns are read where prefixes tie, and copied once.

use std::ops::Range;
use std::sync::Arc;

use snowmelt_types::Result;

use super::chunk::{Block, shared_constant, shift_for};
use super::layout::worker_of;
use super::packed::{Packed, Pick, Side};
use super::{Chunk, Gauge, Lane, Layout, Rows, Run, batch_size, overflow};

/// Consolidates `batches` into one run for each worker.
pub fn sort_for_workers(
    batches: &[Rows],
    layout: &Layout,
    workers: usize,
    gauge: &Gauge,
) -> Result<Vec<Run>> {
    let pack = |rows: &Rows| {
        let columns = rows.columns.iter().map(|column| Packed::from_arrow(column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let prefixes = layout.prefixes(&columns, rows.len).into();
        Ok(Block { columns, lanes: rows.lanes.clone(), prefixes })
    };
    let blocks =
        batches.iter().filter(|rows| rows.len > 0).map(pack).collect::<Result<Vec<_>>>()?;
    let parts: Vec<_> = blocks.iter().map(|block| (block, 0..block.len())).collect();
    let sorted = Sorted::new(&parts, layout)?;
    let start_of = |worker| sorted.prefixes.partition_point(|p| worker_of(*p, workers) < worker);
    let run = |worker| Run::new(sorted.chunks(start_of(worker)..start_of(worker + 1), gauge));
    Ok((0..workers).map(run).collect())
}

/// The consolidated rows, not yet copied out of their blocks.
pub(super) struct Sorted<'a> {
    blocks: Vec<&'a Block>,
    prefixes: Vec<u64>,
    picks: Vec<Pick>,
    lanes: Vec<Lane>,
}

impl<'a> Sorted<'a> {
    pub fn new(parts: &[(&'a Block, Range<usize>)], layout: &Layout) -> Result<Self> {
        let (prefixes, picks) = sort_by_prefix(parts).into_iter().unzip();
        let blocks = parts.iter().map(|(block, _)| *block).collect();
        let mut sorted = Self { blocks, prefixes, picks, lanes: Vec::new() };
        if !sorted.picks.is_empty() {
            let repeats = sorted.break_ties(layout);
            sorted.add_up(&repeats)?;
        }
        Ok(sorted)
    }

    pub fn len(&self) -> usize {
        self.picks.len()
    }

    fn sources(&self, column: usize) -> Vec<&'a Packed> {
        self.blocks.iter().map(|block| &block.columns[column]).collect()
    }

    /// Sorts rows of equal prefix by their columns. Says which rows equal the one before.
    fn break_ties(&mut self, layout: &Layout) -> Vec<bool> {
        let prefixes = &self.prefixes;
        let ties: Vec<_> = (1..self.len()).filter(|at| prefixes[at - 1] == prefixes[*at]).collect();
        let (before, after): (Vec<_>, Vec<_>) =
            ties.iter().map(|at| (self.picks[at - 1], self.picks[*at])).unzip();
        // Most ties are equal rows, and that can be checked a column at a time.
        let mut equal = vec![true; ties.len()];
        for column in (0..self.blocks[0].columns.len()).filter(|_| !ties.is_empty()) {
            let sources = &self.sources(column);
            let (left, right) = (Side { sources, picks: &before }, Side { sources, picks: &after });
            Packed::check_equal(left, right, &mut equal);
        }

        let row = |pick: &Pick| (&*self.blocks[pick.source as usize].columns, pick.row as usize);
        let mut repeats = vec![false; self.len()];
        let mut sorted_until = 0;
        for (at, equal) in ties.into_iter().zip(equal) {
            if at < sorted_until {
                continue;
            }
            if equal {
                repeats[at] = true;
                continue;
            }
            let is_tied = |prefix: &&u64| **prefix == prefixes[at];
            let start = at - prefixes[..at].iter().rev().take_while(is_tied).count();
            sorted_until = at + prefixes[at..].iter().take_while(is_tied).count();
            let tied = &mut self.picks[start..sorted_until];
            tied.sort_by(|a, b| layout.compare(row(a), row(b)));
            for (repeat, pair) in repeats[start + 1..].iter_mut().zip(tied.windows(2)) {
                *repeat = layout.compare(row(&pair[0]), row(&pair[1])).is_eq();
            }
        }
        repeats
    }

    fn add_up(&mut self, repeats: &[bool]) -> Result<()> {
        let firsts: Vec<_> = (0..self.len()).filter(|at| !repeats[*at]).collect();
        let has_repeats = firsts.len() < self.len();
        for lane in 0..self.blocks[0].lanes.len() {
            let sources: Vec<_> = self.blocks.iter().map(|block| &block.lanes[lane]).collect();
            let constant = shared_constant(&sources).filter(|value| *value == 0 || !has_repeats);
            self.lanes.push(match constant {
                Some(value) => Lane::Constant(value),
                None => sum(&sources, &self.picks, repeats, firsts.len())?,
            });
        }
        if has_repeats {
            let is_alive = |group: &usize| self.lanes.iter().any(|lane| lane.get(*group) != 0);
            let alive: Vec<_> = (0..firsts.len()).filter(is_alive).collect();
            self.picks = alive.iter().map(|group| self.picks[firsts[*group]]).collect();
            self.prefixes = alive.iter().map(|group| self.prefixes[firsts[*group]]).collect();
            if alive.len() < firsts.len() {
                self.lanes.iter_mut().for_each(|lane| *lane = lane.take(alive.iter().copied()));
            }
        }
        Ok(())
    }

    pub fn chunks(&self, rows: Range<usize>, gauge: &Gauge) -> Vec<Arc<Chunk>> {
        if rows.is_empty() {
            return Vec::new();
        }
        let bytes = self.blocks.iter().map(|block| block.bytes()).sum();
        let most = 2 * batch_size(bytes, self.blocks.iter().map(|block| block.len()).sum());
        let size = rows.len().div_ceil(rows.len().div_ceil(most));
        let sources: Vec<_> = (0..self.blocks[0].columns.len()).map(|c| self.sources(c)).collect();
        let chunk = |start: usize| {
            let rows = start..rows.end.min(start + size);
            let picks = &self.picks[rows.clone()];
            let block = Block {
                columns: sources.iter().map(|sources| Packed::gather(sources, picks)).collect(),
                lanes: self.lanes.iter().map(|lane| lane.cut(rows.clone())).collect(),
                prefixes: self.prefixes[rows].to_vec().into(),
            };
            Arc::new(Chunk::new(block, gauge))
        };
        rows.clone().step_by(size).map(chunk).collect()
    }
}

fn sum(sources: &[&Lane], picks: &[Pick], repeats: &[bool], groups: usize) -> Result<Lane> {
    let mut sums = vec![0i128; groups];
    let (mut group, mut overflowed) = (usize::MAX, false);
    for (pick, repeat) in picks.iter().zip(repeats) {
        group = group.wrapping_add(usize::from(!repeat));
        let value = sources[pick.source as usize].get(pick.row as usize);
        let (total, wrapped) = sums[group].overflowing_add(value);
        sums[group] = total;
        overflowed |= wrapped;
    }
    if overflowed { Err(overflow()) } else { Ok(Lane::Large(sums.into())) }
}

/// A stable sort. Hashes are uniform, so one counting pass leaves only a few rows in each slot.
fn sort_by_prefix(parts: &[(&Block, Range<usize>)]) -> Vec<(u64, Pick)> {
    let prefixes = || parts.iter().map(|(block, rows)| &block.prefixes[rows.clone()]);
    let len = prefixes().map(<[u64]>::len).sum();
    let widen = |(low, high): (u64, u64), prefix: &u64| (low.min(*prefix), high.max(*prefix));
    let (low, high) = prefixes().flatten().fold((u64::MAX, 0), widen);
    let span = high.saturating_sub(low);
    let shift = shift_for(span, 2 * len);
    let slot = |prefix: u64| ((prefix - low) >> shift) as usize;

    let mut ends = vec![0u32; (span >> shift) as usize + 2];
    prefixes().flatten().for_each(|prefix| ends[slot(*prefix) + 1] += 1);
    for index in 1..ends.len() {
        ends[index] += ends[index - 1];
    }
    let mut entries = vec![(0, Pick::default()); len];
    for ((source, (_, rows)), prefixes) in parts.iter().enumerate().zip(prefixes()) {
        for (row, prefix) in rows.clone().zip(prefixes) {
            let end = &mut ends[slot(*prefix)];
            entries[*end as usize] = (*prefix, Pick { source: source as u32, row: row as u32 });
            *end += 1;
        }
    }

    let mut at = 1;
    while at < len {
        if entries[at - 1].0 > entries[at].0 {
            let slot = slot(entries[at].0);
            let start = slot.checked_sub(1).map_or(0, |before| ends[before] as usize);
            at = ends[slot] as usize;
            entries[start..at].sort_by_key(|entry| entry.0);
        }
        at += 1;
    }
    entries
}
