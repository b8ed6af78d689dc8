//! Delimited text.
//!
//! Fields are copied once, from the file's buffer to a column of bytes for each target. Checking
//! UTF-8 and converting are then done a column at a time.

pub mod hints;
mod input;
mod records;
mod scanner;

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringArray};
use snowmelt_types::{ColumnMatch, Error, Result};

use self::input::Input;
#[cfg(test)]
pub use self::input::READ_BYTES;
use self::records::Records;
use self::scanner::{Field, Scanner};
use crate::convert::{BadValue, convert_batch, excerpt, to_target};
use crate::format::CsvFormat;
use crate::{BATCH_BYTES, BATCH_ROWS, Batches, Target, matching};

pub struct CsvReader {
    format: CsvFormat,
    records: Records,
    targets: Vec<Target>,
    /// For each target, its field.
    fields: Vec<Option<usize>>,
    /// How many fields a record should have.
    width: usize,
    /// The first row's line.
    first_line: Option<u64>,
    /// A blank line that is an error unless only blank lines follow it.
    blank_line: Option<u64>,
    /// The batch so far: the bytes for each target, and the line of each row.
    columns: Vec<BinaryBuilder>,
    lines: Vec<u64>,
    scratch: Vec<u8>,
}

impl CsvReader {
    pub fn new(
        file: File,
        format: &CsvFormat,
        matches: ColumnMatch,
        targets: Vec<Target>,
    ) -> Result<Self> {
        if format.parse_header == (matches == ColumnMatch::ByPosition) {
            let message = "in CSV, MATCH_BY_COLUMN_NAME and PARSE_HEADER = TRUE need each other.";
            return Err(Error::invalid(message).with_hint(
                "Set both to load by name, or SKIP_HEADER = 1 alone to load by position.",
            ));
        }
        let mut reader = Self {
            format: format.clone(),
            records: Records::new(Input::new(file, format.gzip)?, Scanner::new(format)),
            fields: (0..targets.len()).map(Some).collect(),
            width: targets.len(),
            first_line: None,
            blank_line: None,
            columns: targets.iter().map(|_| BinaryBuilder::new()).collect(),
            lines: Vec::new(),
            scratch: Vec::new(),
            targets,
        };
        for _ in 0..format.skip_header {
            if !reader.records.skip_line()? {
                return Err(reader.no_header());
            }
        }
        if format.parse_header {
            reader.match_header(matches)?;
        }
        Ok(reader)
    }

    /// An export that failed leaves such a file, where one of no rows would have its header.
    fn no_header(&self) -> Error {
        Error::data(match self.records.line() {
            1 => "the file is empty, and should have a header.",
            _ => "the file ends before its header does.",
        })
    }

    fn match_header(&mut self, matches: ColumnMatch) -> Result<()> {
        loop {
            if !self.records.advance(|_| None)? {
                return Err(self.no_header());
            }
            if !(self.format.skip_blank_lines && self.is_blank()) {
                break;
            }
        }
        let (records, line) = (&self.records, self.records.line());
        let name = |&field: &Field| Ok(utf8(records.value(field, &mut self.scratch))?.into());
        let names: Result<Vec<String>> = records.fields().iter().map(name).collect();
        let fields = names.and_then(|names| matching::by_name(&names, &self.targets, matches));
        self.width = records.fields().len();
        self.fields = fields.map_err(|error| {
            let guess = hints::for_delimiter(&self.format, records.text(), |n| n > self.width);
            let hint = error.hint().map(String::from).or(guess);
            let hint = hint.or_else(|| (self.width == 1).then(|| hints::HEADER.into()));
            hinted(error.context(format_args!("line {line}")), hint)
        })?;
        Ok(())
    }

    fn is_blank(&self) -> bool {
        match *self.records.fields() {
            [only] if self.width == 1 => !only.is_enclosed && self.records.raw(only).is_empty(),
            [only] => !only.is_enclosed && self.records.raw(only).trim_ascii().is_empty(),
            _ => false,
        }
    }

