//! Reads the rows of a staged file on a thread of its own, a little ahead of whoever takes them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use snowmelt_catalog::{FILENAME, ROW_NUMBER};
use snowmelt_database::{output, read};
use snowmelt_formats::{
    BadRow, Batch, Contents, FieldConverter, FileFormat, FileReader, FileType, LostDigits, Shape,
    Summary, Target,
};
use snowmelt_sql::bind::RowValues;
use snowmelt_storage::joined;
use snowmelt_types::{Column, ColumnType, Error, ErrorKind, Result, Timestamp, quote_identifier};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::file::StagedFile;
use crate::time_inputs::TimeInput;

const BATCHES_AHEAD: usize = 2;
const BAD_ROWS_KEPT: usize = 1000;

/// The columns that say where a row is from.
fn metadata_columns() -> [Column; 5] {
    [
        Column::new(FILENAME, ColumnType::TEXT),
        Column::new(ROW_NUMBER, ColumnType::Int),
        Column::new("METADATA$FILE_CONTENT_KEY", ColumnType::TEXT),
        Column::new("METADATA$FILE_LAST_MODIFIED", ColumnType::TIMESTAMP_NTZ),
        Column::new("METADATA$START_SCAN_TIME", ColumnType::TIMESTAMP_LTZ),
    ]
}

/// The columns of a shape, and then those of metadata.
pub fn columns_of(shape: &Shape, format: &FileFormat) -> Vec<Column> {
    let is_text = format.file_type() == FileType::Csv;
    let field = |n| {
        Column::new(format!("${n}"), if is_text { ColumnType::TEXT } else { ColumnType::Variant })
    };
    let own = match shape {
        Shape::Columns { targets, .. } => targets.iter().map(|it| it.column.clone()).collect(),
        Shape::Fields(count) => (1..=*count).map(field).collect(),
        Shape::Value => vec![Column::new("VALUE", ColumnType::Variant)],
    };
    own.into_iter().chain(metadata_columns()).collect()
}

/// How to turn files into rows.
pub struct FileScan {
    pub format: FileFormat,
    pub shape: Shape,
    pub finish: Finish,
    pub skips_bad_rows: bool,
    pub started: Timestamp,
}

pub enum Finish {
    AsRead,
    WithMetadata,
    /// A value for each target, from the columns with their metadata.
    Computed {
        values: RowValues,
        targets: Vec<Target>,
        truncates: bool,
        time_inputs: Vec<TimeInput>,
    },
}

pub struct Rows {
    pub columns: Vec<ArrayRef>,
    pub bytes_read: u64,
}

/// How the reading of a file ended.
pub struct Ending {
    pub summary: Summary,
    /// Why it stopped early. It names the file.
    pub failure: Option<Error>,
}

pub struct Reading {
    batches: mpsc::Receiver<Rows>,
    thread: JoinHandle<Result<Ending>>,
}

impl Reading {
    pub fn start(recipe: &Arc<FileScan>, file: &StagedFile, checksum: &str) -> Self {
        let recipe = recipe.clone();
        let file = file.clone();
        let checksum = checksum.to_owned();
        let (sender, batches) = mpsc::channel(BATCHES_AHEAD);
        // Sending fails once the statement has failed or been cancelled.
        let send = move |rows| sender.blocking_send(rows).is_ok();
        Self {
            batches,
            thread: spawn_blocking(move || {
                file.read(|contents| recipe.read(&file, contents, &checksum, send))
            }),
        }
    }

    pub async fn next(&mut self) -> Option<Rows> {
        self.batches.recv().await
    }

    /// An error is one that no other file would be spared.
    pub async fn end(self) -> Result<Ending> {
        drop(self.batches);
        joined(self.thread).await
    }
}

