//! The TO_ functions: casts, some of which take a format. The TRY_ forms give NULL for bad text.

use snowmelt_types::{ColumnType, Error, Result};

use super::call::{Call, text};
use super::date_math::map_in_range;
use super::{Entry, encoding};
use crate::calendar::Moment;
use crate::cast::{Family, Number, NumberFormat, NumberReader, TimeFormat, value_text};
use crate::decimal::{MAX_PRECISION, MAX_SCALE};
use crate::error::invalid_types;
use crate::kernel::kernel;
use crate::settings::TimeSettings;
use crate::{Typed, cast, try_cast};

const DATE: ColumnType = ColumnType::Date;
const TIME: ColumnType = ColumnType::Time { precision: 9 };
const NTZ: ColumnType = ColumnType::TIMESTAMP_NTZ;
const LTZ: ColumnType = ColumnType::TIMESTAMP_LTZ;
const TZ: ColumnType = ColumnType::TIMESTAMP_TZ;

const FORMAT: &str = "value [, format]";
const FORMAT_OR_SCALE: &str = "value [, format or scale]";
const DIGITS: &str = "value [, format] [, precision [, scale]]";

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["DATE"], FORMAT, date),
    Entry::new(&["TO_BOOLEAN"], "value", |call| plain(call, ColumnType::Boolean)),
    Entry::new(&["TO_CHAR", "TO_VARCHAR"], FORMAT, to_char),
    Entry::new(&["TO_DATE"], FORMAT, |call| to_moment(call, DATE)),
    Entry::new(&["TO_DOUBLE"], FORMAT, to_double),
    Entry::new(&["TO_NUMBER", "TO_DECIMAL", "TO_NUMERIC"], DIGITS, to_number),
    Entry::new(&["TO_TIME", "TIME"], FORMAT, |call| to_moment(call, TIME)),
    Entry::new(&["TO_TIMESTAMP", "TO_TIMESTAMP_NTZ"], FORMAT_OR_SCALE, |call| to_moment(call, NTZ)),
    Entry::new(&["TO_TIMESTAMP_LTZ"], FORMAT_OR_SCALE, |call| to_moment(call, LTZ)),
    Entry::new(&["TO_TIMESTAMP_TZ"], FORMAT_OR_SCALE, |call| to_moment(call, TZ)),
    Entry::new(&["TRY_TO_BOOLEAN"], "value", |call| plain(call, ColumnType::Boolean)),
    Entry::new(&["TRY_TO_DATE"], FORMAT, |call| to_moment(call, DATE)),
    Entry::new(&["TRY_TO_DOUBLE"], FORMAT, to_double),
    Entry::new(&["TRY_TO_NUMBER", "TRY_TO_DECIMAL", "TRY_TO_NUMERIC"], DIGITS, to_number),
    Entry::new(&["TRY_TO_TIME"], FORMAT, |call| to_moment(call, TIME)),
    Entry::new(&["TRY_TO_TIMESTAMP", "TRY_TO_TIMESTAMP_NTZ"], FORMAT, |call| to_moment(call, NTZ)),
    Entry::new(&["TRY_TO_TIMESTAMP_LTZ"], FORMAT, |call| to_moment(call, LTZ)),
    Entry::new(&["TRY_TO_TIMESTAMP_TZ"], FORMAT, |call| to_moment(call, TZ)),
];

impl Call<'_> {
    fn convert(&self, value: Typed, target: ColumnType) -> Result<Typed> {
        if self.is_try() { try_cast(value, target) } else { cast(value, target) }
    }

    /// From an optional precision and scale.
    pub fn number_type(&mut self) -> Result<ColumnType> {
        let precision = self.constant_int_or(MAX_PRECISION.into(), "precision")?;
        let scale = self.constant_int_or(0, "scale")?;
        match (u8::try_from(precision), u8::try_from(scale)) {
            (Ok(precision @ 1..=MAX_PRECISION), Ok(scale @ ..=MAX_SCALE)) if scale <= precision => {
                Ok(ColumnType::Number { precision, scale })
            }
            _ => Err(Error::invalid(format!("NUMBER({precision},{scale}) is not a valid type"))),
        }
    }

    /// `None` for no format, or AUTO.
    fn time_format(&mut self) -> Result<Option<TimeFormat>> {
        let text = self.has_more().then(|| self.constant_text("format")).transpose()?;
        let text = text.filter(|text| !text.eq_ignore_ascii_case("AUTO"));
        text.map(|text| TimeFormat::new(&text)).transpose()
    }
}

fn plain(mut call: Call, target: ColumnType) -> Result<Typed> {
    let value = call.any()?;
    call.convert(value, target)
}

fn to_number(mut call: Call) -> Result<Typed> {
    let mut value = call.any()?;
    if call.args.front().is_some_and(Typed::is_text) {
        value = read_by_format(&mut call, value)?;
    }
    let target = call.number_type()?;
    if call.has_more() {
        return Err(Error::invalid(format!("The format of {} must be text", call.name)));
    }
    call.convert(value, target)
}

