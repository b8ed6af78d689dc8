//! What a kernel's body sees: readers for its arguments, and loops that write its result.
//!
//! A constant argument is a column of one row, and a reader gives that value for every row. The
//! `map` loops skip each row that has a NULL argument, so a body never sees what lies under one.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int16Array, PrimitiveArray, StringArray,
    StructArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int16Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use snowmelt_types::{ColumnType, Error, Result};

use crate::calendar::{self, DAY, Moment};
use crate::settings::TimeSettings;
use crate::{canonical_float, decimal};

/// The longest text or binary value, in bytes.
pub const MAX_VALUE_BYTES: usize = 128 << 20;

pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    pub result: ColumnType,
    pub settings: TimeSettings,
}

impl Batch {
    /// Its times are in UTC.
    pub fn new(columns: Vec<ArrayRef>, rows: usize, result: ColumnType) -> Self {
        Self { columns, rows, result, settings: TimeSettings::utc() }
    }

    #[must_use]
    pub fn with(self, settings: &TimeSettings) -> Self {
        Self { settings: settings.clone(), ..self }
    }

    /// Turns a row of the batch into a row of the column.
    pub fn mask(&self, column: usize) -> usize {
        if self.columns[column].len() == self.rows { usize::MAX } else { 0 }
    }

    /// The column with a row for each of the batch.
    pub fn expanded(&self, column: usize) -> Result<ArrayRef> {
        match self.mask(column) {
            0 => Ok(take(&self.columns[column], &UInt32Array::from(vec![0; self.rows]), None)?),
            _ => Ok(self.columns[column].clone()),
        }
    }

    pub fn values<T: ArrowPrimitiveType>(&self, column: usize) -> impl Fn(usize) -> T::Native {
        let values = self.columns[column].as_primitive::<T>().values();
        let mask = self.mask(column);
        move |row| values[row & mask]
    }

    pub fn ints(&self, column: usize) -> impl Fn(usize) -> i64 {
        self.values::<Int64Type>(column)
    }

    pub fn floats(&self, column: usize) -> impl Fn(usize) -> f64 {
        self.values::<Float64Type>(column)
    }

    pub fn booleans(&self, column: usize) -> impl Fn(usize) -> bool {
        let array = self.columns[column].as_boolean();
        let mask = self.mask(column);
        move |row| array.value(row & mask)
    }

    /// Reads INT or NUMBER, without the scale.
    pub fn fixed(&self, column: usize) -> impl Fn(usize) -> i128 {
        let array = &self.columns[column];
        let mask = self.mask(column);
        let (ints, numbers): (&[i64], &[i128]) = match array.as_primitive_opt::<Int64Type>() {
            Some(ints) => (ints.values(), &[]),
            None => (&[], array.as_primitive::<Decimal128Type>().values()),
        };
        move |row| if ints.is_empty() { numbers[row & mask] } else { ints[row & mask].into() }
    }

    pub fn scale(&self, column: usize) -> u8 {
        match self.columns[column].data_type() {
            DataType::Decimal128(_, scale) => scale.unsigned_abs(),
            _ => 0,
        }
    }

