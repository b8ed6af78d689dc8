//! Parquet files, of which only the matched columns are read.

use std::fmt::Display;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use snowmelt_types::{ColumnMatch, ColumnType, Error, Result};

use crate::convert::{BadValue, convert_batch, excerpt, to_target};
use crate::{BATCH_BYTES, BATCH_ROWS, Batches, Target, matching};

const MATCH_BY_NAME: &str = "Set MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE.";

pub struct ParquetReader {
    batches: ParquetRecordBatchReader,
    targets: Vec<Target>,
    /// For each target, its place among the columns that are read.
    columns: Vec<Option<usize>>,
    size: u64,
    rows: u64,
    rows_read: u64,
}

impl ParquetReader {
    pub fn new(file: File, size: u64, matches: ColumnMatch, targets: Vec<Target>) -> Result<Self> {
        let metadata = guarded(|| load_metadata(&file))?;
        let names: Vec<_> = metadata.schema().fields().iter().map(|f| f.name().clone()).collect();
        let fields = match matches {
            ColumnMatch::ByPosition => by_position(&names, &targets)?,
            _ => matching::by_name(&names, &targets, matches)?,
        };
        let mut read: Vec<usize> = fields.iter().flatten().copied().collect();
        read.sort_unstable();
        read.dedup();
        let columns = fields.iter().map(|field| read.binary_search(&(*field)?).ok()).collect();

        let rows = metadata.metadata().file_metadata().num_rows().unsigned_abs();
        let batch_rows = batch_rows(metadata.metadata());
        let batches = guarded(|| {
            let projection = ProjectionMask::roots(metadata.parquet_schema(), read);
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
            builder.with_projection(projection).with_batch_size(batch_rows).build()
        })?;
        Ok(Self { batches, targets, columns, size, rows, rows_read: 0 })
    }

    fn blame(&self, BadValue { row, target, error }: BadValue, arrays: &[ArrayRef]) -> Error {
        let (number, name) = (self.rows_read + row as u64 + 1, &self.targets[target].column.name);
        let options = FormatOptions::new().with_display_error(false);
        let value = ArrayFormatter::try_new(&arrays[target], &options)
            .and_then(|values| values.value(row).try_to_string())
            .unwrap_or_default();
        if value.is_empty() {
            return error.context(format_args!("row {number}, column {name}"));
        }
        error.context(format_args!(
            "row {number}, column {name}, value {}",
            excerpt(value.as_bytes())
        ))
    }
}

impl Batches for ParquetReader {
    fn next_batch(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let Some(batch) = guarded(|| self.batches.next().transpose())? else {
            if self.rows_read != self.rows {
                return Err(damaged(format_args!(
                    "it has {} of {} rows",
                    self.rows_read, self.rows
                )));
            }
            return Ok(None);
        };
        let array = |(column, target): (&Option<usize>, &Target)| match column {
            Some(column) => batch.column(*column).clone(),
            None => new_null_array(&target.column.column_type.arrow(), batch.num_rows()),
        };
        let arrays: Vec<_> = self.columns.iter().zip(&self.targets).map(array).collect();
        let converted = convert_batch(&arrays, &self.targets, to_target);
        let converted = converted.map_err(|bad| self.blame(bad, &arrays))?;
        self.rows_read += batch.num_rows() as u64;
        Ok(Some(converted))
    }

    /// Columns are read side by side, so this is the share of the rows.
    fn bytes_read(&self) -> u64 {
        if self.rows_read >= self.rows {
            return self.size;
        }
        (u128::from(self.size) * u128::from(self.rows_read) / u128::from(self.rows)) as u64
    }
}

/// Types come from the file's Parquet schema alone, so they do not depend on its writer.
fn load_metadata(file: &File) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = || ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::load(file, options())?;
    // As nanoseconds, Spark's INT96 timestamps would wrap around after 2262.
    let stored = metadata.parquet_schema().root_schema().get_fields();
    let fields = metadata.schema().fields().iter().zip(stored).map(|(field, stored)| {
        let field = Field::clone(field);
        let is_int96 = stored.is_primitive() && stored.get_physical_type() == PhysicalType::INT96;
        match field.data_type() {
            DataType::Timestamp(..) if is_int96 => {
                field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None))
            }
            _ => field,
        }
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    if schema.fields() == metadata.schema().fields() {
        return Ok(metadata);
    }
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options().with_schema(schema))
}

/// The names count only as evidence that the order is wrong.
fn by_position(names: &[String], targets: &[Target]) -> Result<Vec<Option<usize>>> {
    if matches!(targets, [only] if only.column.column_type == ColumnType::Variant) {
        let feature = "loading whole Parquet rows into one VARIANT column";
        return Err(Error::unsupported(feature).with_hint(MATCH_BY_NAME));
    }
    if names.len() != targets.len() {
        let message = format!("it has {} columns, not {}.", names.len(), targets.len());
        return Err(Error::data(message).with_code("100080", "22000").with_hint(MATCH_BY_NAME));
    }
    for (name, target) in names.iter().zip(targets) {
        if !matching::is_named(name, target) && targets.iter().any(|t| matching::is_named(name, t))
        {
            let column = &target.column.name;
            let message = format!("by position, its column '{name}' would go into {column}.");
            return Err(Error::data(message).with_hint(MATCH_BY_NAME));
        }
    }
    Ok((0..names.len()).map(Some).collect())
}

/// As many rows as make a batch in the row group whose rows are widest.
fn batch_rows(metadata: &ParquetMetaData) -> usize {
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
fn guarded<T, E: Display>(read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(read));
    result.map_err(|_| damaged("its data cannot be decoded"))?.map_err(damaged)
}

fn damaged(cause: impl Display) -> Error {
    Error::data(format!("it is not a Parquet file, or is damaged: {cause}."))
}
