//! Answers on standard output, a file per format. None holds more than a bounded part of one.

mod csv;
mod json;
mod table;

use std::io::{self, Write};

use clap::ValueEnum;
use snowmelt::Column;
use snowmelt::arrow::array::{Array, StringArray};
use snowmelt::arrow::datatypes::DataType;

use crate::failure::Failure;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    /// CSV in which a spreadsheet takes no text for a formula
    Spreadsheet,
}

impl Format {
    pub fn printer(self) -> Box<dyn Printer> {
        match self {
            Self::Table => Box::<table::TablePrinter>::default(),
            Self::Csv => Box::new(csv::CsvPrinter::new(false)),
            Self::Spreadsheet => Box::new(csv::CsvPrinter::new(true)),
            Self::Json => Box::<json::JsonPrinter>::default(),
        }
    }
}

/// An answer is `begin`, any number of `rows`, then `end`. `fail` ends it at any point, even
/// before it began. Once it has ended, all of it has been flushed.
pub trait Printer {
    fn begin(&mut self, headings: Vec<Heading>) -> io::Result<()>;
    /// Takes a column of values, as text, for each heading.
    fn rows(&mut self, columns: &[StringArray]) -> io::Result<()>;
    fn end(&mut self) -> io::Result<()>;
    fn fail(&mut self, failure: &Failure) -> io::Result<()>;

    /// Ends an answer whose rows hold although it failed.
    fn end_with(&mut self, failure: &Failure) -> io::Result<()> {
        self.end()?;
        self.fail(failure)
    }
}

pub struct Heading {
    pub name: String,
    pub value_type: ValueType,
}

/// As much of a type as a format cares about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Number,
    Boolean,
    Text,
}

impl ValueType {
    /// NaN and the infinities have no digit.
    fn is_finite_number(self, text: &str) -> bool {
        self == Self::Number && text.ends_with(|c: char| c.is_ascii_digit())
    }
}

impl From<&Column> for Heading {
    fn from(column: &Column) -> Self {
        let value_type = match column.data_type() {
            DataType::Boolean => ValueType::Boolean,
            other if other.is_numeric() => ValueType::Number,
            _ => ValueType::Text,
        };
        Self { name: column.name().into(), value_type }
    }
}

/// Spells out whatever could command a terminal or reorder its text. Line feeds stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(c.escape_unicode()),
            _ if c.is_control() => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

fn by_row(columns: &[StringArray]) -> impl Iterator<Item = impl Iterator<Item = Option<&str>>> {
    (0..columns.first().map_or(0, Array::len)).map(|row| {
        columns.iter().map(move |column| column.is_valid(row).then(|| column.value(row)))
    })
}

fn emit(bytes: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes)?;
    output.flush()
}
