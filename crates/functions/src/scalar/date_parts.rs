//! The parts of dates and times.  Weeks follow the settings, unless they are asked for by ISO 8601.

use chrono::{Datelike, NaiveDate};
use snowmelt_types::{ColumnType, Result};

use super::Entry;
use super::call::Call;
use super::date_math::{dated, out_of_range};
use super::unit::{Period, Unit, invalid_unit};
use crate::Typed;
use crate::calendar::{DAY_NAMES, HOUR, MINUTE, MONTH_NAMES, Moment, SECOND};
use crate::decimal::{self, MAX_PRECISION};
use crate::kernel::kernel;
use crate::settings::TimeSettings;

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["DATE_PART"], "unit, value", |mut call| {
        let part = Part::parse(&call.constant_text("unit")?)?;
        extract(call, part)
    }),
    Entry::new(&["DAY", "DAYOFMONTH"], "date", |call| extract(call, Part::Day)),
    Entry::new(&["DAYNAME"], "date", |call| name(call, Part::IsoWeekday, &DAY_NAMES)),
    Entry::new(&["DAYOFWEEK"], "date", |call| extract(call, Part::Weekday)),
    Entry::new(&["DAYOFWEEKISO"], "date", |call| extract(call, Part::IsoWeekday)),
    Entry::new(&["DAYOFYEAR"], "date", |call| extract(call, Part::DayOfYear)),
    Entry::new(&["HOUR"], "time", |call| extract(call, Part::Hour)),
    Entry::new(&["MINUTE"], "time", |call| extract(call, Part::Minute)),
    Entry::new(&["MONTH"], "date", |call| extract(call, Part::Month)),
    Entry::new(&["MONTHNAME"], "date", |call| name(call, Part::Month, &MONTH_NAMES)),
    Entry::new(&["QUARTER"], "date", |call| extract(call, Part::Quarter)),
    Entry::new(&["SECOND"], "time", |call| extract(call, Part::Second)),
    Entry::new(&["WEEK", "WEEKOFYEAR"], "date", |call| extract(call, Part::Week)),
    Entry::new(&["WEEKISO"], "date", |call| extract(call, Part::IsoWeek)),
    Entry::new(&["YEAR"], "date", |call| extract(call, Part::Year)),
    Entry::new(&["YEAROFWEEK"], "date", |call| extract(call, Part::YearOfWeek)),
    Entry::new(&["YEAROFWEEKISO"], "date", |call| extract(call, Part::YearOfIsoWeek)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Year,
    Quarter,
    Month,
    Week,
    YearOfWeek,
    IsoWeek,
    YearOfIsoWeek,
    Day,
    DayOfYear,
    /// From 1 on the day of WEEK_START, or else from 0 on Sunday.
    Weekday,
    /// From 1 on Monday.
    IsoWeekday,
    Hour,
    Minute,
    Second,
    Nanosecond,
    /// Units of this many nanoseconds since 1970.
    Epoch(i64),
    OffsetHours,
    OffsetMinutes,
}

