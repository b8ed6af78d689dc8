//! A task's properties: checking them when they are set, and reading them when it runs.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value as Json;
use snowmelt_scheduler::{Cron, Timetable};
use snowmelt_sql::parse_duration;
use snowmelt_types::{Error, OptionValue, Result};

use crate::Account;
use crate::retention::DAY;
use crate::task::TaskDefinition;

pub const WAREHOUSE: &str = "WAREHOUSE";
pub const SCHEDULE: &str = "SCHEDULE";
pub const CONFIG: &str = "CONFIG";
pub const COMMENT: &str = "COMMENT";
pub const OVERLAP: &str = "OVERLAP_POLICY";
pub const COMPLETION: &str = "TARGET_COMPLETION_INTERVAL";
pub const TIMEOUT: &str = "USER_TASK_TIMEOUT_MS";
pub const FAILURES: &str = "SUSPEND_TASK_AFTER_NUM_FAILURES";
const ALERT_FAILURES: &str = "SUSPEND_ALERT_AFTER_NUM_FAILURES";
pub const RETRIES: &str = "TASK_AUTO_RETRY_ATTEMPTS";
pub const TRIGGER_INTERVAL: &str = "USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS";
const STATEMENT_TIMEOUT: &str = "STATEMENT_TIMEOUT_IN_SECONDS";
const OLD_OVERLAP: &str = "ALLOW_OVERLAPPING_EXECUTION";
/// From the least to the greatest.
const SIZE_OPTIONS: [&str; 3] = [
    "SERVERLESS_TASK_MIN_STATEMENT_SIZE",
    "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE",
    "SERVERLESS_TASK_MAX_STATEMENT_SIZE",
];
/// The parameters that a task takes from the account unless it has its own.
pub const INHERITED_OPTIONS: [&str; 4] = [TIMEOUT, FAILURES, RETRIES, TRIGGER_INTERVAL];

const SIZES: [&str; 6] = ["XSMALL", "SMALL", "MEDIUM", "LARGE", "XLARGE", "XXLARGE"];
const POLICIES: [&str; 3] = ["NO_OVERLAP", "ALLOW_CHILD_OVERLAP", "ALLOW_ALL_OVERLAP"];
const LOG_LEVELS: [&str; 7] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "OFF"];
const SHORTEST_INTERVAL: Duration = Duration::from_secs(10);
const WEEK: Duration = DAY.saturating_mul(7);
/// A triggered task that has not run for this long is run, to keep its streams from going stale.
pub const HEALTH_CHECK: Duration = Duration::from_secs(12 * 60 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    None,
    Children,
    All,
}

pub fn shortest_interval(account: &Account) -> Duration {
    let lowered = account.minimum_interval_millis.map(Duration::from_millis);
    lowered.map_or(SHORTEST_INTERVAL, |lowered| lowered.min(SHORTEST_INTERVAL))
}

/// The name under which an option is kept.
pub fn canonical(name: &str) -> &str {
    if name == OLD_OVERLAP { OVERLAP } else { name }
}

/// Any other option is a session parameter.
pub fn is_property(name: &str) -> bool {
    let others = [WAREHOUSE, SCHEDULE, CONFIG, COMMENT, OVERLAP, COMPLETION, STATEMENT_TIMEOUT];
    let mut properties = others.into_iter().chain(INHERITED_OPTIONS).chain(SIZE_OPTIONS);
    [ALERT_FAILURES, "LOG_LEVEL", "QUERY_TAG", "ERROR_INTEGRATION", "SUCCESS_INTEGRATION"]
        .contains(&name)
        || properties.any(|property| property == canonical(name))
}

/// The text to keep for a value.
pub fn checked(name: &str, value: &OptionValue, account: &Account) -> Result<String> {
    let invalid = |expected: &str| {
        Error::invalid(format!("Invalid value {value} for {name}: expected {expected}."))
    };
    let number = |range: RangeInclusive<u64>| {
        let number = value.as_number().and_then(|number| u64::try_from(number).ok());
        let expected = || invalid(&format!("{} to {}", range.start(), range.end()));
        number.filter(|n| range.contains(n)).map(|n| n.to_string()).ok_or_else(expected)
    };
    let text = value.as_text().map_or_else(|| value.to_string(), String::from);
    let one_of = |choices: &[&str]| {
        let word = text.to_uppercase().replace('-', "").replace("X2LARGE", "XXLARGE");
        choices.contains(&&*word).then_some(word).ok_or_else(|| invalid(&choices.join(" or ")))
    };
    let shortest = shortest_interval(account);
    match name {
        SCHEDULE => match timetable(&text)? {
            Timetable::Interval(interval) if !(shortest..=DAY * 8).contains(&interval) => {
                let least = shortest.as_secs_f64();
                Err(invalid(&format!("an interval from {least} seconds to 192 hours")).with_hint(
                    "ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds' lowers the least.",
                ))
            }
            _ => Ok(text),
        },
        COMPLETION => match parse_duration(&text) {
            Ok(interval) if (shortest..=DAY).contains(&interval) => Ok(text),
            _ => Err(invalid("an interval from 10 seconds to 24 hours")),
        },
        CONFIG => parse_config(&text).map(|_| text),
        OVERLAP => one_of(&POLICIES),
        OLD_OVERLAP => {
            let allows = value.as_boolean().ok_or_else(|| invalid("TRUE or FALSE"))?;
            Ok(POLICIES[usize::from(allows)].into())
        }
        TIMEOUT => number(0..=WEEK.as_secs() * 1000),
        STATEMENT_TIMEOUT => number(0..=WEEK.as_secs()),
        FAILURES | ALERT_FAILURES => number(0..=u32::MAX.into()),
        RETRIES => number(0..=30),
        TRIGGER_INTERVAL => number(shortest.as_secs()..=WEEK.as_secs()),
        "LOG_LEVEL" => one_of(&LOG_LEVELS),
        "AUTOCOMMIT" if value.as_boolean() == Some(false) => Err(invalid("TRUE, in a task")),
        _ if SIZE_OPTIONS.contains(&name) => one_of(&SIZES),
        _ => Ok(text),
    }
}

