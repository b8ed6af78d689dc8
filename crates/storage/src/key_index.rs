//! Finds rows by key, in whatever order they are stored.
//!
//! Each file has an index of its own: its rows' numbers, sorted by the hashes of their keys. A file never
//! changes, so neither does its index, which is built on first use and lives in the cache. Keys need not
//! be unique, and rows whose hashes merely agree are found too.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, UInt64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::UInt64Type;
use foldhash::fast::FixedState;
use snowmelt_types::Result;

use crate::part::{Part, Parts};
use crate::read::Reader;
use crate::slice::Slice;
use crate::{Projection, StoredColumn};

/// An entry has the row's number in these bits, and its key's hash in the others.
const ROW_MASK: u64 = (1 << 24) - 1;

/// Hashes each row of some columns. A store must always be given the same.
pub type HashKeys = fn(&[ArrayRef]) -> Result<Vec<u64>>;

/// Says that a scan wants only the rows with some keys.
#[derive(Clone, Debug)]
pub struct KeyLookup {
    columns: Vec<StoredColumn>,
    hash: HashKeys,
    /// Ascending, and without the bits of a row's number.
    wanted: Arc<[u64]>,
}

impl KeyLookup {
    /// `keys` has an array for each column, of its type.
    pub fn new(columns: Vec<StoredColumn>, hash: HashKeys, keys: &[ArrayRef]) -> Result<Self> {
        let mut wanted = Vec::from_iter(hash(keys)?.into_iter().map(|hash| hash & !ROW_MASK));
        wanted.sort_unstable();
        wanted.dedup();
        Ok(Self { columns, hash, wanted: wanted.into() })
    }

    pub fn count(&self) -> usize {
        self.wanted.len()
    }

    /// Leaves out rows that surely have other keys. Blocks.
    pub(crate) fn narrow(&self, parts: &Parts, slice: &Slice) -> Result<Slice> {
        let part = &slice.part;
        if part.is_inline() || part.description.rows as u64 > ROW_MASK {
            return Ok(slice.clone());
        }
        let index = self.index(parts, part)?;
        let mut found = Vec::new();
        let mut rest = &index[..];
        for wanted in self.wanted.iter() {
            // Doubling keeps each search short when many keys are wanted.
            let mut end = 1;
            while end < rest.len() && rest[end] < *wanted {
                end *= 2;
            }
            rest = &rest[rest[..end.min(rest.len())].partition_point(|entry| entry < wanted)..];
            let rows = rest.iter().take_while(|entry| *entry & !ROW_MASK == *wanted);
            found.extend(
                rows.map(|entry| (entry & ROW_MASK) as usize).filter(|row| slice.has(*row)),
            );
        }
        let start = found.iter().min().map_or(0, |first| *first);
        let end = found.iter().max().map_or(0, |last| last + 1);
        let mut mask = BooleanBufferBuilder::new(end - start);
        mask.append_n(end - start, false);
        found.iter().for_each(|row| mask.set_bit(row - start, true));
        Ok(Slice::new(part.clone(), start..end, Some(mask.finish())))
    }

    fn index(&self, parts: &Parts, part: &Arc<Part>) -> Result<ScalarBuffer<u64>> {
        // Its first value says which columns it is of, since a table's key can be replaced.
        let signature = FixedState::default().hash_one(&self.columns);
        let slot = (part.id, part.description.key_slot());
        let cached =
            parts.cache.get(slot).map(|it| it.as_primitive::<UInt64Type>().values().clone());
        let index = match cached.filter(|index| index[0] == signature) {
            Some(index) => index,
            None => {
                let projection = Projection { columns: self.columns.clone(), row_id: false };
                let keys =
                    Reader::passing(projection).gather(parts, &[Slice::whole(part.clone())])?;
                let hashes = (self.hash)(keys.columns())?.into_iter().zip(0..);
                let entries = hashes.map(|(hash, row)| hash & !ROW_MASK | row);
                let mut index = Vec::from_iter([signature].into_iter().chain(entries));
                index[1..].sort_unstable();
                let index = ScalarBuffer::from(index);
                parts.cache.insert(slot, Arc::new(UInt64Array::new(index.clone(), None)));
                index
            }
        };
        Ok(index.slice(1, index.len() - 1))
    }
}
