//! Converts a column of a file to its target's type, and finds the values to blame if that fails.

mod computed;
mod doubts;
pub mod lost_digits;
mod plain;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray, new_null_array,
};
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use snowmelt_functions::{Batch, TimeFormat, TimeSettings};
use snowmelt_types::{ColumnType, Error, Result};

use self::doubts::Doubts;
use self::lost_digits::LostDigits;
use crate::format::BinaryFormat;
use crate::ledger::Ledger;
use crate::{BadRow, FileFormat, FileType, Target};

pub use self::computed::FieldConverter;

const EXCERPT_CHARACTERS: usize = 80;

pub struct Converter {
    pub target: Target,
    format: FileFormat,
    time_format: Option<TimeFormat>,
    truncate: bool,
    doubts: Doubts,
    lost_digits: Option<LostDigits>,
}

impl Converter {
    pub fn new(target: Target, format: &FileFormat, truncate: bool) -> Result<Self> {
        let time_format = format.time_format(target.column.column_type)?;
        let doubts = Doubts::new(&target.column, format);
        let lost_digits = LostDigits::can_affect(&target.column)
            .then(|| LostDigits::new(&target.column, format.file_type()));
        Ok(Self { target, format: format.clone(), time_format, truncate, doubts, lost_digits })
    }

    pub fn column_type(&self) -> ColumnType {
        self.target.column.column_type
    }

    /// Converts a column of the ledger's batch: the bytes of CSV fields, the VARIANTs of JSON, or
    /// whatever Parquet holds. `blame` puts the error of a row, on a line, in its place.
    pub fn convert(
        &mut self,
        array: &ArrayRef,
        prepare: impl Fn(&ArrayRef) -> Result<ArrayRef>,
        ledger: &mut Ledger,
        blame: impl Fn(usize, u64, Error) -> BadRow,
    ) -> Result<ArrayRef> {
        if let Some(parsed) = self.plain(array) {
            return Ok(parsed);
        }
        let convert = |part: &ArrayRef| self.checked(&prepare(part)?);
        let (converted, good) = match convert(array) {
            Ok(converted) => (converted, array.clone()),
            Err(error) => {
                let mut is_bad = vec![false; array.len()];
                find_bad(array, 0, error.clone(), &convert, &mut |row, error| {
                    is_bad[row] = true;
                    ledger.drop_row(row, |line| BadRow {
                        column: Some(self.target.column.name.clone()),
                        ..blame(row, line, error)
                    });
                    ledger.skips_bad_rows
                });
                if !is_bad.contains(&true) {
                    return Err(error);
                }
                if !ledger.skips_bad_rows || !is_bad.contains(&false) {
                    return Ok(new_null_array(&self.column_type().arrow(), array.len()));
                }
                let good = nullif(array, &BooleanArray::from(is_bad))?;
                (self.cast(&prepare(&good)?)?, good)
            }
        };
        self.observe(&good, ledger.lines());
        Ok(converted)
    }

    /// Looks at values that were converted, for what to warn of.
    fn observe(&mut self, values: &ArrayRef, lines: &[u64]) {
        self.doubts.observe(values, lines);
        if let Some(lost_digits) = &mut self.lost_digits {
            lost_digits.observe(values, lines);
        }
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        self.doubts.warnings().chain(self.lost_digits.as_ref().and_then(LostDigits::warning))
    }

    /// Warns of the values that may have been misread, once the whole file has been seen.
    pub fn report(&self, ledger: &mut Ledger) {
        self.warnings().for_each(|warning| ledger.warn(warning));
    }

    fn plain(&self, array: &ArrayRef) -> Option<ArrayRef> {
        let is_allowed = self.format.file_type() == FileType::Csv
            && self.time_format.is_none()
            && self.format.settings.input_format(self.column_type()).is_none()
            && !(self.target.not_null && array.null_count() > 0);
        is_allowed.then(|| plain::parse(array.as_binary_opt()?, self.column_type()))?
    }

    fn checked(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let array = self.cast(array)?;
        if self.target.not_null && array.logical_null_count() > 0 {
            return Err(Error::data("NULL in a NOT NULL column.").with_code("100072", "22000"));
        }
        Ok(array)
    }

    /// Judges each row alone.
    fn cast(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let target = self.column_type();
        let settings = &self.format.settings;
        let is_json = self.format.file_type() == FileType::Json;
        let text = || {
            Ok::<StringArray, Error>(
                settings.cast_array(array, ColumnType::TEXT)?.as_string().clone(),
            )
        };
        let array: ArrayRef = match (target, self.format.binary_format) {
            (ColumnType::Variant, _) if is_json => return Ok(array.clone()),
            (ColumnType::Varchar { max_length: Some(length) }, _) if self.truncate => {
                let cut = |text| truncated(text, length as usize);
                Arc::new(text()?.iter().map(|text| text.map(cut)).collect::<StringArray>())
            }
            (ColumnType::Binary { .. }, BinaryFormat::Utf8) => Arc::new(BinaryArray::from(text()?)),
            (ColumnType::Binary { .. }, BinaryFormat::Base64) => Arc::new(from_base64(&text()?)?),
            _ => match &self.time_format {
                Some(format) => return read_times(text()?, format, target, settings),
                None => array.clone(),
            },
        };
        settings.cast_array(&array, target).map_err(|error| self.with_format_hint(error))
    }

