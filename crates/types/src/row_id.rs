//! The hidden id of every stored row: 128 bits, big-endian, so bytes and numbers sort alike.
//!
//! A base table counts its ids up and never reuses one. A dynamic table derives its ids from its
//! query. Either way an id survives UPDATE, and no two live rows of a table share one.

use arrow::array::{Array, FixedSizeBinaryArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field};

/// The name of the id's column. Users' columns cannot take it.
pub const COLUMN: &str = "METADATA$ROW_ID";

pub const DATA_TYPE: DataType = DataType::FixedSizeBinary(16);

pub fn field() -> Field {
    Field::new(COLUMN, DATA_TYPE, true)
}

pub fn array(ids: impl IntoIterator<Item = u128>) -> FixedSizeBinaryArray {
    let bytes: Vec<[u8; 16]> = ids.into_iter().map(u128::to_be_bytes).collect();
    FixedSizeBinaryArray::new(16, Buffer::from_vec(bytes.into_flattened()), None)
}

pub fn values(ids: &FixedSizeBinaryArray) -> impl ExactSizeIterator<Item = u128> + '_ {
    let (ids_bytes, _) = ids.value_data().as_chunks::<16>();
    ids_bytes[..ids.len()].iter().map(|bytes| u128::from_be_bytes(*bytes))
}
