//! Walks the rows of one key across several runs of a sorted layout, as if they were merged.

use std::cmp::Ordering;
use std::sync::Arc;

use super::layout::key_hash;
use super::{Chunk, Layout, Run};

/// A row of a chunk.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub chunk: &'a Arc<Chunk>,
    pub row: usize,
}

impl Place<'_> {
    fn prefix(self) -> u64 {
        self.chunk.rows.prefixes[self.row]
    }

    /// Compares by prefix, and then by the leading `columns`.
    #[inline]
    pub fn compare(self, other: Place, layout: &Layout, columns: usize) -> Ordering {
        self.prefix().cmp(&other.prefix()).then_with(|| {
            let (ours, theirs) = (&self.chunk.rows.columns, &other.chunk.rows.columns);
            layout.compare((&ours[..columns.min(ours.len())], self.row), (theirs, other.row))
        })
    }
}

/// The first index below `end` for which `is_before` is false.
pub(super) fn partition_point(
    mut start: usize,
    mut end: usize,
    is_before: impl Fn(usize) -> bool,
) -> usize {
    while start < end {
        let middle = start + (end - start) / 2;
        if is_before(middle) { start = middle + 1 } else { end = middle }
    }
    start
}

/// What is left of a run.
#[derive(Clone, Copy)]
struct Tail<'a> {
    chunks: &'a [Arc<Chunk>],
    row: usize,
    run: usize,
}

impl<'a> Tail<'a> {
    fn head(&self) -> Option<Place<'a>> {
        Some(Place { chunk: self.chunks.first()?, row: self.row })
    }

    fn advance(&mut self) {
        self.row += 1;
        if self.row == self.chunks[0].len() {
            (self.chunks, self.row) = (&self.chunks[1..], 0);
        }
    }
}

impl Run {
    /// The chunks and row from which no row satisfies `is_before`. All rows of a lesser key hash
    /// than `near` has must satisfy it, and none of a greater.
    fn seek(&self, near: Place, is_before: impl Fn(Place) -> bool) -> (&[Arc<Chunk>], usize) {
        let key = key_hash(near.prefix());
        let candidates = &self.chunks()[self.chunk_for(key)..];
        let ends_before = |chunk: &Arc<Chunk>| {
            chunk.last_key == key && is_before(Place { chunk, row: chunk.len() - 1 })
        };
        let chunks = match candidates.first() {
            Some(first) if ends_before(first) => {
                &candidates[candidates.partition_point(ends_before)..]
            }
            _ => candidates,
        };
        let row = chunks.first().map_or(0, |chunk| {
            let slot = chunk.slot(key);
            partition_point(slot.start, slot.end, |row| is_before(Place { chunk, row }))
        });
        (chunks, row)
    }

    /// The first row of the key that follows the key of `place`.
    pub fn next_key(&self, place: Place, layout: &Layout) -> Option<Place<'_>> {
        let (chunks, row) = self.seek(place, |row| row.compare(place, layout, layout.keys).is_le());
        Some(Place { chunk: chunks.first()?, row })
    }
}

/// Yields each distinct row of a key, in order, with its weight before and after a change.
pub struct Cursor<'a> {
    /// The change is the last of these.
    runs: &'a [Run],
    layout: &'a Layout,
    tails: Vec<Tail<'a>>,
}

impl<'a> Cursor<'a> {
    pub fn new(runs: &'a [Run], layout: &'a Layout) -> Self {
        Self { runs, layout, tails: Vec::new() }
    }

    /// Moves to the first row that has the key of `key`.
    pub fn seek_key(&mut self, key: Place) {
        self.tails.clear();
        let compare = |row: Place| row.compare(key, self.layout, self.layout.keys);
        for (index, run) in self.runs.iter().enumerate() {
            let (chunks, row) = run.seek(key, |row| compare(row).is_lt());
            let tail = Tail { chunks, row, run: index };
            if tail.head().is_some_and(|head| compare(head).is_eq()) {
                self.tails.push(tail);
            }
        }
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = (Place<'a>, i128, i128);

    fn next(&mut self) -> Option<Self::Item> {
        let Self { runs, layout, tails } = self;
        let heads = tails.iter().filter_map(Tail::head);
        let least = heads.min_by(|a, b| a.compare(*b, layout, usize::MAX))?;
        let (mut before, mut after) = (0, 0);
        tails.retain_mut(|tail| {
            let is_least = |head: &Place| {
                Arc::ptr_eq(head.chunk, least.chunk)
                    || head.compare(least, layout, usize::MAX).is_eq()
            };
            let Some(head) = tail.head().filter(is_least) else { return true };
            let weight = head.chunk.weight(head.row);
            after += weight;
            before += if tail.run + 1 < runs.len() { weight } else { 0 };
            tail.advance();
            tail.head().is_some_and(|next| next.compare(least, layout, layout.keys).is_eq())
        });
        Some((least, before, after))
    }
}
