//! Adding to, truncating and subtracting dates and times.

use arrow::array::ArrayRef;
use chrono::Datelike;
use snowmelt_types::{ColumnType, Error, Result};

use super::call::{Call, moment};
use super::unit::{Period, Unit};
use super::{Entry, time_zone};
use crate::batch::Batch;
use crate::calendar::{self, DAY, DAY_NAMES, Moment};
use crate::cast::{Family, value_text};
use crate::error::invalid_types;
use crate::kernel::kernel;
use crate::settings::TimeSettings;
use crate::{Typed, cast, decimal};

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["ADD_MONTHS"], "date, count", add_months),
    Entry::new(
        &["CONVERT_TIMEZONE"],
        "target zone, timestamp | source zone, target zone, timestamp",
        time_zone::convert,
    ),
    Entry::new(&["DATEADD", "TIMEADD", "TIMESTAMPADD"], "unit, count, value", |mut call| {
        let unit = call.unit()?;
        let count = call.int()?;
        add(unit, call.any()?, count)
    }),
    Entry::new(&["DATEDIFF", "TIMEDIFF", "TIMESTAMPDIFF"], "unit, start, end", difference),
    Entry::new(&["DATE_TRUNC"], "unit, value", |mut call| truncate(call.period()?, call.any()?)),
    Entry::new(&["LAST_DAY"], "date [, unit]", last_day),
    Entry::new(&["MONTHS_BETWEEN"], "end, start", months_between),
    Entry::new(&["NEXT_DAY"], "date, weekday", |call| nearest_weekday(call, 1)),
    Entry::new(&["PREVIOUS_DAY"], "date, weekday", |call| nearest_weekday(call, -1)),
    Entry::new(&["TIME_SLICE"], "value, length, unit [, edge]", time_slice),
];

impl Call<'_> {
    fn unit(&mut self) -> Result<Unit> {
        Unit::parse(self.name, &self.constant_text("unit")?)
    }

    pub fn period(&mut self) -> Result<Period> {
        Period::parse(self.name, &self.constant_text("unit")?)
    }
}

/// Writes a moment for each row; where there is none, the row's result is out of range.
pub fn map_in_range(batch: &Batch, compute: impl Fn(usize) -> Option<Moment>) -> Result<ArrayRef> {
    batch.require_all(batch.map_moment(compute)?, |row| out_of_range(batch, row))
}

pub fn out_of_range(batch: &Batch, row: usize) -> Error {
    let values: Vec<_> = (0..batch.columns.len()).map(|arg| value_text(batch, arg, row)).collect();
    Error::data(format!("The date or time computed from ({}) is out of range", values.join(", ")))
        .with_code("100035", "22008")
}

/// `value ± INTERVAL 'text'`, where the text is such as `1 day, 2 hours`. A bare count is seconds.
pub fn add_interval(value: Typed, text: &str, subtract: bool) -> Result<Typed> {
    const MAX_PARTS: usize = 32;
    let malformed = || Error::invalid(format!("Interval '{text}' is not recognized"));
    if text.split(',').count() > MAX_PARTS {
        return Err(malformed());
    }
    text.split(',').map(str::trim).try_fold(value, |value, part| {
        let (count, unit) = part.split_at(part.find(char::is_alphabetic).unwrap_or(part.len()));
        let unit = if unit.is_empty() { Ok(Unit::SECOND) } else { Unit::parse("INTERVAL", unit) };
        let count = count.trim().parse::<i64>().ok();
        let count = count.and_then(|count| count.checked_mul(if subtract { -1 } else { 1 }));
        add(unit.map_err(|_| malformed())?, value, Typed::int(count.ok_or_else(malformed)?))
    })
}

pub fn add_days(date: Typed, count: Typed) -> Result<Typed> {
    add(Unit::DAY, date, cast(count, ColumnType::Int)?)
}

fn add(unit: Unit, value: Typed, count: Typed) -> Result<Typed> {
    let (value, source) = moment("DATEADD", value)?;
    unit.check("DATEADD", source)?;
    let result = match source {
        ColumnType::Date if unit.is_within_day() => ColumnType::TIMESTAMP_NTZ,
        _ => calendar::with_precision(source, 9),
    };
    kernel("DATEADD", result, [value, count]).run_with(unit, |batch, unit| {
        let value = batch.moments(0);
        let count = batch.ints(1);
        map_in_range(batch, |row| unit.add(value(row), count(row)))
    })
}

/// A date or timestamp, with its type.
pub fn dated(call: &mut Call) -> Result<(Typed, ColumnType)> {
    match call.moment()? {
        (_, time @ ColumnType::Time { .. }) => Err(invalid_types(call.name, &[Some(time)])),
        dated => Ok(dated),
    }
}

/// Unlike DATEADD, this takes the end of one month to the end of the other.
fn add_months(mut call: Call) -> Result<Typed> {
    let (value, result) = dated(&mut call)?;
    kernel(call.name, result, [value, call.int()?]).run(|batch| {
        let value = batch.moments(0);
        let count = batch.ints(1);
        map_in_range(batch, |row| {
            let tomorrow = value(row).plus(DAY)?;
            match tomorrow.date()?.day() {
                1 => Unit::DAY.add(Unit::MONTH.add(tomorrow, count(row))?, -1),
                _ => Unit::MONTH.add(value(row), count(row)),
            }
        })
    })
}

