//! CSV with a header line. NULL is an empty field, and the empty string is `""`.

use std::io;

use snowmelt::arrow::array::StringArray;

use super::{Heading, Printer, by_row, emit};
use crate::failure::{Failure, tell};

pub struct CsvPrinter;

impl Printer for CsvPrinter {
    fn begin(&mut self, headings: Vec<Heading>) -> io::Result<()> {
        let mut text = String::new();
        push_record(&mut text, headings.iter().map(|heading| Some(heading.name.as_str())));
        emit(text.as_bytes())
    }

    fn rows(&mut self, columns: &[StringArray]) -> io::Result<()> {
        let mut text = String::new();
        by_row(columns).for_each(|row| push_record(&mut text, row));
        emit(text.as_bytes())
    }

    fn end(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn fail(&mut self, failure: &Failure) -> io::Result<()> {
        tell(failure);
        Ok(())
    }
}

fn push_record<'a>(text: &mut String, fields: impl Iterator<Item = Option<&'a str>>) {
    for (index, field) in fields.enumerate() {
        if index > 0 {
            text.push(',');
        }
        match field {
            Some(value) if value.is_empty() || value.contains([',', '"', '\n', '\r']) => {
                text.extend(["\"", &value.replace('"', "\"\""), "\""]);
            }
            Some(value) => text.push_str(value),
            None => {}
        }
    }
    text.push('\n');
}
