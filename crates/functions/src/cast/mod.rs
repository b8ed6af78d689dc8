//! Snowflake's casts. Lost scale rounds; lost precision or length is an error that quotes the value.

mod array;
mod display;
mod foreign;
mod number_format;
pub(crate) mod parse_time;
mod time_format;

use snowmelt_types::{ColumnType, Error, ErrorKind, Result};

pub use self::array::{cast_array, cast_value};
pub(crate) use self::array::{
    convert_strictly, parse_boolean, parse_float, within_length, write_unhexed,
};
pub use self::display::to_text;
pub(crate) use self::display::{
    Purpose, cast_to_text, value_text, with_exponent, write_fixed, write_moment,
    write_rounded_float,
};
pub(crate) use self::number_format::{Number, NumberFormat, NumberReader};
pub use self::time_format::TimeFormat;
use crate::decimal::digits_of;
use crate::error::is_semi_structured;
use crate::kernel::kernel;
use crate::{Typed, calendar};

/// Types between which every cast is allowed, and which follow the same rules towards others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Text,
    Fixed,
    Float,
    Boolean,
    Binary,
    Time,
    Date,
    Timestamp,
    SemiStructured,
}

impl Family {
    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp)
    }

    pub fn of(column_type: ColumnType) -> Self {
        use ColumnType as T;
        match column_type {
            T::Boolean => Self::Boolean,
            T::Int | T::Number { .. } => Self::Fixed,
            T::Float => Self::Float,
            T::Varchar { .. } => Self::Text,
            T::Binary { .. } => Self::Binary,
            T::Date => Self::Date,
            T::Time { .. } => Self::Time,
            T::TimestampNtz { .. } | T::TimestampLtz { .. } | T::TimestampTz { .. } => {
                Self::Timestamp
            }
            T::Variant | T::Object | T::Array => Self::SemiStructured,
        }
    }
}

/// `CAST(value AS target)`.
pub fn cast(value: Typed, target: ColumnType) -> Result<Typed> {
    let Some(source) = value.column_type else { return Typed::null_of(target) };
    if changes_nothing(source, target) {
        return Ok(Typed::new(value.expr, target).collated(value.collation));
    }
    check(source, target)?;
    let widens = match (value.digits_in_use(), target) {
        (Some((leading, scale)), ColumnType::Number { precision, scale: wider }) => {
            scale <= wider && leading + wider <= precision
        }
        (digits, target) => digits.is_some() && target == ColumnType::Float,
    };
    kernel("CAST", target, [value]).never_fails_if(widens).run(convert_strictly)
}

/// `TRY_CAST(value AS target)`, which takes only text.
pub fn try_cast(value: Typed, target: ColumnType) -> Result<Typed> {
    match value.column_type {
        None => Typed::null_of(target),
        Some(source) if changes_nothing(source, target) => cast(value, target),
        Some(source) if value.is_text() || is_shown_alike(source, target) => {
            check(source, target)?;
            kernel("TRY_CAST", target, [value]).run(array::convert)
        }
        Some(source) => Err(Error::invalid(format!(
            "Function TRY_CAST cannot be used with arguments of types {source} and {target}"
        ))
        .with_code("001065", "22023")
        .with_hint("TRY_CAST takes text; use CAST.")),
    }
}

/// INT and NUMBER(38,0) are one type to the user.
fn is_shown_alike(source: ColumnType, target: ColumnType) -> bool {
    digits_of(source).is_some_and(|digits| Some(digits) == digits_of(target))
}

/// The implicit cast of a value that is written to a column.
pub fn assign(value: Typed, column: ColumnType) -> Result<Typed> {
    let Some(source) = value.column_type else { return cast(value, column) };
    let hint = match check(source, column) {
        // Whether the text is a string or a document is for the user to say.
        _ if value.is_text() && is_semi_structured(column) => Some("Use PARSE_JSON or TO_VARIANT."),
        Err(error) if error.kind() == ErrorKind::Invalid => None,
        _ => return cast(value, column),
    };
    let error = Error::invalid(format!(
        "Expression type does not match column data type, expecting {column} but got {source}"
    ));
    Err(hint.into_iter().fold(error.with_code("002023", "22000"), Error::with_hint))
}

/// Whether each value of `source` is, bit for bit, one of `target`.
fn changes_nothing(source: ColumnType, target: ColumnType) -> bool {
    use ColumnType::{Array, Binary, Object, Varchar, Variant};
    match (source, target) {
        (Varchar { max_length: from }, Varchar { max_length: to })
        | (Binary { max_length: from }, Binary { max_length: to }) => {
            to.is_none_or(|to| from.is_some_and(|from| from <= to))
        }
        (Object | Array, Variant) => true,
        _ => {
            calendar::with_precision(source, 0) == calendar::with_precision(target, 0)
                && calendar::tick(source) >= calendar::tick(target)
        }
    }
}

/// Refuses a cast that no value could pass.
fn check(source: ColumnType, target: ColumnType) -> Result<()> {
    use Family::{Boolean, Date, Fixed, Float, SemiStructured, Text, Time, Timestamp};
    match (Family::of(source), Family::of(target)) {
        _ if [source, target].contains(&ColumnType::Variant) => Ok(()),
        (Text, SemiStructured) => {
            Err(inconvertible(source, target).with_hint("Read the text with PARSE_JSON first."))
        }
        (SemiStructured, SemiStructured) if source != target && target == ColumnType::Object => {
            Err(inconvertible(source, target))
        }
        (Text, _)
        | (_, Text)
        | (Boolean | Fixed | Float, Boolean | Fixed | Float)
        | (Fixed | Date, Timestamp)
        | (Timestamp, Date | Time) => Ok(()),
        (from, to) if from == to => Ok(()),
        _ => Err(inconvertible(source, target)),
    }
}

fn inconvertible(source: ColumnType, target: ColumnType) -> Error {
    Error::invalid(format!("Cannot convert a value of type {source} to {target}"))
        .with_code("001007", "22023")
}
