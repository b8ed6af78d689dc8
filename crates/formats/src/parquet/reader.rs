//! Reads whole rows, or only the columns that are matched.

use std::fmt::Display;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::ParquetMetaData;
use snowmelt_types::{ColumnMatch, ColumnType, Error, Result};

use super::nested::{self, NOT_TEXT};
use super::{nanoseconds, schema, unnamed_column};
use crate::convert::lost_digits::{KEPT_DIGITS, dropped_digits, precision};
use crate::convert::{Converter, as_text, excerpt};
use crate::ledger::Ledger;
use crate::matching::IGNORE_CASE;
use crate::reader::{FormatReader, unreadable};
use crate::{BATCH_BYTES, BATCH_ROWS, BadRow, FileFormat, FileType, Shape, Target, matching};

pub struct ParquetReader {
    format: FileFormat,
    batches: ParquetRecordBatchReader,
    converters: Vec<Converter>,
    /// For each converter, what fills it. A column is known by its place among those that are read.
    origins: Vec<Origin>,
    /// The columns, among those that are read, that are still searched for nanoseconds.
    watched: Vec<usize>,
    size: u64,
    rows: u64,
    rows_read: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Column(usize),
    Row,
    Nothing,
}

impl Origin {
    fn reads(self, column: usize) -> bool {
        self == Self::Row || self == Self::Column(column)
    }
}

impl ParquetReader {
    pub fn new(
        file: File,
        format: &FileFormat,
        shape: &Shape,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let size = file.metadata().map_err(unreadable)?.len();
        let metadata = guarded(|| schema::load_metadata(&file))?;
        let fields = metadata.schema().fields();
        let mut origins = origins(fields, shape, ledger)?;
        let is_read = |&field: &usize| origins.iter().any(|origin| origin.reads(field));
        let read: Vec<_> = (0..fields.len()).filter(is_read).collect();
        for origin in &mut origins {
            if let Origin::Column(field) = origin {
                *field = read.partition_point(|other| other < field);
            }
        }
        let converters = shape.converters(format)?;
        let is_watched = |&column: &usize| {
            let mut uses = origins.iter().zip(&converters);
            uses.any(|(origin, to)| origin.reads(column) && wants_nanoseconds(to.column_type()))
        };
        let watched = Vec::from_iter((0..read.len()).filter(is_watched));
        for &column in &watched {
            if guarded(|| nanoseconds::in_int96(&file, metadata.metadata(), read[column]))? {
                warn_of_nanoseconds(&fields[read[column]], ledger);
            }
        }
        let rows = metadata.metadata().file_metadata().num_rows().unsigned_abs();
        let batch_rows = batch_rows(metadata.metadata());
        let batches = guarded(|| {
            let projection = ProjectionMask::roots(metadata.parquet_schema(), read);
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
            builder.with_projection(projection).with_batch_size(batch_rows).build()
        })?;
        let format = format.clone();
        Ok(Self { format, batches, converters, origins, watched, size, rows, rows_read: 0 })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = guarded(|| self.batches.next().transpose())?;
        if batch.is_none() && self.rows_read != self.rows {
            return Err(damaged(format_args!("it has {} of {} rows", self.rows_read, self.rows)));
        }
        Ok(batch)
    }
}

impl FormatReader for ParquetReader {
    fn read(&mut self, ledger: &mut Ledger) -> Result<Vec<ArrayRef>> {
        let batch = self.next_batch().map_err(|e| ledger.stop(BadRow::at(self.rows_read + 1, e)));
        let Ok(Some(batch)) = batch else {
            ledger.has_ended = true;
            self.converters.iter().for_each(|converter| converter.report(ledger));
            return Ok(Vec::new());
        };
        for _ in 0..batch.num_rows() {
            self.rows_read += 1;
            ledger.accept(self.rows_read);
        }
        let has_nanoseconds = |column: &mut usize| nanoseconds::in_array(batch.column(*column));
        for column in self.watched.extract_if(.., has_nanoseconds) {
            warn_of_nanoseconds(batch.schema_ref().field(column), ledger);
        }
        let convert = |(converter, origin): (&mut Converter, &Origin)| {
            let name = converter.target.column.name.clone();
            let target = converter.column_type();
            let array = match *origin {
                Origin::Column(column) => batch.column(column).clone(),
                Origin::Row => Arc::new(StructArray::from(batch.clone())),
                Origin::Nothing => new_null_array(&DataType::Null, batch.num_rows()),
            };
            let prepare = |part: &ArrayRef| prepare(part, *origin, &batch, target, &self.format);
            let blame = |row, number, error: Error| {
                let options = FormatOptions::new().with_display_error(false);
                let value = ArrayFormatter::try_new(&array, &options)
                    .and_then(|values| values.value(row).try_to_string())
                    .unwrap_or_default();
                let place = match value.is_empty() {
                    true => format!("row {number}, column {name}"),
                    false => {
                        format!("row {number}, column {name}, value {}", excerpt(value.as_bytes()))
                    }
                };
                BadRow::at(number, error.context(place))
            };
            converter.convert(&array, prepare, ledger, blame)
        };
        self.converters.iter_mut().zip(&self.origins).map(convert).collect()
    }