impl FileScan {
    fn read(
        &self,
        file: &StagedFile,
        contents: Contents,
        checksum: &str,
        send: impl Fn(Rows) -> bool,
    ) -> Result<Ending> {
        let format = &self.format;
        let shape = self.shape.clone();
        let mut reader =
            FileReader::open(contents, &file.name, format, shape, self.skips_bad_rows)?;
        let mut own = Summary::default();
        let mut failure = None;
        let mut converters = self.converters()?;
        let mut lost_digits = self.lost_digits();
        'file: while let Some(batch) = reader.next() {
            let batch = match batch {
                Err(error) if error.kind() != ErrorKind::Data => return Err(error),
                Err(error) => {
                    failure = Some(error);
                    break;
                }
                Ok(batch) => batch,
            };
            let pieces =
                self.finished(batch, file, checksum, &mut converters, &mut lost_digits, &mut own)?;
            if let Some(bad) = own.bad_rows.first().filter(|_| !self.skips_bad_rows) {
                failure =
                    Some(bad.error.clone().context(format_args!("Cannot load '{}'", file.name)));
                break;
            }
            for columns in pieces {
                if !send(Rows { columns, bytes_read: reader.progress().0 }) {
                    break 'file;
                }
            }
        }
        let mut summary = reader.summary().clone();
        summary.errors_seen += own.errors_seen;
        summary.bad_rows.append(&mut own.bad_rows);
        summary.warnings.extend(converters.iter().flatten().flat_map(FieldConverter::warnings));
        summary.warnings.extend(lost_digits.iter().filter_map(LostDigits::warning));
        summary.bad_rows.sort_by_key(|bad| bad.line);
        if !file.is_unchanged() {
            let problem = format!("Cannot load '{}': it changed while it was read.", file.name);
            failure = Some(Error::data(problem).with_hint("Load it again once it is complete."));
        }
        Ok(Ending { summary, failure })
    }

    /// For each computed value, if it is to be read as a field.
    fn converters(&self) -> Result<Vec<Option<FieldConverter>>> {
        let Finish::Computed { values, targets, truncates, .. } = &self.finish else {
            return Ok(Vec::new());
        };
        let converter = |((_, is_field), target): (&(_, bool), &Target)| {
            is_field
                .then(|| FieldConverter::new(target.clone(), &self.format, *truncates))
                .transpose()
        };
        values.values.iter().zip(targets).map(converter).collect()
    }

    /// One for each of the `time_inputs`.
    fn lost_digits(&self) -> Vec<LostDigits> {
        let Finish::Computed { time_inputs, .. } = &self.finish else { return Vec::new() };
        let watch = |input: &TimeInput| LostDigits::new(&input.target, self.format.file_type());
        time_inputs.iter().map(watch).collect()
    }

    fn finished(
        &self,
        Batch { mut columns, row_numbers, lines }: Batch,
        file: &StagedFile,
        checksum: &str,
        converters: &mut [Option<FieldConverter>],
        lost_digits: &mut [LostDigits],
        errors: &mut Summary,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        if let Finish::AsRead = self.finish {
            return Ok(vec![columns]);
        }
        let count = lines.len();
        let text = |text: &str| Arc::new(StringArray::new_repeated(text, count)) as ArrayRef;
        let time = |at: Timestamp, of: ColumnType| -> ArrayRef {
            Arc::new(TimestampMicrosecondArray::from_value(at.0, count).with_data_type(of.arrow()))
        };
        columns.extend([
            text(&file.name_in_bucket),
            Arc::new(Int64Array::from_iter_values(row_numbers.into_iter().map(u64::cast_signed))),
            text(checksum),
            time(file.modified, ColumnType::TIMESTAMP_NTZ),
            time(self.started, ColumnType::TIMESTAMP_LTZ),
        ]);
        let Finish::Computed { values, targets, time_inputs, .. } = &self.finish else {
            return Ok(vec![columns]);
        };
        let batch = output::with_schema(&values.schema, columns, count)?;
        for (input, lost_digits) in time_inputs.iter().zip(lost_digits) {
            // A field that fails is reported with the value that it is part of.
            if let Ok(fields) = read::evaluate(std::slice::from_ref(&input.field), &batch) {
                lost_digits.observe(&fields[0], &lines);
            }
        }
        let mut computing = Computing { converters, recipe: self, values, targets, batch, lines };
        let mut pieces = Vec::new();
        computing.isolate(0..count, &mut pieces, errors).map(|()| pieces)
    }
}

struct Computing<'a> {
    recipe: &'a FileScan,
    values: &'a RowValues,
    targets: &'a [Target],
    converters: &'a mut [Option<FieldConverter>],
    batch: RecordBatch,
    lines: Vec<u64>,
}

impl<'a> Computing<'a> {
    /// Each value before and after its conversion. An error comes with the column that it is for.
    fn compute(
        &self,
        rows: &Range<usize>,
    ) -> Result<Vec<(ArrayRef, ArrayRef)>, (Error, &'a Target)> {
        let batch = self.batch.slice(rows.start, rows.len());
        let column = |at: usize| {
            let value =
                read::evaluate(std::slice::from_ref(&self.values.values[at].0), &batch)?.remove(0);
            match &self.converters[at] {
                Some(converter) => converter.convert(&value).map(|converted| (value, converted)),
                None if self.targets[at].not_null && value.logical_null_count() > 0 => {
                    Err(Error::data("NULL in a NOT NULL column.").with_code("100072", "22000"))
                }
                None => Ok((value.clone(), value)),
            }
        };
        self.targets
            .iter()
            .enumerate()
            .map(|(at, it)| column(at).map_err(|error| (error, it)))
            .collect()
    }

    /// An expression fails a whole batch, so halve it until the failing rows stand alone.
    fn isolate(
        &mut self,
        rows: Range<usize>,
        pieces: &mut Vec<Vec<ArrayRef>>,
        errors: &mut Summary,
    ) -> Result<()> {
        if errors.errors_seen > 0 && !self.recipe.skips_bad_rows {
            return Ok(());
        }
        match self.compute(&rows) {
            Ok(computed) => {
                let (fields, columns): (Vec<_>, _) = computed.into_iter().unzip();
                for (converter, values) in self.converters.iter_mut().zip(&fields) {
                    converter
                        .iter_mut()
                        .for_each(|it| it.observe(values, &self.lines[rows.clone()]));
                }
                pieces.push(columns);
            }
            Err((error, _)) if error.kind() != ErrorKind::Data => return Err(error),
            Err((error, Target { column, .. })) if rows.len() == 1 => {
                let line = self.lines[rows.start];
                let name = quote_identifier(&column.name);
                let error =
                    self.hinted(error, line).context(format_args!("line {line}, column {name}"));
                let bad =
                    BadRow { error, line, character: None, column: Some(column.name.clone()) };
                errors.errors_seen += 1;
                errors.bad_rows.extend((errors.bad_rows.len() < BAD_ROWS_KEPT).then_some(bad));
            }
            Err(_) => {
                let middle = rows.start.midpoint(rows.end);
                self.isolate(rows.start..middle, pieces, errors)?;
                self.isolate(middle..rows.end, pieces, errors)?;
            }
        }
        Ok(())
    }

    fn hinted(&self, error: Error, line: u64) -> Error {
        if (line, self.recipe.format.file_type()) != (1, FileType::Csv) {
            return error;
        }
        let hint =
            format!("If it is a header, set SKIP_HEADER = 1. {}", error.hint().unwrap_or_default());
        error.with_hint(hint.trim_end())
    }
}
