use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use snowmelt_functions::views::{plain_type, viewed};
use snowmelt_types::Result;

use super::layout::key_hash;
use super::packed::{Packed, Pick, Side};
use super::slab::Slab;
use super::{Charge, DiffColumn, Gauge, Layout, RowRef, Rows, batch_size};
use crate::disk::Extent;

/// Packed rows with their prefixes, sorted or not.
#[derive(Debug, Serialize, Deserialize)]
pub struct Block {
    pub columns: Vec<Packed>,
    pub diffs: Vec<DiffColumn>,
    pub(super) prefixes: Slab<u64>,
}

impl Block {
    pub(super) fn pack(rows: &Rows, layout: &Layout) -> Result<Self> {
        let columns = rows.columns.iter().map(|column| Packed::from_arrow(column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let prefixes = layout.prefixes(&columns, rows.len).into();
        Ok(Self { columns, diffs: rows.diffs.clone(), prefixes })
    }

    pub(super) fn negated(&self) -> Result<Self> {
        let diffs = self.diffs.iter().map(|it| it.times(&DiffColumn::Constant(-1), self.len()));
        let diffs = diffs.collect::<Result<_>>()?;
        Ok(Self { columns: self.columns.clone(), diffs, prefixes: self.prefixes.clone() })
    }

    pub fn len(&self) -> usize {
        self.prefixes.len()
    }

    pub fn bytes(&self) -> usize {
        let columns = self.columns.iter().map(Packed::bytes);
        self.prefixes.bytes()
            + columns.chain(self.diffs.iter().map(DiffColumn::bytes)).sum::<usize>()
    }
}

/// A sorted block of at least one row and fewer than 65,536, with an index by key hash.
#[derive(Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub rows: Block,
    /// Where each equal slice of the chunk's range of key hashes starts.
    pub(super) directory: Slab<u16>,
    pub(super) shift: u32,
    pub(super) first_key: u64,
    pub(super) last_key: u64,
    /// Set once it has been written to a file.
    #[serde(skip)]
    pub stored: OnceLock<Arc<Extent>>,
    #[serde(skip)]
    pub(super) _charge: Option<Charge>,
}

/// A row that was looked up, and the rows of a chunk whose key has the same hash.
#[derive(Clone, Debug)]
pub struct Hit {
    pub row: u32,
    pub found: Range<u32>,
}

impl Chunk {
    pub(super) fn new(rows: Block, gauge: &Gauge) -> Self {
        assert!(u16::try_from(rows.len()).is_ok(), "chunks are bounded");
        let first_key = key_hash(rows.prefixes[0]);
        let last_key = key_hash(rows.prefixes[rows.len() - 1]);
        let shift = shift_for(last_key - first_key, rows.len() / 2);
        let mut directory = vec![0u16; ((last_key - first_key) >> shift) as usize + 2];
        for prefix in rows.prefixes.iter() {
            directory[((key_hash(*prefix) - first_key) >> shift) as usize + 1] += 1;
        }
        for slot in 1..directory.len() {
            directory[slot] += directory[slot - 1];
        }
        let directory = Slab::from(directory);
        let _charge = Some(gauge.charge(rows.bytes() + directory.bytes()));
        Self { rows, directory, shift, first_key, last_key, stored: OnceLock::new(), _charge }
    }

    /// For a partition, in which nothing is looked up.
    pub(super) fn unsorted(rows: Block, gauge: &Gauge) -> Self {
        let (directory, _charge) = (Vec::new().into(), Some(gauge.charge(rows.bytes())));
        Self {
            rows,
            directory,
            shift: 0,
            first_key: 0,
            last_key: 0,
            stored: OnceLock::new(),
            _charge,
        }
    }

    /// Keys to look up in a layout, in their own order.
    pub fn of_keys(keys: Vec<ArrayRef>, len: usize, layout: &Layout) -> Result<Arc<Self>> {
        let rows = Rows { columns: keys, diffs: Vec::new(), len };
        Ok(Arc::new(Self::unsorted(Block::pack(&rows, layout)?, &Gauge::default())))
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes() + self.directory.bytes()
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn weight(&self, row: usize) -> i128 {
        self.rows.diffs[0].get(row)
    }

    pub fn to_rows(&self, types: &[DataType]) -> Result<Rows> {
        let columns = self.rows.columns.iter().zip(types);
        let columns = columns.map(|(column, data_type)| column.to_arrow(data_type));
        let diffs = self.rows.diffs.clone();
        Ok(Rows { columns: columns.collect::<Result<_>>()?, diffs, len: self.len() })
    }

    /// The rows that may hold `key`, which is at most the last key.
    #[inline]
    pub(super) fn slot(&self, key: u64) -> Range<usize> {
        let slot = (key.saturating_sub(self.first_key) >> self.shift) as usize;
        self.directory[slot].into()..self.directory[slot + 1].into()
    }

    /// Looks up some rows of `probe`, none of them beyond the last key.
    pub(super) fn find(&self, probe: &Chunk, rows: Range<usize>) -> Vec<Hit> {
        let keys = probe.rows.prefixes[rows.clone()].iter().map(|prefix| key_hash(*prefix));
        // A pass of its own, so that the cache misses overlap.
        let slots: Vec<_> = keys.clone().map(|key| self.slot(key)).collect();
        let mut hits = Vec::with_capacity(rows.len());
        let mut last_key = None;
        let mut found = 0..0;
        for ((row, key), slot) in rows.zip(keys).zip(slots) {
            if last_key.replace(key) != Some(key) {
                let prefixes = &self.rows.prefixes[slot.clone()];
                let start = prefixes.partition_point(|prefix| key_hash(*prefix) < key);
                let end = prefixes.partition_point(|prefix| key_hash(*prefix) <= key);
                found = (slot.start + start) as u32..(slot.start + end) as u32;
            }
            if !found.is_empty() {
                hits.push(Hit { row: row as u32, found: found.clone() });
            }
        }
        hits
    }
}

/// How far to shift values up to `span` so that they fill about `slots` slots, and no more.
pub(super) fn shift_for(span: u64, slots: usize) -> u32 {
    (u64::BITS - span.leading_zeros()).saturating_sub(slots.max(2).ilog2())
}

/// Rows chosen one by one from many chunks, to be read a column at a time.
#[derive(Default)]
pub struct Picker {
    chunks: Vec<Arc<Chunk>>,
    picks: Vec<Pick>,
}

impl Picker {
    pub fn len(&self) -> usize {
        self.picks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.picks.is_empty()
    }

