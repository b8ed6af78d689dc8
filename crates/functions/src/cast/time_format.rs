//! Format strings such as `YYYY-MM-DD HH24:MI:SS.FF3`, for reading and for writing.

use std::fmt;

use chrono::{Datelike, NaiveDate};
use snowmelt_types::{Error, Result};

use crate::batch::Writer;
use crate::calendar::{DAY_NAMES, FULL_MONTH_NAMES, HOUR, MINUTE, MONTH_NAMES, Moment, SECOND};

/// A number's element has the digits that it is padded to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Year,
    ShortYear(usize),
    Month(usize),
    MonthName,
    FullMonthName,
    Day(usize),
    DayName,
    Hour(usize),
    Hour12(usize),
    /// With the names of the two halves of a day.
    Meridiem([&'static str; 2]),
    Minute(usize),
    Second(usize),
    Fraction(u32),
    /// The hours of the offset and, after this separator if there is one, its minutes.
    Offset(Option<&'static str>),
    OffsetMinutes,
    Literal(char),
}

/// Each spelling comes before those that it starts with.
const SPELLINGS: &[(&str, Element)] = &[
    ("YYYY", Element::Year),
    ("UUUU", Element::Year),
    ("YY", Element::ShortYear(2)),
    ("Y", Element::ShortYear(1)),
    ("MMMM", Element::FullMonthName),
    ("MM", Element::Month(2)),
    ("MON", Element::MonthName),
    ("MO", Element::Month(1)),
    ("DD", Element::Day(2)),
    ("DY", Element::DayName),
    ("D", Element::Day(1)),
    ("HH24", Element::Hour(2)),
    ("HH12", Element::Hour12(2)),
    ("HH", Element::Hour(2)),
    ("H24", Element::Hour(1)),
    ("H12", Element::Hour12(1)),
    ("H", Element::Hour(1)),
    ("AM", Element::Meridiem(["AM", "PM"])),
    ("PM", Element::Meridiem(["AM", "PM"])),
    ("P", Element::Meridiem(["A", "P"])),
    ("MI", Element::Minute(2)),
    ("ME", Element::Minute(1)),
    ("SS", Element::Second(2)),
    ("S", Element::Second(1)),
    ("FF", Element::Fraction(9)),
    ("TZH:TZM", Element::Offset(Some(":"))),
    ("TZHTZM", Element::Offset(Some(""))),
    ("TZH", Element::Offset(None)),
    ("TZM", Element::OffsetMinutes),
    ("T", Element::Literal('T')),
    ("Z", Element::Literal('Z')),
];

#[derive(Clone)]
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
        let mut elements = Vec::new();
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            // A short number straight after a letter is part of another system's word, such as
            // MONTH or SSS. Snowflake makes nonsense of those, so they are refused.
            let is_in_word = before(text, rest).ends_with(|last: char| last.is_ascii_alphabetic());
            let mut spellings = (SPELLINGS.iter())
                .filter(|(spelling, _)| !(is_in_word && ["Y", "D", "H", "S"].contains(spelling)));
            if let Some((quoted, tail)) = rest.strip_prefix('"').and_then(|it| it.split_once('"')) {
                elements.extend(quoted.chars().map(Element::Literal));
                rest = tail;
            } else if let Some(&(_, element)) = spellings.find(|it| eat(&mut rest, it.0)) {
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
        let time = moment.time_of_day();
        let offset = moment.offset.unsigned_abs();
        self.elements.iter().try_for_each(|element| match *element {
            Element::Year => write!(out, "{:04}", date.year()),
            Element::ShortYear(width) => write!(out, "{:0width$}", date.year().rem_euclid(100)),
            Element::Month(width) => write!(out, "{:0width$}", date.month()),
            Element::MonthName => out.push(MONTH_NAMES[date.month0() as usize]),
            Element::FullMonthName => out.push(FULL_MONTH_NAMES[date.month0() as usize]),
            Element::Day(width) => write!(out, "{:0width$}", date.day()),
            Element::DayName => out.push(DAY_NAMES[date.weekday().num_days_from_monday() as usize]),
            Element::Hour(width) => write!(out, "{:0width$}", time / HOUR),
            Element::Hour12(width) => write!(out, "{:0width$}", (time / HOUR + 11) % 12 + 1),
            Element::Meridiem(halves) => out.push(halves[usize::from(time >= 12 * HOUR)]),
            Element::Minute(width) => write!(out, "{:0width$}", time % HOUR / MINUTE),
            Element::Second(width) => write!(out, "{:0width$}", time % MINUTE / SECOND),
            Element::Fraction(0) => Ok(()),
            Element::Fraction(digits) => {
                let fraction = time % SECOND * 1000 / 10_i64.pow(9 - digits);
                write!(out, "{fraction:00$}", digits as usize)
            }
            Element::Offset(_) if offset == 0 => out.push("Z"),
            Element::Offset(separator) => {
                write!(out, "{}{:02}", if moment.offset < 0 { '-' } else { '+' }, offset / 60)?;
                separator.map_or(Ok(()), |separator| write!(out, "{separator}{:02}", offset % 60))
            }
            Element::OffsetMinutes => write!(out, "{:02}", offset % 60),
            Element::Literal(one) => out.push_chars([one]),
        })
    }

    /// What the format lacks is taken from midnight on 1 January 1970.
    pub fn read(&self, text: &str) -> Option<Moment> {
        let text = text.trim_ascii();
        let rest = &mut { text };
        let mut fields = Fields { year: 1970, month: 1, day: 1, ..Fields::default() };
        let mut elements = self.elements.iter().copied().peekable();
        let is_literal = |element: &Element| matches!(element, Element::Literal(_));
        let is_digit = |one: char| one.is_ascii_digit();
        while let Some(element) = elements.next() {
            let lacks_fraction = element == Element::Literal('.')
                && !rest.starts_with('.')
                && elements.next_if(|next| matches!(next, Element::Fraction(_))).is_some();
            // Two numbers need the space that the format has between them.
            let lacks_space = element == Element::Literal(' ')
                && rest.starts_with(is_digit)
                && before(text, rest).ends_with(is_digit);
            if lacks_space {
                return None;
            }
            if !lacks_fraction {
                fields.read(element, rest)?;
            }
            // Two elements may have a space between them that the format lacks.
            if !is_literal(&element) && !elements.peek().is_some_and(is_literal) {
                *rest = rest.trim_ascii_start();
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
    has_offset: bool,
    offset: i64,
}

impl Fields {
    fn read(&mut self, element: Element, rest: &mut &str) -> Option<()> {
        self.has_offset |= matches!(element, Element::Offset(_) | Element::OffsetMinutes);
        let below = |limit, rest: &mut &str| number(rest, 2).filter(|&value| value < limit);
        match element {
            Element::Year => self.year = number(rest, 4)?,
            Element::ShortYear(_) => self.year = 1970 + (number(rest, 2)? + 30) % 100,
            Element::Month(_) => self.month = number(rest, 2)?,
            Element::MonthName | Element::FullMonthName => {
                self.month = name(rest, &FULL_MONTH_NAMES).or_else(|| name(rest, &MONTH_NAMES))?;
            }
            Element::Day(_) => self.day = number(rest, 2)?,
            Element::DayName => name(rest, &DAY_NAMES).map(drop)?,
            Element::Hour(_) => self.hour = below(24, rest)?,
            Element::Hour12(_) => self.hour = below(13, rest)?,
            Element::Meridiem(halves) => self.half = Some(name(rest, &halves)?),
            Element::Minute(_) => self.micros += below(60, rest)? * MINUTE,
            Element::Second(_) => self.micros += below(60, rest)? * SECOND,
            Element::Fraction(_) => {
                let before = rest.len();
                let fraction = number(rest, 9)?;
                self.micros += fraction * SECOND / 10_i64.pow((before - rest.len()) as u32);
            }
            Element::Offset(_) if eat(rest, "Z") => {}
            Element::Offset(separator) => {
                self.is_west = name(rest, &["+", "-"]) == Some(2);
                self.offset = below(24, rest)? * 60 + self.offset % 60;
                if let Some(separator) = separator {
                    eat(rest, separator).then_some(())?;
                    self.read(Element::OffsetMinutes, rest)?;
                }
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
        Some(
            Moment::midnight(date)
                .plus(hour * HOUR + self.micros)?
                .with_offset(self.has_offset.then_some(offset)),
        )
    }
}

/// What has been read of `text`, of which `rest` is left.
fn before<'a>(text: &'a str, rest: &str) -> &'a str {
    &text[..text.len() - rest.len()]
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
