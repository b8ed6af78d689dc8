use std::fmt;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde::{Deserialize, Serialize};

/// A column of a table or of a query's result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub column_type: ColumnType,
}

impl Column {
    pub fn new(name: impl Into<String>, column_type: ColumnType) -> Self {
        Self { name: name.into(), column_type }
    }

    /// Fields are always nullable: NOT NULL is checked on writing, and never trusted by a plan.
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.column_type.arrow(), true)
    }
}

/// A SQL type. Each has exactly one Arrow form, on disk, in queries and in results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    Boolean,
    /// INT and its synonyms: 64 bits, shown as NUMBER(38,0).
    Int,
    Number {
        precision: u8,
        scale: u8,
    },
    /// Holds no negative zero and only one NaN, so equal values have equal bits.
    Float,
    /// The limit counts characters.
    Varchar {
        max_length: Option<u32>,
    },
    Binary {
        max_length: Option<u32>,
    },
    Date,
    /// For each type of time, `precision` is the declared digits of a second, up to 9.
    /// Values hold at most 6.
    Time {
        precision: u8,
    },
    TimestampNtz {
        precision: u8,
    },
    TimestampLtz {
        precision: u8,
    },
    /// An instant, and the offset from UTC that it was written with.
    TimestampTz {
        precision: u8,
    },
    /// Parquet's variant encoding, unshredded, as are `Object` and `Array`.
    Variant,
    Object,
    Array,
}

impl ColumnType {
    pub const TEXT: Self = Self::Varchar { max_length: None };
    pub const TIMESTAMP_NTZ: Self = Self::TimestampNtz { precision: 9 };
    pub const TIMESTAMP_LTZ: Self = Self::TimestampLtz { precision: 9 };
    pub const TIMESTAMP_TZ: Self = Self::TimestampTz { precision: 9 };

    /// Whether what is stored as this type can be read as `wider` without being written again.
    pub fn widens_to(self, wider: Self) -> bool {
        use ColumnType::{Binary, Int, Number, Varchar};
        match (self, wider) {
            (Int, Number { precision: 38, scale: 0 }) => true,
            (Number { precision: old, scale }, Number { precision: new, scale: same }) => {
                scale == same && old <= new
            }
            (Varchar { max_length: old }, Varchar { max_length: new })
            | (Binary { max_length: old }, Binary { max_length: new }) => {
                old.unwrap_or(u32::MAX) <= new.unwrap_or(u32::MAX)
            }
            _ => self == wider,
        }
    }

    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Number { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Float => DataType::Float64,
            Self::Varchar { .. } => DataType::Utf8,
            Self::Binary { .. } => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time { .. } => DataType::Time64(TimeUnit::Microsecond),
            Self::TimestampNtz { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampLtz { .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            Self::TimestampTz { .. } => DataType::Struct(Self::timestamp_tz_fields()),
            Self::Variant | Self::Object | Self::Array => DataType::Struct(Self::variant_fields()),
        }
    }

    /// The widest type whose Arrow form is exactly `data_type`.
    pub fn from_arrow(data_type: &DataType) -> Option<Self> {
        if let DataType::Decimal128(precision, scale) = *data_type {
            return u8::try_from(scale).ok().map(|scale| Self::Number { precision, scale });
        }
        [
            Self::Int,
            Self::TEXT,
            Self::Boolean,
            Self::Float,
            Self::Date,
            Self::Binary { max_length: None },
            Self::Time { precision: 9 },
            Self::TIMESTAMP_NTZ,
            Self::TIMESTAMP_LTZ,
            Self::TIMESTAMP_TZ,
            Self::Variant,
        ]
        .into_iter()
        .find(|candidate| candidate.arrow() == *data_type)
    }

    pub fn timestamp_tz_fields() -> Fields {
        Fields::from(vec![
            Field::new("instant", Self::TIMESTAMP_LTZ.arrow(), false),
            Field::new("offset_minutes", DataType::Int16, false),
        ])
    }

    pub fn variant_fields() -> Fields {
        Fields::from(vec![
            Field::new("metadata", DataType::Binary, false),
            Field::new("value", DataType::Binary, false),
        ])
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => write!(f, "BOOLEAN"),
            Self::Int => write!(f, "NUMBER(38,0)"),
            Self::Number { precision, scale } => write!(f, "NUMBER({precision},{scale})"),
            Self::Float => write!(f, "FLOAT"),
            Self::Varchar { max_length: None } => write!(f, "VARCHAR"),
            Self::Varchar { max_length: Some(length) } => write!(f, "VARCHAR({length})"),
            Self::Binary { max_length: None } => write!(f, "BINARY"),
            Self::Binary { max_length: Some(length) } => write!(f, "BINARY({length})"),
            Self::Date => write!(f, "DATE"),
            Self::Time { precision } => write!(f, "TIME({precision})"),
            Self::TimestampNtz { precision } => write!(f, "TIMESTAMP_NTZ({precision})"),
            Self::TimestampLtz { precision } => write!(f, "TIMESTAMP_LTZ({precision})"),
            Self::TimestampTz { precision } => write!(f, "TIMESTAMP_TZ({precision})"),
            Self::Variant => write!(f, "VARIANT"),
            Self::Object => write!(f, "OBJECT"),
            Self::Array => write!(f, "ARRAY"),
        }
    }
}
