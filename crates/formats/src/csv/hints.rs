//! Guesses at the option that would mend a file. They only ever go into an error or a warning.

use snowmelt_types::ColumnType;

use super::records::Records;
use crate::convert::excerpt;
use crate::{FileFormat, Target, matching};

pub const ENCLOSE: &str = "If fields are in quotes, set FIELD_OPTIONALLY_ENCLOSED_BY = '\"'.";
pub const LINE_ENDS: &str = "Set RECORD_DELIMITER to what ends a record in this file.";
pub const QUOTES: &str = "Inside quotes a quote is doubled. If this file puts a backslash before \
                          it, set ESCAPE = '\\\\'; if it has spaces after one, TRIM_SPACE = TRUE.";
pub const HEADER: &str =
    "If the rows start further down, set SKIP_HEADER to the lines before them.";
pub const NO_ESCAPE: &str =
    "If a backslash is an ordinary character here, set ESCAPE_UNENCLOSED_FIELD = NONE.";
pub const ENCODING: &str = "Set ENCODING to the file's own, such as 'WINDOWS1252', or set \
                            REPLACE_INVALID_CHARACTERS = TRUE.";
pub const JSON: &str = "If the file is JSON, set TYPE = JSON.";
pub const TRIM: &str = "To drop the spaces around fields, set TRIM_SPACE = TRUE.";
pub const BY_NAME: &str = "To load by the header's names, replace SKIP_HEADER by PARSE_HEADER = \
                           TRUE, and set MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE.";
const NOT_A_ROW: &str = "Under ON_ERROR = CONTINUE, lines that are not rows are passed over.";

/// How many lines at the top of a file may well be titles or a header.
pub const HEADER_LINES: u64 = 5;
/// What people put between fields.
pub const DELIMITERS: &[u8] = b";\t|,\x01";

/// For a record with the wrong number of fields.
pub fn for_field_count(
    format: &FileFormat,
    record: &Records,
    expected: usize,
    is_first: bool,
) -> String {
    let text = record.text();
    let found = record.fields().len();
    let has_escapes = record.fields().iter().any(|field| field.has_escapes && !field.is_enclosed);
    let has_spaced_quote = || {
        let mut raws = record.fields().iter().map(|&field| record.raw(field));
        raws.any(|raw| {
            raw.starts_with(b" ") && raw.trim_ascii().first() == format.csv.quote.as_ref()
        })
    };
    if is_first && is_json(record.window()) {
        JSON.into()
    } else if let Some(hint) = for_delimiter(format, text, |fields| fields == expected) {
        hint
    } else if format.csv.quote.is_none() && text.contains(&b'"') {
        ENCLOSE.into()
    } else if format.csv.quote.is_some() && has_spaced_quote() {
        TRIM.into()
    } else if has_escapes {
        NO_ESCAPE.into()
    } else if text.trim_ascii_end().iter().any(|byte| b"\r\n".contains(byte)) && is_first {
        LINE_ENDS.into()
    } else if is_first && found < expected && record.line() <= HEADER_LINES {
        HEADER.into()
    } else if found == 1 {
        NOT_A_ROW.into()
    } else {
        "To drop extra fields and make missing ones NULL, set ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE."
            .into()
    }
}

/// Whether text starts as an object does, or an array of them.
pub fn is_json(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let text = text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start();
    text.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

/// For a line that another delimiter would cut into a number of fields that `fits`.
pub fn for_delimiter(
    format: &FileFormat,
    line: &[u8],
    fits: impl Fn(usize) -> bool,
) -> Option<String> {
    let delimiter = other_delimiters(format).find(|&delimiter| {
        let count = count_outside_quotes(line, delimiter);
        count > 0 && fits(count + 1)
    })?;
    Some(use_delimiter(delimiter))
}

pub fn other_delimiters(format: &FileFormat) -> impl Iterator<Item = u8> {
    let own = format.csv.field_delimiter.as_deref();
    DELIMITERS.iter().copied().filter(move |&delimiter| own != Some(&[delimiter]))
}

pub fn count_outside_quotes(line: &[u8], delimiter: u8) -> usize {
    let outside = line.split(|&byte| byte == b'"').step_by(2).flatten();
    outside.filter(|&&byte| byte == delimiter).count()
}

pub fn use_delimiter(delimiter: u8) -> String {
    let delimiter = if delimiter == 1 { r"'\001'".into() } else { excerpt(&[delimiter]) };
    format!("If {delimiter} separates the fields, set FIELD_DELIMITER = {delimiter}.")
}

/// For a closing quote that `next` follows.
pub fn after_quote(next: u8) -> String {
    if DELIMITERS.contains(&next) { use_delimiter(next) } else { QUOTES.into() }
}

/// For a value on `line` that cannot be converted. `is_first` says that it is in the first row.
pub fn for_value(
    format: &FileFormat,
    value: &[u8],
    target: &Target,
    line: u64,
    is_first: bool,
) -> Option<String> {
    const NULL_WORDS: &[&str] =
        &["", "-", "--", "?", "NA", "N/A", "NAN", "NIL", "NONE", "NULL", "INF", "-INF"];
    let text = str::from_utf8(value).ok()?;
    let of = target.column.column_type;
    let trimmed = text.trim_matches([' ', '\t']);
    let is_number = matches!(of, ColumnType::Int | ColumnType::Number { .. } | ColumnType::Float);
    let is_time = format.time_option(of).is_some();
    let has_digits = text.contains(char::is_numeric);
    let is_plain = trimmed.parse::<f64>().is_ok();
    let is_sheet_error = (is_number || is_time) && text.starts_with('#') && text.len() < 10;
    let is_word = text.starts_with(char::is_alphabetic) && !(has_digits && is_time);
    Some(if format.csv.quote.is_none() && trimmed.starts_with('"') {
        ENCLOSE.into()
    } else if format.csv.quote.is_none() && trimmed.starts_with('\'') && trimmed.ends_with('\'') {
        "If fields are in single quotes, set FIELD_OPTIONALLY_ENCLOSED_BY = ''''.".into()
    } else if matching::resembles(text, target) && line <= 2 * HEADER_LINES {
        format!("If this line is the header, set SKIP_HEADER = {line}.")
    } else if is_sheet_error || NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        format!("If '{text}' stands for a missing value, set NULL_IF = ('{text}').")
    } else if is_number && has_digits && !is_plain && !is_word {
        "No option reads a number with a decimal comma, grouping or a symbol. Load it through a \
         SELECT that mends it, such as REPLACE($2, ',', '.')."
            .into()
    } else if is_time && is_plain && trimmed.find('.') == Some(5) {
        "If it is a spreadsheet's day number, load it through a SELECT with DATEADD.".into()
    } else if trimmed != text && !format.trim_space && !has_digits {
        TRIM.into()
    } else if is_first && !format.csv.parse_header && is_word {
        HEADER.into()
    } else if is_number && is_word {
        NOT_A_ROW.into()
    } else {
        return None;
    })
}
