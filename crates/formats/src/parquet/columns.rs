//! The SQL types of a file's columns.

use std::fs::File;

use arrow::datatypes::{DataType, Field};
use snowmelt_types::{ColumnType, Result};

use super::reader::guarded;
use super::schema::{holds_json, load_metadata};
use crate::FileColumn;

/// Reads only the footer. Bytes are BINARY whatever BINARY_AS_TEXT says, as write_pandas expects.
pub fn parquet_columns(file: &File) -> Result<Vec<FileColumn>> {
    let metadata = guarded(|| load_metadata(file))?;
    let columns = metadata.schema().fields().iter().map(|field| FileColumn {
        name: field.name().clone(),
        column_type: column_type(field),
        not_null: !field.is_nullable(),
    });
    Ok(columns.collect())
}

fn column_type(field: &Field) -> Option<ColumnType> {
    use DataType as T;
    Some(match field.data_type() {
        T::Null => return None,
        T::UInt64 => ColumnType::Number { precision: 20, scale: 0 },
        whole if whole.is_integer() => ColumnType::Int,
        real if real.is_floating() => ColumnType::Float,
        &(T::Decimal32(precision, scale @ 0..)
        | T::Decimal64(precision, scale @ 0..)
        | T::Decimal256(precision @ ..=38, scale @ 0..)) => {
            ColumnType::Number { precision, scale: scale.unsigned_abs() }
        }
        T::Utf8 if holds_json(field) => ColumnType::Variant,
        T::FixedSizeBinary(_) => ColumnType::Binary { max_length: None },
        T::Time32(_) | T::Time64(_) => ColumnType::Time { precision: 9 },
        T::Timestamp(_, None) => ColumnType::TIMESTAMP_NTZ,
        T::Timestamp(_, Some(_)) => ColumnType::TIMESTAMP_LTZ,
        other => ColumnType::from_arrow(other).unwrap_or(ColumnType::Variant),
    })
}
