//! Each option: which types have it, how it is set and how it is shown.

use snowmelt_types::Result;

use super::setting::Setting;
use super::{BinaryFormat, FileFormat, FileType, RecordDelimiter};
use crate::convert::visible;
use crate::text::{Compression, Encoding};

pub struct FormatOption {
    pub name: &'static str,
    pub types: &'static [FileType],
    pub set: fn(&mut FileFormat, &Setting) -> Result<()>,
    pub show: fn(&FileFormat) -> String,
}

const CSV: &[FileType] = &[FileType::Csv];
const JSON: &[FileType] = &[FileType::Json];
const PARQUET: &[FileType] = &[FileType::Parquet];
const TEXT: &[FileType] = &[FileType::Csv, FileType::Json];
const ALL: &[FileType] = &[FileType::Csv, FileType::Json, FileType::Parquet];

/// An option that is kept in one field, read from its setting by `$read` and shown by `$show`.
macro_rules! option {
    ($name:literal, $types:expr, $($field:ident).+) => {
        option!($name, $types, $($field).+, Setting::flag, ToString::to_string)
    };
    ($name:literal, $types:expr, $($field:ident).+, $read:path, $show:path) => {
        FormatOption {
            name: $name,
            types: $types,
            set: |format, setting| $read(setting).map(|value| format.$($field).+ = value),
            show: |format| $show(&format.$($field).+),
        }
    };
}

/// In the order in which they are shown.
#[rustfmt::skip]
pub const OPTIONS: &[FormatOption] = &[
    option!("RECORD_DELIMITER", CSV, csv.record_delimiter, record_delimiter, show_record_delimiter),
    option!("FIELD_DELIMITER", CSV, csv.field_delimiter, Setting::delimiter, show_delimiter),
    option!("FILE_EXTENSION", TEXT, file_extension, extension, or_none),
    option!("SKIP_HEADER", CSV, csv.skip_header, Setting::count, ToString::to_string),
    option!("PARSE_HEADER", CSV, csv.parse_header),
    option!("DATE_FORMAT", TEXT, date_format, Setting::time_format, or_auto),
    option!("TIME_FORMAT", TEXT, time_format, Setting::time_format, or_auto),
    option!("TIMESTAMP_FORMAT", TEXT, timestamp_format, Setting::time_format, or_auto),
    option!("BINARY_FORMAT", TEXT, binary_format, binary_format, ToString::to_string),
    option!("ESCAPE", CSV, csv.escape_enclosed, Setting::character, show_character),
    option!("ESCAPE_UNENCLOSED_FIELD", CSV, csv.escape_unenclosed, Setting::character, show_character),
    option!("TRIM_SPACE", ALL, trim_space),
    option!("FIELD_OPTIONALLY_ENCLOSED_BY", CSV, csv.quote, Setting::character, show_character),
    option!("NULL_IF", ALL, null_if, Setting::strings, show_list),
    FormatOption { name: "COMPRESSION", types: ALL, set: set_compression, show: |format| format.compression.to_string() },
    option!("ERROR_ON_COLUMN_COUNT_MISMATCH", CSV, csv.error_on_column_count_mismatch),
    FormatOption { name: "VALIDATE_UTF8", types: CSV, set: |_, setting| validate_utf8(setting), show: |_| "true".into() },
    option!("SKIP_BLANK_LINES", CSV, csv.skip_blank_lines),
    option!("ENABLE_OCTAL", JSON, json.enable_octal),
    option!("ALLOW_DUPLICATE", JSON, json.allow_duplicate),
    option!("STRIP_OUTER_ARRAY", JSON, json.strip_outer_array),
    option!("STRIP_NULL_VALUES", JSON, json.strip_null_values),
    option!("IGNORE_UTF8_ERRORS", JSON, json.ignore_utf8_errors),
    option!("SNAPPY_COMPRESSION", PARQUET, parquet.snappy_compression),
    option!("BINARY_AS_TEXT", PARQUET, parquet.binary_as_text),
    option!("REPLACE_INVALID_CHARACTERS", ALL, replace_invalid_characters),
    option!("USE_LOGICAL_TYPE", PARQUET, parquet.use_logical_type),
    option!("USE_VECTORIZED_SCANNER", PARQUET, parquet.use_vectorized_scanner),
    option!("EMPTY_FIELD_AS_NULL", CSV, csv.empty_field_as_null),
    option!("SKIP_BYTE_ORDER_MARK", TEXT, skip_byte_order_mark),
    option!("ENCODING", CSV, encoding, encoding, ToString::to_string),
    option!("MULTI_LINE", TEXT, multi_line),
];

fn record_delimiter(setting: &Setting) -> Result<RecordDelimiter> {
    Ok(match setting.delimiter()? {
        None => RecordDelimiter::None,
        Some(bytes) if bytes == b"\n" => RecordDelimiter::Newline,
        Some(bytes) => RecordDelimiter::Exactly(bytes),
    })
}

fn extension(setting: &Setting) -> Result<Option<String>> {
    match setting.text_unless("NONE")? {
        Some(text) if text.contains(['/', '\\', '\0']) => Err(setting.invalid("the end of a name")),
        text => Ok(text),
    }
}

fn binary_format(setting: &Setting) -> Result<BinaryFormat> {
    match setting.word().as_str() {
        "UTF-8" => Ok(BinaryFormat::Utf8),
        _ => setting.choice(&[BinaryFormat::Hex, BinaryFormat::Base64, BinaryFormat::Utf8]),
    }
}

fn set_compression(format: &mut FileFormat, setting: &Setting) -> Result<()> {
    use Compression::{Auto, Brotli, Bz2, Deflate, Gzip, None, RawDeflate, Snappy, Zstd};
    format.compression = match format.file_type {
        FileType::Parquet if setting.word() == "LZO" => return Err(setting.unsupported()),
        FileType::Parquet => setting.choice(&[Auto, Snappy, Gzip, None])?,
        _ => setting.choice(&[Auto, Gzip, Bz2, Brotli, Zstd, Deflate, RawDeflate, None])?,
    };
    Ok(())
}

fn validate_utf8(setting: &Setting) -> Result<()> {
    let hint = "Set ENCODING, or REPLACE_INVALID_CHARACTERS = TRUE.";
    setting.flag()?.then_some(()).ok_or_else(|| setting.unsupported().with_hint(hint))
}

fn encoding(setting: &Setting) -> Result<Encoding> {
    let name = setting.word().replace(['-', '_', ' '], "");
    if ["IBM420", "IBM424", "IBM949", "ISO2022CN", "ISO2022KR"].contains(&name.as_str()) {
        return Err(setting.unsupported().with_hint("Save the file as UTF-8."));
    }
    Encoding::named(&name).ok_or_else(|| setting.invalid("one such as UTF8, UTF16 or WINDOWS1252"))
}

fn show_record_delimiter(delimiter: &RecordDelimiter) -> String {
    show_delimiter(&delimiter.forms().first().map(|form| form.to_vec()))
}

fn show_character(character: &Option<u8>) -> String {
    show_delimiter(&character.map(|byte| vec![byte]))
}

fn show_delimiter(delimiter: &Option<Vec<u8>>) -> String {
    or_none(&delimiter.as_deref().map(|bytes| visible(bytes).collect()))
}

fn show_list(items: &[String]) -> String {
    format!("[{}]", items.join(", "))
}

fn or_none(text: &Option<String>) -> String {
    text.as_deref().unwrap_or("NONE").into()
}

fn or_auto(text: &Option<String>) -> String {
    text.as_deref().unwrap_or("AUTO").into()
}
