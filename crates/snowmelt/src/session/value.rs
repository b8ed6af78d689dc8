//! Typed values, and results that are held in memory.

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_database::output::{Output, schema, with_schema};
use snowmelt_functions as functions;
use snowmelt_functions::{Operator, TimeSettings, Typed, from_datafusion};
use snowmelt_sql::bind::evaluate;
use snowmelt_types::{Column, ColumnType, Error, Result};

#[derive(Clone)]
pub struct Value {
    pub scalar: ScalarValue,
    /// `None` for a bare NULL.
    pub column_type: Option<ColumnType>,
}

impl Value {
    pub const NULL: Self = Self { scalar: ScalarValue::Null, column_type: None };

    pub fn new(scalar: impl Into<ScalarValue>, column_type: ColumnType) -> Self {
        Self { scalar: scalar.into(), column_type: Some(column_type) }
    }

    /// Works out an expression that reads no row.
    pub fn of(Typed { expr, column_type, .. }: Typed) -> Result<Self> {
        Ok(Self { scalar: evaluate(expr)?, column_type })
    }

    pub fn typed(&self) -> Typed {
        Typed { expr: lit(self.scalar.clone()), column_type: self.column_type, collation: None }
    }

    /// It follows the settings that it is called [`within`](TimeSettings::within), as `equals` does.
    pub fn cast(&self, target: ColumnType) -> Result<Self> {
        Self::of(functions::cast(self.typed(), target)?)
    }

    pub fn is_true(&self) -> Result<bool> {
        Ok(evaluate(functions::condition(self.typed())?)? == ScalarValue::Boolean(Some(true)))
    }

    pub fn equals(&self, other: &Self) -> Result<Self> {
        Self::of(functions::binary(Operator::Eq, self.typed(), other.typed())?)
    }

    pub fn into_text(self, user: &str) -> Result<String> {
        match self.scalar {
            ScalarValue::Utf8(Some(text)) => Ok(text),
            _ => Err(Error::invalid(format!("{user} takes a string that is not NULL."))),
        }
    }
}

/// The variables that one statement or expression can read.
pub type Values = HashMap<String, Value>;

#[derive(Clone)]
pub struct Table {
    pub columns: Vec<Column>,
    pub batches: Vec<RecordBatch>,
}

impl Table {
    pub async fn collect(Output { columns, batches }: Output) -> Result<Self> {
        Ok(Self { columns, batches: batches.try_collect().await? })
    }

    pub fn of_value(name: &str, value: Value) -> Result<Self> {
        Self::of_row(vec![(name.into(), value)])
    }

    pub fn of_row(values: Vec<(String, Value)>) -> Result<Self> {
        let mut columns = Vec::new();
        let mut arrays = Vec::new();
        for (name, value) in values {
            let column_type = value.column_type.unwrap_or(ColumnType::TEXT);
            columns.push(Column::new(name, column_type));
            arrays.push(value.cast(column_type)?.scalar.to_array().map_err(from_datafusion)?);
        }
        Ok(Self { batches: vec![with_schema(&schema(&columns), arrays, 1)?], columns })
    }

    /// Takes the first row off.
    pub fn next_row(&mut self) -> Result<Option<Vec<Value>>> {
        let empty = self.batches.iter().take_while(|batch| batch.num_rows() == 0).count();
        self.batches.drain(..empty);
        let Some(batch) = self.batches.first_mut() else { return Ok(None) };
        let row = batch.columns().iter().zip(&self.columns).map(|(array, column)| {
            let scalar = ScalarValue::try_from_array(array, 0).map_err(from_datafusion)?;
            Ok(Value::new(scalar, column.column_type))
        });
        let row = row.collect::<Result<_>>()?;
        *batch = batch.slice(1, batch.num_rows() - 1);
        Ok(Some(row))
    }

    /// Of a table that should have one row and one column.
    pub fn first_value(mut self) -> Result<Value> {
        match (self.next_row()?.as_deref(), self.next_row()?) {
            (Some([value]), None) => Ok(value.clone()),
            _ => Err(Error::invalid("Expected one value, but the statement gave a table.")),
        }
    }

    /// The same rows under the columns that a procedure declares.
    pub fn into_columns(self, columns: &[Column], settings: &TimeSettings) -> Result<Self> {
        let declared = columns.len();
        let found = self.columns.len();
        if declared != found {
            let problem = format!("The procedure declares {declared} columns, but gave {found}.");
            return Err(Error::invalid(problem));
        }
        for (found, declared) in self.columns.iter().zip(columns) {
            functions::assign(Value::NULL.cast(found.column_type)?.typed(), declared.column_type)?;
        }
        let batches = self.batches.iter().map(|batch| {
            let arrays = batch.columns().iter().zip(columns);
            let arrays = arrays.map(|(array, to)| settings.cast_array(array, to.column_type));
            with_schema(&schema(columns), arrays.collect::<Result<_>>()?, batch.num_rows())
        });
        Ok(Self { columns: columns.to_vec(), batches: batches.collect::<Result<_>>()? })
    }
}

impl From<Table> for Output {
    fn from(Table { columns, batches }: Table) -> Self {
        Self { columns, batches: stream::iter(batches).map(Ok).boxed() }
    }
}

pub fn undeclared(what: &str, name: &str) -> Error {
    Error::new(snowmelt_types::ErrorKind::NotFound, format!("No {what} '{name}' is declared here."))
        .with_code("000904", "42000")
}
