use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray};
use arrow::datatypes::DataType;
use snowmelt_types::{Error, Result, row_id};

use crate::data::{Chunk, Rows, Run};

/// A result's net change. A row id is deleted at most once and inserted at most once; both at once
/// is an update, whose halves may come in neighbouring parts, in either order. Cloning copies no
/// rows.
#[derive(Clone)]
pub struct Changes {
    chunks: VecDeque<Arc<Chunk>>,
    types: Vec<DataType>,
    /// The last id deleted and the last inserted. Rows of one id are adjacent.
    last_ids: [Option<u128>; 2],
}

/// A bounded part of a change.
pub struct Change {
    pub deleted: IdentifiedRows,
    pub inserted: IdentifiedRows,
}

pub struct IdentifiedRows {
    pub ids: FixedSizeBinaryArray,
    pub columns: Vec<ArrayRef>,
}

impl Changes {
    pub(crate) fn new(runs: Vec<Run>, types: &[DataType]) -> Self {
        let chunks = runs.into_iter().flat_map(Run::into_chunks).collect();
        Self { chunks, types: types.to_vec(), last_ids: [None; 2] }
    }

    fn split(&mut self, chunk: &Chunk) -> Result<Change> {
        let rows = chunk.to_rows(&self.types)?;
        for (row, id) in row_id::values(rows.columns[0].as_fixed_size_binary()).enumerate() {
            let weight = chunk.weight(row);
            if weight.abs() != 1 || self.last_ids[usize::from(weight > 0)].replace(id) == Some(id) {
                return Err(Error::internal("two rows of a dynamic table have one row id"));
            }
        }
        let with_weight = |weight: i128| {
            let mask: Vec<_> = (0..rows.len).map(|row| chunk.weight(row) == weight).collect();
            let Rows { mut columns, .. } = rows.clone().filter(&BooleanArray::from(mask))?;
            let ids = columns.remove(0).as_fixed_size_binary().clone();
            Ok::<_, Error>(IdentifiedRows { ids, columns })
        };
        Ok(Change { deleted: with_weight(-1)?, inserted: with_weight(1)? })
    }
}

impl Iterator for Changes {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = self.chunks.pop_front()?;
        Some(self.split(&chunk))
    }
}
