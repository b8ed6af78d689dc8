//! PostgreSQL's values, from their text. One that we cannot hold exactly is an error.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringArray};
use serde::{Deserialize, Serialize};
use snowmelt_functions::{Duplicates, Value, cast_array, parse_value, variant_column};
use snowmelt_types::{ColumnType, Error, Result};

use crate::malformed;
use crate::tables::Attribute;

/// A `numeric` with no limits, or with wider ones than ours.
const ANY_NUMBER: Form = Form::Number { precision: 38, scale: 9 };

/// What the text of a value, or of an array's element, stands for. Its JSON is part of the stored format.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Boolean,
    Integer,
    Number { precision: u8, scale: u8 },
    Float,
    Bytes,
    Date,
    Time,
    Timestamp,
    Instant,
    Json,
    Text,
}

impl Form {
    /// The numbers are those that PostgreSQL fixes for its own types.
    pub fn of(type_oid: u32, modifier: i32) -> Self {
        match type_oid {
            16 => Self::Boolean,
            17 => Self::Bytes,
            20 | 21 | 23 | 26 => Self::Integer,
            114 | 3802 => Self::Json,
            700 | 701 => Self::Float,
            1082 => Self::Date,
            1083 => Self::Time,
            1114 => Self::Timestamp,
            1184 => Self::Instant,
            1700 => match ((modifier - 4) >> 16, (modifier - 4) & 0xffff) {
                (precision @ 1..=38, scale) if scale <= precision => {
                    Self::Number { precision: precision as u8, scale: scale as u8 }
                }
                (39.., scale @ ..=37) => Self::Number { precision: 38, scale: scale as u8 },
                _ => ANY_NUMBER,
            },
            _ => Self::Text,
        }
    }
}

impl Attribute {
    pub fn column_type(&self) -> ColumnType {
        match self.form {
            _ if self.is_array => ColumnType::Array,
            Form::Boolean => ColumnType::Boolean,
            Form::Integer => ColumnType::Int,
            Form::Number { precision, scale } => ColumnType::Number { precision, scale },
            Form::Float => ColumnType::Float,
            Form::Bytes => ColumnType::Binary { max_length: None },
            Form::Date => ColumnType::Date,
            Form::Time => ColumnType::Time { precision: 6 },
            Form::Timestamp => ColumnType::TimestampNtz { precision: 6 },
            Form::Instant => ColumnType::TimestampLtz { precision: 6 },
            Form::Json => ColumnType::Variant,
            Form::Text => ColumnType::TEXT,
        }
    }

    /// `target` is the column's own type, or one that the user chose.
    pub fn convert(&self, texts: &StringArray, target: ColumnType) -> Result<ArrayRef> {
        let is_nested =
            matches!(target, ColumnType::Variant | ColumnType::Object | ColumnType::Array);
        let cast = |texts: StringArray| cast_array(&(Arc::new(texts) as ArrayRef), target);
        let refuse = |is_refused: &dyn Fn(&str) -> bool, problem: &str| {
            texts
                .iter()
                .flatten()
                .find(|text| is_refused(text))
                .map_or(Ok(()), |text| Err(Error::data(format!("'{text}' {problem}"))))
        };
        match (self.form, target) {
            _ if is_nested => {
                let value = |row| match texts.is_valid(row) {
                    true if self.is_array => self.form.array(texts.value(row)),
                    true => self.form.value(texts.value(row).into()),
                    false => Ok(Value::Undefined),
                };
                let values = variant_column(texts.len(), value)?;
                return if target == self.column_type() {
                    Ok(values)
                } else {
                    cast_array(&values, target)
                };
            }
            (_, ColumnType::Varchar { .. }) => {}
            // A `numeric` is given another type because its own cannot hold it, so it goes there directly.
            (Form::Number { .. }, ColumnType::Float) if !self.is_array => {}
            (Form::Number { .. }, ColumnType::Int | ColumnType::Number { .. })
                if !self.is_array =>
            {
                let scale = if let ColumnType::Number { scale, .. } = target {
                    usize::from(scale)
                } else {
                    0
                };
                let is_finer = |text: &str| {
                    text.split_once('.')
                        .is_some_and(|(_, fraction)| fraction.trim_end_matches('0').len() > scale)
                };
                refuse(&is_finer, "has too many digits after the point")?;
            }
            _ if target != self.column_type() => {
                return cast_array(&self.convert(texts, self.column_type())?, target);
            }
            (Form::Integer, _) => {
                let numbers = texts.iter().map(|text| text.map(str::parse::<i64>).transpose());
                return Ok(Arc::new(
                    numbers.collect::<Result<Int64Array, _>>().map_err(|_| malformed())?,
                ));
            }
            (Form::Bytes, _) => {
                return cast(
                    texts
                        .iter()
                        .map(|text| text.map(|text| text.trim_start_matches("\\x")))
                        .collect(),
                );
            }
            (Form::Date | Form::Timestamp | Form::Instant, _) => {
                refuse(
                    &|text| text.as_bytes().get(4) != Some(&b'-') || text.ends_with("BC"),
                    "is not within the years 1 to 9999",
                )?;
            }
            _ => {}
        }
        cast(texts.clone())
    }
}

