//! Format strings such as `YYYY-MM-DD HH24:MI:SS.FF3`, for reading and for writing.

use std::fmt;

use chrono::{Datelike, NaiveDate};
use snowmelt_types::{Error, Result};

use crate::batch::Writer;
use crate::calendar::{DAY_NAMES, HOUR, MINUTE, MONTH_NAMES, Moment, SECOND};

const FULL_MONTH_NAMES: [&str; 12] = [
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Year,
    ShortYear,
    Month,
    MonthName,
    FullMonthName,
    Day,
    DayName,
    Hour,
    Hour12,
    Meridiem,
    Minute,
    Second,
    Fraction(u32),
    OffsetHours,
    OffsetMinutes,
    Literal(char),
}

/// Each spelling comes before those that it starts with.
const SPELLINGS: [(&str, Element); 20] = [
    ("YYYY", Element::Year),
    ("UUUU", Element::Year),
    ("YY", Element::ShortYear),
    ("MMMM", Element::FullMonthName),
    ("MM", Element::Month),
    ("MON", Element::MonthName),
    ("DD", Element::Day),
    ("DY", Element::DayName),
    ("HH24", Element::Hour),
    ("HH12", Element::Hour12),
    ("HH", Element::Hour),
    ("AM", Element::Meridiem),
    ("PM", Element::Meridiem),
    ("MI", Element::Minute),
    ("SS", Element::Second),
    ("FF", Element::Fraction(9)),
    ("TZH", Element::OffsetHours),
    ("TZM", Element::OffsetMinutes),
    ("T", Element::Literal('T')),
    ("Z", Element::Literal('Z')),
];

pub struct TimeFormat {
    text: String,
    elements: Vec<Element>,
}

impl fmt::Debug for TimeFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.text)
    }
}

impl TimeFormat {
    pub fn new(text: &str) -> Result<Self> {
        let (mut elements, mut rest) = (Vec::new(), text);
        while let Some(next) = rest.chars().next() {
            if let Some((quoted, tail)) = rest.strip_prefix('"').and_then(|it| it.split_once('"')) {
                elements.extend(quoted.chars().map(Element::Literal));
                rest = tail;
            } else if let Some(&(_, element)) = SPELLINGS.iter().find(|it| eat(&mut rest, it.0)) {
                elements.push(match element {
                    Element::Fraction(all) => {
                        Element::Fraction(number(&mut rest, 1).map_or(all, |digits| digits as u32))
                    }
                    other => other,
                });
            } else if eat(&mut rest, "UTC") {
                elements.extend("UTC".chars().map(Element::Literal));
            } else if next.is_ascii_alphabetic() || next == '"' {
                return Err(Error::unsupported(format_args!("'{rest}' in the format '{text}'"))
                    .with_hint("Put literal text in double quotes."));
            } else {
                elements.push(Element::Literal(next));
                rest = &rest[next.len_utf8()..];
            }
        }
        Ok(Self { text: text.into(), elements })
    }

    pub fn write(&self, moment: Moment, out: &mut Writer) -> Result<()> {
        let date = moment.date().ok_or_else(|| Error::data("A date is out of range"))?;
        let (time, offset) = (moment.time_of_day(), moment.offset.unsigned_abs());
        self.elements.iter().try_for_each(|element| match *element {
            Element::Year => write!(out, "{:04}", date.year()),
            Element::ShortYear => write!(out, "{:02}", date.year().rem_euclid(100)),
            Element::Month => write!(out, "{:02}", date.month()),
            Element::MonthName => out.push(MONTH_NAMES[date.month0() as usize]),
            Element::FullMonthName => out.push(FULL_MONTH_NAMES[date.month0() as usize]),
            Element::Day => write!(out, "{:02}", date.day()),
            Element::DayName => out.push(DAY_NAMES[date.weekday().num_days_from_monday() as usize]),
            Element::Hour => write!(out, "{:02}", time / HOUR),
            Element::Hour12 => write!(out, "{:02}", (time / HOUR + 11) % 12 + 1),
            Element::Meridiem => out.push(if time < 12 * HOUR { "AM" } else { "PM" }),
            Element::Minute => write!(out, "{:02}", time % HOUR / MINUTE),
            Element::Second => write!(out, "{:02}", time % MINUTE / SECOND),
            Element::Fraction(0) => Ok(()),
            Element::Fraction(digits) => {
                let fraction = time % SECOND * 1000 / 10_i64.pow(9 - digits);
                write!(out, "{fraction:00$}", digits as usize)
            }
            Element::OffsetHours => {
                write!(out, "{}{:02}", if moment.offset < 0 { '-' } else { '+' }, offset / 60)
            }
            Element::OffsetMinutes => write!(out, "{:02}", offset % 60),
            Element::Literal(one) => out.push_chars([one]),
        })
    }

