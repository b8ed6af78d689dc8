//! The hidden id of every stored row: 128 bits, big-endian, so bytes and numbers sort alike.
//!
//! A base table counts its ids up and never reuses one. A dynamic table derives its ids from its
//! query. Either way an id survives UPDATE, and no two live rows of a table share one.
//!
//! A row that a reload puts in the place of another is its *heir*. It has a new id, of which a dynamic table sees
//! only the part that it shares with its ancestors. No two live rows share that either.

use arrow::array::{Array, FixedSizeBinaryArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field};

/// The name of the id's column. Users' columns cannot take it.
pub const COLUMN: &str = "METADATA$ROW_ID";

pub const DATA_TYPE: DataType = DataType::FixedSizeBinary(16);

/// The first 40 bits of an heir's id. Then come 24 that tell reloads apart, and the 64 of its first ancestor.
const HEIR: u128 = 0xb7_e151_628a;

pub fn is_heir(id: u128) -> bool {
    id >> 88 == HEIR
}

/// The id of a row's first ancestor, which may be its own.
pub fn origin(id: u128) -> u128 {
    if is_heir(id) { id & u128::from(u64::MAX) } else { id }
}

pub fn heir(origin: u64, reload: u64) -> u128 {
    HEIR << 88 | u128::from(reload & 0xff_ffff) << 64 | u128::from(origin)
}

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
