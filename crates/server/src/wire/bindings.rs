//! Bound values. Each has a type, and is text, null, or a list of those with one for each row.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use snowmelt::arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array,
    Int16Array, Int64Array, NullArray, RecordBatch, StringArray, StructArray,
    Time64MicrosecondArray, TimestampMicrosecondArray,
};
use snowmelt::arrow::datatypes::Field;

use super::types::OFFSET_BIAS;
use crate::failure::{Failure, Result};

const MAX_DIGITS: u8 = 38;
const DAY_MILLIS: i64 = 86_400_000;
/// The years 1 to 9999.
const MICROS: std::ops::Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;

pub type Bindings = HashMap<String, Binding>;

#[derive(Deserialize)]
pub struct Binding {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    value: Value,
}

fn invalid(problem: String) -> Failure {
    Failure::of_statement("100037", "22018", problem)
}

/// A column for each parameter, called by its number or its name.
pub fn bound_values(bindings: Option<Bindings>) -> Result<Option<RecordBatch>> {
    let Some(mut bindings) = bindings.filter(|it| !it.is_empty()) else { return Ok(None) };
    let mut columns = Vec::new();
    let names = match bindings.keys().any(|name| name.starts_with(|c: char| c.is_ascii_digit())) {
        true => Vec::from_iter((1..=bindings.len()).map(|number| number.to_string())),
        false => bindings.keys().cloned().collect(),
    };
    for name in names {
        let binding = bindings.remove(&name).ok_or_else(|| {
            invalid(format!("Bind variable :{name} is not set. They are numbered from 1."))
        })?;
        columns.push((name, column(binding)?));
    }
    let uneven = |_| invalid("The bind variables have different numbers of values.".into());
    RecordBatch::try_from_iter(columns).map(Some).map_err(uneven)
}

fn column(Binding { kind, value }: Binding) -> Result<ArrayRef> {
    let values = if let Value::Array(values) = value { values } else { vec![value] };
    let text = |value| match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        // Such a number may have lost digits as it was parsed.
        _ => Err(invalid("A bound value must be a string or null.".into())),
    };
    let cells = Cells { texts: values.into_iter().map(text).collect::<Result<_>>()?, kind: &kind };
    Ok(match &*kind.to_ascii_uppercase() {
        "ANY" if cells.texts.iter().all(Option::is_none) => {
            Arc::new(NullArray::new(cells.texts.len()))
        }
        "TEXT" | "ANY" => Arc::new(StringArray::from(cells.texts)),
        "FIXED" => cells.fixed()?,
        "REAL" => Arc::new(cells.read::<_, Float64Array>(|text| text.parse::<f64>().ok())?),
        "BOOLEAN" => Arc::new(cells.read::<_, BooleanArray>(boolean)?),
        "BINARY" => Arc::new(cells.read::<_, BinaryArray>(bytes)?),
        "DATE" => Arc::new(cells.read::<_, Date32Array>(days)?),
        "TIME" => Arc::new(cells.read::<_, Time64MicrosecondArray>(|text| {
            micros(text).filter(|it| (0..DAY_MILLIS * 1000).contains(it))
        })?),
        "TIMESTAMP_NTZ" => Arc::new(cells.read::<_, TimestampMicrosecondArray>(micros)?),
        "TIMESTAMP_LTZ" => {
            Arc::new(cells.read::<_, TimestampMicrosecondArray>(micros)?.with_timezone("UTC"))
        }
        "TIMESTAMP_TZ" => Arc::new(cells.zoned()?),
        "VARIANT" | "OBJECT" | "ARRAY" => snowmelt::parse_json(&cells.texts.into())
            .map_err(|cause| invalid(format!("A bound {kind} is not JSON: {}", cause.message())))?,
        _ => return Err(Failure::unsupported(format!("binding a value of the type {kind}"))),
    })
}

struct Cells<'a> {
    kind: &'a str,
    texts: Vec<Option<String>>,
}

