//! Parses one row as PARSE_JSON would, with the options of a file format.

use std::borrow::Cow;

use snowmelt_functions::{Duplicates, JsonError, JsonProblem, Value, parse_value};

use super::documents::{TextPosition, invalid};
use super::frame::{self, Frame};
use crate::convert::{excerpt, hinted, utf8};
use crate::format::JsonFormat;
use crate::{BadRow, FileFormat};

pub const STRIP_OUTER_ARRAY: &str = "For a row from each element, set STRIP_OUTER_ARRAY = TRUE.";
const ENCODING: &str = "Save the file as UTF-8, or set REPLACE_INVALID_CHARACTERS = TRUE.";

/// The text of a row as the parser is to see it.
pub fn prepare<'a>(
    text: &'a [u8],
    position: TextPosition,
    format: &FileFormat,
) -> Result<Cow<'a, str>, BadRow> {
    if !format.multi_line && text.contains(&b'\n') {
        let error = invalid("the value goes on past the end of the line.");
        return Err(position.blame(error.with_hint("Set MULTI_LINE = TRUE.")));
    }
    let valid = utf8(text, format.replaces_invalid_text(), ENCODING).map_err(|error| {
        let valid = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        position.after(valid.as_bytes()).blame(error)
    })?;
    if format.json.enable_octal {
        return Ok(without_octal(&valid).into());
    }
    Ok(valid)
}

fn duplicates(format: JsonFormat) -> Duplicates {
    if format.allow_duplicate { Duplicates::LastWins } else { Duplicates::Refused }
}

pub fn parse<'a>(
    text: &'a str,
    position: TextPosition,
    format: JsonFormat,
) -> Result<Value<'a>, BadRow> {
    let mut value =
        parse_value(text, duplicates(format)).map_err(|error| explain(&error, text, position))?;
    if format.strip_null_values {
        strip_nulls(&mut value);
    }
    Ok(value)
}

/// The error for text in which no value ends.
pub fn explain_broken(text: &[u8], position: TextPosition) -> BadRow {
    // What follows the break is only noise, and a string would seem to go on through it.
    let end = match frame::value(text) {
        Frame::Broken(end) if text.get(end) == Some(&b'\n') => end,
        _ => text.len(),
    };
    let text = String::from_utf8_lossy(text[..end].trim_ascii_end());
    match parse_value(&text, Duplicates::Refused) {
        Err(error) => explain(&error, &text, position),
        Ok(_) => position.blame(invalid("Error parsing JSON: the value has no end.")),
    }
}

/// Words the parser's error for a file, in which `text` begins at `start`.
fn explain(error: &JsonError, text: &str, start: TextPosition) -> BadRow {
    let JsonError { ref problem, offset: at } = *error;
    let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let from = text.floor_char_boundary(at.saturating_sub(30).max(line_start));
    let near = text[from..].lines().next().unwrap_or_default().trim();
    let hint = if matches!(problem, JsonProblem::DuplicateKey(_)) {
        Some("To keep the last value of a key, set ALLOW_DUPLICATE = TRUE.")
    } else if text[at..].starts_with(['/', '#']) {
        Some("JSON has no comments. Take them out.")
    } else if text.starts_with(['{', '[', '}', ']']) {
        None
    } else {
        Some(
            "If the file is not JSON, set TYPE = CSV. Under ON_ERROR = CONTINUE, lines that are not rows are passed over.",
        )
    };
    let error = invalid(format!("{problem}, near {}.", excerpt(near.as_bytes())));
    start.after(&text.as_bytes()[..at]).blame(hinted(error, hint.map(String::from)))
}

/// An array keeps its length, with holes where its nulls were.
fn strip_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items.iter_mut() {
                match item {
                    Value::Null => *item = Value::Undefined,
                    _ => strip_nulls(item),
                }
            }
            if matches!(items[..], [Value::Undefined]) {
                items.clear();
            }
        }
        Value::Object(fields) => fields.retain(|_, field| {
            strip_nulls(field);
            !matches!(field, Value::Null)
        }),
        _ => {}
    }
}

/// Rewrites the numbers that ENABLE_OCTAL allows as decimals. Each is padded with spaces to its old
/// length, so that an error further on is still reported where it is in the file.
fn without_octal(text: &str) -> String {
    let bytes = text.as_bytes();
    let mut out = text.to_owned();
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let end = match byte {
            b'"' | b'\'' => frame::string(bytes, at).end(),
            _ => at + frame::word(&bytes[at..]).max(1),
        };
        let token = &text[at..end];
        if token.trim_start_matches('-').starts_with('0')
            && !bytes[end..].trim_ascii_start().starts_with(b":")
            && let Ok(number) = i64::from_str_radix(token, 8)
        {
            out.replace_range(at..end, &format!("{number:>width$}", width = token.len()));
        }
        at = end;
    }
    out
}
