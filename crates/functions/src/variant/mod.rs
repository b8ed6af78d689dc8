//! VARIANT, OBJECT and ARRAY values, stored in Parquet's variant encoding.
//!
//! Every value is written by `encode`, so equal values have equal bytes, however they were built.

mod convert;
mod encode;
mod key;
mod parse;
mod print;
mod value;
mod zoned;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use parquet_variant::Variant;
use snowmelt_types::{ColumnType, Error, Result};

pub use self::convert::{canonical, from_variant, to_variant, write_plainly};
pub use self::encode::column as variant_column;
pub use self::key::{key_column, keys_of, without_repeats, write_key};
pub use self::parse::{Duplicates, JsonError, JsonProblem, parse, parse_value};
pub use self::print::{Layout, print};
pub use self::value::{Value, add_field};
use crate::batch::Batch;

/// How many arrays and objects may enclose a value. It bounds every recursion over one.
const MAX_DEPTH: usize = 100;

fn too_deep() -> Error {
    Error::data(format!("A value is nested more than {MAX_DEPTH} levels deep"))
}

/// Checks the size of an array before it is built. A decoded item is far larger than a stored one.
pub fn check_items(count: usize) -> Result<()> {
    const MAX_ITEMS: usize = 5_000_000;
    if count > MAX_ITEMS {
        let message = format!("An array would have more than the limit of {MAX_ITEMS} items");
        return Err(Error::data(message).with_code("100078", "22000"));
    }
    Ok(())
}

/// An array of these texts.
pub fn text_array<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Value<'a>> {
    let items =
        texts.zip(1..).map(|(text, count)| check_items(count).map(|()| Value::Text(text.into())));
    items.collect::<Result<_>>().map(Value::Array)
}

/// Why PARSE_JSON would fail on this text.
pub fn json_error(text: &str) -> Option<Error> {
    parse(text).err()
}

/// Reads each text as PARSE_JSON does.
pub fn parse_json(texts: &StringArray) -> Result<ArrayRef> {
    let column: ArrayRef = std::sync::Arc::new(texts.clone());
    let batch = Batch::new(vec![column], texts.len(), ColumnType::Variant);
    parse_column(&batch, Duplicates::Refused, false)
}

pub fn parse_column(batch: &Batch, duplicates: Duplicates, is_try: bool) -> Result<ArrayRef> {
    let text = batch.texts(0);
    batch.map_variant(|row| match parse::parse_with(text(row), duplicates) {
        Err(_) if is_try => Ok(Value::Undefined),
        parsed => parsed,
    })
}

impl Batch {
    /// Reads VARIANT, OBJECT or ARRAY, without decoding what lies inside.
    pub fn variants<'a>(&'a self, column: usize) -> impl Fn(usize) -> Variant<'a, 'a> {
        let parts = self.columns[column].as_struct();
        let mask = self.mask(column);
        let [metadata, value] = [0, 1].map(|part| parts.column(part).as_binary::<i32>());
        move |row| Variant::new(metadata.value(row & mask), value.value(row & mask))
    }

    /// Reads and decodes VARIANT, OBJECT or ARRAY. SQL NULL is `Value::Undefined`.
    pub fn decoded<'a>(&'a self, column: usize) -> impl Fn(usize) -> Value<'a> {
        let variant = self.variants(column);
        let mask = self.mask(column);
        move |row| match self.columns[column].is_null(row & mask) {
            true => Value::Undefined,
            false => Value::decode(variant(row)),
        }
    }

    /// The bytes that each VARIANT, OBJECT or ARRAY takes, apart from its keys.
    pub fn variant_sizes(&self, column: usize) -> impl Fn(usize) -> usize {
        let values = self.columns[column].as_struct().column(1);
        let mask = self.mask(column);
        move |row| values.as_binary::<i32>().value(row & mask).len()
    }

    /// Writes VARIANT, OBJECT or ARRAY. `Value::Undefined` is SQL NULL.
    pub fn map_variant<'a>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Value<'a>>,
    ) -> Result<ArrayRef> {
        let nulls = self.nulls();
        encode::column(self.rows, |row| match &nulls {
            Some(nulls) if nulls.is_null(row) => Ok(Value::Undefined),
            _ => compute(row),
        })
    }

    /// As `map_variant`, but for rows with NULL arguments too.
    pub fn map_every_variant<'a>(
        &self,
        compute: impl FnMut(usize) -> Result<Value<'a>>,
    ) -> Result<ArrayRef> {
        encode::column(self.rows, compute)
    }
}
