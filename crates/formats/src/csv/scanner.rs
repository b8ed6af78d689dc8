//! Finds the fields of one record, without copying them.
//!
//! The scanner keeps nothing between records, and takes the end of its text for the end of the
//! file. Its caller trusts the answer only if the scanner never came near the end of a text
//! that has more to come, and otherwise scans the record again from its start.

use memchr::{memchr, memchr2};

use crate::format::CsvFormat;

/// Keeps the fields of an endless line from filling memory.
pub const MAX_FIELDS: usize = 100_000;

/// A field's place in its record, without its quotes or trimmed spaces.
#[derive(Clone, Copy)]
pub struct Field {
    pub start: usize,
    pub end: usize,
    pub is_enclosed: bool,
    /// Whether its text has escapes or doubled quotes, which [`Scanner::unescape`] removes.
    pub has_escapes: bool,
}

/// Where a scan stopped, and why.
pub struct Scan {
    pub end: usize,
    pub fault: Option<Fault>,
}

/// The field at fault is the one after those that were found.
#[derive(Clone, Copy)]
pub enum Fault {
    UnclosedQuote,
    TextAfterQuote,
    TooManyFields,
}

pub struct Scanner {
    field_delimiter: Option<Vec<u8>>,
    record_delimiters: Vec<Vec<u8>>,
    quote: Option<u8>,
    escape_enclosed: Option<u8>,
    escape_unenclosed: Option<u8>,
    trim_space: bool,
    /// The bytes at which an unenclosed field may end, or an escape begin. There are too many
    /// for `memchr`, and most fields are too short for it to pay.
    is_special: [bool; 256],
}

/// What follows a field, with its length.
#[derive(Clone, Copy)]
enum Delimiter {
    Field(usize),
    Record(usize),
}

impl Scanner {
    pub fn new(format: &CsvFormat) -> Self {
        let record_delimiters: Vec<_> =
            format.record_delimiter.forms().into_iter().map(Vec::from).collect();
        let mut is_special = [false; 256];
        let first_bytes = record_delimiters.iter().chain(&format.field_delimiter).map(|d| d[0]);
        for byte in first_bytes.chain(format.escape_unenclosed) {
            is_special[usize::from(byte)] = true;
        }
        Self {
            field_delimiter: format.field_delimiter.clone(),
            record_delimiters,
            quote: format.quote,
            escape_enclosed: format.escape_enclosed.filter(|escape| Some(*escape) != format.quote),
            escape_unenclosed: format.escape_unenclosed,
            trim_space: format.trim_space,
            is_special,
        }
    }

    /// Scans the record that `text` starts with, through its delimiter.
    pub fn record(&self, text: &[u8], fields: &mut Vec<Field>) -> Scan {
        fields.clear();
        let mut at = 0;
        while fields.len() < MAX_FIELDS {
            at = self.skip_spaces(text, at);
            let (field, end, delimiter) = match self.quote {
                Some(quote) if text.get(at) == Some(&quote) => {
                    match self.enclosed(text, at + 1, quote) {
                        Ok(found) => found,
                        Err(scan) => return scan,
                    }
                }
                _ => self.unenclosed(text, at),
            };
            fields.push(field);
            match delimiter {
                Delimiter::Field(length) => at = end + length,
                Delimiter::Record(length) => return Scan { end: end + length, fault: None },
            }
        }
        Scan { end: at, fault: Some(Fault::TooManyFields) }
    }

    /// Scans to the first record delimiter, whatever comes before it.
    pub fn line(&self, text: &[u8]) -> Scan {
        let end = (0..text.len()).find_map(|at| Some(at + self.record_delimiter(&text[at..])?));
        Scan { end: end.unwrap_or(text.len()), fault: None }
    }

