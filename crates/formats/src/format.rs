//! The options inside `FILE_FORMAT = (...)`.

use snowmelt_types::{Error, OptionValue, Result};

const MAX_DELIMITER_LENGTH: usize = 20;

/// Options that are accepted with the one value that says what we do anyway.
const FIXED_IN_CSV: &[(&str, &[&str])] = &[
    ("BINARY_FORMAT", &["HEX"]),
    ("DATE_FORMAT", &["AUTO"]),
    ("ENCODING", &["UTF8", "UTF-8"]),
    ("FILE_EXTENSION", &["NONE"]),
    ("MULTI_LINE", &["TRUE"]),
    ("REPLACE_INVALID_CHARACTERS", &["FALSE"]),
    ("SKIP_BYTE_ORDER_MARK", &["TRUE"]),
    ("TIME_FORMAT", &["AUTO"]),
    ("TIMESTAMP_FORMAT", &["AUTO"]),
    ("VALIDATE_UTF8", &["TRUE"]),
];
const FIXED_IN_PARQUET: &[(&str, &[&str])] = &[
    ("BINARY_AS_TEXT", &["FALSE"]),
    // A Parquet file names its own compression.
    ("COMPRESSION", &["AUTO", "SNAPPY", "NONE"]),
    ("NULL_IF", &["()"]),
    ("REPLACE_INVALID_CHARACTERS", &["FALSE"]),
    ("SNAPPY_COMPRESSION", &["TRUE"]),
    ("TRIM_SPACE", &["FALSE"]),
    ("USE_LOGICAL_TYPE", &["TRUE"]),
    ("USE_VECTORIZED_SCANNER", &["TRUE"]),
];

/// How to read a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileFormat(pub(crate) Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Csv(CsvFormat),
    Parquet,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CsvFormat {
    /// `None` lets the file's first bytes decide.
    pub gzip: Option<bool>,
    pub skip_header: u64,
    pub parse_header: bool,
    pub record_delimiter: RecordDelimiter,
    /// `None` makes each record one field.
    pub field_delimiter: Option<Vec<u8>>,
    pub quote: Option<u8>,
    pub escape_enclosed: Option<u8>,
    pub escape_unenclosed: Option<u8>,
    pub trim_space: bool,
    pub null_if: Vec<String>,
    pub empty_field_as_null: bool,
    pub skip_blank_lines: bool,
    pub error_on_column_count_mismatch: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RecordDelimiter {
    /// LF, CRLF or CR.
    AnyLineEnd,
    /// LF or CRLF.
    Newline,
    Exactly(Vec<u8>),
    None,
}

impl FileFormat {
    /// Checks the options, whose names are in capitals. Without any, the format is CSV.
    pub fn from_options(options: &[(String, OptionValue)]) -> Result<Self> {
        let settings = options.iter().map(|(name, value)| Setting { name, value });
        let (types, settings): (Vec<_>, Vec<_>) = settings.partition(|s| s.name == "TYPE");
        let type_name = types.first().map_or("CSV".into(), Setting::word);
        match type_name.as_str() {
            "CSV" => {
                let mut csv = CsvFormat::default();
                settings.iter().try_for_each(|setting| csv.set(setting))?;
                csv.check_characters()?;
                Ok(Self(Kind::Csv(csv)))
            }
            "PARQUET" => {
                settings.iter().try_for_each(|s| s.check_fixed(FIXED_IN_PARQUET, "PARQUET"))?;
                Ok(Self(Kind::Parquet))
            }
            "JSON" | "AVRO" | "ORC" | "XML" => Err(types[0].unsupported()),
            _ => Err(types[0].invalid("CSV or PARQUET")),
        }
    }
}

impl Default for CsvFormat {
    fn default() -> Self {
        Self {
            gzip: None,
            skip_header: 0,
            parse_header: false,
            record_delimiter: RecordDelimiter::AnyLineEnd,
            field_delimiter: Some(b",".into()),
            quote: None,
            escape_enclosed: None,
            escape_unenclosed: Some(b'\\'),
            trim_space: false,
            null_if: vec![r"\N".into()],
            empty_field_as_null: true,
            skip_blank_lines: false,
            error_on_column_count_mismatch: true,
        }
    }
}

impl CsvFormat {
    fn set(&mut self, setting: &Setting) -> Result<()> {
        match setting.name {
            "COMPRESSION" => self.gzip = setting.compression()?,
            "SKIP_HEADER" => self.skip_header = setting.count()?,
            "PARSE_HEADER" => self.parse_header = setting.flag()?,
            "RECORD_DELIMITER" => {
                self.record_delimiter = match setting.delimiter()? {
                    None => RecordDelimiter::None,
                    Some(bytes) if bytes == b"\n" => RecordDelimiter::Newline,
                    Some(bytes) => RecordDelimiter::Exactly(bytes),
                }
            }
            "FIELD_DELIMITER" => self.field_delimiter = setting.delimiter()?,
            "FIELD_OPTIONALLY_ENCLOSED_BY" => self.quote = setting.character()?,
            "ESCAPE" => self.escape_enclosed = setting.character()?,
            "ESCAPE_UNENCLOSED_FIELD" => self.escape_unenclosed = setting.character()?,
            "TRIM_SPACE" => self.trim_space = setting.flag()?,
            "NULL_IF" => self.null_if = setting.strings()?,
            "EMPTY_FIELD_AS_NULL" => self.empty_field_as_null = setting.flag()?,
            "SKIP_BLANK_LINES" => self.skip_blank_lines = setting.flag()?,
            "ERROR_ON_COLUMN_COUNT_MISMATCH" => {
                self.error_on_column_count_mismatch = setting.flag()?;
            }
            _ => setting.check_fixed(FIXED_IN_CSV, "CSV")?,
        }
        Ok(())
    }

    /// Each byte of a file must have one meaning.
    fn check_characters(&self) -> Result<()> {
        let field = self.field_delimiter.as_deref();
        let mut marks = vec![
            ("FIELD_DELIMITER", field),
            ("FIELD_OPTIONALLY_ENCLOSED_BY", self.quote.as_ref().map(std::slice::from_ref)),
            ("ESCAPE_UNENCLOSED_FIELD", self.escape_unenclosed.as_ref().map(std::slice::from_ref)),
        ];
        marks.extend(
            self.record_delimiter.forms().into_iter().map(|f| ("RECORD_DELIMITER", Some(f))),
        );
        let marks: Vec<_> = marks.into_iter().filter_map(|(n, mark)| Some((n, mark?))).collect();
        for (name, mark) in &marks {
            let clash = marks.iter().find(|(other, m)| other != name && m.starts_with(mark));
            if let Some((other, _)) = clash {
                return Err(Error::invalid(format!("{name} and {other} must differ.")));
            }
        }
        Ok(())
    }
}

impl RecordDelimiter {
    /// Each way to end a record, before any that it starts with.
    pub fn forms(&self) -> Vec<&[u8]> {
        match self {
            Self::AnyLineEnd => vec![b"\n", b"\r\n", b"\r"],
            Self::Newline => vec![b"\n", b"\r\n"],
            Self::Exactly(bytes) => vec![bytes],
            Self::None => vec![],
        }
    }
}

struct Setting<'a> {
    name: &'a str,
    value: &'a OptionValue,
}

