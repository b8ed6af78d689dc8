//! Pruning by least and greatest value.
//!
//! Every ordered type maps to a 128-bit key such that `a <= b` implies `key(a) <= key(b)`. So
//! ranges of keys that do not meet prove that the ranges of values do not.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray};
use arrow::compute::{max, min};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType,
};

use crate::ColumnId;
use crate::part::Description;

/// Says that a scan wants only rows whose `column` is not NULL and lies within the bounds.
/// The scan may return others too.
#[derive(Clone, Debug)]
pub struct ColumnRange {
    column: ColumnId,
    /// They say nothing of a part in which the column has another.
    data_type: DataType,
    /// Of keys: inclusive, apart and ascending.
    intervals: Arc<[(i128, i128)]>,
}

impl ColumnRange {
    /// The bounds are inclusive, and arrays of one value. None if they set no range.
    pub fn between(
        column: ColumnId,
        min: Option<&ArrayRef>,
        max: Option<&ArrayRef>,
    ) -> Option<Self> {
        let data_type = min.or(max)?.data_type().clone();
        let key = |bound: Option<&ArrayRef>| of(bound.filter(|it| *it.data_type() == data_type)?);
        let least = key(min).map_or(i128::MIN, |(least, _)| least);
        let greatest = key(max).map_or(i128::MAX, |(_, greatest)| greatest);
        Some(Self { column, data_type, intervals: [(least, greatest)].into() })
    }

    pub fn among(column: ColumnId, values: &ArrayRef) -> Option<Self> {
        let valid = (0..values.len()).filter(|row| values.is_valid(*row));
        let mut intervals =
            valid.map(|row| of(&values.slice(row, 1))).collect::<Option<Vec<_>>>()?;
        intervals.sort_unstable();
        Some(Self { column, data_type: values.data_type().clone(), intervals: intervals.into() })
    }

    pub(crate) fn excludes(&self, part: &Description) -> bool {
        let Some(slot) = part.slot(self.column) else { return false };
        let Some(&Some((least, greatest))) = part.bounds.get(slot) else { return false };
        let next = self.intervals.partition_point(|(_, end)| *end < least);
        same_keys(&self.data_type, &part.columns[slot].column_type.arrow())
            && self.intervals.get(next).is_none_or(|(start, _)| *start > greatest)
    }
}

fn same_keys(left: &DataType, right: &DataType) -> bool {
    match (left, right) {
        (DataType::Decimal128(_, left), DataType::Decimal128(_, right)) => left == right,
        _ => left == right,
    }
}

/// The least and greatest key, unless all values are NULL or the type has no keys.
pub(crate) fn of(array: &dyn Array) -> Option<(i128, i128)> {
    match array.data_type() {
        DataType::Boolean => extremes(array.as_boolean().iter(), i128::from),
        DataType::Int64 => integers::<Int64Type>(array),
        DataType::Decimal128(..) => integers::<Decimal128Type>(array),
        DataType::Date32 => integers::<Date32Type>(array),
        DataType::Time64(TimeUnit::Microsecond) => integers::<Time64MicrosecondType>(array),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            integers::<TimestampMicrosecondType>(array)
        }
        DataType::Float64 => extremes(array.as_primitive::<Float64Type>().iter(), float_key),
        DataType::Utf8 => bytes(&array.as_string::<i32>().clone().into()),
        DataType::Binary => bytes(array.as_binary()),
        _ => None,
    }
}

fn integers<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Option<(i128, i128)> {
    let array = array.as_primitive::<T>();
    Some((min(array)?.into(), max(array)?.into()))
}

fn bytes(array: &BinaryArray) -> Option<(i128, i128)> {
    let offsets = array.value_offsets();
    let data = array.value_data();
    let rows = (0..array.len()).map(|row| array.is_valid(row).then_some(row));
    // Reading past a short value and masking is quicker than copying it.
    extremes(rows, |row| match data[offsets[row] as usize..].first_chunk() {
        Some(prefix) => {
            let length = (offsets[row + 1] - offsets[row]).min(16) as u32;
            let padding = u128::MAX.checked_shr(8 * length).unwrap_or(0);
            (u128::from_be_bytes(*prefix) & !padding) as i128 ^ i128::MIN
        }
        None => bytes_key(array.value(row)),
    })
}

fn extremes<T>(
    values: impl Iterator<Item = Option<T>>,
    key: impl Fn(T) -> i128,
) -> Option<(i128, i128)> {
    let mut keys = values.flatten().map(key);
    let first = keys.next()?;
    Some(keys.fold((first, first), |(least, greatest), key| (least.min(key), greatest.max(key))))
}

/// Both zeros share a key, and NaN is greater than all else.
fn float_key(value: f64) -> i128 {
    if value.is_nan() {
        return i64::MAX.into();
    }
    let magnitude = i128::from(value.abs().to_bits());
    if value < 0.0 { -magnitude } else { magnitude }
}

fn bytes_key(bytes: &[u8]) -> i128 {
    let mut prefix = [0; 16];
    let length = bytes.len().min(16);
    prefix[..length].copy_from_slice(&bytes[..length]);
    i128::from_be_bytes(prefix) ^ i128::MIN
}
