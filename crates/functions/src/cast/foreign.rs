//! Brings Arrow columns from files and programs into the forms that our types have.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use snowmelt_types::{ColumnType, Error, Result};

use crate::decimal::MAX_PRECISION;
use crate::variant;

/// The same values in the nearest of our forms. A type that has none is returned as it is.
pub fn adopt(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType as T;
    let form = match array.data_type() {
        T::Int8 | T::Int16 | T::Int32 | T::UInt8 | T::UInt16 | T::UInt32 => T::Int64,
        T::UInt64 => T::Decimal128(20, 0),
        T::Float16 | T::Float32 => T::Float64,
        T::Null | T::LargeUtf8 | T::Utf8View => T::Utf8,
        T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => T::Binary,
        &(T::Decimal32(precision, scale @ 0..) | T::Decimal64(precision, scale @ 0..)) => {
            T::Decimal128(precision, scale)
        }
        T::Decimal128(_, 0..) => return Ok(array.clone()),
        &T::Decimal256(precision @ ..=MAX_PRECISION, scale @ 0..) => {
            T::Decimal128(precision, scale)
        }
        // Only text holds these exactly, and it casts to each type that a number does.
        T::Decimal32(..) | T::Decimal64(..) | T::Decimal128(..) | T::Decimal256(..) => T::Utf8,
        T::Date64 => {
            let moments = timestamps(array, TimeUnit::Millisecond, ColumnType::TIMESTAMP_NTZ)?;
            return super::cast_array(&moments, ColumnType::Date);
        }
        T::Time32(_) | T::Time64(_) => return times(array),
        T::Timestamp(unit, None) => return timestamps(array, *unit, ColumnType::TIMESTAMP_NTZ),
        T::Timestamp(unit, Some(_)) => return timestamps(array, *unit, ColumnType::TIMESTAMP_LTZ),
        T::Dictionary(_, values) => return adopt(&exactly(array, values)?),
        T::RunEndEncoded(_, values) => return adopt(&exactly(array, values.data_type())?),
        other if *other == ColumnType::Variant.arrow() => return variant::canonical(array),
        _ => return Ok(array.clone()),
    };
    exactly(array, &form)
}

fn exactly(array: &ArrayRef, form: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, form, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Arrow and Parquet hold a time as any integer, so it may lie outside the day.
fn times(array: &ArrayRef) -> Result<ArrayRef> {
    const DAY_MICROS: i64 = 86_400_000_000;
    let times = exactly(array, &DataType::Time64(TimeUnit::Microsecond))?;
    let mut values = times.as_primitive::<Time64MicrosecondType>().iter().flatten();
    if values.any(|micros| !(0..DAY_MICROS).contains(&micros)) {
        return Err(Error::data("The time is not within a day"));
    }
    Ok(times)
}

/// Arrow's own cast rounds towards 1970 rather than down, and shifts by the zone.
fn timestamps(array: &ArrayRef, unit: TimeUnit, target: ColumnType) -> Result<ArrayRef> {
    if *array.data_type() == target.arrow() {
        return Ok(array.clone());
    }
    let to_micros = |count: i64| match unit {
        TimeUnit::Second => count.checked_mul(1_000_000),
        TimeUnit::Millisecond => count.checked_mul(1_000),
        TimeUnit::Microsecond => Some(count),
        TimeUnit::Nanosecond => Some(count.div_euclid(1_000)),
    };
    let out_of_range = |count| Error::data(format!("Timestamp '{count}' is out of range"));
    let micros = exactly(array, &DataType::Int64)?
        .as_primitive::<Int64Type>()
        .try_unary::<_, TimestampMicrosecondType, _>(|count| {
        to_micros(count).ok_or_else(|| out_of_range(count))
    })?;
    Ok(Arc::new(micros.with_data_type(target.arrow())))
}
