//! Units of time, and moving, truncating and counting by them.
//!
//! Days and longer units follow the calendar, so across a change of clocks they are not multiples of
//! 24 hours. Where weeks count, `origin` is a midnight at which one began.

use chrono::{Datelike, Months, NaiveDate, Weekday};
use snowmelt_types::{ColumnType, Error, Result};

use crate::calendar::{Anchor, DAY, HOUR, MINUTE, Moment, SECOND};

const WEEK: i64 = 7 * DAY;
/// 1970 began on a Thursday.
const FIRST_MONDAY: i64 = -3 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A month, quarter or year.
    Months(i64),
    /// From a microsecond to a week.
    Micros(i64),
    Nanosecond,
}

impl Unit {
    pub const YEAR: Self = Self::Months(12);
    pub const QUARTER: Self = Self::Months(3);
    pub const MONTH: Self = Self::Months(1);
    pub const WEEK: Self = Self::Micros(WEEK);
    pub const DAY: Self = Self::Micros(DAY);
    pub const HOUR: Self = Self::Micros(HOUR);
    pub const MINUTE: Self = Self::Micros(MINUTE);
    pub const SECOND: Self = Self::Micros(SECOND);

    pub fn parse(function: &str, name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "year" | "years" | "y" | "yy" | "yyy" | "yyyy" | "yr" | "yrs" => Self::YEAR,
            "quarter" | "quarters" | "q" | "qtr" | "qtrs" => Self::QUARTER,
            "month" | "months" | "mm" | "mon" | "mons" => Self::MONTH,
            "week" | "weeks" | "w" | "wk" | "weekofyear" | "woy" | "wy" => Self::WEEK,
            "day" | "days" | "d" | "dd" | "dayofmonth" => Self::DAY,
            "hour" | "hours" | "h" | "hh" | "hr" | "hrs" => Self::HOUR,
            "minute" | "minutes" | "m" | "mi" | "min" | "mins" => Self::MINUTE,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::SECOND,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Self::Micros(1000),
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Self::Micros(1),
            "nanosecond" | "nanoseconds" | "ns" | "nsec" | "nsecs" | "nanosec" | "nanosecs"
            | "nsecond" | "nseconds" => Self::Nanosecond,
            _ => return Err(invalid_unit(function, name)),
        })
    }

    pub fn is_within_day(self) -> bool {
        matches!(self, Self::Nanosecond | Self::Micros(..DAY))
    }

    /// Refuses days and longer units for a TIME.
    pub fn check(self, function: &str, value: ColumnType) -> Result<()> {
        if matches!(value, ColumnType::Time { .. }) && !self.is_within_day() {
            return Err(Error::invalid(format!(
                "{function} of a TIME needs hours or a smaller unit"
            )));
        }
        Ok(())
    }

    /// A day that the new month lacks becomes its last.
    pub fn add(self, moment: Moment, count: i64) -> Option<Moment> {
        match self {
            _ if count == 0 => Some(moment),
            Self::Nanosecond => moment.plus(count.div_euclid(1000)),
            Self::Micros(size @ ..DAY) => moment.plus(count.checked_mul(size)?),
            Self::Micros(size) => {
                Some(moment.set_to(moment.local.checked_add(count.checked_mul(size)?)?))
            }
            Self::Months(size) => {
                let months = Months::new(count.checked_mul(size)?.unsigned_abs().try_into().ok()?);
                let date = match count {
                    ..0 => moment.date()?.checked_sub_months(months),
                    _ => moment.date()?.checked_add_months(months),
                };
                moment.on(date?)
            }
        }
    }

    /// The start of the unit that holds the moment.
    pub fn truncate(self, moment: Moment, origin: i64) -> Option<Moment> {
        match self {
            Self::Nanosecond => Some(moment),
            Self::Micros(size @ ..DAY) => moment.plus(-moment.local.rem_euclid(size)),
            Self::Micros(size) => {
                Some(moment.set_to(moment.local - (moment.local - origin).rem_euclid(size)))
            }
            Self::Months(size) => {
                let date = moment.date()?;
                let month = date.month0() - date.month0() % size as u32 + 1;
                let start = Moment::midnight(NaiveDate::from_ymd_opt(date.year(), month, 1)?);
                Some(moment.set_to(start.local))
            }
        }
    }

    /// The start of the run of `length` units that holds the moment. Runs are counted from 1970, or
    /// from the start of its first week.
    pub fn slice(self, moment: Moment, length: i64, origin: i64) -> Option<Moment> {
        let first = self.truncate(Moment::reading(0), origin)?;
        let count = self.between(first, Moment::reading(moment.local), origin)?;
        let local = self.add(first, count - count.checked_rem_euclid(length)?)?.local;
        // An hour that the clocks repeat has slices of its own each time.
        let is_within_hour =
            matches!(self, Self::Micros(size) if size.saturating_mul(length) <= HOUR);
        Some(if is_within_hour { Moment { local, ..moment } } else { moment.set_to(local) })
    }

    /// How many boundaries of the unit lie between two moments.
    pub fn between(self, start: Moment, end: Moment, origin: i64) -> Option<i64> {
        let number = |moment: Moment| match self {
            Self::Nanosecond => Some(moment.instant()),
            // A zone such as India's begins its hours when UTC is halfway through one.
            Self::Micros(HOUR) if moment.anchor == Anchor::Zone => Some(
                (moment.instant() + i64::from(moment.offset.rem_euclid(60)) * MINUTE)
                    .div_euclid(HOUR),
            ),
            Self::Micros(size @ ..DAY) => Some(moment.instant().div_euclid(size)),
            Self::Micros(size) => Some((moment.local - origin).div_euclid(size)),
            Self::Months(size) => {
                let date = moment.date()?;
                Some((i64::from(date.year()) * 12 + i64::from(date.month0())).div_euclid(size))
            }
        };
        (number(end)? - number(start)?).checked_mul(if self == Self::Nanosecond { 1000 } else { 1 })
    }
}

