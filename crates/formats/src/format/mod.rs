//! The options of a file format.

mod csv;
mod options;
mod setting;

use std::fmt;

use snowmelt_functions::{TimeFormat, TimeSettings};
use snowmelt_types::{ColumnType, Error, OptionValue, Result};

use self::options::OPTIONS;
use self::setting::Setting;
use crate::text::{Compression, Encoding};

pub(crate) use self::csv::{CsvFormat, RecordDelimiter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    Csv,
    Json,
    Parquet,
}

/// How to read or write a file. An option that its type lacks keeps its default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileFormat {
    file_type: FileType,
    pub(crate) compression: Compression,
    file_extension: Option<String>,
    pub(crate) encoding: Encoding,
    pub(crate) skip_byte_order_mark: bool,
    pub(crate) replace_invalid_characters: bool,
    pub(crate) multi_line: bool,
    pub(crate) trim_space: bool,
    pub(crate) null_if: Vec<String>,
    date_format: Option<String>,
    time_format: Option<String>,
    timestamp_format: Option<String>,
    pub(crate) binary_format: BinaryFormat,
    pub(crate) csv: CsvFormat,
    pub(crate) json: JsonFormat,
    pub(crate) parquet: ParquetFormat,
    /// For the dates and times that its own options leave to AUTO.
    pub settings: TimeSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct JsonFormat {
    pub enable_octal: bool,
    pub allow_duplicate: bool,
    pub strip_outer_array: bool,
    pub strip_null_values: bool,
    pub ignore_utf8_errors: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ParquetFormat {
    pub binary_as_text: bool,
    pub snappy_compression: bool,
    /// Only recorded: logical types are always used.
    pub use_logical_type: bool,
    /// Whether a row as a VARIANT keeps its NULL fields, as JSON's null.
    pub use_vectorized_scanner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryFormat {
    Hex,
    Base64,
    Utf8,
}

/// An option with the value in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Property {
    pub name: &'static str,
    pub value: String,
    pub default: String,
}

impl FileFormat {
    /// Checks the options, whose names are in capitals. Without any, the format is CSV. Of an
    /// option that is given twice, the last value holds.
    pub fn from_options(options: &[(String, OptionValue)]) -> Result<Self> {
        let settings = options.iter().map(|(name, value)| Setting { name, value });
        let (types, settings): (Vec<_>, Vec<_>) = settings.partition(|s| s.name == "TYPE");
        let file_type = match types.last() {
            None => FileType::Csv,
            Some(s) if ["AVRO", "ORC", "XML", "CUSTOM"].contains(&s.word().as_str()) => {
                return Err(s.unsupported());
            }
            Some(s) => s.choice(&[FileType::Csv, FileType::Json, FileType::Parquet])?,
        };
        let mut format = Self::default_of(file_type);
        for setting in settings {
            let name = setting.name;
            let Some(option) = OPTIONS.iter().find(|option| option.name == name) else {
                return Err(not_an_option(name, file_type));
            };
            if !option.types.contains(&file_type) {
                let hint = format!("It is one of TYPE = {}.", option.types[0]);
                return Err(not_an_option(name, file_type).with_hint(hint));
            }
            (option.set)(&mut format, &setting)?;
        }
        format.csv.check_characters()?;
        Ok(format)
    }

    fn default_of(file_type: FileType) -> Self {
        Self {
            file_type,
            compression: Compression::Auto,
            file_extension: None,
            encoding: Encoding::UTF8,
            skip_byte_order_mark: true,
            replace_invalid_characters: false,
            multi_line: true,
            trim_space: false,
            null_if: if file_type == FileType::Csv { vec![r"\N".into()] } else { Vec::new() },
            date_format: None,
            time_format: None,
            timestamp_format: None,
            binary_format: BinaryFormat::Hex,
            csv: CsvFormat::default(),
            settings: TimeSettings::utc(),
            json: JsonFormat::default(),
            parquet: ParquetFormat {
                binary_as_text: true,
                snappy_compression: true,
                use_logical_type: true,
                use_vectorized_scanner: false,
            },
        }
    }

    pub fn file_type(&self) -> FileType {
        self.file_type
    }

    /// Every option of this type with the value in force, TYPE first.
    pub fn properties(&self) -> Vec<Property> {
        let default = Self::default_of(self.file_type);
        let first =
            Property { name: "TYPE", value: self.file_type.to_string(), default: "CSV".into() };
        let options = OPTIONS.iter().filter(|option| option.types.contains(&self.file_type));
        let rest = options.map(|option| Property {
            name: option.name,
            value: (option.show)(self),
            default: (option.show)(&default),
        });
        [first].into_iter().chain(rest).collect()
    }

    /// Of an unloaded file, such as `.csv.gz` or `.snappy.parquet`.
    pub fn extension(&self) -> String {
        let suffix = self.written_compression().extension();
        let own = self.file_extension.clone().unwrap_or(self.file_type.to_string().to_lowercase());
        let own = format!(".{}", own.trim_start_matches('.'));
        match self.file_type {
            FileType::Parquet => format!("{suffix}{own}"),
            _ if own.ends_with(suffix) => own,
            _ => own + suffix,
        }
    }

    pub(crate) fn written_compression(&self) -> Compression {
        match (self.compression, self.file_type) {
            (Compression::Auto, FileType::Parquet) if self.parquet.snappy_compression => {
                Compression::Snappy
            }
            (Compression::Auto, FileType::Parquet) => Compression::None,
            (Compression::Auto, _) => Compression::Gzip,
            (chosen, _) => chosen,
        }
    }

    pub(crate) fn replaces_invalid_text(&self) -> bool {
        self.replace_invalid_characters || self.json.ignore_utf8_errors
    }

    /// The option that spells a type of date or time, and its value unless that is AUTO.
    pub(crate) fn time_option(&self, of: ColumnType) -> Option<(&'static str, Option<&str>)> {
        match of {
            ColumnType::Date => Some(("DATE_FORMAT", self.date_format.as_deref())),
            ColumnType::Time { .. } => Some(("TIME_FORMAT", self.time_format.as_deref())),
            ColumnType::TimestampNtz { .. }
            | ColumnType::TimestampLtz { .. }
            | ColumnType::TimestampTz { .. } => {
                Some(("TIMESTAMP_FORMAT", self.timestamp_format.as_deref()))
            }
            _ => None,
        }
    }

    pub(crate) fn time_format(&self, of: ColumnType) -> Result<Option<TimeFormat>> {
        self.time_option(of).and_then(|(_, text)| text).map(TimeFormat::new).transpose()
    }

    /// Applies TRIM_SPACE and NULL_IF to a string of a JSON or Parquet file.
    pub(crate) fn cleaned<'a>(&self, text: &'a str) -> Option<&'a str> {
        let text = if self.trim_space { text.trim_matches([' ', '\t']) } else { text };
        (!self.null_if.iter().any(|null| null == text)).then_some(text)
    }
}

fn not_an_option(name: &str, file_type: FileType) -> Error {
    Error::invalid(format!("{name} is not an option of TYPE = {file_type}."))
}

impl fmt::Display for FileType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Csv => "CSV",
            Self::Json => "JSON",
            Self::Parquet => "PARQUET",
        })
    }
}

impl fmt::Display for BinaryFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hex => "HEX",
            Self::Base64 => "BASE64",
            Self::Utf8 => "UTF8",
        })
    }
}
