//! A result's columns, as the protocols describe them.

use serde_json::{Value, json};
use snowmelt::Column;
use snowmelt::arrow::datatypes::DataType;

/// We hold no finer times.
pub const MICROSECOND_DIGITS: u32 = 6;
const LONGEST_TEXT: u32 = 16 << 20;
const LONGEST_BINARY: u32 = 8 << 20;

pub struct WireType {
    /// Such as `fixed` or `timestamp_ntz`.
    pub name: String,
    pub precision: Option<u32>,
    pub scale: Option<u32>,
    pub length: Option<u32>,
}

impl WireType {
    pub fn of(column: &Column) -> Self {
        let written = column.type_name().to_ascii_lowercase();
        let mut parts = written.split(['(', ',', ')']);
        let name = parts.next().unwrap_or_default();
        let mut number = || parts.next().and_then(|part| part.parse::<u32>().ok());
        let (name, precision, scale, length) = match name {
            "number" => ("fixed", number(), number(), None),
            "float" => ("real", None, None, None),
            "varchar" => ("text", None, None, number().or(Some(LONGEST_TEXT))),
            "binary" => (name, None, None, number().or(Some(LONGEST_BINARY))),
            _ if name.starts_with("time") => {
                (name, Some(0), number().map(|digits| digits.min(MICROSECOND_DIGITS)), None)
            }
            _ => (name, None, None, None),
        };
        Self { name: name.into(), precision, scale, length }
    }

    /// ADBC's driver knows only seconds, milliseconds and microseconds, and would take any other unit for one of them.
    pub fn in_arrow(column: &Column) -> Self {
        let wire = Self::of(column);
        let step = if wire.name.starts_with("time") { 3 } else { 1 };
        Self { scale: wire.scale.map(|digits| digits.next_multiple_of(step)), ..wire }
    }

    pub fn byte_length(&self) -> Option<u32> {
        match &*self.name {
            "text" => self.length.map(|length| length.saturating_mul(4).min(LONGEST_TEXT)),
            // It selects the form that has seconds, a fraction and a zone.
            "timestamp_tz" => Some(16),
            _ => self.length,
        }
    }

    /// How many microseconds the last digit of a time stands for.
    pub fn time_unit(&self) -> i64 {
        10_i64.pow(MICROSECOND_DIGITS.saturating_sub(self.scale.unwrap_or(MICROSECOND_DIGITS)))
    }
}

/// Whether a column is a TIMESTAMP_TZ: its instants, then its offsets in minutes.
pub fn has_offsets(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields) if fields[0].data_type().is_temporal())
}

/// The protocols add this to an offset in minutes.
pub const OFFSET_BIAS: i32 = 1440;

fn describe(name: &str, wire: &WireType, is_nullable: bool) -> Value {
    json!({
        "name": name, "type": wire.name, "nullable": is_nullable,
        "precision": wire.precision, "scale": wire.scale,
        "length": wire.length, "byteLength": wire.byte_length(),
        "database": "", "schema": "", "table": "", "collation": null,
    })
}

pub fn row_type(columns: &[Column], is_in_arrow: bool) -> Value {
    let wire = if is_in_arrow { WireType::in_arrow } else { WireType::of };
    columns
        .iter()
        .map(|column| describe(column.name(), &wire(column), column.is_nullable()))
        .collect()
}

/// The one value that a request of several statements answers with.
pub const SEVERAL_DONE: &str = "Multiple statements executed successfully.";

/// One column of text.
pub fn text_row_type(name: &str) -> Value {
    let text =
        WireType { name: "text".into(), precision: None, scale: None, length: Some(LONGEST_TEXT) };
    json!([describe(name, &text, true)])
}

pub fn several_row_type() -> Value {
    text_row_type("multiple statement execution")
}
