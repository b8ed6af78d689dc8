//! Versioned tables, their change feeds, and durable catalog records. Knows no SQL.
//!
//! Rows live in immutable *parts*: small ones inline in SQLite, large ones in Parquet files. A
//! table is a list of *versions*, and each names the parts with the rows that it inserted and the
//! old values of the rows that it deleted. A change feed reads only those.
//!
//! Compaction now and then writes down the rows of the newest version as a *base*. A scan starts
//! from the base and applies the net change up to the version that it wants, or undoes it if that
//! version is older. `docs/storage.md` describes the format.
//!
//! Two invariants hold it together:
//!
//! - A part is durable before a commit names it, and a commit is durable before a reader sees it.
//! - The newest state holds an `Arc` of every part that the disk names. So when the last `Arc` of
//!   a part goes, nothing can need it, and it is removed.
//!
//! Writers owe two things in return: they delete only rows that exist, giving their true values,
//! and they insert no id that is live.
//!
//! This crate is internal; programs use `snowmelt`.

mod audit;
mod bounds;
mod cache;
mod commit;
mod compact;
mod database;
mod directory;
mod disk;
mod encoding;
mod group_commit;
mod history;
mod ids;
mod janitor;
mod key_index;
mod mark;
mod net_change;
mod part;
mod pending;
mod read;
mod resolve;
mod slice;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod writer;

use serde::{Deserialize, Serialize};
use snowmelt_types::ColumnType;

pub use audit::Inventory;
pub use bounds::ColumnRange;
pub use commit::{Commit, LogEntry};
pub use disk::closed;
pub use group_commit::Durability;
pub use key_index::{HashKeys, KeyLookup};
pub use pending::Pending;
pub use read::{Projection, RowFilter};
pub use snapshot::{ChangeBatch, ScanRequest, Snapshot, Table};
pub use store::{Store, StoreOptions, joined};
pub use writer::{StagedWrite, TableWriter};

/// Identifies a table for ever, whatever it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableId(pub u64);

/// Identifies a column within its table. The id of a dropped column must not be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

/// A column as it is written or read. Rows written without it read as NULL, and rows written
/// with a narrower type are converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredColumn {
    pub id: ColumnId,
    #[serde(rename = "type")]
    pub column_type: ColumnType,
}
