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

/// The upper half of an heir's id. The lower half counts its ancestors, and then has the id of the first.
const HEIR: u128 = 0xb7e1_5162_8aed_2a6a;
const ORIGIN_BITS: u32 = 40;

pub fn is_heir(id: u128) -> bool {
    id >> 64 == HEIR
}

/// The id of a row's first ancestor, which may be its own.
pub fn origin(id: u128) -> u128 {
    if is_heir(id) { id % (1 << ORIGIN_BITS) } else { id }
}

/// What a row leaves to its heir: half of an id that no row of its line has had.
#[derive(Clone, Copy)]
pub struct Legacy(u64);

impl Legacy {
    /// None for an id that is too long, as those of a dynamic table's clone are, or a line that is.
    pub fn of(id: u128) -> Option<Self> {
        let has_room = is_heir(id) || id >> ORIGIN_BITS == 0;
        (id as u64).checked_add(1 << ORIGIN_BITS).filter(|_| has_room).map(Self)
    }

    pub fn heir(self) -> u128 {
        HEIR << 64 | u128::from(self.0)
    }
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