fn difference(mut call: Call) -> Result<Typed> {
    let unit = call.unit()?;
    let is_time = |value: &Typed| value.column_type.map(Family::of) == Some(Family::Time);
    let mut ends = call.rest();
    if ends.iter().any(is_time) {
        ends = crate::unify(ends)?;
    }
    let ends = ends.into_iter().map(|end| {
        let (end, source) = moment(call.name, end)?;
        unit.check(call.name, source).map(|()| end)
    });
    let mut ends = ends.collect::<Result<Vec<_>>>()?;
    let is_instant = |end: &Typed| {
        matches!(
            end.column_type,
            Some(ColumnType::TimestampLtz { .. } | ColumnType::TimestampTz { .. })
        )
    };
    if !TimeSettings::current().is_utc() && ends.iter().any(is_instant) {
        for reading in ends.iter_mut().filter(|end| !is_instant(end)) {
            *reading = cast(reading.clone(), ColumnType::TIMESTAMP_LTZ)?;
        }
    }
    kernel(call.name, ColumnType::Int, ends).run_with(unit, |batch, unit| {
        let start = batch.moments(0);
        let end = batch.moments(1);
        let origin = batch.settings.first_week();
        batch.map_int(|row| {
            unit.between(start(row), end(row), origin).ok_or_else(|| out_of_range(batch, row))
        })
    })
}

/// A month has 31 days. There is no fraction between like days of the month, or two last ones.
fn months_between(mut call: Call) -> Result<Typed> {
    const SCALE: u8 = 6;
    const MONTH: i64 = 31 * DAY;
    let ends = [dated(&mut call)?.0, dated(&mut call)?.0];
    kernel(call.name, decimal::number(21, SCALE), ends).run(|batch| {
        let end = batch.moments(0);
        let start = batch.moments(1);
        let day = |moment: Moment| Some(i64::from(moment.date()?.day()));
        let is_last = |moment: Moment| moment.plus(DAY).and_then(day) == Some(1);
        let months = batch.map_fixed(|row| {
            let end = end(row);
            let start = start(row);
            let rest = match day(end)? - day(start)? {
                0 => 0,
                _ if is_last(end) && is_last(start) => 0,
                days => days * DAY + end.time_of_day() - start.time_of_day(),
            };
            let span = i128::from(Unit::MONTH.between(start, end, 0)?) * i128::from(MONTH);
            decimal::divide((span + i128::from(rest)) * decimal::power(SCALE), MONTH.into())
        })?;
        batch.require_all(months, |row| out_of_range(batch, row))
    })
}

/// The end of a slice is the start of the next.
fn time_slice(mut call: Call) -> Result<Typed> {
    let ((value, result), length, unit) = (dated(&mut call)?, call.int()?, call.unit()?);
    if unit == Unit::Nanosecond || (result == ColumnType::Date && unit.is_within_day()) {
        return Err(Error::invalid(format!("TIME_SLICE of a {result} needs a longer unit")));
    }
    let ahead = match call.constant_text_or("START", "edge")?.to_ascii_uppercase().as_str() {
        "START" => 0,
        "END" => 1,
        _ => return Err(Error::invalid("The edge of TIME_SLICE must be 'START' or 'END'")),
    };
    kernel(call.name, result, [value, length]).run_with((unit, ahead), |batch, &(unit, ahead)| {
        let value = batch.moments(0);
        let length = batch.ints(1);
        let edges = batch.map_moment(|row| {
            let length = Some(length(row)).filter(|&length| length > 0)?;
            unit.add(unit.slice(value(row), length, batch.settings.first_week())?, length * ahead)
        })?;
        batch.require_all(edges, |row| match length(row) {
            ..1 => Error::data("The length of a TIME_SLICE must be at least 1"),
            _ => out_of_range(batch, row),
        })
    })
}

pub fn truncate(period: Period, value: Typed) -> Result<Typed> {
    let (value, result) = moment("DATE_TRUNC", value)?;
    period.length().check("DATE_TRUNC", result)?;
    kernel("DATE_TRUNC", result, [value]).run_with(period, |batch, period| {
        let value = batch.moments(0);
        let origin = batch.settings.first_week();
        map_in_range(batch, |row| period.start(value(row), origin))
    })
}

fn last_day(mut call: Call) -> Result<Typed> {
    let (value, _) = dated(&mut call)?;
    let period = if call.has_more() { call.period()? } else { Period::Unit(Unit::MONTH) };
    if period.length().is_within_day() || period.length() == Unit::DAY {
        return Err(Error::invalid("LAST_DAY needs a week, month, quarter or year"));
    }
    kernel(call.name, ColumnType::Date, [value]).run_with(period, |batch, period| {
        let value = batch.moments(0);
        map_in_range(batch, |row| {
            period.next_start(value(row), batch.settings.first_week())?.plus(-DAY)
        })
    })
}

/// The first such weekday after the date, or before it if `direction` is -1.
fn nearest_weekday(mut call: Call, direction: i64) -> Result<Typed> {
    let (value, _) = dated(&mut call)?;
    let weekday = kernel("WEEKDAY", ColumnType::Int, [call.text()?]).run(|batch| {
        let name = batch.texts(0);
        batch.map_int(|row| {
            let start = name(row).trim_start().get(..2).unwrap_or_default();
            let index = DAY_NAMES.iter().position(|day| day[..2].eq_ignore_ascii_case(start));
            let unknown = || Error::data(format!("Weekday '{}' is not recognized", name(row)));
            index.map(|index| index as i64).ok_or_else(unknown)
        })
    })?;
    kernel(call.name, ColumnType::Date, [value, weekday]).run_with(direction, |batch, direction| {
        let value = batch.moments(0);
        let weekday = batch.ints(1);
        map_in_range(batch, |row| {
            let today = i64::from(value(row).date()?.weekday().num_days_from_monday());
            let distance = ((weekday(row) - today) * direction - 1).rem_euclid(7) + 1;
            Unit::DAY.add(value(row), distance * direction)
        })
    })
}