    pub fn picks(&self) -> &[Pick] {
        &self.picks
    }

    #[inline]
    pub fn extend(&mut self, chunk: &Arc<Chunk>, rows: impl IntoIterator<Item = u32>) {
        let source = self.source(chunk);
        self.picks.extend(rows.into_iter().map(|row| Pick { source, row }));
    }

    /// The number by which picks name `chunk`.
    #[inline]
    pub fn source(&mut self, chunk: &Arc<Chunk>) -> u32 {
        // Callers move through a few runs in step, so a chunk that recurs does so soon.
        const RECENT: usize = 16;
        let mut recent = self.chunks.iter().enumerate().rev().take(RECENT);
        let known = recent.find(|(_, known)| Arc::ptr_eq(known, chunk)).map(|(index, _)| index);
        known.unwrap_or_else(|| {
            self.chunks.push(Arc::clone(chunk));
            self.chunks.len() - 1
        }) as u32
    }

    #[inline]
    pub fn pick(&mut self, source: u32, row: u32) {
        self.picks.push(Pick { source, row });
    }

    #[inline]
    pub fn push(&mut self, place: RowRef) {
        self.extend(place.chunk, [place.row as u32]);
    }

    /// Some of the picked rows.
    pub fn subset(&self, picks: impl IntoIterator<Item = usize>) -> Self {
        let mut subset = Self::default();
        for Pick { source, row } in picks.into_iter().map(|at| self.picks[at]) {
            subset.extend(&self.chunks[source as usize], [row]);
        }
        subset
    }

    /// How many of the picked rows to handle at once.
    pub fn batch_size(&self) -> usize {
        let row_bytes = self.chunks.iter().map(|chunk| chunk.rows.bytes() / chunk.len()).max();
        batch_size(row_bytes.unwrap_or(0), 1)
    }

    pub fn retain(&mut self, keep: &[bool]) {
        let mut keep = keep.iter();
        self.picks.retain(|_| keep.next() == Some(&true));
    }

    fn sources(&self, column: usize) -> Vec<&Packed> {
        self.chunks.iter().map(|chunk| &chunk.rows.columns[column]).collect()
    }

    pub fn column(&self, column: usize, data_type: &DataType) -> Result<ArrayRef> {
        if self.is_empty() {
            return Ok(new_empty_array(data_type));
        }
        match plain_type(data_type) {
            Some(stored) => self.views(column, &stored),
            None => Packed::gather(&self.sources(column), &self.picks).to_arrow(data_type),
        }
    }

    /// Views into the chunks themselves, so that no value is copied.
    fn views(&self, column: usize, stored: &DataType) -> Result<ArrayRef> {
        let sources = self.sources(column).into_iter().map(|it| viewed(&it.to_arrow(stored)?));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let sources: Vec<&dyn Array> = sources.iter().map(AsRef::as_ref).collect();
        let picks = self.picks.iter().map(|pick| (pick.source as usize, pick.row as usize));
        Ok(interleave(&sources, &Vec::from_iter(picks))?)
    }

    /// The leading columns, one for each type.
    pub fn columns(&self, types: &[DataType]) -> Result<Vec<ArrayRef>> {
        types.iter().enumerate().map(|(column, data_type)| self.column(column, data_type)).collect()
    }

    /// These columns, whose types are the first of `types`.
    pub fn select(&self, columns: &[usize], types: &[DataType]) -> Result<Vec<ArrayRef>> {
        columns
            .iter()
            .zip(types)
            .map(|(column, data_type)| self.column(*column, data_type))
            .collect()
    }

    pub fn diff(&self, diff: usize) -> DiffColumn {
        let sources: Vec<_> = self.chunks.iter().map(|chunk| &chunk.rows.diffs[diff]).collect();
        DiffColumn::gather(&sources, &self.picks)
    }

    /// Every diff of the picked rows.
    pub fn diffs(&self) -> Vec<DiffColumn> {
        let count = self.chunks.first().map_or(1, |chunk| chunk.rows.diffs.len());
        (0..count).map(|diff| self.diff(diff)).collect()
    }

    /// As [`RowRef::word`], for each picked row.
    pub fn words(&self, column: usize) -> Vec<Option<i128>> {
        let sources = self.sources(column);
        self.picks.iter().map(|it| sources[it.source as usize].word(it.row as usize)).collect()
    }

    /// Drops the pairs whose leading `keys` columns differ although their hashes agree.
    pub fn retain_equal_keys(&mut self, other: &mut Self, keys: usize) {
        if self.is_empty() {
            return;
        }
        let mut equal = vec![true; self.len()];
        for column in 0..keys {
            let left = Side { sources: &self.sources(column), picks: &self.picks };
            let right = Side { sources: &other.sources(column), picks: &other.picks };
            Packed::check_equal(left, right, &mut equal);
        }
        if equal.contains(&false) {
            self.retain(&equal);
            other.retain(&equal);
        }
    }
}