impl Setting<'_> {
    fn invalid(&self, expected: &str) -> Error {
        Error::invalid(format!(
            "Invalid value {} for {}: expected {expected}.",
            self.value, self.name
        ))
    }

    fn unsupported(&self) -> Error {
        Error::unsupported(format_args!("{} = {}", self.name, self.value))
    }

    fn word(&self) -> String {
        self.value.as_text().map_or_else(|| self.value.to_string(), str::to_ascii_uppercase)
    }

    fn check_fixed(&self, fixed: &[(&str, &[&str])], type_name: &str) -> Result<()> {
        match fixed.iter().find(|(name, _)| *name == self.name) {
            Some((_, values)) if values.contains(&self.word().as_str()) => Ok(()),
            Some(_) => Err(self.unsupported()),
            None => {
                let message = format!("{} is not an option of TYPE = {type_name}.", self.name);
                Err(Error::invalid(message))
            }
        }
    }

    fn flag(&self) -> Result<bool> {
        self.value.as_boolean().ok_or_else(|| self.invalid("TRUE or FALSE"))
    }

    fn count(&self) -> Result<u64> {
        let count = self.value.as_number().and_then(|number| number.try_into().ok());
        count.ok_or_else(|| self.invalid("a number of lines"))
    }

    fn strings(&self) -> Result<Vec<String>> {
        let items = match self.value {
            OptionValue::List(items) => items,
            one => std::slice::from_ref(one),
        };
        let strings: Option<_> =
            items.iter().map(|item| item.as_text().map(String::from)).collect();
        strings.ok_or_else(|| self.invalid("a list of strings"))
    }

    fn compression(&self) -> Result<Option<bool>> {
        match self.word().as_str() {
            "AUTO" => Ok(None),
            "GZIP" => Ok(Some(true)),
            "NONE" => Ok(Some(false)),
            "BZ2" | "BROTLI" | "ZSTD" | "DEFLATE" | "RAW_DEFLATE" => Err(self.unsupported()),
            _ => Err(self.invalid("AUTO, GZIP or NONE")),
        }
    }

    fn delimiter(&self) -> Result<Option<Vec<u8>>> {
        let expected = || self.invalid("1 to 20 characters, or NONE");
        let text = self.value.as_text().ok_or_else(expected)?;
        if text.eq_ignore_ascii_case("NONE") {
            return Ok(None);
        }
        if !(1..=MAX_DELIMITER_LENGTH).contains(&text.chars().count()) {
            return Err(expected());
        }
        Ok(Some(spelled_bytes(text).unwrap_or_else(|| text.into())))
    }

    fn character(&self) -> Result<Option<u8>> {
        match self.delimiter().as_ref().map(Option::as_deref) {
            Ok(None) => Ok(None),
            Ok(Some(&[byte])) if byte.is_ascii() => Ok(Some(byte)),
            _ => Err(self.invalid("one ASCII character, or NONE")),
        }
    }
}

/// The bytes that a delimiter spells out, as `0x09`, `\011` and `\t` do once the SQL string's
/// own escapes are gone. `'\xC2\xA2'` arrives as two characters, and means the bytes of `¢`.
fn spelled_bytes(text: &str) -> Option<Vec<u8>> {
    if let Some(hex) = text.strip_prefix("0x").filter(|hex| !hex.is_empty()) {
        let pairs = (0..hex.len()).step_by(2).map(|start| hex.get(start..start + 2));
        return pairs.map(|pair| u8::from_str_radix(pair?, 16).ok()).collect();
    }
    if let Some(escapes) = text.strip_prefix('\\') {
        let byte = |escape: &str| match escape {
            "t" => Some(b'\t'),
            "n" => Some(b'\n'),
            "r" => Some(b'\r'),
            _ => match escape.strip_prefix('x') {
                Some(hex) => u8::from_str_radix(hex, 16).ok(),
                None => u8::from_str_radix(escape, 8).ok(),
            },
        };
        return escapes.split('\\').map(byte).collect();
    }
    let bytes: Vec<u8> = text.chars().map(|c| c.try_into().ok()).collect::<Option<_>>()?;
    str::from_utf8(&bytes).is_ok().then_some(bytes)
}
