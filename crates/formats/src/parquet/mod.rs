//! Parquet files.

mod columns;
mod nanoseconds;
mod nested;
mod reader;
mod schema;
mod stored;
mod writer;

pub use self::columns::parquet_columns;
pub use self::reader::ParquetReader;
pub use self::stored::{ParquetColumns, nested_as_variants};
pub use self::writer::ParquetWriter;

/// The name of a column that is unloaded without a header.
fn unnamed_column(index: usize) -> String {
    format!("_COL_{index}")
}
