//! The row ids of a part, in the cheapest form that holds them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, UInt64Array};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{DataType, UInt64Type};
use serde::{Deserialize, Serialize};
use snowmelt_types::row_id;

pub(crate) enum Ids {
    /// Counting up from this one.
    Consecutive(u128),
    Narrow(ScalarBuffer<u64>),
    Wide(Buffer),
}

impl Ids {
    /// Views a column that [`narrowed`] made.
    pub fn new(stored: &dyn Array) -> Self {
        match stored.as_primitive_opt::<UInt64Type>() {
            Some(narrow) => Self::Narrow(narrow.values().clone()),
            None => Self::Wide(stored.as_fixed_size_binary().values().clone()),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> u128 {
        match self {
            Self::Consecutive(first) => first + row as u128,
            Self::Narrow(ids) => ids[row].into(),
            Self::Wide(bytes) => u128::from_be_bytes(bytes.as_chunks().0[row]),
        }
    }
}

/// The stored form of `ids`: 64 bits each if all fit.
pub(crate) fn narrowed(ids: &FixedSizeBinaryArray) -> ArrayRef {
    if row_id::values(ids).all(|id| u64::try_from(id).is_ok()) {
        Arc::new(UInt64Array::from_iter_values(row_id::values(ids).map(|id| id as u64)))
    } else {
        Arc::new(ids.clone())
    }
}

/// What is known of a part's ids without reading them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct IdSummary {
    pub min: u128,
    pub max: u128,
    /// Each id is greater than the one before.
    pub ascending: bool,
}

impl IdSummary {
    /// Summarises a stored column of at least one id.
    pub fn of(stored: &dyn Array) -> Self {
        let ids = Ids::new(stored);
        let first = Self { min: ids.get(0), max: ids.get(0), ascending: true };
        (1..stored.len()).map(|row| ids.get(row)).fold(first, |summary, id| Self {
            min: summary.min.min(id),
            max: summary.max.max(id),
            ascending: summary.ascending && id > summary.max,
        })
    }

    pub fn data_type(&self) -> DataType {
        if u64::try_from(self.max).is_ok() { DataType::UInt64 } else { row_id::DATA_TYPE }
    }
}
