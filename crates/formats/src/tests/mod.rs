//! Files are written to disk and read through the public interface.

mod csv;
mod csv_errors;
mod options;
mod parquet;

use arrow::array::{Array, ArrayRef};
use snowmelt_functions::to_text;
use snowmelt_types::{Column, ColumnType, Error, Result};
use tempfile::TempDir;

use crate::{ColumnMatch, FileFormat, FileReader, OptionValue, Target};

type Options<'a> = &'a [(&'a str, &'a str)];

const QUOTED: (&str, &str) = ("FIELD_OPTIONALLY_ENCLOSED_BY", "\"");
const TEXT: ColumnType = ColumnType::TEXT;
const INT: ColumnType = ColumnType::Int;

fn format(options: Options) -> Result<FileFormat> {
    let option =
        |(name, value): &(&str, &str)| (name.to_string(), OptionValue::Text(value.to_string()));
    FileFormat::from_options(&options.iter().map(option).collect::<Vec<_>>())
}

/// One COPY INTO, whose columns are called A, B, C and so on.
struct Load {
    format: FileFormat,
    column_match: ColumnMatch,
    targets: Vec<Target>,
}

impl Load {
    fn new(options: Options, types: &[ColumnType]) -> Self {
        let target = |(column_type, name): (&ColumnType, char)| Target {
            column: Column::new(name, *column_type),
            not_null: false,
        };
        let targets = types.iter().zip('A'..).map(target).collect();
        Self { format: format(options).unwrap(), column_match: ColumnMatch::ByPosition, targets }
    }

    fn matching(self, column_match: ColumnMatch) -> Self {
        Self { column_match, ..self }
    }

    fn not_null(mut self, target: usize) -> Self {
        self.targets[target].not_null = true;
        self
    }

    fn open(&self, contents: &[u8]) -> Result<(FileReader, TempDir)> {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("the file");
        std::fs::write(&path, contents).unwrap();
        let reader = FileReader::open(&path, &self.format, self.column_match, self.targets.clone());
        Ok((reader?, directory))
    }

    fn batches(&self, contents: &[u8]) -> Result<Vec<Vec<ArrayRef>>> {
        let (mut reader, _directory) = self.open(contents)?;
        let batches = reader.by_ref().collect::<Result<Vec<_>>>();
        assert!(reader.next().is_none(), "a reader ends after its first error");
        for batch in batches.iter().flatten() {
            assert!(!batch[0].is_empty());
            let types = self.targets.iter().map(|target| target.column.column_type.arrow());
            assert!(types.eq(batch.iter().map(|array| array.data_type().clone())));
        }
        batches
    }

    /// Each row's values with `|` between them, and `∅` for NULL.
    #[track_caller]
    fn rows(&self, contents: impl AsRef<[u8]>) -> Vec<String> {
        let mut rows = Vec::new();
        for batch in self.batches(contents.as_ref()).unwrap() {
            let columns: Vec<_> = batch.iter().map(|array| to_text(array).unwrap()).collect();
            rows.extend((0..batch[0].len()).map(|row| {
                let cells = columns.iter().map(|c| if c.is_null(row) { "∅" } else { c.value(row) });
                cells.collect::<Vec<_>>().join("|")
            }));
        }
        rows
    }

    /// Loading must fail, with an error that names the file and has each of `parts`.
    #[track_caller]
    fn fails(&self, contents: impl AsRef<[u8]>, parts: &[&str]) -> Error {
        let Err(error) = self.batches(contents.as_ref()) else { panic!("no error with {parts:?}") };
        for part in parts.iter().chain(&["Cannot load '", "the file': "]) {
            assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
        }
        error
    }
}
