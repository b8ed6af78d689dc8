//! The parameters that change what an expression gives: the time zone, the week and the formats.
//!
//! A binder builds its expressions [`within`](TimeSettings::within) one value of them. Each kernel
//! keeps that value, so an expression gives the same result wherever and for whomever it later runs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use snowmelt_types::{ColumnType, Error, Result};

use crate::calendar::{DAY, Moment};
use crate::cast::{Family, TimeFormat, parse_time};
use crate::zone::Zone;

const TIMESTAMP_OUTPUT: &str = "TIMESTAMP_OUTPUT_FORMAT";
const NAIVE_FORMAT: &str = "YYYY-MM-DD HH24:MI:SS.FF3";
const ZONED_FORMAT: &str = "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM";
const INPUTS: [&str; 3] = ["DATE_INPUT_FORMAT", "TIME_INPUT_FORMAT", "TIMESTAMP_INPUT_FORMAT"];
/// Each type's parameter, and the format that needs no interpreting.
const OUTPUTS: [(&str, &str); 5] = [
    ("DATE_OUTPUT_FORMAT", "YYYY-MM-DD"),
    ("TIME_OUTPUT_FORMAT", "HH24:MI:SS"),
    ("TIMESTAMP_NTZ_OUTPUT_FORMAT", NAIVE_FORMAT),
    ("TIMESTAMP_LTZ_OUTPUT_FORMAT", ZONED_FORMAT),
    ("TIMESTAMP_TZ_OUTPUT_FORMAT", ZONED_FORMAT),
];

type Written = BTreeMap<String, String>;

/// It is stored as the parameters that differ from their defaults, so nothing at all means UTC.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct TimeSettings(Arc<Parsed>);

struct Parsed {
    written: Written,
    zone: Zone,
    /// From 1 for Monday, or 0 for weeks from Monday whose days are numbered from Sunday.
    week_start: u8,
    weeks_start_with_year: bool,
    inputs: Vec<Option<TimeFormat>>,
    outputs: Vec<Option<TimeFormat>>,
}

thread_local! {
    static CURRENT: RefCell<Option<TimeSettings>> = const { RefCell::new(None) };
}

impl TimeSettings {
    /// Each parameter, with its default.
    pub const PARAMETERS: [(&str, &str); 12] = [
        ("TIMEZONE", "UTC"),
        ("WEEK_START", "0"),
        ("WEEK_OF_YEAR_POLICY", "0"),
        (INPUTS[0], "AUTO"),
        (INPUTS[1], "AUTO"),
        (INPUTS[2], "AUTO"),
        OUTPUTS[0],
        OUTPUTS[1],
        OUTPUTS[2],
        (OUTPUTS[3].0, ""),
        (OUTPUTS[4].0, ""),
        (TIMESTAMP_OUTPUT, ZONED_FORMAT),
    ];

    /// UTC, and the other defaults.
    pub fn utc() -> Self {
        static UTC: LazyLock<TimeSettings> = LazyLock::new(|| {
            TimeSettings::try_from(Written::new()).expect("the defaults are valid")
        });
        UTC.clone()
    }

