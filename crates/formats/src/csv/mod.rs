//! Delimited text.

mod columns;
mod doubts;
pub mod hints;
mod reader;
mod records;
mod sample;
mod scanner;
mod writer;

pub use self::columns::columns;
pub use self::reader::CsvReader;
use self::scanner::Field;
pub use self::writer::CsvWriter;
use crate::FileFormat;

/// Whether a field, which is `raw` in the file, stands for NULL.
#[inline]
fn is_null(format: &FileFormat, field: Field, raw: &[u8]) -> bool {
    // Comparing the first byte spares most short fields a call to `memcmp`.
    let is_spelt =
        |null: &[u8]| null.len() == raw.len() && null.first() == raw.first() && null == raw;
    (raw.is_empty() && !field.is_enclosed && format.csv.empty_field_as_null)
        || format.null_if.iter().any(|null| is_spelt(null.as_bytes()))
}

fn without_line_end(record: &[u8]) -> &[u8] {
    let record = record.strip_suffix(b"\n").unwrap_or(record);
    record.strip_suffix(b"\r").unwrap_or(record)
}