/// What DATE_TRUNC and LAST_DAY find the ends of: a unit, an ISO week, or a year of those.
#[derive(Clone, Copy, Debug)]
pub enum Period {
    Unit(Unit),
    IsoWeek,
    IsoYear,
}

impl Period {
    pub fn parse(function: &str, name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "yearofweekiso" => Self::IsoYear,
            "weekiso" | "week_iso" | "weekofyeariso" | "weekofyear_iso" => Self::IsoWeek,
            _ => Self::Unit(Unit::parse(function, name)?),
        })
    }

    /// The unit that is as long, or nearly.
    pub fn length(self) -> Unit {
        match self {
            Self::Unit(unit) => unit,
            Self::IsoWeek => Unit::WEEK,
            Self::IsoYear => Unit::YEAR,
        }
    }

    /// The start of the period that holds the moment.
    pub fn start(self, moment: Moment, origin: i64) -> Option<Moment> {
        match self {
            Self::Unit(unit) => unit.truncate(moment, origin),
            Self::IsoWeek => Unit::WEEK.truncate(moment, FIRST_MONDAY),
            Self::IsoYear => iso_year_start(moment, 0),
        }
    }

    /// The start of the period after the one that holds the moment.
    pub fn next_start(self, moment: Moment, origin: i64) -> Option<Moment> {
        match self {
            Self::Unit(_) | Self::IsoWeek => self.length().add(self.start(moment, origin)?, 1),
            Self::IsoYear => iso_year_start(moment, 1),
        }
    }
}

fn iso_year_start(moment: Moment, years_ahead: i32) -> Option<Moment> {
    let year = moment.date()?.iso_week().year() + years_ahead;
    Unit::DAY.truncate(moment.on(NaiveDate::from_isoywd_opt(year, 1, Weekday::Mon)?)?, FIRST_MONDAY)
}

pub fn invalid_unit(function: &str, name: &str) -> Error {
    Error::invalid(format!("'{name}' is not a valid date/time component for function {function}"))
        .with_code("002151", "22023")
}
