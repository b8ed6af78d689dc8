//! Lists, structs, maps and whole rows as VARIANTs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use snowmelt_functions::{Batch, Value, cast_array, parse_json, to_text};
use snowmelt_types::{ColumnType, Error, ErrorKind, Result};

use super::schema::holds_json;
use crate::FileFormat;
use crate::convert::as_text;
use crate::spelling::Speller;

pub const NOT_TEXT: &str = "If the column is not text, set BINARY_AS_TEXT = FALSE.";

pub fn to_variants(array: &ArrayRef, field: &Field, format: &FileFormat) -> Result<ArrayRef> {
    let node = Node::new(array, field, format)?;
    let rows = Batch::new(Vec::new(), array.len(), ColumnType::Variant);
    rows.map_every_variant(|row| node.value(row))
}

/// Whether a struct is Parquet's own VARIANT.
pub fn is_variant(fields: &Fields) -> bool {
    let has = |name| fields.find(name).is_some_and(|(_, it)| *it.data_type() == DataType::Binary);
    has("metadata") && (is_shredded(fields) || fields.len() == 2 && has("value"))
}

pub fn is_shredded(fields: &Fields) -> bool {
    fields.find("metadata").is_some() && fields.find("typed_value").is_some()
}

/// A column, with all that lies within it in a form that values can borrow from.
struct Node {
    array: ArrayRef,
    contents: NodeContents,
}

enum NodeContents {
    Text(StringArray),
    Variants(Batch),
    List(OffsetBuffer<i32>, Box<Node>),
    Map(OffsetBuffer<i32>, StringArray, Box<Node>),
    /// The flag says whether a NULL field is kept, as JSON's null.
    Struct(Vec<(String, Node)>, bool),
}

impl Node {
    fn new(array: &ArrayRef, field: &Field, format: &FileFormat) -> Result<Self> {
        let variants = |array: ArrayRef| {
            let rows = array.len();
            NodeContents::Variants(Batch::new(vec![array], rows, ColumnType::Variant))
        };
        // A slice of a list still holds the items of all its rows.
        let within = |items: &ArrayRef, offsets: &OffsetBuffer<i32>| {
            items.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize)
        };
        let recast = |plain| Self::new(&arrow::compute::cast(array, &plain)?, field, format);
        let contents = match array.data_type() {
            // Arrow from other libraries has further layouts for the same values.
            DataType::LargeUtf8 | DataType::Utf8View => return recast(DataType::Utf8),
            DataType::LargeList(item)
            | DataType::FixedSizeList(item, _)
            | DataType::ListView(item)
            | DataType::LargeListView(item) => {
                return recast(DataType::List(item.clone()));
            }
            DataType::Dictionary(_, values) => return recast(*values.clone()),
            DataType::RunEndEncoded(_, values) => return recast(values.data_type().clone()),
            DataType::Utf8 if holds_json(field) => variants(parse_json(array.as_string())?),
            DataType::Utf8 => NodeContents::Text(array.as_string().clone()),
            DataType::Binary if format.parquet.binary_as_text => {
                let texts = as_text(array, format.replaces_invalid_text(), NOT_TEXT)?;
                NodeContents::Text(texts.as_string().clone())
            }
            DataType::List(item) => {
                let list = array.as_list::<i32>();
                let items = Self::new(&within(list.values(), list.offsets()), item, format)?;
                NodeContents::List(list.offsets().clone(), items.into())
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let mut keys = within(map.keys(), map.offsets());
                if *keys.data_type() == DataType::Binary && format.parquet.binary_as_text {
                    keys = as_text(&keys, format.replaces_invalid_text(), NOT_TEXT)?;
                }
                let values = within(map.values(), map.offsets());
                let values = Self::new(&values, &map.entries().fields()[1], format)?;
                NodeContents::Map(map.offsets().clone(), key_texts(&keys, format)?, values.into())
            }
            // Release 1 unloaded a TIMESTAMP_TZ so. As text it keeps its offset.
            DataType::Struct(fields) if *fields == ColumnType::timestamp_tz_fields() => {
                NodeContents::Text(Speller::new(format)?.spell(array, ColumnType::TIMESTAMP_TZ)?)
            }
            DataType::Struct(fields) if is_variant(fields) => {
                variants(cast_array(&stored_variants(array.as_struct())?, ColumnType::Variant)?)
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members = members.map(|(field, column)| {
                    Ok((field.name().clone(), Self::new(column, field, format)?))
                });
                NodeContents::Struct(
                    members.collect::<Result<_>>()?,
                    format.parquet.use_vectorized_scanner,
                )
            }
            _ => variants(cast_array(array, ColumnType::Variant)?),
        };
        Ok(Self { array: array.clone(), contents })
    }

    /// NULL is `Value::Undefined`.
    fn value(&self, row: usize) -> Result<Value<'_>> {
        if self.array.is_null(row) {
            return Ok(Value::Undefined);
        }
        let range = |offsets: &OffsetBuffer<i32>| {
            (offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize
        };
        Ok(match &self.contents {
            NodeContents::Text(texts) => Value::Text(texts.value(row).into()),
            NodeContents::Variants(batch) => batch.decoded(0)(row),
            NodeContents::List(offsets, items) => {
                let items = range(offsets).map(|item| items.value(item).map(or_null));
                Value::Array(items.collect::<Result<_>>()?)
            }
            NodeContents::Map(offsets, keys, values) => {
                object(range(offsets).map(|entry| (keys.value(entry), values.value(entry))), true)?
            }
            NodeContents::Struct(members, keeps_nulls) => {
                let members = members.iter().map(|(name, node)| (name.as_str(), node.value(row)));
                object(members, *keeps_nulls)?
            }
        })
    }
}

