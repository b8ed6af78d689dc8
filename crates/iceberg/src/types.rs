//! Iceberg's types and constants in our terms.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType, Type};
use serde::{Deserialize, Serialize};
use snowmelt_types::{ColumnType, Error, Result};
use uuid::Uuid;

/// The field ids that the specification reserves.
pub const FILE_PATH: i32 = 2_147_483_546;
const POSITION: i32 = 2_147_483_545;
const ROW_ID: i32 = 2_147_483_540;

pub fn position_delete_fields() -> Vec<NestedFieldRef> {
    let path = NestedField::required(FILE_PATH, "file_path", PrimitiveType::String.into());
    vec![path.into(), NestedField::required(POSITION, "pos", PrimitiveType::Long.into()).into()]
}

/// The identity that format 3 gives each row.
pub fn lineage_field() -> NestedFieldRef {
    NestedField::optional(ROW_ID, "_row_id", PrimitiveType::Long.into()).into()
}

pub fn column_type(of: &Type) -> Result<ColumnType> {
    use PrimitiveType as P;
    Ok(match of {
        Type::Struct(_) | Type::Map(_) => ColumnType::Object,
        Type::List(_) => ColumnType::Array,
        Type::Variant(_) => ColumnType::Variant,
        Type::Primitive(P::Boolean) => ColumnType::Boolean,
        Type::Primitive(P::Int | P::Long) => ColumnType::Int,
        Type::Primitive(P::Float | P::Double) => ColumnType::Float,
        &Type::Primitive(P::Decimal { precision: precision @ 1..=38, scale })
            if scale <= precision =>
        {
            ColumnType::Number { precision: precision as u8, scale: scale as u8 }
        }
        Type::Primitive(P::Decimal { .. }) => {
            return Err(Error::unsupported(format_args!("the Iceberg type {of}")));
        }
        Type::Primitive(P::Date) => ColumnType::Date,
        Type::Primitive(P::Time) => ColumnType::Time { precision: 6 },
        Type::Primitive(P::Timestamp | P::TimestampNs) => ColumnType::TimestampNtz { precision: 6 },
        Type::Primitive(P::Timestamptz | P::TimestamptzNs) => {
            ColumnType::TimestampLtz { precision: 6 }
        }
        Type::Primitive(P::String | P::Uuid) => ColumnType::TEXT,
        Type::Primitive(P::Fixed(_) | P::Binary) => ColumnType::Binary { max_length: None },
    })
}

/// The type that a column is published as.
pub fn iceberg_type(of: ColumnType) -> Result<PrimitiveType> {
    Ok(match of {
        ColumnType::Boolean => PrimitiveType::Boolean,
        ColumnType::Int => PrimitiveType::Long,
        ColumnType::Number { precision, scale } => {
            PrimitiveType::Decimal { precision: precision.into(), scale: scale.into() }
        }
        ColumnType::Float => PrimitiveType::Double,
        ColumnType::Varchar { .. } => PrimitiveType::String,
        ColumnType::Binary { .. } => PrimitiveType::Binary,
        ColumnType::Date => PrimitiveType::Date,
        ColumnType::Time { .. } => PrimitiveType::Time,
        ColumnType::TimestampNtz { .. } => PrimitiveType::Timestamp,
        ColumnType::TimestampLtz { .. } => PrimitiveType::Timestamptz,
        ColumnType::TimestampTz { .. }
        | ColumnType::Variant
        | ColumnType::Object
        | ColumnType::Array => {
            return Err(Error::unsupported(format_args!("{of} in an Iceberg table")));
        }
    })
}

/// Whether the values that were written as one type mean the same as the other.
pub fn keeps_values(old: &Type, new: &Type) -> bool {
    use PrimitiveType::{Decimal, Double, Float, Int, Long};
    match (old.as_primitive_type(), new.as_primitive_type()) {
        (Some(Int), Some(Long)) | (Some(Float), Some(Double)) => true,
        (Some(Decimal { precision: was, scale }), Some(Decimal { precision, scale: same })) => {
            was <= precision && scale == same
        }
        _ => old == new,
    }
}

/// A value of a partition or a default. It is the same before and after its type widens. Its JSON is part of the stored format.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scalar {
    Boolean(bool),
    Whole(i128),
    /// The bits of a double.
    Real(u64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Scalar {
    pub fn of(literal: PrimitiveLiteral) -> Option<Self> {
        Some(match literal {
            PrimitiveLiteral::Boolean(flag) => Self::Boolean(flag),
            PrimitiveLiteral::Int(number) => Self::Whole(number.into()),
            PrimitiveLiteral::Long(number) => Self::Whole(number.into()),
            PrimitiveLiteral::Int128(number) => Self::Whole(number),
            PrimitiveLiteral::Float(number) => Self::Real(f64::from(number.0).to_bits()),
            PrimitiveLiteral::Double(number) => Self::Real(number.0.to_bits()),
            PrimitiveLiteral::String(text) => Self::Text(text),
            PrimitiveLiteral::UInt128(bits) => Self::Text(Uuid::from_u128(bits).to_string()),
            PrimitiveLiteral::Binary(bytes) => Self::Bytes(bytes),
            PrimitiveLiteral::AboveMax | PrimitiveLiteral::BelowMin => return None,
        })
    }

    /// As a file would give a column of it.
    pub fn repeated(&self, of: &Type, rows: usize) -> Result<ArrayRef> {
        Ok(match (self, column_type(of)?.arrow()) {
            (Self::Boolean(flag), _) => Arc::new(BooleanArray::from(vec![*flag; rows])),
            (Self::Real(bits), _) => {
                Arc::new(Float64Array::from_value(f64::from_bits(*bits), rows))
            }
            (Self::Text(text), _) => Arc::new(StringArray::new_repeated(text, rows)),
            (Self::Bytes(bytes), _) => Arc::new(BinaryArray::new_repeated(bytes, rows)),
            (Self::Whole(number), decimal @ DataType::Decimal128(..)) => {
                Arc::new(Decimal128Array::from_value(*number, rows).with_data_type(decimal))
            }
            (Self::Whole(number), _) if has_nanoseconds(of) => cast(
                &Int64Array::from_value(*number as i64, rows),
                &DataType::Timestamp(TimeUnit::Nanosecond, None),
            )?,
            (Self::Whole(number), other) => {
                cast(&Int64Array::from_value(*number as i64, rows), &other)?
            }
        })
    }
}

pub fn has_nanoseconds(of: &Type) -> bool {
    matches!(of, Type::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs))
}