    /// What the format lacks is taken from midnight on 1 January 1970, in UTC.
    pub fn read(&self, text: &str) -> Option<Moment> {
        let rest = &mut text.trim_ascii();
        let mut fields = Fields { year: 1970, month: 1, day: 1, ..Fields::default() };
        let mut elements = self.elements.iter().copied().peekable();
        while let Some(element) = elements.next() {
            let lacks_fraction = element == Element::Literal('.')
                && !rest.starts_with('.')
                && elements.next_if(|next| matches!(next, Element::Fraction(_))).is_some();
            if !lacks_fraction {
                fields.read(element, rest)?;
            }
        }
        fields.moment().filter(|_| rest.is_empty())
    }
}

#[derive(Default)]
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    /// 1 for AM, 2 for PM.
    half: Option<i64>,
    micros: i64,
    is_west: bool,
    offset: i64,
}

impl Fields {
    fn read(&mut self, element: Element, rest: &mut &str) -> Option<()> {
        let below = |limit, rest: &mut &str| number(rest, 2).filter(|&value| value < limit);
        match element {
            Element::Year => self.year = number(rest, 4)?,
            Element::ShortYear => self.year = 1970 + (number(rest, 2)? + 30) % 100,
            Element::Month => self.month = number(rest, 2)?,
            Element::MonthName | Element::FullMonthName => {
                self.month = name(rest, &FULL_MONTH_NAMES).or_else(|| name(rest, &MONTH_NAMES))?;
            }
            Element::Day => self.day = number(rest, 2)?,
            Element::DayName => name(rest, &DAY_NAMES).map(drop)?,
            Element::Hour => self.hour = below(24, rest)?,
            Element::Hour12 => self.hour = below(13, rest)?,
            Element::Meridiem => self.half = Some(name(rest, &["AM", "PM"])?),
            Element::Minute => self.micros += below(60, rest)? * MINUTE,
            Element::Second => self.micros += below(60, rest)? * SECOND,
            Element::Fraction(_) => {
                let before = rest.len();
                let fraction = number(rest, 9)?;
                self.micros += fraction * SECOND / 10_i64.pow((before - rest.len()) as u32);
            }
            Element::OffsetHours => {
                self.is_west = name(rest, &["+", "-"])? == 2;
                self.offset = below(24, rest)? * 60 + self.offset % 60;
            }
            Element::OffsetMinutes => self.offset = self.offset / 60 * 60 + below(60, rest)?,
            Element::Literal(' ') => *rest = rest.trim_ascii_start(),
            Element::Literal(one) => eat(rest, one.encode_utf8(&mut [0; 4])).then_some(())?,
        }
        Some(())
    }

    fn moment(&self) -> Option<Moment> {
        let hour = match self.half {
            Some(half) => (self.hour <= 12).then(|| self.hour % 12 + (half - 1) * 12)?,
            None => self.hour,
        };
        let date = NaiveDate::from_ymd_opt(self.year as i32, self.month as u32, self.day as u32)?;
        let offset = if self.is_west { -self.offset } else { self.offset } as i16;
        Some(Moment { offset, ..Moment::midnight(date).plus(hour * HOUR + self.micros)? })
    }
}

fn eat(rest: &mut &str, word: &str) -> bool {
    let split = rest.split_at_checked(word.len());
    split
        .filter(|(head, _)| head.eq_ignore_ascii_case(word))
        .map(|(_, tail)| *rest = tail)
        .is_some()
}

/// Which of `names` comes next, from 1.
fn name(rest: &mut &str, names: &[&str]) -> Option<i64> {
    names.iter().position(|name| eat(rest, name)).map(|index| index as i64 + 1)
}

fn number(rest: &mut &str, most_digits: usize) -> Option<i64> {
    let (digits, tail) =
        rest.split_at(rest.bytes().take(most_digits).take_while(u8::is_ascii_digit).count());
    *rest = tail;
    digits.parse().ok()
}