impl Form {
    /// As a part of a VARIANT.
    fn value(self, text: Cow<'_, str>) -> Result<Value<'_>> {
        fn json(text: &str) -> Result<Value<'_>> {
            parse_value(text, Duplicates::LastWins)
                .map_err(|error| Error::data(error.problem.to_string()))
        }
        Ok(match (self, text) {
            (Self::Boolean, text) => Value::Boolean(text == "t"),
            (Self::Float, text) => Value::Float(text.parse().map_err(|_| malformed())?),
            (Self::Integer | Self::Number { .. }, Cow::Borrowed(text)) => match json(text)? {
                Value::Float(number) if number.is_finite() => {
                    return Err(Error::data(format!("'{text}' has more than 38 digits")));
                }
                exact => exact,
            },
            (Self::Json, Cow::Borrowed(text)) => json(text)?,
            (Self::Json, Cow::Owned(text)) => owned(json(&text)?),
            (_, text) => Value::Text(text),
        })
    }

    /// Such as `{{1,2},{NULL,4}}`. Bounds that come before it, as in `[0:1]={1,2}`, are not kept.
    fn array(self, text: &str) -> Result<Value<'_>> {
        let mut rest = &text[text.find('{').ok_or_else(malformed)?..];
        let mut open: Vec<Vec<Value>> = Vec::new();
        loop {
            let (item, length) = match rest.as_bytes().first().ok_or_else(malformed)? {
                b'{' => {
                    open.push(Vec::new());
                    (None, 1)
                }
                b',' => (None, 1),
                b'}' => (open.pop().map(Value::Array), 1),
                b'"' => {
                    let (text, length) = unquoted(rest).ok_or_else(malformed)?;
                    (Some(self.value(text.into())?), length)
                }
                _ => match &rest[..rest.find([',', '}']).ok_or_else(malformed)?] {
                    "NULL" => (Some(Value::Null), 4),
                    word => (Some(self.value(word.into())?), word.len()),
                },
            };
            rest = &rest[length..];
            match (open.last_mut(), item) {
                (Some(items), item) => items.extend(item),
                (None, whole) => return whole.ok_or_else(malformed),
            }
        }
    }
}

/// The quoted element that `text` starts with, and how long it was.
fn unquoted(text: &str) -> Option<(String, usize)> {
    let (mut plain, mut rest) = (String::new(), text.char_indices().skip(1));
    loop {
        match rest.next()? {
            (at, '"') => return Some((plain, at + 1)),
            (_, '\\') => plain.push(rest.next()?.1),
            (_, other) => plain.push(other),
        }
    }
}

/// Of JSON, which borrows only its texts.
fn owned(value: Value<'_>) -> Value<'static> {
    match value {
        Value::Boolean(flag) => Value::Boolean(flag),
        Value::Fixed(units, scale) => Value::Fixed(units, scale),
        Value::Float(number) => Value::Float(number),
        Value::Text(text) => Value::Text(text.into_owned().into()),
        Value::Array(items) => Value::Array(items.into_iter().map(owned).collect()),
        Value::Object(fields) => Value::Object(
            fields
                .into_iter()
                .map(|(key, field)| (key.into_owned().into(), owned(field)))
                .collect(),
        ),
        _ => Value::Null,
    }
}
