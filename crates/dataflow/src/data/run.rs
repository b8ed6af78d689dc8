use std::iter;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_types::Result;

use super::consolidate::consolidate;
use super::layout::key_hash;
use super::summary::Summaries;
use super::{Chunk, Gauge, Hit, Layout, Page, RowRef};

/// Distinct rows in a layout's order, cut into chunks. Cloning is cheap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Arc<Chunk>>", into = "Vec<Arc<Chunk>>")]
pub struct Run {
    /// Random. A checkpoint keeps it, so runs with one id have the same rows.
    id: u64,
    pages: Arc<[Page]>,
    /// Each chunk's last key hash, side by side for quick searching.
    last_keys: Arc<[u64]>,
    /// How many rows come before each chunk, and last how many there are.
    starts: Arc<[usize]>,
    summaries: Arc<Summaries>,
    len: usize,
    bytes: usize,
    may_retract: bool,
}

impl From<Vec<Arc<Chunk>>> for Run {
    fn from(chunks: Vec<Arc<Chunk>>) -> Self {
        Self::new(chunks)
    }
}

impl From<Run> for Vec<Arc<Chunk>> {
    fn from(run: Run) -> Self {
        run.into_chunks().collect()
    }
}

impl Run {
    pub fn new(chunks: Vec<Arc<Chunk>>) -> Self {
        let last_keys = chunks.iter().map(|chunk| chunk.last_key).collect();
        let bytes = chunks.iter().map(|chunk| chunk.rows.bytes()).sum();
        let may_retract =
            chunks.iter().any(|chunk| chunk.rows.diffs[0].constant().is_none_or(|it| it < 0));
        Self::of_pages(chunks.into_iter().map(Page::new).collect(), last_keys, bytes, may_retract)
    }

    pub fn of_pages(
        pages: Vec<Page>,
        last_keys: Vec<u64>,
        bytes: usize,
        may_retract: bool,
    ) -> Self {
        let mut len = 0;
        let starts = pages.iter().map(Page::len).chain([0]).map(|rows| {
            len += rows;
            len - rows
        });
        let starts = starts.collect();
        let summaries = Arc::default();
        Self {
            id: rand::random(),
            pages: pages.into(),
            last_keys: last_keys.into(),
            starts,
            summaries,
            len,
            bytes,
            may_retract,
        }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn with_id(self, id: u64) -> Self {
        Self { id, ..self }
    }

    /// A run with the first `rows`, and few of the others.
    pub fn truncated(&self, rows: usize, layout: &Layout, gauge: &Gauge) -> Result<Self> {
        if rows == self.len {
            return Ok(self.clone());
        }
        let (last, kept) = self.locate(rows);
        let mut pages = self.pages[..last].to_vec();
        let mut last_keys = self.last_keys[..last].to_vec();
        let chunk = self.pages[last].chunk();
        // A chunk is copied only once half of it can go, which bounds the copying.
        if kept > chunk.len() / 2 {
            if last + 1 == self.pages.len() {
                return Ok(self.clone());
            }
            pages.push(self.pages[last].clone());
            last_keys.push(self.last_keys[last]);
        } else {
            for chunk in consolidate(&[(&chunk.rows, 0..kept)], layout, gauge, false)? {
                last_keys.push(chunk.last_key);
                pages.push(Page::new(chunk));
            }
        }
        let bytes = self.bytes / self.len * pages.iter().map(Page::len).sum::<usize>();
        Ok(Self::of_pages(pages, last_keys, bytes, self.may_retract))
    }

    pub(super) fn summaries(&self) -> &Summaries {
        &self.summaries
    }

    pub(super) fn rows_before(&self, chunk: usize) -> usize {
        self.starts.get(chunk).copied().unwrap_or(0)
    }

    /// The chunk of the row with this number, and its place there.
    fn locate(&self, number: usize) -> (usize, usize) {
        let chunk = self.starts.partition_point(|start| *start <= number) - 1;
        (chunk, number - self.starts[chunk])
    }

    /// Rows are numbered from 0 over the whole run.
    pub fn row(&self, number: usize) -> RowRef<'_> {
        let (chunk, row) = self.locate(number);
        RowRef { chunk: self.pages[chunk].chunk(), row }
    }

    /// The rows with these numbers, chunk by chunk.
    pub fn slices(
        &self,
        mut rows: Range<usize>,
    ) -> impl Iterator<Item = (&Arc<Chunk>, Range<usize>)> {
        iter::from_fn(move || {
            let RowRef { chunk, row } = (!rows.is_empty()).then(|| self.row(rows.start))?;
            let count = rows.len().min(chunk.len() - row);
            rows.start += count;
            Some((chunk, row..row + count))
        })
    }

    /// The rows with these numbers, each after its own.
    pub(super) fn rows(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, RowRef<'_>)> {
        let slices = self.slices(rows.clone());
        rows.zip(slices.flat_map(|(chunk, rows)| rows.map(move |row| RowRef { chunk, row })))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// With its index, of about a byte for each row.
    pub fn held_bytes(&self) -> usize {
        self.bytes + self.len
    }

    /// False if it surely has no negative weight.
    pub fn may_retract(&self) -> bool {
        self.may_retract
    }

    pub fn pages(&self) -> &[Page] {
        &self.pages
    }

    pub fn last_keys(&self) -> &[u64] {
        &self.last_keys
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Arc<Chunk>> {
        (0..self.pages.len()).map(move |index| Arc::clone(self.pages[index].chunk()))
    }

    /// The first chunk that reaches as far as this key hash.
    pub(super) fn chunk_for(&self, key: u64) -> usize {
        self.last_keys.partition_point(|last| *last < key)
    }

    /// For each chunk that overlaps `probe`, the rows whose key hashes agree.
    pub fn search(self, probe: Arc<Chunk>) -> impl Iterator<Item = (Arc<Chunk>, Vec<Hit>)> {
        let mut next_chunk = 0;
        let mut from = 0;
        iter::from_fn(move || {
            let prefixes = &probe.rows.prefixes[from..];
            next_chunk = next_chunk.max(self.chunk_for(key_hash(*prefixes.first()?)));
            let chunk = self.pages.get(next_chunk)?.chunk();
            next_chunk += 1;
            let within = prefixes.partition_point(|prefix| key_hash(*prefix) <= chunk.last_key);
            let hits = chunk.find(&probe, from..from + within);
            // The chunk's last key may go on in the next chunk.
            from += prefixes[..within].partition_point(|prefix| key_hash(*prefix) < chunk.last_key);
            Some((Arc::clone(chunk), hits))
        })
    }
}