    /// Takes its own from among any parameters. Of two with one name, the later counts.
    pub fn of<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let own = parameters.into_iter().filter(|(name, _)| Self::default_of(name).is_some());
        let written = Written::from_iter(own.map(|(name, value)| (name.into(), value.into())));
        if written.is_empty() { Ok(Self::utc()) } else { written.try_into() }
    }

    pub fn default_of(name: &str) -> Option<&'static str> {
        Self::PARAMETERS.iter().find(|(known, _)| *known == name).map(|(_, default)| *default)
    }

    /// The parameters that differ from their defaults.
    pub fn changed(&self) -> &BTreeMap<String, String> {
        &self.0.written
    }

    pub fn is_default(&self) -> bool {
        self.0.written.is_empty()
    }

    /// Expressions that `build` makes follow these settings.
    pub fn within<T>(&self, build: impl FnOnce() -> T) -> T {
        struct Restore(Option<TimeSettings>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        build()
    }

    /// Outside a binder, only expressions that no setting affects are built.
    pub(crate) fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_else(Self::utc)
    }

    pub(crate) fn zone(&self) -> Zone {
        self.0.zone
    }

    pub fn is_utc(&self) -> bool {
        ["UTC", "Etc/UTC", "GMT", "Etc/GMT"].contains(&self.0.zone.name())
    }

    pub(crate) fn week_start(&self) -> u8 {
        self.0.week_start
    }

    pub(crate) fn weeks_start_with_year(&self) -> bool {
        self.0.weeks_start_with_year
    }

    /// The midnight at which the week of 1 January 1970, a Thursday, began.
    pub(crate) fn first_week(&self) -> i64 {
        -(4 - i64::from(self.0.week_start.max(1))).rem_euclid(7) * DAY
    }

    /// `None` for AUTO, and for a type that is no date or time.
    pub fn input_format(&self, target: ColumnType) -> Option<&TimeFormat> {
        let families = [Family::Date, Family::Time, Family::Timestamp];
        self.0.inputs[families.iter().position(|it| *it == Family::of(target))?].as_ref()
    }

    /// `None` for the default.
    pub fn output_format(&self, source: ColumnType) -> Option<&TimeFormat> {
        let index = match source {
            ColumnType::Date => 0,
            ColumnType::Time { .. } => 1,
            ColumnType::TimestampNtz { .. } => 2,
            ColumnType::TimestampLtz { .. } => 3,
            ColumnType::TimestampTz { .. } => 4,
            _ => return None,
        };
        self.0.outputs[index].as_ref()
    }

    /// Reads text that comes with no format of its own.
    pub(crate) fn read(&self, text: &str, target: ColumnType) -> Option<Moment> {
        match self.input_format(target) {
            Some(format) => format.read(text),
            None if Family::of(target) == Family::Time => parse_time::time(text),
            None => parse_time::timestamp(text),
        }
    }

    /// The same, but a time or a timestamp that has the default format shows its microseconds.
    pub fn with_microseconds(&self) -> Result<Self> {
        let mut written = self.0.written.clone();
        for ((name, plain), _) in OUTPUTS.iter().zip(&self.0.outputs).filter(|it| it.1.is_none()) {
            written.insert((*name).into(), plain.replace(".FF3", "").replace(":SS", ":SS.FF6"));
        }
        written.try_into()
    }

    /// The same, with text read by AUTO.
    pub(crate) fn without_input_formats(&self) -> Result<Self> {
        let kept = self.0.written.iter().filter(|(name, _)| !INPUTS.contains(&name.as_str()));
        Self::of(kept.map(|(name, value)| (name.as_str(), value.as_str())))
    }

    /// A moment from inside a VARIANT, where a TIMESTAMP_LTZ is only an instant, as it is shown.
    pub fn shown(&self, moment: Moment, source: ColumnType) -> Moment {
        match source {
            ColumnType::TimestampLtz { .. } => self.0.zone.at(moment.instant()),
            _ => moment,
        }
    }
}

impl TryFrom<Written> for TimeSettings {
    type Error = Error;

    fn try_from(mut written: Written) -> Result<Self> {
        let value = |name: &str| {
            written.get(name).map(String::as_str).or(Self::default_of(name)).unwrap_or_default()
        };
        let number = |name: &str, most: u8| {
            value(name).parse().ok().filter(|number| *number <= most).ok_or_else(|| {
                let value = value(name);
                Error::invalid(format!("Invalid value {value} for {name}: expected 0 to {most}."))
            })
        };
        let format = |name: &str, text: &str, plain: &str| {
            let is_plain = ["", "AUTO", plain].iter().any(|it| text.eq_ignore_ascii_case(it));
            (!is_plain).then(|| TimeFormat::new(text).map_err(|it| it.context(name))).transpose()
        };
        let output = |(name, plain): &(&str, &str)| match value(name) {
            "" if name.starts_with("TIMESTAMP") => {
                format(TIMESTAMP_OUTPUT, value(TIMESTAMP_OUTPUT), plain)
            }
            text => format(name, text, plain),
        };
        format(TIMESTAMP_OUTPUT, value(TIMESTAMP_OUTPUT), "")?;
        let zone = Zone::numbered(Zone::number_of(value("TIMEZONE"))?);
        let week_start = number("WEEK_START", 7)?;
        let weeks_start_with_year = number("WEEK_OF_YEAR_POLICY", 1)? == 1;
        let inputs = INPUTS.iter().map(|name| format(name, value(name), ""));
        let inputs = inputs.collect::<Result<_>>()?;
        let outputs = OUTPUTS.iter().map(output).collect::<Result<_>>()?;
        written.insert("TIMEZONE".into(), zone.name().into());
        written.retain(|name, value| {
            Self::default_of(name).is_some_and(|default| !default.eq_ignore_ascii_case(value))
        });
        let parsed = Parsed { written, zone, week_start, weeks_start_with_year, inputs, outputs };
        Ok(Self(Arc::new(parsed)))
    }
}

impl From<TimeSettings> for Written {
    fn from(settings: TimeSettings) -> Self {
        settings.0.written.clone()
    }
}

impl PartialEq for TimeSettings {
    fn eq(&self, other: &Self) -> bool {
        self.0.written == other.0.written
    }
}

impl Eq for TimeSettings {}

impl fmt::Debug for TimeSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.written.fmt(f)
    }
}