    fn with_format_hint(&self, error: Error) -> Error {
        if self.format.file_type() == FileType::Parquet || error.hint().is_some() {
            return error;
        }
        let hint = match (self.column_type(), self.format.time_option(self.column_type())) {
            (_, Some((option, _))) => {
                let example = match self.column_type() {
                    ColumnType::Date => "DD/MM/YYYY",
                    ColumnType::Time { .. } => "HH24.MI",
                    _ => "DD/MM/YYYY HH24:MI",
                };
                format!("If it is spelt another way, set {option}, such as '{example}'.")
            }
            (ColumnType::Varchar { max_length: Some(_) }, _) => {
                "To cut it short, set TRUNCATECOLUMNS = TRUE.".into()
            }
            (ColumnType::Binary { .. }, _) if error.code() != "100078" => {
                "If it is not in hex, set BINARY_FORMAT to BASE64 or UTF8.".into()
            }
            _ => return error,
        };
        error.with_hint(hint)
    }
}

/// Bisects an array that failed as a whole, so that good batches pay nothing for exact errors.
/// `found` is given each bad row in order, and says whether to go on, as this does.
fn find_bad(
    array: &ArrayRef,
    first_row: usize,
    error: Error,
    convert: &impl Fn(&ArrayRef) -> Result<ArrayRef>,
    found: &mut impl FnMut(usize, Error) -> bool,
) -> bool {
    if array.len() <= 1 {
        return found(first_row, error);
    }
    let middle = array.len() / 2;
    [(0, middle), (middle, array.len() - middle)].into_iter().all(|(start, length)| {
        let half = array.slice(start, length);
        let error = convert(&half).err();
        error.is_none_or(|error| find_bad(&half, first_row + start, error, convert, found))
    })
}

fn truncated(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end])
}

fn from_base64(texts: &StringArray) -> Result<BinaryArray> {
    let decode = |text: &str| {
        let invalid = |_| Error::data("the text is not valid BASE64.").with_code("100069", "22000");
        STANDARD.decode(text.trim_ascii()).map_err(invalid)
    };
    texts.iter().map(|text| text.map(decode).transpose()).collect()
}

fn read_times(
    texts: StringArray,
    format: &TimeFormat,
    target: ColumnType,
    settings: &TimeSettings,
) -> Result<ArrayRef> {
    let batch = Batch::new(vec![Arc::new(texts.clone())], texts.len(), target).with(settings);
    batch.require_all(batch.map_moment(|row| format.read(texts.value(row)))?, |_| {
        Error::data(format!("it does not fit the format {format:?}.")).with_code("100096", "22007")
    })
}

/// Reads a column of bytes as UTF-8. `hint` is for bytes that are not.
pub fn as_text(array: &ArrayRef, replace_invalid: bool, hint: &str) -> Result<ArrayRef> {
    let bytes = array.as_binary::<i32>();
    let offsets = bytes.value_offsets();
    // Arrow's check also looks at the bytes outside a slice.
    let is_whole = (offsets[bytes.len()] - offsets[0]) as usize == bytes.value_data().len();
    if let Some(Ok(texts)) = is_whole.then(|| StringArray::try_from_binary(bytes.clone())) {
        return Ok(Arc::new(texts));
    }
    let texts = bytes.iter().map(|value| value.map(|v| utf8(v, replace_invalid, hint)).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

pub fn utf8<'a>(
    bytes: &'a [u8],
    replace_invalid: bool,
    hint: &str,
) -> Result<std::borrow::Cow<'a, str>> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.into()),
        Err(_) if replace_invalid => Ok(String::from_utf8_lossy(bytes)),
        Err(_) => Err(Error::data("the text has an invalid character.")
            .with_code("100069", "22000")
            .with_hint(hint)),
    }
}

pub fn is_semi_structured(column_type: ColumnType) -> bool {
    matches!(column_type, ColumnType::Variant | ColumnType::Object | ColumnType::Array)
}

pub fn is_variant(data_type: &DataType) -> bool {
    *data_type == ColumnType::Variant.arrow()
}

pub fn hinted(error: Error, hint: Option<String>) -> Error {
    hint.into_iter().fold(error, Error::with_hint)
}

/// Each character of some text, spelled out if it cannot be seen.
pub fn visible(bytes: &[u8]) -> impl Iterator<Item = String> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|c| match c {
            '\\' | '\'' | '"' => c.to_string(),
            _ => c.escape_debug().to_string(),
        });
        valid.chain(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")))
    })
}

/// The start of some text, in quotes.
pub fn excerpt(bytes: &[u8]) -> String {
    let mut pieces = visible(bytes);
    let start: String = pieces.by_ref().take(EXCERPT_CHARACTERS).collect();
    format!("'{start}{}'", if pieces.next().is_some() { "..." } else { "" })
}
