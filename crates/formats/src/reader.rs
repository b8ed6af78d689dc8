//! Reading a file of any type.

use std::io;

use arrow::array::ArrayRef;
use snowmelt_types::{Column, ColumnMatch, ColumnType, Error, ErrorKind, Result};

use crate::convert::Converter;
use crate::csv::CsvReader;
use crate::json::JsonReader;
use crate::ledger::Ledger;
use crate::parquet::ParquetReader;
use crate::{BadRow, Contents, FileFormat, FileType, Summary};

/// A column to fill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub column: Column,
    pub not_null: bool,
}

/// The columns that a file's rows are read into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Columns of a table, of which there is at least one. By position, a row of JSON or Parquet
    /// goes whole into a single VARIANT column. `truncate` is TRUNCATECOLUMNS.
    Columns { targets: Vec<Target>, column_match: ColumnMatch, truncate: bool },
    /// What `$1` to `$n` read. In CSV they are text, and NULL past the end of the record. Otherwise
    /// `$1` is the row as a VARIANT, and the rest are NULL.
    Fields(usize),
    /// An external table's VALUE: the row as a VARIANT. In CSV its keys are `c1`, `c2` and so on.
    Value,
}

impl Shape {
    pub(crate) fn column_match(&self) -> ColumnMatch {
        match self {
            Self::Columns { column_match, .. } => *column_match,
            _ => ColumnMatch::ByPosition,
        }
    }

    pub(crate) fn targets(&self, file_type: FileType) -> Vec<Target> {
        let target = |name, of| Target { column: Column::new(name, of), not_null: false };
        let field_type =
            if file_type == FileType::Csv { ColumnType::TEXT } else { ColumnType::Variant };
        match self {
            Self::Columns { targets, .. } => targets.clone(),
            Self::Fields(count) => {
                (1..=*count).map(|number| target(format!("${number}"), field_type)).collect()
            }
            Self::Value => vec![target("VALUE".into(), ColumnType::Variant)],
        }
    }

    pub(crate) fn converters(&self, format: &FileFormat) -> Result<Vec<Converter>> {
        let truncate = matches!(self, Self::Columns { truncate: true, .. });
        let targets = self.targets(format.file_type()).into_iter();
        targets.map(|target| Converter::new(target, format, truncate)).collect()
    }
}

/// Some rows of a file.
#[derive(Clone, Debug)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    /// METADATA$FILE_ROW_NUMBER, from 1. It counts bad rows, and not a header.
    pub row_numbers: Vec<u64>,
    /// The line on which each row starts. In Parquet, its number.
    pub lines: Vec<u64>,
}

/// The rows of a file. It blocks, yields no empty batch, and ends after its first error.
pub struct FileReader {
    name: String,
    size: u64,
    /// `None` if the file's start was already unreadable.
    reader: Option<Box<dyn FormatReader>>,
    ledger: Ledger,
}

/// The reader of one type of file.
pub trait FormatReader: Send {
    /// Enters the next records in the ledger, and returns columns with a value for each row that
    /// it accepted. What is wrong with the file goes to the ledger, so an error is our own.
    fn read(&mut self, ledger: &mut Ledger) -> Result<Vec<ArrayRef>>;
    fn bytes_read(&self) -> u64;
}

impl FileReader {
    /// `name` is what errors call the file. With `skip_bad_rows`, a bad record or value is counted
    /// in the summary and reading goes on; otherwise it is an error too. A fault that leaves the
    /// rest unreadable is both, either way.
    ///
    /// Opening fails if the format and the shape make no sense together. What is wrong with this
    /// one file is always the iterator's to report.
    pub fn open(
        file: impl Into<Contents>,
        name: &str,
        format: &FileFormat,
        shape: Shape,
        skip_bad_rows: bool,
    ) -> Result<Self> {
        fn boxed(reader: impl FormatReader + 'static) -> Box<dyn FormatReader> {
            Box::new(reader)
        }
        let file = file.into();
        let size = file.size().map_err(|error| in_file(unreadable(error), name))?;
        let mut ledger = Ledger::new(skip_bad_rows);
        let reader = match format.file_type() {
            FileType::Csv => CsvReader::new(file, name, format, &shape, &mut ledger).map(boxed),
            FileType::Json => JsonReader::new(file, name, format, &shape, &mut ledger).map(boxed),
            FileType::Parquet => {
                ParquetReader::new(seekable(file, name)?, format, &shape, &mut ledger).map(boxed)
            }
        };
        let reader = match reader {
            Ok(reader) => Some(reader),
            Err(error) if error.kind() == ErrorKind::Data => {
                ledger.stop(BadRow::at(1, error));
                ledger.settle(Vec::new())?;
                None
            }
            Err(error) => return Err(in_file(error, name)),
        };
        Ok(Self { name: name.into(), size, reader, ledger })
    }

    /// The bytes read so far and the bytes in all, both as they are on disk.
    pub fn progress(&self) -> (u64, u64) {
        let read = self.reader.as_ref().map_or(0, |reader| reader.bytes_read());
        // A pipe has no size, and a file may grow.
        (read, self.size.max(read))
    }

    /// It is complete, warnings included, once the iterator has ended.
    pub fn summary(&self) -> &Summary {
        &self.ledger.summary
    }
}

impl Iterator for FileReader {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let ledger = &mut self.ledger;
        while let Some(reader) = self.reader.as_mut().filter(|_| !ledger.has_ended) {
            match reader.read(ledger).and_then(|columns| ledger.settle(columns)) {
                Ok(Some(batch)) => return Some(Ok(batch)),
                Ok(None) => {}
                Err(error) => (ledger.failure, ledger.has_ended) = (Some(error), true),
            }
        }
        ledger.failure.take().map(|error| Err(in_file(error, &self.name)))
    }
}

pub fn unreadable(error: io::Error) -> Error {
    Error::data(format!("the file cannot be read: {error}."))
}

fn in_file(error: Error, name: &str) -> Error {
    error.context(format_args!("Cannot load '{name}'"))
}

/// A copy that fails is no fault of the file, and must not get it skipped.
pub fn seekable(contents: Contents, name: &str) -> Result<std::fs::File> {
    contents.into_file().map_err(|cause| {
        Error::new(ErrorKind::Storage, format!("Could not keep a copy of '{name}': {cause}."))
    })
}
