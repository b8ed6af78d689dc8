//! Rows on their way to Python and from it.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use snowmelt::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchIterator, RecordBatchReader, make_array,
    new_empty_array,
};
use snowmelt::arrow::compute::{cast, concat_batches};
use snowmelt::arrow::datatypes::{DataType, Field, Float64Type, Int16Type, Int64Type, Schema};
use snowmelt::arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use snowmelt::{Answer, Column};

use crate::waiting::{Failure, Result};

const STREAM: &std::ffi::CStr = c"arrow_array_stream";

/// As many as a stored file holds, so that the engine's cache can keep the copies as they are.
const COPIED_ROWS: usize = 128 << 10;

#[pyclass(frozen)]
pub struct Table(pub Answer);

fn has_offsets(column: &Column) -> bool {
    column.type_name().starts_with("TIMESTAMP_TZ")
}

/// Other libraries know neither of our two structs, so a VARIANT is JSON and a TIMESTAMP_TZ its instant.
fn exported(column: &Column, values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.as_struct_opt() {
        Some(parts) if has_offsets(column) => make_array(
            parts.column(0).to_data().into_builder().nulls(parts.nulls().cloned()).build()?,
        ),
        Some(_) => Arc::new(column.to_text(values)?),
        None => values.clone(),
    })
}

/// As values of Python's simplest types: a time is a number, and a decimal is text.
fn plain(py: Python, column: &Column, values: &ArrayRef) -> PyResult<Py<PyAny>> {
    let numbers = |values: &ArrayRef| -> Result<Vec<_>> {
        Ok(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().iter().collect())
    };
    match values.data_type() {
        DataType::Boolean => Vec::from_iter(values.as_boolean()).into_py_any(py),
        DataType::Float64 => Vec::from_iter(values.as_primitive::<Float64Type>()).into_py_any(py),
        DataType::Utf8 => Vec::from_iter(values.as_string::<i32>()).into_py_any(py),
        DataType::Binary => Vec::from_iter(values.as_binary::<i32>()).into_py_any(py),
        DataType::Int64 | DataType::Date32 | DataType::Time64(_) | DataType::Timestamp(..) => {
            numbers(values)?.into_py_any(py)
        }
        _ if has_offsets(column) => {
            let offsets = values.as_struct().column(1).as_primitive::<Int16Type>().iter();
            Vec::from_iter(
                numbers(&exported(column, values)?)?
                    .into_iter()
                    .zip(offsets)
                    .map(|(instant, offset)| instant.zip(offset)),
            )
            .into_py_any(py)
        }
        _ => Vec::from_iter(&column.to_text(values).map_err(Failure::from)?).into_py_any(py),
    }
}

#[pymethods]
impl Table {
    /// The name and the type of each, and whether it may hold NULL.
    fn columns(&self) -> Vec<(&str, String, bool)> {
        self.0.columns().iter().map(|it| (it.name(), it.type_name(), it.is_nullable())).collect()
    }

    /// Such as `Query` or `Insert`.
    fn kind(&self) -> String {
        format!("{:?}", self.0.kind())
    }

    fn batch_sizes(&self) -> Vec<usize> {
        self.0.batches().iter().map(RecordBatch::num_rows).collect()
    }

    /// A list for each column of a batch.
    fn values(&self, py: Python, batch: usize) -> PyResult<Vec<Py<PyAny>>> {
        let arrays = self.0.batches().get(batch).into_iter().flat_map(RecordBatch::columns);
        self.0
            .columns()
            .iter()
            .zip(arrays)
            .map(|(column, values)| plain(py, column, values))
            .collect()
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = py.detach(|| -> Result<_> {
            let field = |column: &Column| {
                Ok(Field::new(
                    column.name(),
                    exported(column, &new_empty_array(&column.data_type()))?.data_type().clone(),
                    true,
                ))
            };
            let schema = Arc::new(Schema::new(
                self.0.columns().iter().map(field).collect::<Result<Vec<_>>>()?,
            ));
            let batches = self.0.batches().iter().map(|batch| {
                let arrays = self
                    .0
                    .columns()
                    .iter()
                    .zip(batch.columns())
                    .map(|(column, values)| exported(column, values));
                Ok(RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?))
            });
            Ok(RecordBatchIterator::new(batches.collect::<Result<Vec<_>>>()?, schema))
        })?;
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}

/// All the batches of an Arrow stream, less the index that pandas adds where it has no name.
///
/// They are copies: the engine keeps the arrays that it is given, and the caller may go on to write to a NumPy array beneath one.
pub fn imported(capsule: &Bound<PyCapsule>) -> PyResult<Vec<RecordBatch>> {
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast::<FFI_ArrowArrayStream>();
    #[expect(
        unsafe_code,
        reason = "a capsule of this name holds a stream, which its consumer is to move out"
    )]
    let reader =
        unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr()) }.map_err(Failure::from)?;
    check_no_extension(&reader.schema())?;
    let without_index = |batch: RecordBatch| {
        let fields = batch.schema_ref().fields().iter().enumerate();
        batch.project(&Vec::from_iter(
            fields.filter(|(_, it)| !it.name().starts_with("__index_level_")).map(|(at, _)| at),
        ))
    };
    let copy = || -> Result<_> {
        let mut copies = Vec::new();
        for batch in reader {
            let batch = without_index(batch?)?;
            let rows = batch.num_rows();
            for first in (0..rows.max(1)).step_by(COPIED_ROWS) {
                // Given one batch alone, this would not copy.
                let pieces = [batch.slice(first, COPIED_ROWS.min(rows - first)), batch.slice(0, 0)];
                copies.push(concat_batches(batch.schema_ref(), &pieces)?);
            }
        }
        Ok(copies)
    };
    Ok(capsule.py().detach(copy)?)
}

/// What lies beneath an extension type is not its value: pandas keeps a month as a number.
fn check_no_extension(schema: &Schema) -> Result<()> {
    for field in schema.flattened_fields() {
        if let Some(name) = field.extension_type_name().filter(|it| *it != "arrow.json") {
            let column = field.name();
            return Err(Failure::misuse(&format!(
                "The column {column} has the extension type {name}. Cast it to a plain type first."
            )));
        }
    }
    Ok(())
}
