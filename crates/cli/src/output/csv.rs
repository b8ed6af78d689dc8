//! CSV with a header line. NULL is an empty field, and the empty string is `""`.
//!
//! A spreadsheet runs a field that looks like a formula, quoted or not. So its form puts an apostrophe before
//! such text. It also starts with a byte order mark, without which Excel does not read UTF-8.

use std::io;

use snowmelt::arrow::array::StringArray;

use super::{Heading, Printer, ValueType, by_row, emit};
use crate::failure::{Failure, tell};

pub struct CsvPrinter {
    is_for_spreadsheet: bool,
    has_begun: bool,
    value_types: Vec<ValueType>,
}

impl Printer for CsvPrinter {
    fn begin(&mut self, headings: Vec<Heading>) -> io::Result<()> {
        let mut text = String::new();
        text.extend((self.is_for_spreadsheet && !self.has_begun).then_some('\u{feff}'));
        self.push_record(&mut text, headings.iter().map(|it| (Some(&*it.name), &ValueType::Text)));
        self.has_begun = true;
        self.value_types = headings.iter().map(|heading| heading.value_type).collect();
        emit(text.as_bytes())
    }

    fn rows(&mut self, columns: &[StringArray]) -> io::Result<()> {
        let mut text = String::new();
        by_row(columns).for_each(|row| self.push_record(&mut text, row.zip(&self.value_types)));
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

impl CsvPrinter {
    pub fn new(is_for_spreadsheet: bool) -> Self {
        Self { is_for_spreadsheet, has_begun: false, value_types: Vec::new() }
    }

    fn push_record<'a>(
        &self,
        text: &mut String,
        fields: impl Iterator<Item = (Option<&'a str>, &'a ValueType)>,
    ) {
        for (index, (field, value_type)) in fields.enumerate() {
            if index > 0 {
                text.push(',');
            }
            let Some(value) = field else { continue };
            let is_guarded = self.is_for_spreadsheet && !value_type.is_finite_number(value);
            if is_guarded || value.is_empty() || value.contains([',', '"', '\n', '\r']) {
                let apostrophe = if is_guarded && looks_like_formula(value) { "'" } else { "" };
                text.extend(["\"", apostrophe, &value.replace('"', "\"\""), "\""]);
            } else {
                text.push_str(value);
            }
        }
        text.push('\n');
    }
}

/// Some spreadsheets skip white space, and some take the full-width signs too.
fn looks_like_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