/// A time keeps every digit, or two keys could become one.
fn key_texts(keys: &ArrayRef, format: &FileFormat) -> Result<StringArray> {
    let of = match keys.data_type() {
        DataType::Time32(_) | DataType::Time64(_) => ColumnType::Time { precision: 9 },
        DataType::Timestamp(_, None) => ColumnType::TIMESTAMP_NTZ,
        DataType::Timestamp(_, Some(_)) => ColumnType::TIMESTAMP_LTZ,
        _ => return to_text(keys),
    };
    Speller::new(format)?.spell(&cast_array(keys, of)?, of)
}

fn object<'a>(
    members: impl Iterator<Item = (&'a str, Result<Value<'a>>)>,
    keeps_nulls: bool,
) -> Result<Value<'a>> {
    let mut fields = BTreeMap::new();
    for (key, value) in members {
        let value = value?;
        let is_kept = keeps_nulls || !matches!(value, Value::Undefined);
        if is_kept && fields.insert(Cow::Borrowed(key), or_null(value)).is_some() {
            return Err(
                Error::data(format!("it has the key '{key}' twice.")).with_code("100103", "22000")
            );
        }
    }
    Ok(Value::Object(fields))
}

fn or_null(value: Value<'_>) -> Value<'_> {
    if matches!(value, Value::Undefined) { Value::Null } else { value }
}

/// Parquet's VARIANT in our own Arrow form, still to be checked.
fn stored_variants(array: &StructArray) -> Result<ArrayRef> {
    let part = |name| array.column_by_name(name).filter(|_| !is_shredded(array.fields()));
    let Some((metadata, value)) = part("metadata").zip(part("value")) else {
        return Err(Error::new(ErrorKind::Unsupported, "a shredded VARIANT is not supported."));
    };
    let nulls = arrow::buffer::NullBuffer::union(array.nulls(), value.nulls());
    let parts = [metadata, value].map(|part| {
        let (offsets, bytes, _) = part.as_binary::<i32>().clone().into_parts();
        Arc::new(BinaryArray::new(offsets, bytes, None)) as ArrayRef
    });
    Ok(Arc::new(StructArray::try_new(ColumnType::variant_fields(), parts.into(), nulls)?))
}
