//! The vocabulary that Snowmelt's crates share: errors, column types, names, row ids, time,
//! interrupts and the sizes of work.
//!
//! This crate is internal; programs use `snowmelt`. But for `Sizes`, whatever here derives `Serialize`,
//! and each type's Arrow form, is part of the stored format: it may grow, but must not change.

mod column;
mod error;
mod interrupt;
mod name;
mod option;
pub mod row_id;
mod size;
mod stack;
mod sync;
mod time;
mod tournament;
mod work_sizes;

pub use column::{Column, ColumnType};
pub use error::{Error, ErrorKind, Position, Result, Trace};
pub use interrupt::{Interrupt, RaiseOnDrop};
pub use name::{Namespace, ObjectName, QualifiedName, nearest, quote_identifier};
pub use option::{ColumnMatch, OptionValue};
pub use size::used_bytes;
pub use stack::{DEEP_STACK_BYTES, with_deep_stack};
pub use sync::sync_directory;
pub use time::Timestamp;
pub use tournament::Tournament;
pub use work_sizes::Sizes;
