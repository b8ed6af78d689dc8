//! Weighted rows, in motion and at rest.
//!
//! Edges carry [`Rows`]: Arrow columns and their weights. Arrangements keep [`Run`]s: bounded
//! [`Chunk`]s of packed columns, in the order of a [`Layout`]. Within a run no two rows are equal,
//! and none has all its weights zero. Nothing here knows of time or of timely.

mod cancel;
mod chunk;
mod condense;
mod consolidate;
mod convert;
mod cursor;
mod diff;
mod encoding;
mod gauge;
mod group;
mod layout;
mod merge;
mod narrow;
mod packed;
mod page;
mod partition;
mod rows;
mod run;
mod slab;
mod spill;
mod summary;
mod ties;
mod travel;

pub use cancel::cancel;
pub use chunk::{Chunk, Hit, Picker};
pub use consolidate::sort;
pub use cursor::{Bookmark, Cursor, Entry, RowRef, Update};
pub use diff::{DiffColumn, overflow};
pub use encoding::{decode, encode};
pub use gauge::{Charge, Gauge, IndexGauges, Share};
pub use group::Group;
pub use layout::{Layout, Placement, digests};
pub use merge::Merge;
pub use page::Page;
pub use partition::{Buckets, PartitionedRows, Sorting};
pub use rows::Rows;
pub use run::Run;
pub use spill::Spill;
pub use summary::Merit;

/// Whether a run of this many rows is worth the time that narrowing its columns takes.
fn is_worth_narrowing(rows: usize) -> bool {
    rows >= 2 * crate::sizes().step_rows
}

/// How many rows to handle at once, of so many that take these bytes.
pub fn batch_size(bytes: usize, rows: usize) -> usize {
    const BYTES: usize = 2 << 20;
    (BYTES / (bytes / rows.max(1)).max(1)).clamp(1, crate::sizes().chunk_rows)
}
