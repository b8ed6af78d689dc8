//! The columns of a table that a file would load into. Parquet states them, and those of CSV and JSON
//! are the narrowest that hold every value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use snowmelt_functions::{Batch, Value, cast_array};
use snowmelt_types::ColumnType::{self, Boolean, Date, Float, Int, Number, Variant};
use snowmelt_types::{Error, Result};

use crate::convert::is_semi_structured;
use crate::parquet::parquet_columns;
use crate::{Contents, FileFormat, FileReader, FileType, Shape, csv, json};

const MAX_DIGITS: u8 = 38;
const INT_DIGITS: u8 = 19;
/// More are most likely values that were used as keys.
pub const MAX_COLUMNS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileColumn {
    pub name: String,
    /// `None` for a column that holds only NULL.
    pub column_type: Option<ColumnType>,
    pub not_null: bool,
}

impl FileColumn {
    pub(crate) fn named(name: String) -> Self {
        Self { name, column_type: None, not_null: false }
    }

    /// Makes its type one that also holds values of `other`.
    pub fn widen(&mut self, other: Option<ColumnType>, file_type: FileType) {
        self.column_type =
            self.column_type.into_iter().chain(other).reduce(|a, b| wider(a, b, file_type));
    }

    /// Takes in a value that is written as text. Only in CSV can that be a number or a boolean.
    pub(crate) fn see(&mut self, text: &str, file_type: FileType) {
        if self.column_type != Some(ColumnType::TEXT) {
            let scalar = (file_type == FileType::Csv).then(|| scalar_type(text)).flatten();
            self.widen(scalar.or_else(|| time_type(text)).or(Some(ColumnType::TEXT)), file_type);
        }
    }
}

/// `name` is what errors call the file. Of CSV and JSON it reads at most `records`.
pub fn file_columns(
    file: Contents,
    name: &str,
    format: &FileFormat,
    records: usize,
    skips_bad_rows: bool,
) -> Result<Vec<FileColumn>> {
    let columns = match format.file_type() {
        FileType::Parquet => parquet_columns(&crate::reader::seekable(file, name)?),
        FileType::Csv => csv::columns(file, name, format, records),
        FileType::Json => return json_columns(file, name, format, records, skips_bad_rows),
    };
    columns.map_err(|error| error.context(format_args!("Cannot read '{name}'")))
}

pub(crate) fn too_wide() -> Error {
    Error::data(format!("it has more than {MAX_COLUMNS} columns."))
}

fn json_columns(
    file: Contents,
    name: &str,
    format: &FileFormat,
    mut records: usize,
    skips_bad_rows: bool,
) -> Result<Vec<FileColumn>> {
    let mut columns = Vec::new();
    let mut places = HashMap::<String, usize>::default();
    for batch in FileReader::open(file, name, format, Shape::Fields(1), skips_bad_rows)? {
        let crate::Batch { columns: values, lines, .. } = batch?;
        let batch = Batch::new(values, lines.len(), Variant);
        let value = batch.decoded(0);
        for (row, line) in lines.iter().enumerate().take(records) {
            let blame =
                |error: Error| error.context(format_args!("Cannot read '{name}': line {line}"));
            let fields = match value(row) {
                Value::Object(fields) => fields,
                _ if skips_bad_rows => continue,
                other => return Err(blame(json::not_an_object(&other))),
            };
            for (key, value) in fields {
                let place = places.get(&*key).copied().unwrap_or(columns.len());
                if place == MAX_COLUMNS {
                    return Err(blame(too_wide()));
                } else if place == columns.len() {
                    places.insert(key.to_string(), place);
                    columns.push(FileColumn::named(key.into()));
                }
                match value {
                    Value::Text(text) => format
                        .cleaned(&text)
                        .into_iter()
                        .for_each(|text| columns[place].see(text, FileType::Json)),
                    other => columns[place].widen(value_type(&other), FileType::Json),
                }
            }
        }
        records = records.saturating_sub(lines.len());
        if records == 0 {
            break;
        }
    }
    Ok(columns)
}

fn value_type(value: &Value) -> Option<ColumnType> {
    Some(match *value {
        Value::Undefined | Value::Null => return None,
        Value::Boolean(_) => Boolean,
        Value::Fixed(units, scale) => Number {
            precision: (units.unsigned_abs().checked_ilog10().unwrap_or(0) as u8)
                .max(scale)
                .min(MAX_DIGITS - 1)
                + 1,
            scale,
        },
        Value::Float(_) => Float,
        Value::Array(_) => ColumnType::Array,
        Value::Object(_) => ColumnType::Object,
        _ => Variant,
    })
}

/// Digits after a needless zero are a code, as a number would lose it.
fn scalar_type(text: &str) -> Option<ColumnType> {
    if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        return Some(Boolean);
    }
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let digits = digits.strip_prefix('-').unwrap_or(digits);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = whole.len() + fraction.len();
    let is_number =
        precision > 0 && whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit());
    if !is_number || whole.len() > 1 && whole.starts_with('0') {
        return None;
    }
    if !exponent.is_empty() {
        return text.parse::<f64>().is_ok_and(f64::is_finite).then_some(Float);
    }
    (precision <= MAX_DIGITS.into())
        .then_some(Number { precision: precision as u8, scale: fraction.len() as u8 })
}

/// Only ISO's order, since in any other the day and the month could be either way round.
fn time_type(text: &str) -> Option<ColumnType> {
    let candidate = match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] => Date,
        [_, _, _, _, b'-', _, _, b'-', _, _, b' ' | b'T', ..] => ColumnType::TIMESTAMP_NTZ,
        [_, _, b':', _, _, b':', ..] => ColumnType::Time { precision: 9 },
        _ => return None,
    };
    cast_array(&(Arc::new(StringArray::from(vec![text])) as ArrayRef), candidate)
        .is_ok()
        .then_some(candidate)
}

fn wider(a: ColumnType, b: ColumnType, file_type: FileType) -> ColumnType {
    let digits = |of| match of {
        Int => Some((INT_DIGITS, 0)),
        Number { precision, scale } => Some((precision.saturating_sub(scale), scale)),
        _ => None,
    };
    let is = |one, other| (a, b) == (one, other) || (b, a) == (one, other);
    match (digits(a), digits(b)) {
        _ if a == b => a,
        (Some(a), Some(b)) if a.0.max(b.0) + a.1.max(b.1) <= MAX_DIGITS => {
            Number { precision: a.0.max(b.0) + a.1.max(b.1), scale: a.1.max(b.1) }
        }
        (Some(_), None) | (None, Some(_)) if a == Float || b == Float => Float,
        _ if file_type == FileType::Parquet || is_semi_structured(a) || is_semi_structured(b) => {
            Variant
        }
        _ if is(Date, ColumnType::TIMESTAMP_NTZ) => ColumnType::TIMESTAMP_NTZ,
        _ => ColumnType::TEXT,
    }
}
