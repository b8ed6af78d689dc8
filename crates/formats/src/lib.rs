//! Reads CSV, JSON and Parquet files into typed columns, and writes them.
//!
//! This crate is internal; programs use `snowmelt`. A reader cuts its file into bounded batches,
//! and converts each column as a cast would. Every row arrives exactly as the format says, or is
//! reported with its place. A guess at what a file's author meant goes only into a hint or a
//! warning. A writer refuses a value that its format could not read back.

mod contents;
mod convert;
mod csv;
mod format;
mod infer;
mod json;
mod ledger;
mod matching;
mod parquet;
mod reader;
mod spelling;
mod text;
mod writer;

pub use snowmelt_types::{ColumnMatch, OptionValue};

pub use crate::contents::Contents;
pub use crate::convert::FieldConverter;
pub use crate::convert::lost_digits::LostDigits;
pub use crate::format::{FileFormat, FileType, Property};
pub use crate::infer::{FileColumn, file_columns};
pub use crate::ledger::{BadRow, Summary};
pub use crate::parquet::{ParquetColumns, nested_as_variants};
pub use crate::reader::{Batch, FileReader, Shape, Target};
pub use crate::writer::{FileWriter, Written};

/// A batch ends at this many rows, or at about this many bytes of the file's text or data.
const BATCH_ROWS: usize = 32 << 10;
const BATCH_BYTES: usize = 8 << 20;
/// The longest CSV record or JSON value.
const MAX_RECORD_BYTES: usize = 32 << 20;
