//! Rows as an Arrow stream, in the forms and with the metadata that drivers expect.

use std::collections::HashMap;
use std::sync::Arc;

use snowmelt::Column;
use snowmelt::arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StructArray,
};
use snowmelt::arrow::compute::{cast, concat_batches};
use snowmelt::arrow::datatypes::{
    DataType, Decimal128Type, Field, Int16Type, Int32Type, Int64Type, Schema,
};
use snowmelt::arrow::ipc::writer::StreamWriter;

use super::Pages;
use super::pages::Page;
use super::types::{OFFSET_BIAS, WireType, has_offsets};
use crate::failure::Result;

const SECOND: i64 = 1_000_000;

impl Pages {
    /// No rows are no bytes.
    pub fn arrow(&self, page: &Page) -> Result<Vec<u8>> {
        let Some(first) = page.batches.first() else { return Ok(Vec::new()) };
        let batch = concat_batches(first.schema_ref(), &page.batches)?;
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (index, column) in self.answer.columns().iter().enumerate() {
            let wire = WireType::in_arrow(column);
            let array = convert(batch.column(index), column, &wire, self.is_narrow[index])?;
            fields.push(field(column, &wire, array.data_type()));
            arrays.push(array);
        }
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?;
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }
}

fn field(column: &Column, wire: &WireType, data_type: &DataType) -> Field {
    let numbers = [
        ("precision", wire.precision),
        ("scale", wire.scale),
        ("charLength", wire.length),
        ("byteLength", wire.byte_length()),
    ];
    let numbers = numbers.map(|(key, value)| (key.into(), value.unwrap_or(0).to_string()));
    let mut metadata = HashMap::<String, String>::from(numbers);
    metadata.insert("logicalType".into(), wire.name.to_ascii_uppercase());
    Field::new(column.name(), data_type.clone(), true).with_metadata(metadata)
}

fn micros(times: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(times, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

fn convert(
    array: &ArrayRef,
    column: &Column,
    wire: &WireType,
    is_narrow: bool,
) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Decimal128(..) if is_narrow => {
            Arc::new(array.as_primitive::<Decimal128Type>().unary::<_, Int64Type>(|it| it as i64))
        }
        // ADBC's driver takes these for Arrow's times of 32 bits.
        DataType::Time64(_) if wire.time_unit() > 1 => {
            let unit = wire.time_unit();
            Arc::new(micros(array)?.unary::<_, Int32Type>(|it| (it / unit) as i32))
        }
        DataType::Time64(_) | DataType::Timestamp(..) => {
            let unit = wire.time_unit();
            Arc::new(micros(array)?.unary::<_, Int64Type>(|it| it.div_euclid(unit)))
        }
        zoned if has_offsets(zoned) => Arc::new(with_zones(array.as_struct())?),
        DataType::Struct(_) => Arc::new(column.to_text(array)?),
        _ => array.clone(),
    })
}

fn with_zones(parts: &StructArray) -> Result<StructArray> {
    let micros = micros(parts.column(0))?;
    let offsets = parts.column(1).as_primitive::<Int16Type>();
    let epoch: Int64Array = micros.unary(|it| it.div_euclid(SECOND));
    let fraction: Int32Array = micros.unary(|it| it.rem_euclid(SECOND) as i32 * 1000);
    let zone: Int32Array = offsets.unary(|it| i32::from(it) + OFFSET_BIAS);
    let arrays: [ArrayRef; 3] = [Arc::new(epoch), Arc::new(fraction), Arc::new(zone)];
    let fields = ["epoch", "fraction", "timezone"].into_iter().zip(&arrays);
    let fields = fields.map(|(name, array)| Field::new(name, array.data_type().clone(), true));
    Ok(StructArray::try_new(fields.collect(), arrays.into(), parts.nulls().cloned())?)
}