    /// Columns are read side by side, so this is the share of the rows.
    fn bytes_read(&self) -> u64 {
        if self.rows_read >= self.rows {
            return self.size;
        }
        (u128::from(self.size) * u128::from(self.rows_read) / u128::from(self.rows)) as u64
    }
}

/// Whether a column of this type would be expected to keep every digit of a time.
fn wants_nanoseconds(target: ColumnType) -> bool {
    target != ColumnType::Date && precision(target).is_none_or(|digits| digits > KEPT_DIGITS)
}

fn warn_of_nanoseconds(field: &Field, ledger: &mut Ledger) {
    ledger.warn(dropped_digits(&format!("The file's column '{}'", field.name())));
}

/// Brings a column into a form that a cast to `target` takes.
fn prepare(
    array: &ArrayRef,
    origin: Origin,
    batch: &RecordBatch,
    target: ColumnType,
    format: &FileFormat,
) -> Result<ArrayRef> {
    let row = Field::new("", array.data_type().clone(), true);
    let field = match origin {
        Origin::Column(column) => batch.schema_ref().field(column),
        _ => &row,
    };
    let takes_bytes = matches!(target, ColumnType::Binary { .. }) || !format.parquet.binary_as_text;
    let texts = match array.data_type() {
        DataType::Utf8 => array.clone(),
        DataType::Binary if !takes_bytes => {
            as_text(array, format.replaces_invalid_text(), NOT_TEXT)?
        }
        DataType::Struct(fields)
            if *fields == ColumnType::timestamp_tz_fields() && target != ColumnType::Variant =>
        {
            return Ok(array.clone());
        }
        nested if nested.is_nested() => return nested::to_variants(array, field, format),
        _ => return Ok(array.clone()),
    };
    if !format.trim_space && format.null_if.is_empty() {
        return Ok(texts);
    }
    let cleaned = texts.as_string::<i32>().iter().map(|text| format.cleaned(text?));
    Ok(Arc::new(cleaned.collect::<StringArray>()))
}

/// What fills each target, where a column is known by its place in the file.
fn origins(fields: &Fields, shape: &Shape, ledger: &mut Ledger) -> Result<Vec<Origin>> {
    let targets = shape.targets(FileType::Parquet);
    let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
    let takes_rows = match &targets[..] {
        _ if !matches!(shape, Shape::Columns { .. }) => true,
        [only] => matches!(only.column.column_type, ColumnType::Variant | ColumnType::Object),
        _ => false,
    };
    // A lone VARIANT that was unloaded without its name is the row.
    let is_bare_variant = matches!(shape, Shape::Columns { .. })
        && names == [unnamed_column(0)]
        && matches!(fields[0].data_type(), DataType::Struct(parts) if nested::is_variant(parts));
    match shape.column_match() {
        ColumnMatch::ByPosition if takes_rows && !is_bare_variant => {
            let origin = |index| if index == 0 { Origin::Row } else { Origin::Nothing };
            Ok((0..targets.len()).map(origin).collect())
        }
        ColumnMatch::ByPosition => by_position(&names, &targets),
        column_match => {
            let matched = matching::by_name(&names, &targets, column_match)?;
            let unmatched = targets.iter().zip(&matched).filter(|(_, field)| field.is_none());
            matching::warn_of_near_misses(&names, unmatched.map(|(target, _)| target), ledger);
            Ok(matched.iter().map(|field| field.map_or(Origin::Nothing, Origin::Column)).collect())
        }
    }
}

/// The names count only as evidence that the order is wrong.
fn by_position(names: &[String], targets: &[Target]) -> Result<Vec<Origin>> {
    if names.len() != targets.len() {
        let message = format!("it has {} columns, not {}.", names.len(), targets.len());
        return Err(Error::data(message).with_code("100080", "22000").with_hint(IGNORE_CASE));
    }
    if let Some((name, column)) = matching::misplaced(names, targets) {
        let message = format!("by position, its column '{name}' would go into {column}.");
        return Err(Error::data(message).with_hint(IGNORE_CASE));
    }
    Ok((0..names.len()).map(Origin::Column).collect())
}

/// As many rows as make a batch in the row group whose rows are widest.
pub fn batch_rows(metadata: &ParquetMetaData) -> usize {
    let row_bytes = metadata.row_groups().iter().map(|group| {
        // Only the first size, which old writers omit, allows for dictionaries.
        let sizes = group.columns().iter().map(|column| {
            column.unencoded_byte_array_data_bytes().unwrap_or(column.uncompressed_size())
        });
        sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)
    });
    let widest = usize::try_from(row_bytes.max().unwrap_or(0)).unwrap_or(0);
    (BATCH_BYTES / widest.max(1)).clamp(1, BATCH_ROWS)
}

/// The decoder panics on some damaged files.
pub fn guarded<T, E: Display>(read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(read));
    result.map_err(|_| damaged("its data cannot be decoded"))?.map_err(damaged)
}

fn damaged(cause: impl Display) -> Error {
    Error::data(format!("it is not a Parquet file, or is damaged: {cause}."))
}
