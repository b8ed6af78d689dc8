//! Reads records into columns.
//!
//! Fields are copied from the file's buffer to a column of bytes for each target. Checking UTF-8
//! and converting are then done a column at a time. Each record is also kept whole, for whatever
//! is rare enough to scan it again.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use snowmelt_functions::{Batch, Value};
use snowmelt_types::{ColumnMatch, ColumnType, Error, Result};

use super::doubts::Doubts;
use super::records::{Found, Records};
use super::scanner::{Field, Scanner};
use super::{hints, is_null};
use crate::convert::{Converter, as_text, excerpt, hinted, utf8};
use crate::ledger::Ledger;
use crate::reader::FormatReader;
use crate::text::{Input, Pieces, character_after};
use crate::{BATCH_BYTES, BadRow, Contents, FileFormat, Shape, matching};

pub struct CsvReader {
    format: FileFormat,
    shape: Shape,
    records: Records,
    converters: Vec<Converter>,
    /// For each converter, its field.
    fields: Vec<Option<usize>>,
    /// How many fields a record should have. Where that is not checked, as many as the first has.
    width: usize,
    /// The first row's line.
    first_line: Option<u64>,
    /// Blank lines, which are errors unless only blank lines follow them.
    blank_lines: Range<u64>,
    /// The batch so far: the bytes for each converter, and each record.
    columns: Vec<Pieces>,
    texts: Pieces,
    doubts: Doubts,
    order_hint: Option<String>,
}

impl CsvReader {
    pub fn new(
        file: Contents,
        name: &str,
        format: &FileFormat,
        shape: &Shape,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let is_by_position = shape.column_match() == ColumnMatch::ByPosition;
        if matches!(shape, Shape::Columns { .. }) && format.csv.parse_header == is_by_position {
            let message = "in CSV, MATCH_BY_COLUMN_NAME and PARSE_HEADER = TRUE need each other.";
            return Err(Error::invalid(message).with_hint(
                "Set both to load by name, or SKIP_HEADER = 1 alone to load by position.",
            ));
        }
        let mut input = Input::new(file, name, format)?;
        input.warnings.drain(..).for_each(|warning| ledger.warn(warning));
        let converters =
            if *shape == Shape::Value { Vec::new() } else { shape.converters(format)? };
        let mut reader = Self {
            format: format.clone(),
            shape: shape.clone(),
            records: Records::new(input, Scanner::new(format)),
            fields: (0..converters.len()).map(Some).collect(),
            width: converters.len(),
            first_line: None,
            blank_lines: 0..0,
            columns: converters.iter().map(|_| Pieces::new()).collect(),
            texts: Pieces::new(),
            doubts: Doubts::new(format),
            order_hint: None,
            converters,
        };
        if let Err(fault) = reader.read_header(ledger) {
            ledger.stop(fault);
            ledger.settle(Vec::new())?;
        }
        reader.order_hint = reader.doubts.order_hint(shape);
        Ok(reader)
    }

    fn read_header(&mut self, ledger: &mut Ledger) -> Result<(), BadRow> {
        for _ in 0..self.format.csv.skip_header {
            if !self.records.skip_line()? {
                return Err(self.no_header());
            }
            self.doubts.see_header(&self.records);
        }
        while self.format.csv.parse_header {
            match self.records.advance(|_| None)? {
                Found::End => return Err(self.no_header()),
                Found::Flawed(bad) => return Err(bad),
                Found::Record if self.format.csv.skip_blank_lines && self.is_blank() => {}
                Found::Record => {
                    self.doubts.see_header(&self.records);
                    let line = self.records.line();
                    return self.match_header(ledger).map_err(|error| BadRow::at(line, error));
                }
            }
        }
        Ok(())
    }

    /// An export that failed leaves such a file, where one of no rows would have its header.
    fn no_header(&self) -> BadRow {
        let message = match self.records.line() {
            1 => "the file is empty, and should have a header.",
            _ => "the file ends before its header does.",
        };
        BadRow::at(self.records.line(), Error::data(message))
    }

