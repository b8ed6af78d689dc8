//! Tells which rows two collections have in common, by their hashes.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use snowmelt_types::Result;
use xxhash_rust::xxh3::xxh3_128;

/// How many rows with each hash have been added, and not yet taken.
#[derive(Default)]
pub struct Unmatched(HashMap<[u64; 2], u64>);

/// Two halves need less padding than a `u128`.
fn halves(hash: u128) -> [u64; 2] {
    [(hash >> 64) as u64, hash as u64]
}

impl Unmatched {
    pub fn add(&mut self, rows: &[ArrayRef]) -> Result<()> {
        for hash in row_hashes(rows)? {
            *self.0.entry(halves(hash)).or_default() += 1;
        }
        Ok(())
    }

    /// For each row, whether an equal one was left to take.
    pub fn take(&mut self, rows: &[ArrayRef]) -> Result<BooleanArray> {
        let take = |hash| match self.0.get_mut(&halves(hash)) {
            Some(count @ 1..) => {
                *count -= 1;
                true
            }
            _ => false,
        };
        Ok(row_hashes(rows)?.into_iter().map(take).collect())
    }
}

/// Wide enough that rows with equal hashes can be taken to be equal.
pub fn row_hashes(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(columns)?;
    Ok(rows.iter().map(|row| xxh3_128(row.as_ref())).collect())
}