fn timetable(text: &str) -> Result<Timetable> {
    let words: Vec<_> = text.split_whitespace().collect();
    match words[..] {
        [using, cron, ref fields @ ..]
            if using.eq_ignore_ascii_case("USING") && cron.eq_ignore_ascii_case("CRON") =>
        {
            Cron::parse(&fields.join(" ")).map(Timetable::Cron)
        }
        _ => parse_duration(text).map(Timetable::Interval).map_err(|error| error.context(SCHEDULE)),
    }
}

pub fn parse_config(text: &str) -> Result<Json> {
    let parsed = serde_json::from_str(text).map(Json::Object);
    parsed.map_err(|cause| Error::invalid(format!("CONFIG is not a JSON object: {cause}.")))
}

/// Objects merge key by key, and anything else is replaced.
pub fn merge(base: &mut Json, overlay: Json) {
    match (base, overlay) {
        (Json::Object(base), Json::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Json::Null), value);
            }
        }
        (base, overlay) => *base = overlay,
    }
}

impl TaskDefinition {
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// Checks which properties go together.
    pub fn check(&self) -> Result<()> {
        let has = |name: &&str| self.options.contains_key(*name);
        let is_child = !self.after.is_empty() || self.finalizes.is_some();
        if let Some(name) = [SCHEDULE, CONFIG, OVERLAP, RETRIES, FAILURES].into_iter().find(has)
            && is_child
        {
            let problem =
                format!("{name} is only for a root task, which has no AFTER or FINALIZE.");
            return Err(Error::invalid(problem));
        }
        if !self.after.is_empty() && self.finalizes.is_some() {
            return Err(Error::invalid("A task cannot have both AFTER and FINALIZE."));
        }
        let serverless = [COMPLETION].into_iter().chain(SIZE_OPTIONS).find(has);
        if let Some(name) = serverless.filter(|_| has(&WAREHOUSE)) {
            let error = Error::invalid(format!("{name} is only for a task without a WAREHOUSE."));
            return Err(if name == COMPLETION {
                error.with_code("091857", "42601")
            } else {
                error
            });
        }
        let size = |name| SIZES.iter().position(|size| Some(*size) == self.option(name));
        if !SIZE_OPTIONS.into_iter().filter_map(size).is_sorted() {
            let problem = format!("These must not fall in size: {}.", SIZE_OPTIONS.join(", "));
            return Err(Error::invalid(problem));
        }
        if !is_child
            && self.alert.is_none()
            && self.is_triggered()
            && !has(&WAREHOUSE)
            && !has(&COMPLETION)
        {
            let problem = format!("A triggered task needs a WAREHOUSE or a {COMPLETION}.");
            return Err(Error::invalid(problem));
        }
        Ok(())
    }

    /// For a root.
    pub fn is_triggered(&self) -> bool {
        (self.tests_a_stream || self.alert.is_some()) && self.option(SCHEDULE).is_none()
    }

    pub fn timetable(&self) -> Option<Timetable> {
        timetable(self.option(SCHEDULE)?).ok()
    }

    pub fn overlap(&self) -> Overlap {
        match POLICIES.iter().position(|policy| Some(*policy) == self.option(OVERLAP)) {
            Some(1) => Overlap::Children,
            Some(2) => Overlap::All,
            _ => Overlap::None,
        }
    }

    fn number(&self, name: &str, account: &Account) -> Option<u64> {
        self.option(name).or(account.task_defaults.get(name).map(String::as_str))?.parse().ok()
    }

    /// Zero is never.
    pub fn failures_before_suspension(&self, account: &Account) -> u64 {
        match self.alert {
            Some(_) => self.number(ALERT_FAILURES, account).unwrap_or(0),
            None => self.number(FAILURES, account).unwrap_or(10),
        }
    }

    pub fn retries(&self, account: &Account) -> u64 {
        self.number(RETRIES, account).filter(|_| self.alert.is_none()).unwrap_or(0)
    }

    pub fn trigger_interval(&self, account: &Account) -> Duration {
        let interval = Duration::from_secs(self.number(TRIGGER_INTERVAL, account).unwrap_or(30));
        interval.clamp(shortest_interval(account), HEALTH_CHECK)
    }

    pub fn timeout(&self, account: &Account) -> Duration {
        match self.number(TIMEOUT, account).unwrap_or(3_600_000) {
            0 => WEEK,
            millis => Duration::from_millis(millis),
        }
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.option(STATEMENT_TIMEOUT)?.parse().ok().filter(|n| *n > 0).map(Duration::from_secs)
    }
}
