//! What a statement answers with.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::{Schema, SchemaRef};
use futures::stream::{self, BoxStream, StreamExt};
use serde_json::Value as Json;
use snowmelt_catalog::Object;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::without_secrets;
use snowmelt_types::{Column, ColumnType, QualifiedName, Result, Timestamp};

use crate::read::computed;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

pub struct Output {
    pub columns: Vec<Column>,
    /// Their fields are those of `columns`.
    pub batches: Batches,
}

impl Output {
    pub fn status(text: impl Into<String>) -> Result<Self> {
        Self::line("status", text)
    }

    pub fn done() -> Result<Self> {
        Self::status("Statement executed successfully.")
    }

    /// One value.
    pub fn line(column: &str, text: impl Into<String>) -> Result<Self> {
        Listing::of(&[text.into()]).text(column, String::clone).finish()
    }

    /// One row of numbers.
    pub fn counts<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Result<Self> {
        let add = |row: Listing<'static, ()>, (name, count)| row.int(name, |()| count);
        counts.into_iter().fold(Listing::of(&[()]), add).finish()
    }
}

pub fn schema(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(Column::field).collect::<Vec<_>>()))
}

/// A table with a row for each item, built a column at a time.
pub struct Listing<'a, T> {
    items: &'a [T],
    pub columns: Vec<Column>,
    arrays: Vec<Result<ArrayRef>>,
}

impl<'a, T> Listing<'a, T> {
    pub fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new(), arrays: Vec::new() }
    }

    fn with(mut self, name: &str, column_type: ColumnType, array: Result<ArrayRef>) -> Self {
        self.columns.push(Column::new(name, column_type));
        self.arrays.push(array);
        self
    }

    pub fn text<V: Into<Option<String>>>(self, name: &str, value: impl Fn(&T) -> V) -> Self {
        let array: StringArray = self.items.iter().map(|item| value(item).into()).collect();
        self.with(name, ColumnType::TEXT, Ok(Arc::new(array)))
    }

    /// The text of a definition, less any secrets in it.
    pub fn sql<V: Into<Option<String>>>(self, name: &str, value: impl Fn(&T) -> V) -> Self {
        self.text(name, |item| value(item).into().map(|text| without_secrets(&text).into_owned()))
    }

    /// The same text in every row.
    pub fn constant(self, name: &str, text: &str) -> Self {
        self.text(name, |_| text.to_owned())
    }

    pub fn null(self, name: &str) -> Self {
        self.text(name, |_| None)
    }

    /// Columns that Snowflake has, and that hold nothing here.
    pub fn nulls(self, names: &[&str]) -> Self {
        names.iter().fold(self, |listing, name| listing.null(name))
    }

    pub fn boolean(self, name: &str, value: impl Fn(&T) -> bool) -> Self {
        let array: BooleanArray = self.items.iter().map(|item| Some(value(item))).collect();
        self.with(name, ColumnType::Boolean, Ok(Arc::new(array)))
    }

    pub fn signed(self, name: &str, value: impl Fn(&T) -> Option<i64>) -> Self {
        let array: Int64Array = self.items.iter().map(value).collect();
        self.with(name, ColumnType::Int, Ok(Arc::new(array)))
    }

    pub fn int<V: Into<Option<u64>>>(self, name: &str, value: impl Fn(&T) -> V) -> Self {
        let values = self.items.iter().map(|item| value(item).into().map(u64::cast_signed));
        let array = Int64Array::from_iter(values);
        self.with(name, ColumnType::Int, Ok(Arc::new(array)))
    }

    pub fn float(self, name: &str, value: impl Fn(&T) -> Option<f64>) -> Self {
        let array: Float64Array = self.items.iter().map(value).collect();
        self.with(name, ColumnType::Float, Ok(Arc::new(array)))
    }

    pub fn time<V: Into<Option<Timestamp>>>(self, name: &str, value: impl Fn(&T) -> V) -> Self {
        let values = self.items.iter().map(|item| value(item).into().map(|time| time.0));
        let array = TimestampMicrosecondArray::from_iter(values);
        let array = array.with_data_type(ColumnType::TIMESTAMP_LTZ.arrow());
        self.with(name, ColumnType::TIMESTAMP_LTZ, Ok(Arc::new(array)))
    }

    /// An OBJECT or an ARRAY.
    pub fn json(self, name: &str, kind: ColumnType, value: impl Fn(&T) -> Option<Json>) -> Self {
        let texts = self.items.iter().map(|item| value(item).map(|json| json.to_string()));
        let array = snowmelt_functions::parse_json(&texts.collect());
        self.with(name, kind, array)
    }

    pub fn into_batch(self) -> Result<RecordBatch> {
        let arrays = self.arrays.into_iter().collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(schema(&self.columns), arrays)?)
    }

    /// As a table that a query can read.
    pub fn into_relation(self) -> Result<Relation> {
        let columns = self.columns.clone();
        let batch = self.into_batch()?;
        Ok(computed(columns, batch.num_rows(), move || stream::iter([Ok(batch.clone())]).boxed()))
    }

    pub fn finish(self) -> Result<Output> {
        let columns = self.columns.clone();
        Ok(Output { columns, batches: stream::iter([Ok(self.into_batch()?)]).boxed() })
    }
}

impl<T> Listing<'_, T> {
    /// `<prefix>_CATALOG`, `_SCHEMA` and `_NAME`.
    pub fn name(self, prefix: &str, name: impl Fn(&T) -> &QualifiedName) -> Self {
        self.text(&format!("{prefix}_CATALOG"), |row| name(row).database.clone())
            .text(&format!("{prefix}_SCHEMA"), |row| name(row).schema.clone())
            .text(&format!("{prefix}_NAME"), |row| name(row).name.clone())
    }

    /// YES or NO.
    pub fn flag(self, name: &str, is_set: impl Fn(&T) -> bool) -> Self {
        self.text(name, |row| String::from(if is_set(row) { "YES" } else { "NO" }))
    }

    /// The columns that most views end with.
    pub fn history(self, object: impl Fn(&T) -> &Object) -> Self {
        self.time("CREATED", |row| object(row).created_on)
            .time("LAST_ALTERED", |row| object(row).created_on)
            .text("COMMENT", |row| object(row).properties.comment.clone())
    }
}

/// The same arrays under other fields.
pub fn with_schema(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}