impl Part {
    fn parse(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "dayofweek" | "weekday" | "dow" | "dw" => Self::Weekday,
            "dayofweekiso" | "dayofweek_iso" | "weekday_iso" | "dow_iso" | "dw_iso" => {
                Self::IsoWeekday
            }
            "dayofyear" | "yearday" | "doy" | "dy" => Self::DayOfYear,
            "yearofweek" => Self::YearOfWeek,
            "yearofweekiso" => Self::YearOfIsoWeek,
            _ if matches!(Period::parse("DATE_PART", name), Ok(Period::IsoWeek)) => Self::IsoWeek,
            "epoch" | "epoch_second" | "epoch_seconds" => Self::Epoch(1_000_000_000),
            "epoch_millisecond" | "epoch_milliseconds" => Self::Epoch(1_000_000),
            "epoch_microsecond" | "epoch_microseconds" => Self::Epoch(1_000),
            "epoch_nanosecond" | "epoch_nanoseconds" => Self::Epoch(1),
            "timezone_hour" | "tzh" => Self::OffsetHours,
            "timezone_minute" | "tzm" => Self::OffsetMinutes,
            _ => match Period::parse("DATE_PART", name)?.length() {
                Unit::YEAR => Self::Year,
                Unit::QUARTER => Self::Quarter,
                Unit::MONTH => Self::Month,
                Unit::WEEK => Self::Week,
                Unit::DAY => Self::Day,
                Unit::HOUR => Self::Hour,
                Unit::MINUTE => Self::Minute,
                Unit::SECOND => Self::Second,
                Unit::Nanosecond => Self::Nanosecond,
                _ => return Err(invalid_unit("DATE_PART", name)),
            },
        })
    }

    fn of(self, moment: Moment, settings: &TimeSettings) -> Option<i128> {
        let time = moment.time_of_day();
        Some(match self {
            Self::Year => moment.date()?.year().into(),
            Self::Quarter => (moment.date()?.month0() / 3 + 1).into(),
            Self::Month => moment.date()?.month().into(),
            Self::Week => week(moment.date()?, settings)?.1.into(),
            Self::YearOfWeek => week(moment.date()?, settings)?.0.into(),
            Self::IsoWeek => moment.date()?.iso_week().week().into(),
            Self::YearOfIsoWeek => moment.date()?.iso_week().year().into(),
            Self::Day => moment.date()?.day().into(),
            Self::DayOfYear => moment.date()?.ordinal().into(),
            Self::Weekday if settings.week_start() == 0 => {
                moment.date()?.weekday().num_days_from_sunday().into()
            }
            Self::Weekday => (days_into_week(moment.date()?, settings) + 1).into(),
            Self::IsoWeekday => moment.date()?.weekday().number_from_monday().into(),
            Self::Hour => (time / HOUR).into(),
            Self::Minute => (time % HOUR / MINUTE).into(),
            Self::Second => (time % MINUTE / SECOND).into(),
            Self::Nanosecond => (time % SECOND * 1000).into(),
            Self::Epoch(unit) => (i128::from(moment.instant()) * 1000).div_euclid(unit.into()),
            Self::OffsetHours => (moment.offset / 60).into(),
            Self::OffsetMinutes => (moment.offset % 60).into(),
        })
    }
}

fn extract(mut call: Call, part: Part) -> Result<Typed> {
    let (value, _) = match part {
        Part::Hour | Part::Minute | Part::Second | Part::Nanosecond => call.moment()?,
        _ => dated(&mut call)?,
    };
    // 64 bits of nanoseconds end in 2262.
    let is_wide = part == Part::Epoch(1);
    let result = if is_wide { decimal::number(MAX_PRECISION, 0) } else { ColumnType::Int };
    let name = if matches!(part, Part::Epoch(_)) { "EPOCH" } else { "DATE_PART" };
    kernel(name, result, [value]).run_with(part, |batch, part| {
        let value = batch.moments(0);
        let parts = batch.map_fixed(|row| part.of(value(row), &batch.settings))?;
        batch.require_all(parts, |row| out_of_range(batch, row))
    })
}

fn name(call: Call, part: Part, names: &'static [&'static str]) -> Result<Typed> {
    kernel(call.name, ColumnType::TEXT, [extract(call, part)?]).run_with(names, |batch, names| {
        let number = batch.ints(0);
        batch.map_text(|row, out| out.push(names[number(row) as usize - 1]))
    })
}

fn days_into_week(date: NaiveDate, settings: &TimeSettings) -> u32 {
    (date.weekday().number_from_monday() + 7 - u32::from(settings.week_start().max(1))) % 7
}

/// The year that a date's week belongs to, and the week's number in it.
fn week(date: NaiveDate, settings: &TimeSettings) -> Option<(i32, u32)> {
    if settings.weeks_start_with_year() {
        let before_the_year = days_into_week(date.with_ordinal(1)?, settings);
        return Some((date.year(), (date.ordinal0() + before_the_year) / 7 + 1));
    }
    // A week belongs to the year that has four of its days, and so its fourth.
    let fourth = NaiveDate::from_epoch_days(
        date.to_epoch_days() + 3 - days_into_week(date, settings) as i32,
    )?;
    Some((fourth.year(), fourth.ordinal0() / 7 + 1))
}
