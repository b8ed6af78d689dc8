//! Snowflake's type names.

use snowmelt_types::{ColumnType, Error, Result};

use crate::ast::{self, CharacterLength, DataType, ExactNumberInfo, TimezoneInfo};
use crate::names;

const MAX_TEXT_LENGTH: u32 = 128 << 20;
const MAX_BINARY_LENGTH: u32 = 64 << 20;

const USUAL_NAMES: &str = "ARRAY BIGINT BINARY BOOLEAN DATE DECIMAL DOUBLE FLOAT INT INTEGER NUMBER OBJECT STRING TEXT TIME \
    TIMESTAMP TIMESTAMP_LTZ TIMESTAMP_NTZ TIMESTAMP_TZ VARCHAR VARIANT";

/// The type that a name such as `NUMBER(10, 2)` stands for.
pub fn column_type(data_type: &DataType) -> Result<ColumnType> {
    let unsupported = || Error::unsupported(format_args!("the data type {data_type}"));
    let (name, sizes) = spelling(data_type).ok_or_else(unsupported)?;
    let sizes = Sizes { data_type, sizes };
    let text = |default| {
        let max_length = sizes.length(MAX_TEXT_LENGTH)?.or(default);
        Ok(ColumnType::Varchar { max_length })
    };
    match name.as_str() {
        "INT" | "BYTEINT" => sizes.none(ColumnType::Int),
        "NUMBER" | "DECIMAL" | "DEC" | "NUMERIC" => sizes.number(),
        "FLOAT" => sizes.none(ColumnType::Float),
        "BOOLEAN" => sizes.none(ColumnType::Boolean),
        "VARCHAR" | "STRING" | "TEXT" | "VARCHAR2" | "NVARCHAR" | "NVARCHAR2" => text(None),
        "CHAR" | "CHARACTER" | "NCHAR" => text(Some(1)),
        "BINARY" | "VARBINARY" => {
            Ok(ColumnType::Binary { max_length: sizes.length(MAX_BINARY_LENGTH)? })
        }
        "DATE" => sizes.none(ColumnType::Date),
        "TIME" => Ok(ColumnType::Time { precision: sizes.second_digits()? }),
        "TIMESTAMP" | "TIMESTAMP_NTZ" | "TIMESTAMPNTZ" | "DATETIME" => {
            Ok(ColumnType::TimestampNtz { precision: sizes.second_digits()? })
        }
        "TIMESTAMP_LTZ" | "TIMESTAMPLTZ" => {
            Ok(ColumnType::TimestampLtz { precision: sizes.second_digits()? })
        }
        "TIMESTAMP_TZ" | "TIMESTAMPTZ" => {
            Ok(ColumnType::TimestampTz { precision: sizes.second_digits()? })
        }
        "VARIANT" => sizes.none(ColumnType::Variant),
        "OBJECT" => sizes.none(ColumnType::Object),
        "ARRAY" => sizes.none(ColumnType::Array),
        _ => Err(unsupported().suggesting(&name, USUAL_NAMES.split(' '))),
    }
}

/// A name and the numbers after it, whether or not sqlparser has a variant for that name.
fn spelling(data_type: &DataType) -> Option<(String, Vec<i128>)> {
    use DataType as T;
    let size = |size: &Option<u64>| size.iter().map(|&size| size.into()).collect();
    let (name, sizes) = match data_type {
        T::Int(width) | T::Integer(width) | T::BigInt(width) => ("INT", size(width)),
        T::SmallInt(width) | T::TinyInt(width) => ("INT", size(width)),
        T::Decimal(digits) | T::Dec(digits) | T::Numeric(digits) => match *digits {
            ExactNumberInfo::None => ("NUMBER", vec![]),
            ExactNumberInfo::Precision(p) => ("NUMBER", vec![p.into()]),
            ExactNumberInfo::PrecisionAndScale(p, s) => ("NUMBER", vec![p.into(), s.into()]),
        },
        // Every float has 64 bits, so any binary precision is met.
        T::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(1..=53))
        | T::Double(ExactNumberInfo::None)
        | T::Float4
        | T::Float8
        | T::Real
        | T::DoublePrecision => ("FLOAT", vec![]),
        T::Boolean | T::Bool => ("BOOLEAN", vec![]),
        T::Varchar(n) | T::Nvarchar(n) | T::CharVarying(n) | T::CharacterVarying(n) => {
            ("VARCHAR", characters(n)?)
        }
        T::Char(length) | T::Character(length) => ("CHAR", characters(length)?),
        T::String(length) => ("VARCHAR", size(length)),
        T::Text => ("VARCHAR", vec![]),
        T::Binary(length) => ("BINARY", size(length)),
        T::Varbinary(None) => ("BINARY", vec![]),
        T::Varbinary(Some(ast::BinaryLength::IntegerLength { length })) => {
            ("BINARY", vec![(*length).into()])
        }
        T::Date => ("DATE", vec![]),
        T::Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            ("TIME", size(digits))
        }
        T::Timestamp(digits, TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => {
            ("TIMESTAMP_TZ", size(digits))
        }
        T::Timestamp(digits, _) | T::TimestampNtz(digits) | T::Datetime(digits) => {
            ("TIMESTAMPNTZ", size(digits))
        }
        T::Array(ast::ArrayElemTypeDef::None) => ("ARRAY", vec![]),
        T::Custom(name, modifiers) => {
            let [part] = name.0.as_slice() else { return None };
            let sizes = modifiers.iter().map(|size| size.parse().ok()).collect::<Option<_>>()?;
            return Some((names::fold(part.as_ident()?), sizes));
        }
        _ => return None,
    };
    Some((name.into(), sizes))
}

fn characters(length: &Option<CharacterLength>) -> Option<Vec<i128>> {
    match *length {
        None => Some(vec![]),
        Some(CharacterLength::IntegerLength { length, unit: None }) => Some(vec![length.into()]),
        Some(_) => None,
    }
}

/// The numbers in parentheses after a type's name.
struct Sizes<'a> {
    data_type: &'a DataType,
    sizes: Vec<i128>,
}

impl Sizes<'_> {
    fn invalid(&self, rule: &str) -> Error {
        Error::invalid(format!("Invalid data type {}: {rule}.", self.data_type))
    }

    fn none(&self, column_type: ColumnType) -> Result<ColumnType> {
        if self.sizes.is_empty() { Ok(column_type) } else { Err(self.invalid("it takes no size")) }
    }

    fn number(&self) -> Result<ColumnType> {
        let (precision, scale) = match self.sizes[..] {
            [] => (38, 0),
            [p @ 1..=38] => (p as u8, 0),
            [p @ 1..=38, s @ 0..=37] if s <= p => (p as u8, s as u8),
            _ => {
                let rule =
                    "the precision is 1 to 38, and the scale 0 to 37 and at most the precision";
                return Err(self.invalid(rule));
            }
        };
        Ok(ColumnType::Number { precision, scale })
    }

    fn length(&self, most: u32) -> Result<Option<u32>> {
        match self.sizes[..] {
            [] => Ok(None),
            [length] if (1..=most.into()).contains(&length) => Ok(Some(length as u32)),
            _ => Err(self.invalid(&format!("the length is 1 to {most}"))),
        }
    }

    fn second_digits(&self) -> Result<u8> {
        match self.sizes[..] {
            [] => Ok(9),
            [digits @ 0..=9] => Ok(digits as u8),
            _ => Err(self.invalid("the precision is 0 to 9")),
        }
    }
}
