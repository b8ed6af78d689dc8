//! Brings a column, as some file has it, into the table's present schema. Fields are matched by id at every
//! depth, never by name.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields};
use iceberg::spec::{Literal, MappedField, NestedField, NestedFieldRef, PrimitiveType, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use snowmelt_formats::nested_as_variants;
use snowmelt_functions::{cast_array, parse_json};
use snowmelt_types::{Error, Result};
use uuid::Uuid;

use crate::types::{Scalar, column_type};

/// The part of a table's name mapping that is for some fields.
pub type Mapping<'a> = &'a [Arc<MappedField>];

pub fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// Where a file has a field.
pub fn find(stored: &Fields, id: i32, mapping: Mapping) -> Option<usize> {
    let mapped =
        |field: &Field| mapping.iter().find(|it| it.names().contains(field.name()))?.field_id();
    stored.iter().position(|field| field_id(field).or_else(|| mapped(field)) == Some(id))
}

fn within<'a>(mapping: Mapping<'a>, field: &NestedField) -> Mapping<'a> {
    mapping.iter().find(|it| it.field_id() == Some(field.id)).map_or(&[], |it| it.fields())
}

/// The values of a column, in its own type. Without `stored`, the file lacks it.
pub fn column(
    stored: Option<&ArrayRef>,
    field: &NestedField,
    mapping: Mapping,
    rows: usize,
) -> Result<ArrayRef> {
    let values = match stored {
        Some(array) => conformed(array, field, mapping)?,
        None => absent(field, rows)?,
    };
    if field.field_type.is_primitive() { Ok(values) } else { nested_as_variants(&values) }
}

fn absent(field: &NestedField, rows: usize) -> Result<ArrayRef> {
    let of = &*field.field_type;
    match (field.initial_default.clone(), of) {
        (None, _) if field.required => {
            Err(Error::data(format!("it lacks the required field '{}'", field.name)))
        }
        (None, _) => Ok(new_null_array(&column_type(of)?.arrow(), rows)),
        (Some(Literal::Primitive(value)), _) => {
            let value =
                Scalar::of(value).ok_or_else(|| Error::data("a default is out of range"))?;
            conformed(&value.repeated(of, rows)?, field, &[])
        }
        (Some(Literal::Struct(values)), Type::Struct(parts)) => {
            let part = |(part, value): (&NestedFieldRef, Option<&Literal>)| {
                absent(
                    &NestedField {
                        initial_default: value.or(part.initial_default.as_ref()).cloned(),
                        ..NestedField::clone(part)
                    },
                    rows,
                )
            };
            let columns =
                parts.fields().iter().zip(values.iter()).map(part).collect::<Result<_>>()?;
            Ok(Arc::new(record(parts.fields(), columns, None, rows)?))
        }
        (Some(Literal::Map(map)), _) if map.is_empty() => {
            parse_json(&StringArray::new_repeated("{}", rows))
        }
        (Some(Literal::List(items)), _) if items.is_empty() => {
            parse_json(&StringArray::new_repeated("[]", rows))
        }
        (Some(_), _) => Err(Error::unsupported(format_args!(
            "a default that is not empty for the list or map '{}'",
            field.name
        ))),
    }
}

fn record(
    fields: &[NestedFieldRef],
    columns: Vec<ArrayRef>,
    of: Option<&StructArray>,
    rows: usize,
) -> Result<StructArray> {
    let named = fields
        .iter()
        .zip(&columns)
        .map(|(field, column)| Field::new(&field.name, column.data_type().clone(), true));
    Ok(StructArray::try_new_with_length(
        named.collect(),
        columns,
        of.and_then(|it| it.nulls().cloned()),
        rows,
    )?)
}

fn conformed(array: &ArrayRef, field: &NestedField, mapping: Mapping) -> Result<ArrayRef> {
    let inner = within(mapping, field);
    let strictly = |to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
    };
    let item = |name, values: &ArrayRef, is_nullable| {
        Arc::new(Field::new(name, values.data_type().clone(), is_nullable))
    };
    Ok(match (&*field.field_type, array.data_type()) {
        (of, DataType::Null) => new_null_array(&column_type(of)?.arrow(), array.len()),
        (Type::Variant(_), DataType::Struct(_)) => array.clone(),
        (Type::Struct(parts), DataType::Struct(stored)) => {
            let whole = array.as_struct();
            let part = |part: &NestedFieldRef| match find(stored, part.id, inner) {
                Some(at) => conformed(whole.column(at), part, inner),
                None => absent(part, array.len()),
            };
            Arc::new(record(
                parts.fields(),
                parts.fields().iter().map(part).collect::<Result<_>>()?,
                Some(whole),
                array.len(),
            )?)
        }
        (Type::List(of), DataType::List(_)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            let items = conformed(&items, &of.element_field, inner)?;
            Arc::new(ListArray::try_new(item("element", &items, true), offsets, items, nulls)?)
        }
        (Type::Map(of), DataType::Map(..)) if of.key_field.field_type.is_primitive() => {
            let map = array.as_map();
            let (keys, values) = (
                conformed(map.keys(), &of.key_field, inner)?,
                conformed(map.values(), &of.value_field, inner)?,
            );
            let entries = StructArray::try_new(
                [item("key", &keys, false), item("value", &values, true)].into(),
                vec![keys, values],
                None,
            )?;
            let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
            Arc::new(MapArray::try_new(
                entry,
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                false,
            )?)
        }
        (Type::Map(_), DataType::Map(..)) => {
            return Err(Error::unsupported(format_args!(
                "the map '{}', whose keys are nested",
                field.name
            )));
        }
        (Type::Primitive(PrimitiveType::Uuid), DataType::FixedSizeBinary(16)) => {
            let texts = array
                .as_fixed_size_binary()
                .iter()
                .map(|bytes| Some(Uuid::from_slice(bytes?).ok()?.to_string()));
            Arc::new(StringArray::from_iter(texts))
        }
        (Type::Primitive(PrimitiveType::String), DataType::Binary) => strictly(&DataType::Utf8)?,
        (Type::Primitive(PrimitiveType::Binary), DataType::Utf8) => strictly(&DataType::Binary)?,
        (of @ Type::Primitive(primitive), stored) if can_hold(stored, primitive) => {
            cast_array(array, column_type(of)?)?
        }
        (of, stored) => {
            return Err(Error::data(format!(
                "its field '{}' is {stored}, and the table's is {of}",
                field.name
            )));
        }
    })
}

/// A cast would take far more, and so hide a file that does not belong.
fn can_hold(stored: &DataType, of: &PrimitiveType) -> bool {
    use PrimitiveType as P;
    match of {
        P::Boolean => *stored == DataType::Boolean,
        P::Int | P::Long => stored.is_integer(),
        P::Float | P::Double => stored.is_floating(),
        P::Decimal { scale, .. } => {
            matches!(stored, DataType::Decimal128(_, own) | DataType::Decimal256(_, own) if i64::from(*own) == i64::from(*scale))
        }
        P::Date => *stored == DataType::Date32,
        P::Time => matches!(stored, DataType::Time32(_) | DataType::Time64(_)),
        P::Timestamp | P::Timestamptz | P::TimestampNs | P::TimestamptzNs => {
            matches!(stored, DataType::Timestamp(..) | DataType::Date32)
        }
        P::String | P::Uuid => *stored == DataType::Utf8,
        P::Fixed(_) | P::Binary => {
            matches!(stored, DataType::Binary | DataType::FixedSizeBinary(_))
        }
    }
}