    pub fn texts<'a>(&'a self, column: usize) -> impl Fn(usize) -> &'a str {
        let array = self.columns[column].as_string::<i32>();
        let mask = self.mask(column);
        move |row| array.value(row & mask)
    }

    /// Reads BINARY or text.
    pub fn bytes<'a>(&'a self, column: usize) -> impl Fn(usize) -> &'a [u8] {
        let array = &self.columns[column];
        let mask = self.mask(column);
        let (offsets, data) = match array.as_string_opt::<i32>() {
            Some(text) => (text.value_offsets(), text.value_data()),
            None => {
                let binary = array.as_binary::<i32>();
                (binary.value_offsets(), binary.value_data())
            }
        };
        move |row| &data[offsets[row & mask] as usize..offsets[(row & mask) + 1] as usize]
    }

    /// Reads any date, time or timestamp.
    pub fn moments(&self, column: usize) -> impl Fn(usize) -> Moment {
        let array = &self.columns[column];
        let mask = self.mask(column);
        let micros = |array: &ArrayRef| -> ScalarBuffer<i64> {
            array.as_primitive::<TimestampMicrosecondType>().values().clone()
        };
        let (instants, offsets) = match array.data_type() {
            DataType::Date32 => {
                let days = array.as_primitive::<Date32Type>().values();
                (days.iter().map(|&day| i64::from(day).saturating_mul(DAY)).collect(), None)
            }
            DataType::Time64(_) => {
                (array.as_primitive::<Time64MicrosecondType>().values().clone(), None)
            }
            DataType::Struct(_) => {
                let parts = array.as_struct();
                (micros(parts.column(0)), Some(parts.column(1).as_primitive::<Int16Type>()))
            }
            _ => (micros(array), None),
        };
        let is_local = matches!(array.data_type(), DataType::Timestamp(_, Some(_)));
        let zone = self.settings.zone();
        move |row| match offsets {
            Some(offsets) => Moment::at_instant(instants[row & mask], offsets.value(row & mask)),
            None if is_local => zone.at(instants[row & mask]),
            None => Moment::reading(instants[row & mask]),
        }
    }

    pub fn is_null(&self, column: usize, row: usize) -> bool {
        self.columns[column].is_null(row & self.mask(column))
    }

    /// The leading columns alone, so that the `map` loops do not skip the NULLs of the others.
    pub fn strict_in(&self, columns: usize) -> Self {
        Self::new(self.columns[..columns].to_vec(), self.rows, self.result).with(&self.settings)
    }

    /// The rows in which no argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        self.columns.iter().fold(None, |all, column| {
            match column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
                None => all,
                Some(nulls) if nulls.len() != self.rows => Some(NullBuffer::new_null(self.rows)),
                Some(nulls) => NullBuffer::union(all.as_ref(), Some(&nulls)),
            }
        })
    }

    /// Calls `compute` for each row without a NULL argument; where it gives `None` the row is NULL.
    fn collect<T: Default>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<(Vec<T>, Option<NullBuffer>)> {
        let nulls = self.nulls();
        let mut values = Vec::with_capacity(self.rows);
        let mut missing = Vec::new();
        for row in 0..self.rows {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                values.push(T::default());
                continue;
            }
            values.push(compute(row)?.unwrap_or_else(|| {
                missing.push(row);
                T::default()
            }));
        }
        if missing.is_empty() {
            return Ok((values, nulls));
        }
        let mut missing = missing.into_iter().peekable();
        let found =
            BooleanBuffer::collect_bool(self.rows, |row| missing.next_if_eq(&row).is_none());
        Ok((values, NullBuffer::union(nulls.as_ref(), Some(&NullBuffer::new(found)))))
    }

    pub fn map_or_null<T: ArrowPrimitiveType>(
        &self,
        compute: impl FnMut(usize) -> Result<Option<T::Native>>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        let array = PrimitiveArray::<T>::new(values.into(), nulls);
        Ok(Arc::new(array.with_data_type(self.result.arrow())))
    }

    pub fn map_int(&self, mut compute: impl FnMut(usize) -> Result<i64>) -> Result<ArrayRef> {
        self.map_or_null::<Int64Type>(|row| compute(row).map(Some))
    }

    pub fn map_float(&self, mut compute: impl FnMut(usize) -> Result<f64>) -> Result<ArrayRef> {
        self.map_or_null::<Float64Type>(|row| Ok(Some(canonical_float(compute(row)?))))
    }

    pub fn map_boolean(
        &self,
        compute: impl FnMut(usize) -> Result<Option<bool>>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }

    /// Writes INT or NUMBER. A value that is missing or out of range is NULL; see `require_all`.
    pub fn map_fixed(&self, mut compute: impl FnMut(usize) -> Option<i128>) -> Result<ArrayRef> {
        match self.result {
            ColumnType::Number { precision, .. } => self.map_or_null::<Decimal128Type>(|row| {
                Ok(compute(row).filter(|&value| decimal::fits(value, precision)))
            }),
            _ => self.map_or_null::<Int64Type>(|row| {
                Ok(compute(row).and_then(|value| i64::try_from(value).ok()))
            }),
        }
    }

    /// Writes any date, time or timestamp, keeping what the type has room for. A value that is
    /// missing or out of range is NULL; see `require_all`.
    pub fn map_moment(&self, mut compute: impl FnMut(usize) -> Option<Moment>) -> Result<ArrayRef> {
        let tick = calendar::tick(self.result);
        let is_instant =
            matches!(self.result, ColumnType::TimestampLtz { .. } | ColumnType::TimestampTz { .. });
        let zone = self.settings.zone();
        let place = |moment| if is_instant { zone.place(moment) } else { Some(moment) };
        let mut compute = |row| Ok(compute(row).and_then(|moment| place(moment.truncated(tick)?)));
        match self.result {
            ColumnType::Date => {
                self.map_or_null::<Date32Type>(|row| Ok(compute(row)?.map(Moment::day)))
            }
            ColumnType::Time { .. } => self.map_or_null::<Time64MicrosecondType>(|row| {
                Ok(compute(row)?.map(Moment::time_of_day))
            }),
            ColumnType::TimestampNtz { .. } => {
                self.map_or_null::<TimestampMicrosecondType>(|row| {
                    Ok(compute(row)?.map(|moment| moment.local))
                })
            }
            ColumnType::TimestampLtz { .. } => {
                self.map_or_null::<TimestampMicrosecondType>(|row| {
                    Ok(compute(row)?.map(Moment::instant))
                })
            }
            _ => {
                let (moments, nulls) = self.collect(compute)?;
                let instants = moments.iter().map(|moment| moment.instant());
                let instants =
                    PrimitiveArray::<TimestampMicrosecondType>::from_iter_values(instants)
                        .with_data_type(ColumnType::TIMESTAMP_LTZ.arrow());
                let offsets = Int16Array::from_iter_values(moments.iter().map(|one| one.offset));
                let parts: Vec<ArrayRef> = vec![Arc::new(instants), Arc::new(offsets)];
                Ok(Arc::new(StructArray::try_new(ColumnType::timestamp_tz_fields(), parts, nulls)?))
            }
        }
    }

    /// Writes text or BINARY.
    pub fn map_text(
        &self,
        mut write: impl FnMut(usize, &mut Writer) -> Result<()>,
    ) -> Result<ArrayRef> {
        self.map_text_or_null(|row, out| write(row, out).map(Some))
    }

    pub fn map_text_or_null(
        &self,
        mut write: impl FnMut(usize, &mut Writer) -> Result<Option<()>>,
    ) -> Result<ArrayRef> {
        let mut out = Writer { settings: Some(self.settings.clone()), ..Writer::default() };
        let (lengths, nulls) = self.collect(|row| {
            out.start = out.bytes.len();
            let written = write(row, &mut out)?;
            if written.is_none() {
                out.clear();
            }
            Ok(written.map(|()| out.bytes.len() - out.start))
        })?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        let bytes = out.bytes.into();
        Ok(match self.result {
            ColumnType::Binary { .. } => Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?),
            _ => Arc::new(StringArray::try_new(offsets, bytes, nulls)?),
        })
    }

    /// Fails for the first row that is NULL in `output` although none of its arguments is.
    pub fn require_all(
        &self,
        output: ArrayRef,
        error: impl Fn(usize) -> Error,
    ) -> Result<ArrayRef> {
        let nulls = self.nulls();
        if output.null_count() == nulls.as_ref().map_or(0, NullBuffer::null_count) {
            return Ok(output);
        }
        let has_arguments = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let failed = (0..self.rows).find(|&row| output.is_null(row) && has_arguments(row));
        failed.map_or(Ok(output), |row| Err(error(row)))
    }
}

