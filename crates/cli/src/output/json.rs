//! One line of JSON for each statement.
//!
//! The start of a line is held back, so that a failure can replace it. A line that outgrows that
//! is streamed, and a failure then closes it with an `error` key after the rows so far.

use std::io::{self, Write};
use std::mem;

use serde_json::json;
use snowmelt::arrow::array::StringArray;

use super::{Heading, Printer, ValueType, by_row, emit};
use crate::failure::Failure;

const HELD_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct JsonPrinter {
    value_types: Vec<ValueType>,
    held: Vec<u8>,
    has_rows: bool,
    keeps_rows: bool,
}

impl Printer for JsonPrinter {
    fn begin(&mut self, headings: Vec<Heading>) -> io::Result<()> {
        self.value_types = headings.iter().map(|heading| heading.value_type).collect();
        let names: Vec<_> = headings.into_iter().map(|heading| heading.name).collect();
        write!(self.held, r#"{{"columns":{},"rows":["#, json!(names))
    }

    fn rows(&mut self, columns: &[StringArray]) -> io::Result<()> {
        for row in by_row(columns) {
            if mem::replace(&mut self.has_rows, true) {
                self.held.push(b',');
            }
            self.held.push(b'[');
            for (index, (value, value_type)) in row.zip(&self.value_types).enumerate() {
                if index > 0 {
                    self.held.push(b',');
                }
                write_value(&mut self.held, value, *value_type)?;
            }
            self.held.push(b']');
        }
        if self.held.len() > HELD_BYTES {
            self.keeps_rows = true;
            emit(&self.held)?;
            self.held.clear();
        }
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        self.held.extend_from_slice(b"]}\n");
        emit(&mem::take(self).held)
    }

    fn fail(&mut self, failure: &Failure) -> io::Result<()> {
        let mut error = json!({
            "code": failure.code,
            "sqlstate": failure.sqlstate,
            "message": failure.message,
            "hint": failure.hint,
            "script": failure.script,
            "line": failure.position.map(|(line, _)| line),
            "column": failure.position.map(|(_, column)| column),
        });
        if let Some(detail) = &failure.detail {
            error["detail"] = json!(detail);
        }
        let Self { held, keeps_rows, .. } = mem::take(self);
        let mut line = if keeps_rows { [&held, &b"],"[..]].concat() } else { b"{".to_vec() };
        writeln!(line, r#""error":{error}}}"#)?;
        emit(&line)
    }

    fn end_with(&mut self, failure: &Failure) -> io::Result<()> {
        self.keeps_rows = true;
        self.fail(failure)
    }
}

fn write_value(line: &mut Vec<u8>, value: Option<&str>, value_type: ValueType) -> io::Result<()> {
    match (value, value_type) {
        (Some(text), ValueType::Boolean) => line.write_all(text.as_bytes()),
        // The text keeps every digit.
        (Some(text), _) if value_type.is_finite_number(text) => line.write_all(text.as_bytes()),
        _ => Ok(serde_json::to_writer(line, &value)?),
    }
}