impl Cells<'_> {
    fn read<T, A: FromIterator<Option<T>>>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<A> {
        let read = |text: &str| {
            parse(text).ok_or_else(|| {
                invalid(format!("The bound {} value '{text:.100}' is not recognized.", self.kind))
            })
        };
        self.texts.iter().map(|text| text.as_deref().map(read).transpose()).collect()
    }

    fn fixed(&self) -> Result<ArrayRef> {
        let numbers: Vec<_> = self.read(decimal)?;
        let scale = numbers.iter().flatten().map(|(_, scale)| *scale).max().unwrap_or(0);
        let values: Decimal128Array = self.read(|text| {
            let (digits, own) = decimal(text)?;
            let value = digits.checked_mul(10_i128.checked_pow((scale - own).into())?)?;
            (value.unsigned_abs() < 10_u128.pow(MAX_DIGITS.into())).then_some(value)
        })?;
        if scale == 0 && values.iter().flatten().all(|it| i64::try_from(it).is_ok()) {
            let whole: Int64Array = values.unary(|it| it as i64);
            return Ok(Arc::new(whole));
        }
        // As few digits as a literal would have, so that arithmetic has room.
        let digits =
            values.iter().flatten().filter_map(|it| it.unsigned_abs().checked_ilog10()).max();
        let precision = (digits.unwrap_or(0) as u8 + 1).max(scale);
        Ok(Arc::new(values.with_precision_and_scale(precision, scale as i8)?))
    }

    fn zoned(&self) -> Result<StructArray> {
        let parts: Vec<_> = self.read(|text| {
            let Some((instant, zone)) = text.split_once(' ') else {
                return Some((micros(text)?, 0));
            };
            let offset = zone.parse::<i32>().ok()?.checked_sub(OFFSET_BIAS)?;
            (offset.unsigned_abs() < OFFSET_BIAS.unsigned_abs())
                .then_some((micros(instant)?, offset as i16))
        })?;
        let (instants, offsets): (Vec<_>, Vec<_>) =
            parts.iter().map(|it| it.unwrap_or((0, 0))).unzip();
        let instants = TimestampMicrosecondArray::from(instants).with_timezone("UTC");
        let offsets = Int16Array::from(offsets);
        let fields = vec![
            Field::new("instant", instants.data_type().clone(), false),
            Field::new("offset_minutes", offsets.data_type().clone(), false),
        ];
        let nulls = parts.iter().map(Option::is_some).collect();
        Ok(StructArray::try_new(
            fields.into(),
            vec![Arc::new(instants), Arc::new(offsets)],
            Some(nulls),
        )?)
    }
}

/// The digits, and how many follow the point. Python writes some decimals with an exponent.
fn decimal(text: &str) -> Option<(i128, u8)> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.starts_with(['+', '-']) {
        return None;
    }
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    match i32::try_from(fraction.len()).ok()? - i32::from(exponent.parse::<i16>().ok()?) {
        scale @ ..0 => Some((digits.checked_mul(10_i128.checked_pow(scale.unsigned_abs())?)?, 0)),
        scale => Some((digits, u8::try_from(scale).ok().filter(|it| *it <= MAX_DIGITS)?)),
    }
}

fn boolean(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn bytes(hex: &str) -> Option<Vec<u8>> {
    let (pairs, []) = hex.as_bytes().as_chunks() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|[high, low]| Some((digit(*high)? << 4 | digit(*low)?) as u8)).collect()
}

fn days(millis: &str) -> Option<i32> {
    let millis =
        millis.parse::<i64>().ok().filter(|it| MICROS.contains(&it.saturating_mul(1000)))?;
    millis.div_euclid(DAY_MILLIS).try_into().ok()
}

fn micros(nanos: &str) -> Option<i64> {
    let micros = nanos.parse::<i128>().ok()?.div_euclid(1000);
    i64::try_from(micros).ok().filter(|it| MICROS.contains(it))
}
