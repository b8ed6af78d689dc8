//! Casts of whole columns. A conversion leaves NULL where it fails, which is TRY_CAST; CAST then
//! looks for the first such row, so that no loop has to word an error.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::compute::nullif;
use arrow::datatypes::Float64Type;
use datafusion::common::ScalarValue;
use snowmelt_types::{ColumnType, Error, Result};

use super::display::{cast_to_text, value_text};
use super::{Family, check, foreign};
use crate::batch::{Batch, Writer};
use crate::calendar::Moment;
use crate::decimal::{self, Digits};
use crate::error::{from_datafusion, is_semi_structured, overflow};
use crate::settings::TimeSettings;
use crate::{canonical_float, variant};

/// [`TimeSettings::cast_array`] under the defaults, for a cast that no setting affects.
pub fn cast_array(array: &ArrayRef, target: ColumnType) -> Result<ArrayRef> {
    TimeSettings::utc().cast_array(array, target)
}

/// As [`cast_array`], for one value.
pub fn cast_value(value: &ScalarValue, target: ColumnType) -> Result<ScalarValue> {
    TimeSettings::utc().cast_value(value, target)
}

impl TimeSettings {
    /// Casts any Arrow column as Snowflake would. The values are checked even if the type is right.
    /// Text that is bound for a semi-structured type is read as JSON, as in a load.
    pub fn cast_array(&self, array: &ArrayRef, target: ColumnType) -> Result<ArrayRef> {
        if array.logical_null_count() == array.len() {
            return Ok(new_null_array(&target.arrow(), array.len()));
        }
        let mut array = foreign::adopt(array)?;
        if let Some(texts) = array.as_string_opt().filter(|_| is_semi_structured(target)) {
            array = variant::parse_json(texts)?;
        }
        check(type_of(&array)?, target)?;
        let rows = array.len();
        convert_strictly(&Batch::new(vec![array], rows, target).with(self))
    }

    /// The same for one value.
    pub fn cast_value(&self, value: &ScalarValue, target: ColumnType) -> Result<ScalarValue> {
        let array = self.cast_array(&value.to_array().map_err(from_datafusion)?, target)?;
        ScalarValue::try_from_array(&array, 0).map_err(from_datafusion)
    }
}

pub fn type_of(array: &ArrayRef) -> Result<ColumnType> {
    ColumnType::from_arrow(array.data_type())
        .ok_or_else(|| Error::unsupported(format_args!("the Arrow type {}", array.data_type())))
}

pub fn convert_strictly(batch: &Batch) -> Result<ArrayRef> {
    if type_of(&batch.columns[0])? == ColumnType::Variant && batch.result != ColumnType::Variant {
        return variant::from_variant(batch);
    }
    batch.require_all(convert(batch)?, |row| failure(batch, row))
}

pub fn convert(batch: &Batch) -> Result<ArrayRef> {
    let source = Family::of(type_of(&batch.columns[0])?);
    match Family::of(batch.result) {
        Family::Boolean => to_boolean(batch, source),
        Family::Fixed => to_fixed(batch, source),
        Family::Float => to_float(batch, source),
        Family::Text => {
            within_length(Arc::new(cast_to_text(&batch.columns[0], &batch.settings)?), batch)
        }
        Family::Binary if source == Family::Text => within_length(from_hex(batch)?, batch),
        Family::Binary => within_length(batch.columns[0].clone(), batch),
        Family::Date | Family::Time | Family::Timestamp => to_moment(batch, source),
        Family::SemiStructured => variant::to_variant(batch, type_of(&batch.columns[0])?),
    }
}

fn to_boolean(batch: &Batch, source: Family) -> Result<ArrayRef> {
    match source {
        Family::Text => {
            let text = batch.texts(0);
            batch.map_boolean(|row| Ok(parse_boolean(text(row))))
        }
        Family::Fixed => {
            let value = batch.fixed(0);
            batch.map_boolean(|row| Ok(Some(value(row) != 0)))
        }
        Family::Float => {
            let value = batch.floats(0);
            batch.map_boolean(|row| Ok(value(row).is_finite().then(|| value(row) != 0.0)))
        }
        _ => Ok(batch.columns[0].clone()),
    }
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is_one_of =
        |words: [&str; 6]| words.iter().any(|word| text.trim_ascii().eq_ignore_ascii_case(word));
    if is_one_of(["true", "t", "yes", "y", "on", "1"]) {
        return Some(true);
    }
    is_one_of(["false", "f", "no", "n", "off", "0"]).then_some(false)
}

