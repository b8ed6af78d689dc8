//! Lengths of time in words.

use std::time::Duration;

use snowmelt_types::{Error, Result};

/// Each unit's name, its abbreviations, and its length.
const UNITS: [(&str, &[&str], Duration); 7] = [
    ("nanosecond", &["ns"], Duration::from_nanos(1)),
    ("microsecond", &["us"], Duration::from_micros(1)),
    ("millisecond", &["ms"], Duration::from_millis(1)),
    ("second", &["s", "sec", "secs"], Duration::from_secs(1)),
    ("minute", &["m", "min", "mins"], Duration::from_secs(60)),
    ("hour", &["h", "hr", "hrs"], Duration::from_secs(60 * 60)),
    ("day", &["d"], Duration::from_secs(24 * 60 * 60)),
];

/// A thousand years. Anything longer is a mistake, and would leave the range of timestamps.
const LONGEST: Duration = Duration::from_secs(1000 * 366 * 24 * 60 * 60);

#[derive(Clone, Copy)]
pub(crate) struct Unit {
    pub name: &'static str,
    length: Duration,
}

impl Unit {
    pub fn named(word: &str) -> Option<Self> {
        let word = word.to_ascii_lowercase();
        let singular = word.strip_suffix('s').unwrap_or(&word);
        let mut units = UNITS.iter();
        let found = units.find(|(name, short, _)| *name == singular || short.contains(&&*word));
        found.map(|&(name, _, length)| Self { name, length })
    }

    /// `None` if that is absurdly long.
    pub fn times(self, amount: u64) -> Option<Duration> {
        let nanos = self.length.as_nanos() * u128::from(amount);
        (nanos <= LONGEST.as_nanos()).then(|| Duration::from_nanos_u128(nanos))
    }
}

/// Reads `5 minutes` or `1 minute, 30 seconds`, in any case, in units from milliseconds to days.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let add = |total: Duration, part| Some(total + one_part(part)?).filter(|sum| *sum <= LONGEST);
    text.split(',').try_fold(Duration::ZERO, add).ok_or_else(|| {
        Error::invalid(format!("'{text}' is not a length of time.")).with_hint(
            "Write a whole number of milliseconds, seconds, minutes, hours or days, \
             such as '5 minutes'.",
        )
    })
}

fn one_part(text: &str) -> Option<Duration> {
    let text = text.trim();
    let (amount, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit = Unit::named(unit.trim_start())?;
    unit.times(amount.parse().ok()?).filter(|_| unit.length >= Duration::from_millis(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_amounts_of_each_unit() {
        for (text, millis) in [
            ("100 milliseconds", 100),
            ("1 MILLISECOND", 1),
            ("5ms", 5),
            (" 90  Seconds ", 90_000),
            ("1 minutes", 60_000),
            ("1 minute, 30 seconds", 90_000),
            ("2 h", 7_200_000),
            ("3 days", 259_200_000),
            ("0 seconds", 0),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_anything_else() {
        let too_long = ["18446744073709551615 days", "366000 days, 366000 days"];
        let malformed = ["", "5", "minutes", "1.5 hours", "-1 minute", "1 week", "5 us", "1 day,"];
        for text in malformed.into_iter().chain(too_long) {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
