//! Sizes, durations and timestamps as people write them in flags.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};

pub fn size(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str = "expected a size such as 512MB or 4GiB";
    let (number, unit) = number_and_unit(text).ok_or(EXPECTED)?;
    let (base, power) = match unit.as_str() {
        "" | "b" => (1.0, 0),
        "kb" => (1000.0, 1),
        "mb" => (1000.0, 2),
        "gb" => (1000.0, 3),
        "tb" => (1000.0, 4),
        "k" | "kib" => (1024.0, 1),
        "m" | "mib" => (1024.0, 2),
        "g" | "gib" => (1024.0, 3),
        "t" | "tib" => (1024.0, 4),
        _ => return Err(EXPECTED),
    };
    match (number * f64::powi(base, power)).round() {
        ..1.0 => Err("the size must be more than zero"),
        bytes if bytes >= isize::MAX as f64 => Err("the size is too large"),
        bytes => Ok(bytes as usize),
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a duration such as 500ms, 30s, 10m or 1h";
    let (number, unit) = number_and_unit(text).ok_or(EXPECTED)?;
    let seconds = match unit.as_str() {
        "ms" | "millisecond" | "milliseconds" => number / 1000.0,
        "" | "s" | "second" | "seconds" => number,
        "m" | "min" | "minute" | "minutes" => number * 60.0,
        "h" | "hour" | "hours" => number * 3600.0,
        _ => return Err(EXPECTED),
    };
    Duration::try_from_secs_f64(seconds).map_err(|_| "the duration is too long")
}

/// Without an offset, the time is in UTC.
pub fn timestamp(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim().replacen('T', " ", 1);
    let in_utc = |format| {
        DateTime::parse_from_str(&text, &format!("{format} %#z"))
            .map(|time| time.naive_utc())
            .or_else(|_| NaiveDateTime::parse_from_str(&text, format))
    };
    let time = in_utc("%Y-%m-%d %H:%M:%S%.f")
        .or_else(|_| in_utc("%Y-%m-%d %H:%M"))
        .or_else(|_| text.parse().map(|date: NaiveDate| date.and_time(NaiveTime::MIN)))
        .map_err(|_| "expected a timestamp such as 2030-01-07T00:00:00Z, or a date")?;
    match time.year() {
        1970..=9999 => Ok(time.and_utc().into()),
        _ => Err("the year must be from 1970 to 9999"),
    }
}

fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(end);
    Some((number.parse().ok()?, unit.trim_start().to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_decimal_and_binary_units() {
        for (text, bytes) in
            [("512MB", 512_000_000), ("4GiB", 4 << 30), ("1.5 g", 3 << 29), ("1000", 1000)]
        {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MB", "-1MB", "0", "1.2.3GB", "4 parsecs", "99999999999TB", "NaN"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_without_a_unit_is_in_seconds() {
        for (text, millis) in
            [("0", 0), ("1.5", 1500), ("250ms", 250), ("10 minutes", 600_000), ("1h", 3_600_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "soon", "-1s", "1 week", "99999999999999999999999h"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_timestamp_without_an_offset_is_in_utc() {
        let midnight = SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_974_400);
        for text in [
            "2030-01-07",
            "2030-01-07 00:00",
            "2030-01-07T00:00:00Z",
            "2030-01-07 00:00:00.000",
            "2030-01-07T01:30:00+01:30",
            "2030-01-06 16:00:00.000 -0800",
        ] {
            assert_eq!(timestamp(text), Ok(midnight), "{text}");
        }
        for text in ["", "now", "2030-02-30", "1969-12-31", "+20300-01-07"] {
            assert!(timestamp(text).is_err(), "{text}");
        }
    }
}