    fn match_header(&mut self, ledger: &mut Ledger) -> Result<()> {
        let Shape::Columns { targets, column_match, .. } = &self.shape else { return Ok(()) };
        let records = &self.records;
        let format = &self.format;
        self.width = records.fields().len();
        let explain = |error: Error| {
            let guess = hints::for_delimiter(format, records.text(), |n| n > self.width);
            let hint = error.hint().map(String::from).or(guess);
            let hint = hint.unwrap_or_else(|| hints::HEADER.into());
            error.context(format_args!("line {}", records.line())).with_hint(hint)
        };
        let name = |&field: &Field| {
            let value = records.scanner.value(records.text(), field);
            Ok(utf8(&value, format.replaces_invalid_text(), hints::ENCODING)?.into_owned())
        };
        let names: Vec<_> =
            records.fields().iter().map(name).collect::<Result<_>>().map_err(explain)?;
        self.fields = matching::by_name(&names, targets, *column_match).map_err(explain)?;
        let unmatched = targets.iter().zip(&self.fields).filter(|(_, field)| field.is_none());
        matching::warn_of_near_misses(&names, unmatched.map(|(target, _)| target), ledger);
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
    fn gather(&mut self, ledger: &mut Ledger) -> Result<(), BadRow> {
        // Each column spends an offset on each row, whether or not the record has its field.
        let row_bytes = self.columns.len() * size_of::<i32>();
        while ledger.has_room()
            && self.texts.size().max(ledger.lines().len() * row_bytes) < BATCH_BYTES
        {
            let column = |field| {
                let target = self.fields.iter().position(|f| *f == Some(field))?;
                Some(self.converters[target].target.column.name.clone())
            };
            let flaw = match self.records.advance(column)? {
                Found::End => {
                    ledger.has_ended = true;
                    break;
                }
                Found::Flawed(bad) => Some(bad),
                Found::Record => None,
            };
            let line = self.records.line();
            // With one column, a blank line is how an empty field looks.
            let skips_blanks = self.format.csv.skip_blank_lines;
            if flaw.is_none() && self.is_blank() && (skips_blanks || self.width != 1) {
                let first = if self.blank_lines.is_empty() { line } else { self.blank_lines.start };
                self.blank_lines = first..if skips_blanks { first } else { line + 1 };
                continue;
            }
            for line in self.blank_lines.by_ref() {
                let error = || Error::data(format!("line {line} is blank."));
                ledger
                    .reject(|| BadRow::at(line, error().with_hint("Set SKIP_BLANK_LINES = TRUE.")));
            }
            if self.first_line.is_none() {
                self.first_line = Some(line);
                if !matches!(self.shape, Shape::Columns { .. }) {
                    self.width = self.records.fields().len();
                }
            }
            match flaw.or_else(|| self.check_record(ledger)) {
                Some(bad) => ledger.reject(|| bad),
                None => {
                    self.doubts.see_record(&self.records, ledger);
                    self.append_record();
                    ledger.accept(line);
                }
            }
        }
        Ok(())
    }

    fn check_record(&mut self, ledger: &mut Ledger) -> Option<BadRow> {
        let records = &self.records;
        let line = self.records.line();
        if !self.format.multi_line && records.scanner.spans_lines(records.text(), records.fields())
        {
            let error =
                Error::data(format!("line {line}: a field goes on past the end of the line."));
            return Some(BadRow::at(line, error.with_hint("Set MULTI_LINE = TRUE.")));
        }
        let found = records.fields().len();
        let expected = self.width;
        if found == expected || !self.format.csv.error_on_column_count_mismatch {
            return None;
        }
        if !matches!(self.shape, Shape::Columns { .. }) {
            self.doubts.see_uneven_record(records, expected, ledger);
            return None;
        }
        let text = records.text().trim_ascii_end();
        let is_first = self.first_line == Some(line);
        let hint = self.order_hint.clone().filter(|_| found > 1);
        let hint = hint
            .unwrap_or_else(|| hints::for_field_count(&self.format, records, expected, is_first));
        let message =
            format!("line {line}: expected {expected} fields, found {found} in {}.", excerpt(text));
        let error = Error::data(message).with_code("100080", "22000").with_hint(hint);
        let surplus = records.fields().get(expected);
        let before = surplus.map_or(text, |field| &records.text()[..field.start]);
        Some(BadRow { character: Some(character_after(before, 1)), ..BadRow::at(line, error) })
    }

    fn append_record(&mut self) {
        let records = &self.records;
        let window = self.records.window();
        for (column, field) in self.columns.iter_mut().zip(&self.fields) {
            match field.and_then(|field| records.fields().get(field)) {
                Some(&field) if is_null(&self.format, field, &window[field.start..field.end]) => {
                    column.push_null();
                }
                Some(&field) if field.has_escapes => {
                    let value = records.scanner.value(window, field);
                    column.push(&value, value.len());
                }
                Some(field) => column.push(&window[field.start..], field.end - field.start),
                None => column.push_null(),
            }
        }
        self.texts.push(window, records.text().len());
    }

    fn convert(&mut self, texts: &BinaryArray, ledger: &mut Ledger) -> Result<Vec<ArrayRef>> {
        let format = &self.format;
        let scanner = &self.records.scanner;
        let prepare =
            |bytes: &ArrayRef| as_text(bytes, format.replaces_invalid_text(), hints::ENCODING);
        let mut converted = Vec::with_capacity(self.columns.len());
        for ((converter, column), field) in
            self.converters.iter_mut().zip(&mut self.columns).zip(&self.fields)
        {
            let (bytes, target): (ArrayRef, _) =
                (Arc::new(column.finish()), converter.target.clone());
            let blame = |row, line, error: Error| {
                let values = bytes.as_binary::<i32>();
                let name = &target.column.name;
                let error = if values.is_null(row) {
                    error.context(format_args!("line {line}, column {name}"))
                } else {
                    let value = values.value(row);
                    let is_first = self.first_line == Some(line);
                    let guess = || hints::for_value(format, value, &target, line, is_first);
                    let hint = self.order_hint.clone().or_else(guess);
                    let place = format!("line {line}, column {name}, value {}", excerpt(value));
                    hinted(error.context(place), hint)
                };
                let character =
                    field.and_then(|field| character_of(scanner, texts.value(row), field));
                BadRow { character, ..BadRow::at(line, error) }
            };
            converted.push(converter.convert(&bytes, prepare, ledger, blame)?);
        }
        Ok(converted)
    }

    /// Each record as `{"c1": .., "c2": ..}`, without its NULLs.
    fn objects(&self, texts: &BinaryArray, ledger: &mut Ledger) -> Result<ArrayRef> {
        let format = &self.format;
        let scanner = &self.records.scanner;
        let mut fields = Vec::new();
        Batch::new(Vec::new(), texts.len(), ColumnType::Variant).map_every_variant(|row| {
            let record = texts.value(row);
            scanner.record(record, &mut fields);
            let mut object = std::collections::BTreeMap::new();
            for (index, &field) in fields.iter().enumerate() {
                if is_null(format, field, &record[field.start..field.end]) {
                    continue;
                }
                let key = format!("c{}", index + 1);
                let value = scanner.value(record, field);
                match utf8(&value, format.replaces_invalid_text(), hints::ENCODING) {
                    Ok(text) => {
                        _ = object.insert(Cow::Owned(key), Value::Text(text.into_owned().into()))
                    }
                    Err(error) => ledger.drop_row(row, |line| BadRow {
                        error: error.context(format_args!(
                            "line {line}, column {key}, value {}",
                            excerpt(&value)
                        )),
                        line,
                        character: character_of(scanner, record, index),
                        column: Some(key),
                    }),
                }
            }
            Ok(Value::Object(object))
        })
    }
}

impl FormatReader for CsvReader {
    fn read(&mut self, ledger: &mut Ledger) -> Result<Vec<ArrayRef>> {
        if let Err(fault) = self.gather(ledger) {
            ledger.stop(fault);
        }
        let texts = self.texts.finish();
        let columns = match self.shape {
            Shape::Value => vec![self.objects(&texts, ledger)?],
            _ => self.convert(&texts, ledger)?,
        };
        let is_text = |field| {
            let mut targets = self.fields.iter().zip(&self.converters);
            let takes_text =
                |it: &Converter| matches!(it.column_type(), ColumnType::Varchar { .. });
            self.shape == Shape::Value || targets.any(|(f, it)| *f == Some(field) && takes_text(it))
        };
        self.doubts.see_batch(&texts, &self.records.scanner, &self.shape, &is_text, ledger);
        if ledger.has_ended {
            self.converters.iter().for_each(|converter| converter.report(ledger));
        }
        Ok(columns)
    }

    fn bytes_read(&self) -> u64 {
        self.records.bytes_read()
    }
}

/// The character of its line at which a field of `record` starts.
fn character_of(scanner: &Scanner, record: &[u8], field: usize) -> Option<u64> {
    let mut fields = Vec::new();
    scanner.record(record, &mut fields);
    let field = fields.get(field)?;
    Some(character_after(&record[..field.start - usize::from(field.is_enclosed)], 1))
}