fn to_double(mut call: Call) -> Result<Typed> {
    let value = call.any()?;
    let value = if call.has_more() { read_by_format(&mut call, value)? } else { value };
    call.convert(value, ColumnType::Float)
}

/// The text as a cast can read it.
fn read_by_format(call: &mut Call, value: Typed) -> Result<Typed> {
    let parameters = (NumberReader::new(&call.constant_text("format")?)?, call.is_try());
    let args = [text(call.name, value)?];
    kernel("READ_NUMBER", ColumnType::TEXT, args).run_with(parameters, |batch, (reader, is_try)| {
        let text = batch.texts(0);
        let numbers = batch.map_text_or_null(|row, out| reader.respell(text(row), out))?;
        if *is_try {
            return Ok(numbers);
        }
        batch.require_all(numbers, |row| {
            let text = value_text(batch, 0, row);
            Error::data(format!("Can't parse '{text}' as number with format {reader:?}"))
                .with_code("100140", "22007")
        })
    })
}

/// Unlike TO_DATE, this takes a count from 1970 as a number too.
fn date(mut call: Call) -> Result<Typed> {
    if call.args.len() == 1 && call.args[0].digits().is_some() {
        return cast(call.text()?, DATE);
    }
    to_moment(call, DATE)
}

fn to_moment(mut call: Call, target: ColumnType) -> Result<Typed> {
    let value = call.any()?;
    let takes_scale = Family::of(target) == Family::Timestamp && !call.is_try();
    if takes_scale && call.args.front().is_some_and(|second| second.digits().is_some()) {
        return from_count(call, value, target);
    }
    if !call.has_more() {
        return call.convert(value, target);
    }
    let Some(format) = call.time_format()? else {
        return TimeSettings::current()
            .without_input_formats()?
            .within(|| call.convert(value, target));
    };
    if !matches!(value.column_type, None | Some(ColumnType::Varchar { .. } | ColumnType::Variant)) {
        return Err(invalid_types(call.name, &[value.column_type, Some(ColumnType::TEXT)]));
    }
    let parameters = (format, call.is_try());
    let text = cast(value, ColumnType::TEXT)?;
    kernel(call.name, target, [text]).run_with(parameters, |batch, (format, is_try)| {
        let text = batch.texts(0);
        let moments = batch.map_moment(|row| format.read(text(row)))?;
        if *is_try {
            return Ok(moments);
        }
        batch.require_all(moments, |row| {
            let text = value_text(batch, 0, row);
            let target = batch.result;
            Error::data(format!("Can't parse '{text}' as {target} with format {format:?}"))
                .with_code("100096", "22007")
        })
    })
}

/// A count of `10^-scale` seconds from 1970.
fn from_count(mut call: Call, count: Typed, target: ColumnType) -> Result<Typed> {
    let scale @ 0..=9 = call.constant_int_or(0, "scale")? else {
        return Err(Error::invalid(format!("The scale of {} must be from 0 to 9", call.name)));
    };
    let count = match count.column_type.map(Family::of) {
        Some(Family::Fixed) => count,
        _ => cast(count, ColumnType::Int)?,
    };
    kernel(call.name, target, [count]).run_with(scale as u8, |batch, &scale| {
        let count = batch.fixed(0);
        let scale = batch.scale(0) + scale;
        map_in_range(batch, |row| Moment::from_seconds(count(row), scale))
    })
}

fn to_char(mut call: Call) -> Result<Typed> {
    let value = call.any()?;
    match value.column_type.map(Family::of) {
        Some(Family::Date | Family::Time | Family::Timestamp) => {}
        Some(Family::Binary) => return encoding::to_text(call, value),
        Some(Family::Fixed | Family::Float) if call.has_more() => return write_number(call, value),
        Some(_) if call.has_more() => {
            return Err(invalid_types(call.name, &[value.column_type, Some(ColumnType::TEXT)])
                .with_hint("Cast the value to the number, date or time that the format is for."));
        }
        _ => return cast(value, ColumnType::TEXT),
    }
    let Some(format) = call.time_format()? else { return cast(value, ColumnType::TEXT) };
    kernel(call.name, ColumnType::TEXT, [value]).run_with(format, |batch, format| {
        let value = batch.moments(0);
        batch.map_text(|row, out| format.write(value(row), out))
    })
}

fn write_number(mut call: Call, value: Typed) -> Result<Typed> {
    let format = NumberFormat::new(&call.constant_text("format")?)?;
    let is_float = value.column_type == Some(ColumnType::Float);
    kernel(call.name, ColumnType::TEXT, [value]).run_with(
        (format, is_float),
        |batch, (format, is_float)| {
            if *is_float {
                let value = batch.floats(0);
                return batch.map_text(|row, out| format.write(Number::float(value(row)), out));
            }
            let value = batch.fixed(0);
            let scale = batch.scale(0).into();
            batch.map_text(|row, out| format.write(Number::fixed(value(row), scale), out))
        },
    )
}
