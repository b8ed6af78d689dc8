//! A semi-structured value, decoded. Scalars borrow their bytes, and allocate nothing.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use chrono::NaiveDate;
use parquet_variant::Variant;
use snowmelt_types::{ColumnType, Error, Result};

use super::zoned;
use crate::calendar::Moment;

#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// SQL NULL, which only an array can hold. The encoding has no such value and we have no UUID
    /// type, so the nil UUID stands for it.
    Undefined,
    /// JSON's null.
    Null,
    Boolean(bool),
    /// A count of units, and its scale.
    Fixed(i128, u8),
    Float(f64),
    Text(Cow<'a, str>),
    Binary(&'a [u8]),
    /// A DATE, a TIME or any timestamp.
    Moment(Moment, ColumnType),
    Array(Vec<Value<'a>>),
    Object(BTreeMap<Cow<'a, str>, Value<'a>>),
}

/// Adds to the fields of an object, which cannot have a key twice.
pub fn add_field<'a>(
    fields: &mut BTreeMap<Cow<'a, str>, Value<'a>>,
    key: impl Into<Cow<'a, str>>,
    value: Value<'a>,
) -> Result<()> {
    match fields.entry(key.into()) {
        Entry::Vacant(place) => place.insert(value),
        Entry::Occupied(taken) => {
            let message = format!("Duplicate field key '{}'", taken.key());
            return Err(Error::data(message).with_code("100103", "22000"));
        }
    };
    Ok(())
}

impl<'a> Value<'a> {
    pub fn decode(variant: Variant<'a, 'a>) -> Self {
        let moment = |micros, column_type| Self::Moment(Moment::reading(micros), column_type);
        match variant {
            Variant::Null => Self::Null,
            Variant::BooleanTrue => Self::Boolean(true),
            Variant::BooleanFalse => Self::Boolean(false),
            Variant::Int8(int) => Self::Fixed(int.into(), 0),
            Variant::Int16(int) => Self::Fixed(int.into(), 0),
            Variant::Int32(int) => Self::Fixed(int.into(), 0),
            Variant::Int64(int) => Self::Fixed(int.into(), 0),
            Variant::Decimal4(number) => Self::Fixed(number.integer().into(), number.scale()),
            Variant::Decimal8(number) => Self::Fixed(number.integer().into(), number.scale()),
            Variant::Decimal16(number) => Self::Fixed(number.integer(), number.scale()),
            Variant::Float(float) => Self::Float(float.into()),
            Variant::Double(float) => Self::Float(float),
            Variant::String(text) => Self::Text(text.into()),
            Variant::ShortString(text) => Self::Text(text.as_str().into()),
            Variant::Binary(bytes) => Self::Binary(bytes),
            Variant::Uuid(uuid) if uuid.is_nil() => Self::Undefined,
            Variant::Uuid(uuid) => match zoned::unpack(uuid.as_bytes()) {
                Some(moment) => Self::Moment(moment, ColumnType::TIMESTAMP_TZ),
                None => Self::Text(uuid.to_string().into()),
            },
            Variant::Date(date) => Self::Moment(Moment::midnight(date), ColumnType::Date),
            Variant::Time(time) => {
                let micros = NaiveDate::default().and_time(time).and_utc().timestamp_micros();
                moment(micros, ColumnType::Time { precision: 9 })
            }
            Variant::TimestampMicros(at) | Variant::TimestampNanos(at) => {
                Self::Moment(Moment::epoch(at.timestamp_micros()), ColumnType::TIMESTAMP_LTZ)
            }
            Variant::TimestampNtzMicros(at) | Variant::TimestampNtzNanos(at) => {
                moment(at.and_utc().timestamp_micros(), ColumnType::TIMESTAMP_NTZ)
            }
            Variant::List(items) => Self::Array(items.iter().map(Self::decode).collect()),
            Variant::Object(fields) => Self::Object(
                fields.iter().map(|(key, value)| (key.into(), Self::decode(value))).collect(),
            ),
        }
    }

    /// As `decode`, but with arrays and objects left empty, for a reader who wants only the type.
    pub fn outline(variant: Variant<'a, 'a>) -> Self {
        match variant {
            Variant::List(_) => Self::Array(Vec::new()),
            Variant::Object(_) => Self::Object(BTreeMap::new()),
            scalar => Self::decode(scalar),
        }
    }

    pub fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined)
    }

    /// How many values this is, with all that it holds.
    pub fn count(&self) -> usize {
        1 + match self {
            Self::Array(items) => items.iter().map(Self::count).sum(),
            Self::Object(fields) => fields.values().map(Self::count).sum(),
            _ => 0,
        }
    }

    /// This value as a field of an object, which cannot hold SQL NULL.
    pub fn or_null(self) -> Self {
        if self.is_undefined() { Self::Null } else { self }
    }

    /// What TYPEOF says of a stored value.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Undefined | Self::Null => "NULL_VALUE",
            Self::Boolean(_) => "BOOLEAN",
            Self::Fixed(_, 0) => "INTEGER",
            Self::Fixed(..) => "DECIMAL",
            Self::Float(_) => "DOUBLE",
            Self::Text(_) => "VARCHAR",
            Self::Binary(_) => "BINARY",
            Self::Moment(_, ColumnType::Date) => "DATE",
            Self::Moment(_, ColumnType::Time { .. }) => "TIME",
            Self::Moment(_, ColumnType::TimestampNtz { .. }) => "TIMESTAMP_NTZ",
            Self::Moment(_, ColumnType::TimestampTz { .. }) => "TIMESTAMP_TZ",
            Self::Moment(..) => "TIMESTAMP_LTZ",
            Self::Array(_) => "ARRAY",
            Self::Object(_) => "OBJECT",
        }
    }
}
