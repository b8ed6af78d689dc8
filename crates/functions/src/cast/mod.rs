//! Snowflake's casts. Lost scale rounds; lost precision or length is an error that quotes the value.

mod array;
mod display;
mod foreign;
mod parse_time;
mod time_format;

use snowmelt_types::{ColumnType, Error, Result};

pub use self::array::cast_array;
pub use self::display::to_text;
pub(crate) use self::display::value_text;
pub(crate) use self::time_format::TimeFormat;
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
        return Ok(Typed::new(value.expr, target));
    }
    check(source, target)?;
    kernel("CAST", target, [value]).run(array::convert_strictly)
}

/// `TRY_CAST(value AS target)`, which takes only text.
pub fn try_cast(value: Typed, target: ColumnType) -> Result<Typed> {
    match value.column_type {
        None => Typed::null_of(target),
        Some(source) if changes_nothing(source, target) => cast(value, target),
        Some(source @ ColumnType::Varchar { .. }) => {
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

/// The implicit cast of a value that is written to a column.
pub fn assign(value: Typed, column: ColumnType) -> Result<Typed> {
    match value.column_type {
        Some(source) if !is_semi_structured(source) && check(source, column).is_err() => {
            Err(Error::invalid(format!(
                "Expression type does not match column data type, expecting {column} but got {source}"
            ))
            .with_code("002023", "22000"))
        }
        _ => cast(value, column),
    }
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
        (SemiStructured, _) | (_, SemiStructured) => {
            Err(Error::unsupported(format_args!("a cast from {source} to {target}")))
        }
        (Text, _)
        | (_, Text)
        | (Boolean | Fixed | Float, Boolean | Fixed | Float)
        | (Fixed | Date, Timestamp)
        | (Timestamp, Date | Time) => Ok(()),
        (from, to) if from == to => Ok(()),
        _ => Err(Error::invalid(format!("Cannot convert a value of type {source} to {target}"))
            .with_code("001007", "22023")),
    }
}
