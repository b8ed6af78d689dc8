//! Casts to and from the semi-structured types.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::Float64Type;
use parquet_variant::Variant;
use snowmelt_types::{ColumnType, Error, Result};

use super::{Layout, Value, print};
use crate::batch::{Batch, Writer};
use crate::calendar::Moment;
use crate::cast::{self, Family, Purpose, value_text, write_moment, write_rounded_float};
use crate::decimal::{self, Digits};

/// Checks a column that someone else encoded, and writes it as we would have.
pub fn canonical(array: &ArrayRef) -> Result<ArrayRef> {
    let [metadata, value] = [0, 1].map(|part| array.as_struct().column(part).as_binary::<i32>());
    Batch::new(vec![array.clone()], array.len(), ColumnType::Variant).map_variant(|row| {
        let variant = Variant::try_new(metadata.value(row), value.value(row));
        variant.map(Value::decode).map_err(|error| Error::data(format!("Invalid VARIANT: {error}")))
    })
}

pub fn to_variant(batch: &Batch, source: ColumnType) -> Result<ArrayRef> {
    match Family::of(source) {
        Family::Boolean => {
            let value = batch.booleans(0);
            batch.map_variant(|row| Ok(Value::Boolean(value(row))))
        }
        Family::Fixed => {
            let value = batch.fixed(0);
            let scale = batch.scale(0);
            batch.map_variant(|row| Ok(Value::Fixed(value(row), scale)))
        }
        Family::Float => {
            let value = batch.floats(0);
            batch.map_variant(|row| Ok(Value::Float(value(row))))
        }
        Family::Text => {
            let value = batch.texts(0);
            batch.map_variant(|row| Ok(Value::Text(value(row).into())))
        }
        Family::Binary => {
            let value = batch.bytes(0);
            batch.map_variant(|row| Ok(Value::Binary(value(row))))
        }
        Family::Date | Family::Time | Family::Timestamp => {
            let value = batch.moments(0);
            batch.map_variant(|row| match value(row).truncated(1) {
                Some(moment) => Ok(Value::Moment(moment, source)),
                None => Err(Error::data("A date is out of range")),
            })
        }
        Family::SemiStructured => Ok(batch.columns[0].clone()),
    }
}

/// JSON's null becomes SQL NULL, and any other value that does not convert is an error.
pub fn from_variant(batch: &Batch) -> Result<ArrayRef> {
    let variant = batch.variants(0);
    let is_null = batch.map_boolean(|row| Ok(Some(matches!(variant(row), Variant::Null))))?;
    let values = nullif(&batch.columns[0], &BooleanArray::from(is_null.to_data()))?;
    let batch = &Batch::new(vec![values], batch.rows, batch.result).with(&batch.settings);
    batch.require_all(convert(batch)?, |row| {
        let value = value_text(batch, 0, row);
        let target = batch.result;
        Error::data(format!("Failed to cast variant value {value} to {target}"))
            .with_code("100071", "22000")
    })
}

fn convert(batch: &Batch) -> Result<ArrayRef> {
    let value = batch.decoded(0);
    match Family::of(batch.result) {
        Family::Boolean => batch.map_boolean(|row| Ok(to_boolean(value(row)))),
        Family::Fixed => {
            let scale = decimal::scale_of(batch.result);
            batch.map_fixed(|row| to_fixed(value(row), scale))
        }
        Family::Float => batch.map_or_null::<Float64Type>(|row| Ok(to_float(value(row)))),
        Family::Text => {
            cast::within_length(batch.map_text(|row, out| write_plainly(value(row), out))?, batch)
        }
        Family::Binary => {
            let bytes = batch.map_text_or_null(|row, out| match value(row) {
                Value::Binary(bytes) => out.push(bytes).map(Some),
                Value::Text(text) => cast::write_unhexed(out, text.as_bytes()),
                _ => Ok(None),
            });
            cast::within_length(bytes?, batch)
        }
        Family::Date | Family::Time | Family::Timestamp => {
            batch.map_moment(|row| to_moment(value(row), batch))
        }
        Family::SemiStructured => batch.map_variant(|row| {
            Ok(match (value(row), batch.result) {
                (array @ Value::Array(_), ColumnType::Array) => array,
                (other, ColumnType::Array) => Value::Array(vec![other]),
                (object @ Value::Object(_), _) => object,
                _ => Value::Undefined,
            })
        }),
    }
}

fn to_boolean(value: Value) -> Option<bool> {
    match value {
        Value::Boolean(value) => Some(value),
        Value::Text(text) => cast::parse_boolean(&text),
        number => to_float(number).filter(|float| float.is_finite()).map(|float| float != 0.0),
    }
}

fn to_fixed(value: Value, scale: u8) -> Option<i128> {
    match value {
        Value::Boolean(value) => decimal::rescale(value.into(), 0, scale),
        Value::Fixed(units, from) => decimal::rescale(units, from, scale),
        Value::Float(float) => decimal::from_float(float, scale),
        Value::Text(text) => Digits::parse(&text)?.at_scale(scale),
        _ => None,
    }
}

fn to_float(value: Value) -> Option<f64> {
    match value {
        Value::Boolean(value) => Some(value.into()),
        Value::Fixed(units, scale) => Some(decimal::to_float(units, scale)),
        Value::Float(float) => Some(float),
        Value::Text(text) => cast::parse_float(&text),
        _ => None,
    }
}

/// A scalar as its own type would give it, without quotes.
pub fn write_plainly(value: Value, out: &mut Writer) -> Result<()> {
    match value {
        Value::Text(text) => out.push(&*text),
        Value::Float(float) => write_rounded_float(out, float),
        Value::Binary(bytes) => out.push_hex(bytes, true),
        Value::Moment(moment, source) => write_moment(out, moment, source, Purpose::Cast),
        other => print(&other, Layout::Cast, out),
    }
}

fn to_moment(value: Value, batch: &Batch) -> Option<Moment> {
    let target = Family::of(batch.result);
    match (value, target) {
        (Value::Text(text), _) => batch.settings.read(&text, batch.result),
        (Value::Fixed(seconds, scale), Family::Timestamp) => Moment::from_seconds(seconds, scale),
        (Value::Moment(moment, source), _) => match (Family::of(source), target) {
            (Family::Time, Family::Date | Family::Timestamp) | (Family::Date, Family::Time) => None,
            _ => Some(batch.settings.shown(moment, source)),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, BinaryArray, StringArray, StructArray};
    use parquet_variant::VariantBuilder;
    use snowmelt_types::{ColumnType, ErrorKind, Result};

    use crate::{cast_array, parse_json};

    fn appended(metadata: &[u8], value: &[u8]) -> Result<ArrayRef> {
        let parts = [metadata, value].map(|it| Arc::new(BinaryArray::from(vec![it])) as ArrayRef);
        let column = StructArray::new(ColumnType::variant_fields(), parts.into(), None);
        cast_array(&(Arc::new(column) as ArrayRef), ColumnType::Variant)
    }

    #[test]
    fn another_writers_values_are_checked_and_rewritten() {
        let mut builder = VariantBuilder::new();
        builder.new_object().with_field("b", 1_i64).with_field("a", "x").finish();
        let (metadata, value) = builder.finish();
        let ours = parse_json(&StringArray::from(vec![r#"{"a": "x", "b": 1}"#])).unwrap();
        assert_eq!(&appended(&metadata, &value).unwrap(), &ours);
        for length in 0..value.len() {
            assert_eq!(appended(&metadata, &value[..length]).unwrap_err().kind(), ErrorKind::Data);
        }
    }
}
