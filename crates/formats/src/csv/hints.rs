//! Guesses at the option that would mend a file. They only ever go into an error.

use super::records::Records;
use crate::convert::excerpt;
use crate::format::CsvFormat;

pub const ENCLOSE: &str = "If fields are in quotes, set FIELD_OPTIONALLY_ENCLOSED_BY = '\"'.";
pub const LINE_ENDS: &str = "Set RECORD_DELIMITER to what ends a record in this file.";
pub const QUOTES: &str = "Inside quotes a quote is doubled. If this file puts a backslash before \
                          it, set ESCAPE = '\\\\'; if it has spaces after one, TRIM_SPACE = TRUE.";
pub const HEADER: &str =
    "If the rows start further down, set SKIP_HEADER to the lines before them.";

/// How many lines at the top of a file may well be titles or a header.
const HEADER_LINES: u64 = 5;

/// For a record with the wrong number of fields.
pub fn for_field_count(
    format: &CsvFormat,
    record: &Records,
    expected: usize,
    is_first: bool,
) -> String {
    let has_escapes = record.fields().iter().any(|field| field.has_escapes && !field.is_enclosed);
    if let Some(hint) = for_delimiter(format, record.text(), |fields| fields == expected) {
        hint
    } else if format.quote.is_none() && record.text().contains(&b'"') {
        ENCLOSE.into()
    } else if has_escapes {
        "If a backslash is an ordinary character here, set ESCAPE_UNENCLOSED_FIELD = NONE.".into()
    } else if is_first && record.fields().len() < expected && record.line() <= HEADER_LINES {
        HEADER.into()
    } else {
        "To drop extra fields and make missing ones NULL, set ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE."
            .into()
    }
}

/// For a line that another delimiter would cut into a number of fields that `fits`.
pub fn for_delimiter(
    format: &CsvFormat,
    line: &[u8],
    fits: impl Fn(usize) -> bool,
) -> Option<String> {
    let delimiter = b";\t|,".iter().find(|&&delimiter| {
        let count = line.iter().filter(|&&byte| byte == delimiter).count();
        count > 0 && fits(count + 1) && format.field_delimiter.as_deref() != Some(&[delimiter])
    })?;
    let delimiter = excerpt(&[*delimiter]);
    Some(format!("If {delimiter} separates the fields, set FIELD_DELIMITER = {delimiter}."))
}

/// For a value that cannot be converted. `is_first` says that it is in the first row.
pub fn for_value(format: &CsvFormat, value: &[u8], is_first: bool) -> Option<String> {
    const NULL_WORDS: &[&str] = &["", "-", "?", "NA", "N/A", "#N/A", "NAN", "NIL", "NONE", "NULL"];
    let text = str::from_utf8(value).ok()?;
    let trimmed = text.trim_matches([' ', '\t']);
    Some(if format.quote.is_none() && trimmed.starts_with('"') {
        ENCLOSE.into()
    } else if trimmed != text && !format.trim_space {
        "To drop the spaces around fields, set TRIM_SPACE = TRUE.".into()
    } else if NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        format!("If '{text}' stands for a missing value, set NULL_IF = ('{text}').")
    } else if is_first && !format.parse_header && text.starts_with(char::is_alphabetic) {
        HEADER.into()
    } else {
        return None;
    })
}
