//! Values as text: what a user sees, and what a cast of a scalar to VARCHAR gives.
//!
//! The two differ for a FLOAT and for an offset of zero. A cast follows Snowflake to the letter,
//! since keys are hashed from its text. What a user sees loses no digit of a FLOAT.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use chrono::Datelike;
use snowmelt_types::{ColumnType, Error, Result};

use super::array::type_of;
use super::{Family, foreign};
use crate::batch::{Batch, Writer};
use crate::calendar::{HOUR, MINUTE, Moment, SECOND};
use crate::decimal;
use crate::settings::TimeSettings;
use crate::variant::{Layout, print};

/// What text is written for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Display,
    Cast,
}

/// Each value as a user sees it under the default settings.
pub fn to_text(array: &ArrayRef) -> Result<StringArray> {
    TimeSettings::utc().to_text(array)
}

impl TimeSettings {
    /// Each value as a user sees it.
    pub fn to_text(&self, array: &ArrayRef) -> Result<StringArray> {
        spell(array, Purpose::Display, self)
    }
}

/// Each scalar as a cast to VARCHAR gives it.
pub fn cast_to_text(array: &ArrayRef, settings: &TimeSettings) -> Result<StringArray> {
    spell(array, Purpose::Cast, settings)
}

fn spell(array: &ArrayRef, purpose: Purpose, settings: &TimeSettings) -> Result<StringArray> {
    if array.logical_null_count() == array.len() {
        return Ok(StringArray::new_null(array.len()));
    }
    let array = foreign::adopt(array)?;
    let source = type_of(&array)?;
    let batch = Batch::new(vec![array.clone()], array.len(), ColumnType::TEXT).with(settings);
    let text = match Family::of(source) {
        Family::Text => array,
        Family::Boolean => {
            let value = batch.booleans(0);
            batch.map_text(|row, out| out.push(if value(row) { "true" } else { "false" }))?
        }
        Family::Fixed => {
            let value = batch.fixed(0);
            let scale = batch.scale(0);
            batch.map_text(|row, out| write_fixed(out, value(row), scale))?
        }
        Family::Float => {
            let value = batch.floats(0);
            batch.map_text(|row, out| match purpose {
                Purpose::Display => write_exact_float(out, value(row)),
                Purpose::Cast => write_rounded_float(out, value(row)),
            })?
        }
        Family::Binary => {
            let value = batch.bytes(0);
            batch.map_text(|row, out| out.push_hex(value(row), true))?
        }
        Family::Date | Family::Time | Family::Timestamp => {
            let value = batch.moments(0);
            batch.map_text(|row, out| write_moment(out, value(row), source, purpose))?
        }
        Family::SemiStructured => {
            let value = batch.decoded(0);
            batch.map_text(|row, out| print(&value(row), Layout::Indented(0), out))?
        }
    };
    Ok(text.as_string().clone())
}

/// One argument of one row, cut to a length that suits an error message.
pub fn value_text(batch: &Batch, column: usize, row: usize) -> String {
    const MAX_CHARS: usize = 200;
    let value = batch.columns[column].slice(row & batch.mask(column), 1);
    let Ok(text) = batch.settings.to_text(&value) else { return "?".into() };
    let text = text.value(0);
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

pub fn write_fixed(out: &mut Writer, value: i128, scale: u8) -> Result<()> {
    if scale == 0 {
        return write!(out, "{value}");
    }
    let size = value.unsigned_abs();
    let one = decimal::power(scale).unsigned_abs();
    let sign = if value < 0 { "-" } else { "" };
    write!(out, "{sign}{}.{:02$}", size / one, size % one, usize::from(scale))
}

/// The fewest digits that read back as the same float.
fn write_exact_float(out: &mut Writer, value: f64) -> Result<()> {
    if !value.is_finite() || value == 0.0 || (1e-4..1e15).contains(&value.abs()) {
        return write!(out, "{value}");
    }
    with_exponent(format_args!("{value:e}"), |digits, exponent| {
        write!(out, "{digits}e{exponent:+03}")
    })
}

/// Nine decimals, but at least 10 significant digits and at most 15, without trailing zeros.
pub fn write_rounded_float(out: &mut Writer, value: f64) -> Result<()> {
    if !value.is_finite() {
        return write!(out, "{value}");
    }
    let extra = [1e1, 1e2, 1e3, 1e4, 1e5].partition_point(|&power| power <= value.abs());
    with_exponent(format_args!("{value:.0$e}", 9 + extra), |digits, exponent| {
        let digits = digits.trim_end_matches('0').trim_end_matches('.');
        if !(-4..15).contains(&exponent) {
            return write!(out, "{digits}e{exponent:+03}");
        }
        let fraction = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        write!(out, "{value:.0$}", fraction.saturating_add_signed(-exponent))
    })
}

/// Calls `write` with the two parts of a finite float in scientific notation.
pub fn with_exponent<T>(
    float: std::fmt::Arguments,
    write: impl FnOnce(&str, isize) -> Result<T>,
) -> Result<T> {
    let written = decimal::with_text(float, |text| {
        let (digits, exponent) = text.split_once('e')?;
        Some(write(digits, exponent.parse().ok()?))
    });
    written.unwrap_or_else(|| Err(Error::internal("a float without an exponent")))
}

pub fn write_moment(
    out: &mut Writer,
    moment: Moment,
    source: ColumnType,
    purpose: Purpose,
) -> Result<()> {
    let settings = out.settings.as_ref().filter(|settings| !settings.is_default()).cloned();
    let moment = settings.as_ref().map_or(moment, |settings| settings.shown(moment, source));
    if let Some(format) = settings.as_ref().and_then(|settings| settings.output_format(source)) {
        return format.write(moment, out);
    }
    let time = moment.time_of_day();
    let hour = time / HOUR;
    let minute = time % HOUR / MINUTE;
    let second = time % MINUTE / SECOND;
    if Family::of(source) == Family::Time {
        return write!(out, "{hour:02}:{minute:02}:{second:02}");
    }
    let date = moment.date().ok_or_else(|| Error::data("A date is out of range"))?;
    write!(out, "{:04}-{:02}-{:02}", date.year(), date.month(), date.day())?;
    if source == ColumnType::Date {
        return Ok(());
    }
    write!(out, " {hour:02}:{minute:02}:{second:02}.{:03}", time % SECOND / 1000)?;
    if matches!(source, ColumnType::TimestampNtz { .. }) {
        return Ok(());
    }
    if moment.offset == 0 && purpose == Purpose::Cast {
        return out.push(" Z");
    }
    let sign = if moment.offset < 0 { '-' } else { '+' };
    let offset = moment.offset.unsigned_abs();
    write!(out, " {sign}{:02}{:02}", offset / 60, offset % 60)
}