/// Checks that a value may lie at these offsets in its column.
pub fn check_size(start: usize, end: usize) -> Result<()> {
    if end - start > MAX_VALUE_BYTES {
        let message = format!("A result is longer than the limit of {MAX_VALUE_BYTES} bytes");
        return Err(Error::data(message).with_code("100078", "22000"));
    }
    if end > i32::MAX as usize {
        return Err(ArrowError::OffsetOverflowError(end).into());
    }
    Ok(())
}

/// Appends to the value in hand, refusing before one grows without bound.
#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    start: usize,
    /// How dates and times are written. Keys, which no setting may change, have none.
    pub(crate) settings: Option<TimeSettings>,
}

impl Writer {
    /// The value in hand.
    pub fn value(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Takes back the value in hand.
    pub fn clear(&mut self) {
        self.bytes.truncate(self.start);
    }

    /// Checks that `extra` more bytes are allowed.
    pub fn allow(&self, extra: usize) -> Result<()> {
        check_size(self.start, self.bytes.len().saturating_add(extra))
    }

    pub fn push(&mut self, piece: impl AsRef<[u8]>) -> Result<()> {
        self.allow(piece.as_ref().len())?;
        self.bytes.extend_from_slice(piece.as_ref());
        Ok(())
    }

    pub fn push_chars(&mut self, chars: impl IntoIterator<Item = char>) -> Result<()> {
        chars.into_iter().try_for_each(|one| self.push(one.encode_utf8(&mut [0; 4])))
    }

    pub fn push_hex(&mut self, bytes: &[u8], upper_case: bool) -> Result<()> {
        let digits = if upper_case { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
        let pair = |byte: u8| [digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]];
        bytes.iter().try_for_each(|&byte| self.push(pair(byte)))
    }

    /// Lets `write!` append short values.
    pub fn write_fmt(&mut self, text: fmt::Arguments) -> Result<()> {
        std::io::Write::write_fmt(&mut self.bytes, text).map_err(Error::internal)?;
        self.allow(0)
    }
}
