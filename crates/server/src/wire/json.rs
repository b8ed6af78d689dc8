//! Rows as JSON: each value is a string or null, and times are numbers since 1970.

use serde_json::{Value, json};
use snowmelt::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use snowmelt::arrow::compute::cast;
use snowmelt::arrow::datatypes::{DataType, Date32Type, Int16Type, Int64Type};

use super::pages::Page;
use super::types::{OFFSET_BIAS, WireType, has_offsets};
use super::{Pages, Style};
use crate::failure::{Failure, Result};

const API_DIGITS: u32 = 9;

impl Pages {
    pub fn json_value(&self, page: &Page, style: Style) -> Result<Value> {
        let mut rows = Vec::with_capacity(page.rows);
        self.each_row(page, style, |row| {
            rows.push(json!(row));
            Ok(())
        })?;
        Ok(Value::Array(rows))
    }

    /// The rows, joined by commas, with no brackets around them all.
    pub fn json(&self, page: &Page, style: Style) -> Result<Vec<u8>> {
        let mut text = Vec::with_capacity(page.bytes);
        self.each_row(page, style, |row| {
            text.extend((!text.is_empty()).then_some(b','));
            serde_json::to_writer(&mut text, row).map_err(Failure::internal)
        })?;
        Ok(text)
    }

    fn each_row(
        &self,
        page: &Page,
        style: Style,
        mut write: impl FnMut(&[Option<&str>]) -> Result<()>,
    ) -> Result<()> {
        let types = Vec::from_iter(self.answer.columns().iter().map(WireType::of));
        for batch in &page.batches {
            let columns = batch
                .columns()
                .iter()
                .zip(self.answer.columns())
                .zip(&types)
                .map(|((it, of), wire)| cells(it, of, wire, style));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let mut values = Vec::new();
            for row in 0..batch.num_rows() {
                values.clear();
                values.extend(columns.iter().map(|it| it.is_valid(row).then(|| it.value(row))));
                write(&values)?;
            }
        }
        Ok(())
    }
}

fn cells(
    column: &ArrayRef,
    of: &snowmelt::Column,
    wire: &WireType,
    style: Style,
) -> Result<StringArray> {
    let is_api = matches!(style, Style::Api(_));
    let kind = ["date", "time", "timestamp_ntz", "timestamp_ltz", "timestamp_tz"]
        .iter()
        .position(|name| *name == wire.name);
    let is_formatted =
        matches!((style, kind), (Style::Api(formatted), Some(kind)) if formatted[kind]);
    let digits = if is_api { API_DIGITS } else { wire.scale.unwrap_or(0) };
    let digits_by_default = if wire.name == "time" { 0 } else { 3 };
    let times = |times: &ArrayRef| -> Result<Vec<Option<String>>> {
        let micros = cast(times, &DataType::Int64)?;
        Ok(micros.as_primitive::<Int64Type>().iter().map(|it| Some(seconds(it?, digits))).collect())
    };
    Ok(match column.data_type() {
        _ if style == Style::ExactText
            && kind.is_some()
            && wire.scale > Some(digits_by_default) =>
        {
            of.to_exact_text(column)?
        }
        _ if matches!(style, Style::Text | Style::ExactText) || is_formatted => {
            of.to_text(column)?
        }
        DataType::Boolean if !is_api => {
            column.as_boolean().iter().map(|it| Some(if it? { "1" } else { "0" })).collect()
        }
        DataType::Date32 => {
            column.as_primitive::<Date32Type>().iter().map(|it| Some(it?.to_string())).collect()
        }
        DataType::Time64(_) | DataType::Timestamp(..) => times(column)?.into(),
        zoned if has_offsets(zoned) => {
            let parts = column.as_struct();
            let offsets = parts.column(1).as_primitive::<Int16Type>();
            let with_offset = |(row, time): (usize, Option<String>)| {
                let time = time.filter(|_| parts.is_valid(row))?;
                Some(format!("{time} {}", i32::from(offsets.value(row)) + OFFSET_BIAS))
            };
            times(parts.column(0))?.into_iter().enumerate().map(with_offset).collect()
        }
        _ => of.to_text(column)?,
    })
}

/// Clients misread any other number of digits than the column's scale.
fn seconds(micros: i64, digits: u32) -> String {
    let scaled = (i128::from(micros) * 1000).div_euclid(10_i128.pow(API_DIGITS - digits));
    let sign = if scaled < 0 { "-" } else { "" };
    let size = scaled.abs();
    let one = 10_i128.pow(digits);
    match digits as usize {
        0 => scaled.to_string(),
        width => format!("{sign}{}.{:0width$}", size / one, size % one),
    }
}
