//! Reads CSV and Parquet files into typed columns, for COPY INTO.
//!
//! This crate is internal; programs use `snowmelt`. A reader cuts its file into bounded batches,
//! and converts each column as a cast would. Every row arrives exactly as the format says, or
//! reading ends in an error that names the file and the place: nothing is skipped or guessed.

mod convert;
mod csv;
mod format;
mod matching;
mod parquet;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use arrow::array::ArrayRef;
use snowmelt_types::{Column, Error, ErrorKind, Result};
pub use snowmelt_types::{ColumnMatch, OptionValue};

use crate::csv::CsvReader;
pub use crate::format::FileFormat;
use crate::format::Kind;
use crate::parquet::ParquetReader;

/// A batch ends at this many rows, or at about this many bytes of the file's text or data.
const BATCH_ROWS: usize = 32 << 10;
const BATCH_BYTES: usize = 8 << 20;

/// A column to fill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub column: Column,
    pub not_null: bool,
}

/// The rows of a file, as batches with an array for each target. It blocks, yields no empty
/// batch, and ends after its first error.
pub struct FileReader {
    path: PathBuf,
    size: u64,
    batches: Box<dyn Batches>,
    has_ended: bool,
}

/// The reader of one format. Its errors leave out the file's name.
trait Batches: Send {
    fn next_batch(&mut self) -> Result<Option<Vec<ArrayRef>>>;
    fn bytes_read(&self) -> u64;
}

impl FileReader {
    /// Opens the file, and matches its fields with the targets, of which there is at least one.
    pub fn open(
        path: &Path,
        format: &FileFormat,
        column_match: ColumnMatch,
        targets: Vec<Target>,
    ) -> Result<Self> {
        let open = || {
            let (file, size) = open_file(path)?;
            let batches: Box<dyn Batches> = match &format.0 {
                Kind::Csv(csv) => Box::new(CsvReader::new(file, csv, column_match, targets)?),
                Kind::Parquet => Box::new(ParquetReader::new(file, size, column_match, targets)?),
            };
            Ok(Self { path: path.into(), size, batches, has_ended: false })
        };
        open().map_err(|error| in_file(error, path))
    }

    /// The bytes read so far and the bytes in all, both as they are on disk.
    pub fn progress(&self) -> (u64, u64) {
        let read = self.batches.bytes_read();
        // A pipe has no size, and a file may grow.
        (read, self.size.max(read))
    }
}

impl Iterator for FileReader {
    type Item = Result<Vec<ArrayRef>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let batch = self.batches.next_batch().map_err(|e| in_file(e, &self.path)).transpose();
        self.has_ended = !matches!(batch, Some(Ok(_)));
        batch
    }
}

fn open_file(path: &Path) -> Result<(File, u64)> {
    if path.is_dir() {
        return Err(Error::invalid("it is a directory.").with_hint("Load one file at a time."));
    }
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(ErrorKind::NotFound, "the file does not exist."),
        _ => unreadable(error),
    })?;
    let size = file.metadata().map_err(unreadable)?.len();
    Ok((file, size))
}

fn unreadable(error: io::Error) -> Error {
    Error::data(format!("the file cannot be read: {error}."))
}

fn in_file(error: Error, path: &Path) -> Error {
    error.context(format_args!("Cannot load '{}'", path.display()))
}