    fn unenclosed(&self, text: &[u8], start: usize) -> (Field, usize, Delimiter) {
        let (mut at, mut has_escapes) = (start, false);
        let delimiter = loop {
            let special = text[at..].iter().position(|&byte| self.is_special[usize::from(byte)]);
            at = special.map_or(text.len(), |offset| at + offset);
            if let Some(delimiter) = self.delimiter(&text[at..]) {
                break delimiter;
            }
            let escaped = self.escaped_length(&text[at..], false);
            has_escapes |= escaped > 0;
            at += 1 + escaped;
        };
        let mut end = at;
        while self.trim_space && end > start && matches!(text[end - 1], b' ' | b'\t') {
            end -= 1;
        }
        (Field { start, end, is_enclosed: false, has_escapes }, at, delimiter)
    }

    fn enclosed(
        &self,
        text: &[u8],
        start: usize,
        quote: u8,
    ) -> Result<(Field, usize, Delimiter), Scan> {
        let (mut end, mut has_escapes) = (start, false);
        loop {
            let special = match self.escape_enclosed {
                Some(escape) => memchr2(quote, escape, &text[end..]),
                None => memchr(quote, &text[end..]),
            };
            end += special.ok_or(Scan { end: text.len(), fault: Some(Fault::UnclosedQuote) })?;
            let escaped = self.escaped_length(&text[end..], true);
            if escaped == 0 && text[end] == quote {
                break;
            }
            has_escapes |= escaped > 0;
            end += 1 + escaped;
        }
        let after = self.skip_spaces(text, end + 1);
        let delimiter = self.delimiter(&text[after..]);
        let delimiter = delimiter.ok_or(Scan { end: after, fault: Some(Fault::TextAfterQuote) })?;
        Ok((Field { start, end, is_enclosed: true, has_escapes }, after, delimiter))
    }

    /// Replaces `into` by the value of a field that has escapes.
    pub fn unescape(&self, mut text: &[u8], is_enclosed: bool, into: &mut Vec<u8>) {
        into.clear();
        while !text.is_empty() {
            let (kept, rest) = match self.escaped_length(text, is_enclosed) {
                0 => text.split_at(1),
                length => text[1..].split_at(length),
            };
            into.extend_from_slice(kept);
            text = rest;
        }
    }

    /// How many bytes the first byte of `text` makes ordinary. An escape before anything that is
    /// ordinary already is itself ordinary, so `C:\temp` stays as it is.
    fn escaped_length(&self, text: &[u8], is_enclosed: bool) -> usize {
        let [first, second, ..] = *text else { return 0 };
        let escape = if is_enclosed { self.escape_enclosed } else { self.escape_unenclosed };
        let (first, second) = (Some(first), Some(second));
        if first != escape {
            return usize::from(is_enclosed && first == self.quote && second == self.quote);
        }
        match self.delimiter(&text[1..]) {
            Some(Delimiter::Field(length) | Delimiter::Record(length)) => length,
            None => usize::from(second == escape || second == self.quote),
        }
    }

    /// The delimiter that `text` starts with. The end of the text ends a record.
    #[inline]
    fn delimiter(&self, text: &[u8]) -> Option<Delimiter> {
        match &self.field_delimiter {
            _ if text.is_empty() => Some(Delimiter::Record(0)),
            Some(field) if starts_with(text, field) => Some(Delimiter::Field(field.len())),
            _ => self.record_delimiter(text).map(Delimiter::Record),
        }
    }

    fn record_delimiter(&self, text: &[u8]) -> Option<usize> {
        self.record_delimiters.iter().find(|form| starts_with(text, form)).map(Vec::len)
    }

    fn skip_spaces(&self, text: &[u8], mut at: usize) -> usize {
        while self.trim_space
            && matches!(text.get(at), Some(b' ' | b'\t'))
            && self.delimiter(&text[at..]).is_none()
        {
            at += 1;
        }
        at
    }
}

/// Spares a call to `memcmp` where the delimiter is one byte.
#[inline]
fn starts_with(text: &[u8], delimiter: &[u8]) -> bool {
    text.first() == delimiter.first() && (delimiter.len() == 1 || text.starts_with(delimiter))
}
