//! The records of a file, one at a time, each with its line.

use memchr::{memchr_iter, memchr2};
use snowmelt_types::{Error, Result};

use super::hints;
use super::input::Input;
use super::scanner::{Fault, Field, MAX_FIELDS, Scan, Scanner};
use crate::convert::excerpt;

const MAX_RECORD_BYTES: usize = 32 << 20;
/// More than the scanner ever looks ahead: an escape, and a delimiter of 20 characters.
const LOOKAHEAD: usize = 128;

/// A cursor. It is on no record until `advance` has found one.
pub struct Records {
    input: Input,
    scanner: Scanner,
    fields: Vec<Field>,
    /// The length of the current record, which starts the input's window.
    length: usize,
    line: u64,
    next_line: u64,
}

impl Records {
    pub fn new(input: Input, scanner: Scanner) -> Self {
        Self { input, scanner, fields: Vec::new(), length: 0, line: 0, next_line: 1 }
    }

    /// The line on which the record starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The record as it is in the file, with its delimiter.
    pub fn text(&self) -> &[u8] {
        &self.input.window()[..self.length]
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// A field as it is in the file.
    pub fn raw(&self, field: Field) -> &[u8] {
        &self.input.window()[field.start..field.end]
    }

    /// A field without its escapes, which may be put in `scratch`.
    pub fn value<'a>(&'a self, field: Field, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if !field.has_escapes {
            return self.raw(field);
        }
        self.scanner.unescape(self.raw(field), field.is_enclosed, scratch);
        scratch
    }

    pub fn bytes_read(&self) -> u64 {
        self.input.bytes_read()
    }

    /// Moves to the next record, if there is one. `column` names a field's column for an error.
    pub fn advance(&mut self, column: impl Fn(usize) -> Option<String>) -> Result<bool> {
        let Some(scan) = self.scan(Scanner::record)? else { return Ok(false) };
        if let Some(fault) = scan.fault {
            return Err(self.explain(fault, column(self.fields.len())));
        }
        let line_end = if self.text().ends_with(b"\r") { b'\r' } else { b'\n' };
        for &field in self.fields.iter().filter(|field| field.is_enclosed || field.has_escapes) {
            self.next_line += memchr_iter(line_end, self.raw(field)).count() as u64;
        }
        Ok(true)
    }

    /// Passes over a line of the header, if there is one.
    pub fn skip_line(&mut self) -> Result<bool> {
        let found = self.scan(|scanner, text, _| scanner.line(text))?.is_some();
        let is_last = self.input.is_complete() && self.length == self.input.window().len();
        if is_last && memchr2(b'\n', b'\r', self.text().trim_ascii_end()).is_some() {
            let error = Error::data("its header has no end, and would take in every line.");
            return Err(error.with_hint(hints::LINE_ENDS));
        }
        Ok(found)
    }

    fn scan(
        &mut self,
        rule: impl Fn(&Scanner, &[u8], &mut Vec<Field>) -> Scan,
    ) -> Result<Option<Scan>> {
        self.input.consume(std::mem::take(&mut self.length));
        self.line = self.next_line;
        self.next_line += 1;
        loop {
            let window = self.input.window();
            let scan = rule(&self.scanner, window, &mut self.fields);
            if scan.end > MAX_RECORD_BYTES {
                return Err(self.too_long(scan.fault));
            }
            if self.input.is_complete() || scan.end + LOOKAHEAD <= window.len() {
                self.length = scan.end;
                return Ok((!window.is_empty()).then_some(scan));
            }
            self.input.extend()?;
        }
    }

    fn too_long(&self, fault: Option<Fault>) -> Error {
        let (line, most) = (self.line, MAX_RECORD_BYTES >> 20);
        let error = Error::data(format!("line {line}: the record is longer than {most} MB."));
        match fault {
            Some(Fault::UnclosedQuote) => error.with_hint("A quote on this line is not closed."),
            _ => error.with_hint(hints::LINE_ENDS),
        }
    }

    fn explain(&self, fault: Fault, column: Option<String>) -> Error {
        let (problem, hint) = match fault {
            Fault::UnclosedQuote => ("the quote is never closed".into(), hints::QUOTES),
            Fault::TextAfterQuote => ("text follows the closing quote".into(), hints::QUOTES),
            Fault::TooManyFields => (format!("it has over {MAX_FIELDS} fields"), hints::LINE_ENDS),
        };
        let place = match column {
            Some(name) => format!("column {name}"),
            None => format!("field {}", self.fields.len() + 1),
        };
        let rest = &self.input.window()[self.fields.last().map_or(0, |field| field.end)..];
        let rest = rest.split(|byte| b"\r\n".contains(byte)).next().unwrap_or(rest);
        let message = format!("line {}, {place}, near {}: {problem}.", self.line, excerpt(rest));
        Error::data(message).with_hint(hint)
    }
}