    /// Gathers records until the batch is full or the file ends.
    fn gather(&mut self) -> Result<()> {
        let mut bytes = 0;
        while self.lines.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let column = |field| {
                let target = self.fields.iter().position(|f| *f == Some(field))?;
                Some(self.targets[target].column.name.clone())
            };
            if !self.records.advance(column)? {
                break;
            }
            // With one column, a blank line is how an empty field looks.
            if self.is_blank() && (self.format.skip_blank_lines || self.width > 1) {
                self.blank_line.get_or_insert(self.records.line());
                continue;
            }
            self.first_line.get_or_insert(self.records.line());
            self.check_record()?;
            self.append_record();
            bytes += self.records.text().len();
        }
        Ok(())
    }

    fn check_record(&self) -> Result<()> {
        if let Some(line) = self.blank_line.filter(|_| !self.format.skip_blank_lines) {
            let error = Error::data(format!("line {line} is blank."));
            return Err(error.with_hint("Set SKIP_BLANK_LINES = TRUE."));
        }
        let (found, expected) = (self.records.fields().len(), self.width);
        if found == expected || !self.format.error_on_column_count_mismatch {
            return Ok(());
        }
        let (line, text) = (self.records.line(), excerpt(self.records.text().trim_ascii_end()));
        let is_first = self.first_line == Some(line);
        let hint = hints::for_field_count(&self.format, &self.records, expected, is_first);
        let message = format!("line {line}: expected {expected} fields, found {found} in {text}.");
        Err(Error::data(message).with_code("100080", "22000").with_hint(hint))
    }

    fn append_record(&mut self) {
        let (records, format) = (&self.records, &self.format);
        let is_null = |field: Field| {
            let raw = records.raw(field);
            (raw.is_empty() && !field.is_enclosed && format.empty_field_as_null)
                || format.null_if.iter().any(|null| null.as_bytes() == raw)
        };
        for (column, field) in self.columns.iter_mut().zip(&self.fields) {
            match field.and_then(|field| records.fields().get(field)) {
                Some(&field) if !is_null(field) => {
                    column.append_value(records.value(field, &mut self.scratch));
                }
                _ => column.append_null(),
            }
        }
        self.lines.push(records.line());
    }

    fn convert(&mut self) -> Result<Vec<ArrayRef>> {
        let finish = |column: &mut BinaryBuilder| {
            // The next batch is likely to be as large as this one.
            let next = BinaryBuilder::with_capacity(self.lines.len(), column.values_slice().len());
            Arc::new(std::mem::replace(column, next).finish()) as ArrayRef
        };
        let arrays: Vec<_> = self.columns.iter_mut().map(finish).collect();
        convert_batch(&arrays, &self.targets, text_to_target)
            .map_err(|bad| self.blame(bad, &arrays))
    }

    fn blame(&self, BadValue { row, target, error }: BadValue, arrays: &[ArrayRef]) -> Error {
        let (line, name) = (self.lines[row], &self.targets[target].column.name);
        let values = arrays[target].as_binary::<i32>();
        if values.is_null(row) {
            return error.context(format_args!("line {line}, column {name}"));
        }
        let value = values.value(row);
        let hint = hints::for_value(&self.format, value, self.first_line == Some(line));
        let place = format!("line {line}, column {name}, value {}", excerpt(value));
        hinted(error.context(place), hint)
    }
}

impl Batches for CsvReader {
    fn next_batch(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        self.lines.clear();
        let gathered = self.gather();
        // A bad value in the rows before a bad record is the earlier error.
        let batch = if self.lines.is_empty() { None } else { Some(self.convert()?) };
        gathered.map(|()| batch)
    }

    fn bytes_read(&self) -> u64 {
        self.records.bytes_read()
    }
}

fn text_to_target(bytes: &ArrayRef, target: &Target) -> Result<ArrayRef> {
    let bytes = bytes.as_binary::<i32>();
    let text = StringArray::try_from_binary(bytes.clone()).or_else(|_| {
        // That check also looks at the bytes outside a slice.
        bytes.iter().map(|value| value.map(utf8).transpose()).collect::<Result<StringArray>>()
    })?;
    to_target(&(Arc::new(text) as ArrayRef), target)
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        let error = Error::data("the text is not valid UTF-8.").with_code("100069", "22000");
        error.with_hint("Save the file as UTF-8.")
    })
}

fn hinted(error: Error, hint: Option<String>) -> Error {
    match hint {
        Some(hint) => error.with_hint(hint),
        None => error,
    }
}
