//! Dates, times and timestamps as one kind of value, so that each function is written once.

use chrono::NaiveDate;
use snowmelt_types::ColumnType;

use crate::decimal;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// About 100,000 years either side of 1970, so that no difference of two moments overflows.
const LIMIT: u64 = 36_500_000 * DAY as u64;

pub const MONTH_NAMES: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
pub const FULL_MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAY_NAMES: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// A reading of a wall clock. A DATE is its midnight, and a TIME lies on 1 January 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// Microseconds since the clock read 1970.
    pub local: i64,
    /// Minutes that the clock is ahead of UTC.
    pub offset: i16,
    pub anchor: Anchor,
}

/// What is known of where a moment lies in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Anchor {
    /// Nothing. Where an instant is needed, it is read in the session's zone.
    #[default]
    Reading,
    /// It is a count from 1970: a reading in UTC, unless it is given the session's zone.
    Epoch,
    /// It keeps its offset, whatever is added to it.
    Offset,
    /// Its offset is that of the session's zone, and may be another on another day.
    Zone,
}

impl Moment {
    pub fn reading(micros: i64) -> Self {
        Self { local: micros, offset: 0, anchor: Anchor::Reading }
    }

    pub fn epoch(micros: i64) -> Self {
        Self { anchor: Anchor::Epoch, ..Self::reading(micros) }
    }

    /// A reading, with the offset that was written beside it, if one was.
    pub fn with_offset(self, offset: Option<i16>) -> Self {
        offset.map_or(self, |offset| Self { offset, anchor: Anchor::Offset, ..self })
    }

    /// Another reading of the same clock, which may have changed its offset in between.
    pub fn set_to(self, local: i64) -> Self {
        if self.anchor == Anchor::Zone { Self::reading(local) } else { Self { local, ..self } }
    }

    pub fn at_instant(instant: i64, offset: i16) -> Self {
        Self {
            local: instant.saturating_add(i64::from(offset) * MINUTE),
            offset,
            anchor: Anchor::Offset,
        }
    }

    /// The moment `value × 10^-scale` seconds after 1970, rounded down to a microsecond.
    pub fn from_seconds(value: i128, scale: u8) -> Option<Self> {
        let micros = match scale.checked_sub(6) {
            Some(excess) => value.div_euclid(decimal::power(excess.min(decimal::MAX_PRECISION))),
            None => decimal::rescale(value, scale, 6)?,
        };
        i64::try_from(micros).ok().map(Self::epoch)
    }

    pub fn midnight(date: NaiveDate) -> Self {
        Self::reading(i64::from(date.to_epoch_days()) * DAY)
    }

    pub fn instant(self) -> i64 {
        self.local.saturating_sub(i64::from(self.offset) * MINUTE)
    }

    pub fn day(self) -> i32 {
        self.local.div_euclid(DAY) as i32
    }

    pub fn date(self) -> Option<NaiveDate> {
        NaiveDate::from_epoch_days(self.day())
    }

    pub fn time_of_day(self) -> i64 {
        self.local.rem_euclid(DAY)
    }

    /// The same time of day on another date.
    pub fn on(self, date: NaiveDate) -> Option<Self> {
        self.set_to(Self::midnight(date).local).plus(self.time_of_day())
    }

    pub fn plus(self, micros: i64) -> Option<Self> {
        Some(Self { local: self.local.checked_add(micros)?, ..self })
    }

    /// Rounded down to a multiple of `tick` microseconds, or `None` if out of range.
    pub fn truncated(self, tick: i64) -> Option<Self> {
        let excess = if tick == 1 { 0 } else { self.local.rem_euclid(tick) };
        (self.local.unsigned_abs() <= LIMIT).then(|| Self { local: self.local - excess, ..self })
    }
}

/// The declared digits of a second, for the types that have a time of day.
pub fn precision(column_type: ColumnType) -> Option<u8> {
    match column_type {
        ColumnType::Time { precision }
        | ColumnType::TimestampNtz { precision }
        | ColumnType::TimestampLtz { precision }
        | ColumnType::TimestampTz { precision } => Some(precision),
        _ => None,
    }
}

/// The smallest step in a time of day of this type, in microseconds.
pub fn tick(column_type: ColumnType) -> i64 {
    precision(column_type).map_or(1, |digits| decimal::power(6 - digits.min(6)) as i64)
}

pub fn with_precision(column_type: ColumnType, precision: u8) -> ColumnType {
    match column_type {
        ColumnType::Time { .. } => ColumnType::Time { precision },
        ColumnType::TimestampNtz { .. } => ColumnType::TimestampNtz { precision },
        ColumnType::TimestampLtz { .. } => ColumnType::TimestampLtz { precision },
        ColumnType::TimestampTz { .. } => ColumnType::TimestampTz { precision },
        other => other,
    }
}
