//! Reads the spellings of dates and times that Snowflake recognises without a format.

use chrono::NaiveDate;

use crate::calendar::{DAY_NAMES, FULL_MONTH_NAMES, HOUR, MINUTE, MONTH_NAMES, Moment, SECOND};

/// A date with or without a time of day and an offset, or a count from 1970.
pub fn timestamp(text: &str) -> Option<Moment> {
    let text = text.trim_ascii();
    let mut cursor = Cursor(text.as_bytes());
    let Some(date) = cursor.date() else { return epoch(text).or_else(|| year_last(text)) };
    if cursor.0.is_empty() {
        return Some(Moment::midnight(date));
    }
    (cursor.eat(b'T') || cursor.spaces()).then_some(())?;
    let time = cursor.time_of_day()?;
    let offset = cursor.offset()?;
    cursor.end(Moment::midnight(date).plus(time)?.with_offset(offset))
}

/// A time of day, or any timestamp, of which the caller keeps the time.
pub fn time(text: &str) -> Option<Moment> {
    let mut cursor = Cursor(text.trim_ascii().as_bytes());
    let plain = text.contains(':').then(|| {
        let time = cursor.time_of_day()?;
        cursor.offset()?;
        cursor.end(Moment::reading(time))
    });
    let whole_seconds = || epoch(text.trim_ascii())?.truncated(SECOND);
    plain.map_or_else(whole_seconds, |plain| plain.or_else(|| timestamp(text)))
}

/// The size of a count picks its unit: the first in which it is less than a thousand years.
fn epoch(text: &str) -> Option<Moment> {
    const SECONDS_IN_A_MILLENNIUM: u128 = 31_536_000_000;
    let count: i128 = text.parse().ok()?;
    let fits =
        |&scale: &u8| count.unsigned_abs() < SECONDS_IN_A_MILLENNIUM * 10_u128.pow(scale.into());
    Moment::from_seconds(count, [0, 3, 6].into_iter().find(fits).unwrap_or(9))
}

/// `Mon Jul 08 18:09:51 +0000 2013`.
fn year_last(text: &str) -> Option<Moment> {
    let mut cursor = Cursor(text.as_bytes());
    cursor.name(&DAY_NAMES)?;
    let month = cursor.after(b' ')?.month()?;
    let day = cursor.after(b' ')?.number(1, 2)?;
    let time = cursor.after(b' ')?.time_of_day()?;
    let offset = cursor.offset()?;
    let date = NaiveDate::from_ymd_opt(cursor.after(b' ')?.number(4, 4)? as i32, month, day)?;
    cursor.end(Moment::midnight(date).plus(time)?.with_offset(offset))
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    /// `2025-03-04`, `03/04/2025`, `04-MAR-2025` or `Tue, 04 Mar 2025`.
    fn date(&mut self) -> Option<NaiveDate> {
        let (year, month, day) = match self.digits_ahead() {
            4 | 5 => {
                let year = self.number(4, 5)?;
                (year, self.after(b'-')?.number(1, 2)?, self.after(b'-')?.number(1, 2)?)
            }
            0 => {
                self.name(&DAY_NAMES)?;
                let day = self.after(b',')?.after(b' ')?.number(1, 2)?;
                let month = self.after(b' ')?.month()?;
                (self.after(b' ')?.number(4, 4)?, month, day)
            }
            _ => {
                let first = self.number(1, 2)?;
                if self.eat(b'/') {
                    let day = self.number(1, 2)?;
                    (self.after(b'/')?.number(4, 4)?, first, day)
                } else {
                    let month = self.after(b'-')?.month()?;
                    (self.after(b'-')?.number(4, 4)?, month, first)
                }
            }
        };
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }

    /// A month's name, whole or as three letters.
    fn month(&mut self) -> Option<u32> {
        self.name(&FULL_MONTH_NAMES).or_else(|| self.name(&MONTH_NAMES))
    }

    /// `HH[:MI[:SS[.fraction]]] [AM|PM]`, in microseconds.
    fn time_of_day(&mut self) -> Option<i64> {
        let mut hour = self.number(1, 2)?;
        let minute = if self.eat(b':') { self.number(1, 2)? } else { 0 };
        let has_seconds = self.eat(b':');
        let second = if has_seconds { self.number(1, 2)? } else { 0 };
        let mut micros = 0;
        if has_seconds && self.eat(b'.') {
            let digits = self.digits_ahead() as u32;
            micros = i64::from(self.number(1, 9)?) * SECOND / 10_i64.pow(digits);
        }
        self.spaces();
        if let Some(half) = self.name(&["AM", "PM"]) {
            hour = (1..=12).contains(&hour).then(|| hour % 12 + (half - 1) * 12)?;
        }
        let [hour, minute, second] = [hour, minute, second].map(i64::from);
        (hour < 24 && minute < 60 && second < 60)
            .then_some(hour * HOUR + minute * MINUTE + second * SECOND + micros)
    }

    /// `Z`, `+HH`, `+HHMM` or `+HH:MM`, in minutes, if there is an offset.
    fn offset(&mut self) -> Option<Option<i16>> {
        self.spaces();
        let is_negative = self.eat(b'-');
        if !is_negative && !self.eat(b'+') {
            return Some(self.name(&["Z", "UTC", "GMT"]).map(|_| 0));
        }
        let (hours, minutes) = match self.digits_ahead() {
            4 => self.number(4, 4).map(|both| (both / 100, both % 100))?,
            _ => (self.number(1, 2)?, if self.eat(b':') { self.number(2, 2)? } else { 0 }),
        };
        let size = (hours < 24 && minutes < 60).then_some((hours * 60 + minutes) as i16)?;
        Some(Some(if is_negative { -size } else { size }))
    }

    fn digits_ahead(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at(self.digits_ahead());
        (fewest..=most).contains(&digits.len()).then(|| {
            self.0 = rest;
            digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
        })
    }

    /// Which of `names` comes next, from 1.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let is_next = |name: &&str| {
            self.0.get(..name.len()).is_some_and(|next| next.eq_ignore_ascii_case(name.as_bytes()))
        };
        let index = names.iter().position(is_next)?;
        self.0 = &self.0[names[index].len()..];
        Some(index as u32 + 1)
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    fn after(&mut self, byte: u8) -> Option<&mut Self> {
        self.eat(byte).then_some(self)
    }

    fn spaces(&mut self) -> bool {
        let before = self.0.len();
        self.0 = self.0.trim_ascii_start();
        self.0.len() < before
    }

    fn end(&self, moment: Moment) -> Option<Moment> {
        self.0.is_empty().then_some(moment)
    }
}