fn to_fixed(batch: &Batch, source: Family) -> Result<ArrayRef> {
    let scale = decimal::scale_of(batch.result);
    match source {
        Family::Text => {
            let text = batch.texts(0);
            batch.map_fixed(|row| match text(row).parse::<i64>() {
                Ok(int) => decimal::rescale(int.into(), 0, scale),
                Err(_) => Digits::parse(text(row))?.at_scale(scale),
            })
        }
        Family::Boolean => {
            let value = batch.booleans(0);
            batch.map_fixed(|row| decimal::rescale(value(row).into(), 0, scale))
        }
        Family::Float => {
            let value = batch.floats(0);
            batch.map_fixed(|row| decimal::from_float(value(row), scale))
        }
        _ if batch.result == ColumnType::Int && type_of(&batch.columns[0])? == ColumnType::Int => {
            Ok(batch.columns[0].clone())
        }
        _ => {
            let value = batch.fixed(0);
            let from = batch.scale(0);
            batch.map_fixed(|row| decimal::rescale(value(row), from, scale))
        }
    }
}

fn to_float(batch: &Batch, source: Family) -> Result<ArrayRef> {
    match source {
        Family::Text => {
            let text = batch.texts(0);
            batch.map_or_null::<Float64Type>(|row| Ok(parse_float(text(row))))
        }
        Family::Boolean => {
            let value = batch.booleans(0);
            batch.map_float(|row| Ok(value(row).into()))
        }
        Family::Fixed => {
            let value = batch.fixed(0);
            let scale = batch.scale(0);
            batch.map_float(|row| Ok(decimal::to_float(value(row), scale)))
        }
        _ => {
            let value = batch.floats(0);
            batch.map_float(|row| Ok(value(row)))
        }
    }
}

pub fn parse_float(text: &str) -> Option<f64> {
    let value: f64 = text.trim_ascii().parse().ok()?;
    let overflowed = value.is_infinite() && text.contains(|one: char| one.is_ascii_digit());
    (!overflowed).then(|| canonical_float(value))
}

fn to_moment(batch: &Batch, source: Family) -> Result<ArrayRef> {
    match source {
        Family::Text => {
            let text = batch.texts(0);
            batch.map_moment(|row| batch.settings.read(text(row), batch.result))
        }
        Family::Fixed => {
            let seconds = batch.fixed(0);
            let scale = batch.scale(0);
            batch.map_moment(|row| Moment::from_seconds(seconds(row), scale))
        }
        _ => {
            let moment = batch.moments(0);
            batch.map_moment(|row| Some(moment(row)))
        }
    }
}

fn from_hex(batch: &Batch) -> Result<ArrayRef> {
    let text = batch.bytes(0);
    batch.map_text_or_null(|row, out| write_unhexed(out, text(row)))
}

/// Writes the bytes that hex digits spell, or gives `None` if they spell none.
pub fn write_unhexed(out: &mut Writer, digits: &[u8]) -> Result<Option<()>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let (pairs, []) = digits.as_chunks::<2>() else { return Ok(None) };
    for &[high, low] in pairs {
        let Some((high, low)) = digit(high).zip(digit(low)) else { return Ok(None) };
        out.push([high << 4 | low])?;
    }
    Ok(Some(()))
}

/// Turns the values that are too long for the result into NULL.
pub fn within_length(array: ArrayRef, batch: &Batch) -> Result<ArrayRef> {
    let too_long: Vec<bool> = match batch.result {
        ColumnType::Varchar { max_length: Some(limit) } => {
            let limit = limit as usize;
            let exceeds = |text: &str| text.len() > limit && text.chars().count() > limit;
            array.as_string::<i32>().iter().map(|text| text.is_some_and(exceeds)).collect()
        }
        ColumnType::Binary { max_length: Some(limit) } => {
            array.as_binary::<i32>().offsets().lengths().map(|size| size > limit as usize).collect()
        }
        _ => return Ok(array),
    };
    Ok(nullif(&array, &BooleanArray::from(too_long))?)
}

fn failure(batch: &Batch, row: usize) -> Error {
    let value = value_text(batch, 0, row);
    let target = batch.result;
    let text = batch.columns[0].as_string_opt::<i32>().map(|texts| texts.value(row));
    let unrecognized = |what, code, sqlstate| {
        Error::data(format!("{what} '{value}' is not recognized")).with_code(code, sqlstate)
    };
    let too_long = |what| {
        Error::data(format!("{what} '{value}' is too long and would be truncated to {target}"))
            .with_code("100078", "22000")
    };
    let is_hex = |text: &str| {
        text.len().is_multiple_of(2) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    match Family::of(target) {
        Family::Boolean => unrecognized("Boolean value", "100037", "22018"),
        Family::Text => too_long("String"),
        Family::Binary if text.is_none_or(is_hex) => too_long("Binary value"),
        Family::Binary => unrecognized("Hex-encoded value", "100115", "22000"),
        Family::Date => unrecognized("Date", "100040", "22007"),
        Family::Time => unrecognized("Time", "100108", "22007"),
        Family::Timestamp => unrecognized("Timestamp", "100035", "22007"),
        _ if text.is_some_and(|text| Digits::parse(text).is_none()) => {
            unrecognized("Numeric value", "100038", "22018")
        }
        _ => overflow(format_args!("'{value}'"), target),
    }
}
