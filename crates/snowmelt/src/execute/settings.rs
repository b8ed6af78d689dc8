//! ALTER SESSION and ALTER ACCOUNT. A parameter is honoured or refused, never dropped.

use std::sync::Arc;
use std::time::Duration;

use snowmelt_sql::parse_duration;
use snowmelt_sql::statement::ParameterChange;
use snowmelt_types::{Error, OptionValue, Result};

use super::Context;
use crate::catalog::Account;
use crate::output::Output;
use crate::tasks::options;

const DEFAULT_MINIMUM_INTERVAL: Duration = Duration::from_secs(60);
const LOWEST_MINIMUM_INTERVAL: Duration = Duration::from_millis(100);
const MAX_RETENTION_DAYS: u32 = 90;

#[derive(Clone, Copy)]
pub struct Settings {
    pub autocommit: bool,
    pub abort_on_error: bool,
    pub lock_timeout: Duration,
    pub error_on_nondeterministic_merge: bool,
    pub error_on_nondeterministic_update: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            autocommit: true,
            abort_on_error: false,
            lock_timeout: Duration::from_secs(43_200),
            error_on_nondeterministic_merge: true,
            error_on_nondeterministic_update: false,
        }
    }
}

/// A parameter, and its value unless it is being unset.
struct Parameter<'a> {
    name: &'a str,
    value: Option<&'a OptionValue>,
}

impl Parameter<'_> {
    fn all(change: &ParameterChange) -> Vec<Parameter<'_>> {
        match change {
            ParameterChange::Set(values) => {
                values.iter().map(|(name, value)| Parameter { name, value: Some(value) }).collect()
            }
            ParameterChange::Unset(names) => {
                names.iter().map(|name| Parameter { name, value: None }).collect()
            }
        }
    }

    fn read<T>(
        &self,
        expected: &str,
        read: impl Fn(&OptionValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let invalid = |value| {
            Error::invalid(format!("Invalid value {value} for {}: expected {expected}.", self.name))
        };
        self.value.map(|value| read(value).ok_or_else(|| invalid(value))).transpose()
    }

    fn flag_or(&self, default: bool) -> Result<bool> {
        Ok(self.read("TRUE or FALSE", OptionValue::as_boolean)?.unwrap_or(default))
    }

    fn days(&self) -> Result<Option<u32>> {
        self.read("0 to 90", |value| {
            u32::try_from(value.as_number()?).ok().filter(|days| *days <= MAX_RETENTION_DAYS)
        })
    }

    fn refusal(&self, scope: &str) -> Error {
        Error::unsupported(format_args!("the {scope} parameter {}", self.name))
    }
}

impl Settings {
    pub fn changed(self, change: &ParameterChange) -> Result<Self> {
        let (mut new, default) = (self, Settings::default());
        for parameter in Parameter::all(change) {
            match parameter.name {
                "AUTOCOMMIT" => new.autocommit = parameter.flag_or(default.autocommit)?,
                "TRANSACTION_ABORT_ON_ERROR" => {
                    new.abort_on_error = parameter.flag_or(default.abort_on_error)?;
                }
                "ERROR_ON_NONDETERMINISTIC_MERGE" => {
                    new.error_on_nondeterministic_merge =
                        parameter.flag_or(default.error_on_nondeterministic_merge)?;
                }
                "ERROR_ON_NONDETERMINISTIC_UPDATE" => {
                    new.error_on_nondeterministic_update =
                        parameter.flag_or(default.error_on_nondeterministic_update)?;
                }
                "LOCK_TIMEOUT" => {
                    let seconds =
                        parameter.read("seconds", |v| u32::try_from(v.as_number()?).ok())?;
                    new.lock_timeout =
                        seconds.map_or(default.lock_timeout, |n| Duration::from_secs(n.into()));
                }
                "TIMEZONE" => {
                    let is_utc = |zone: &str| {
                        ["UTC", "Etc/UTC"].iter().any(|utc| zone.eq_ignore_ascii_case(utc))
                    };
                    if parameter.value.is_some_and(|zone| !zone.as_text().is_some_and(is_utc)) {
                        return Err(Error::unsupported("a TIMEZONE other than UTC"));
                    }
                }
                _ => return Err(parameter.refusal("session")),
            }
        }
        Ok(new)
    }
}

impl Context {
    pub(super) async fn alter_session(&mut self, change: &ParameterChange) -> Result<Output> {
        let new = self.settings.changed(change)?;
        if Parameter::all(change).iter().any(|parameter| parameter.name == "AUTOCOMMIT") {
            self.commit_transaction().await?;
        }
        self.settings = new;
        Output::done()
    }

    pub(super) async fn alter_account(&mut self, change: &ParameterChange) -> Result<Output> {
        let mut edit = self.database.edit().await;
        let account = &mut edit.catalog.account;
        for parameter in Parameter::all(change) {
            match parameter.name {
                "MINIMUM_SCHEDULE_INTERVAL" => {
                    let interval = parameter.read("'100 milliseconds' or longer", |value| {
                        let interval = parse_duration(value.as_text()?).ok()?;
                        (interval >= LOWEST_MINIMUM_INTERVAL).then_some(interval.as_millis() as u64)
                    });
                    account.minimum_interval_millis = interval?;
                }
                "DATA_RETENTION_TIME_IN_DAYS" => account.retention_days = parameter.days()?,
                "MAX_DATA_EXTENSION_TIME_IN_DAYS" => {
                    account.max_extension_days = parameter.days()?
                }
                name if options::INHERITED.contains(&name) => {
                    let value = parameter.value.map(|value| options::checked(name, value, account));
                    let defaults = Arc::make_mut(&mut account.task_defaults);
                    match value.transpose()? {
                        Some(value) => defaults.insert(name.into(), value),
                        None => defaults.remove(name),
                    };
                }
                _ => return Err(parameter.refusal("account")),
            }
        }
        self.commit(edit).await?;
        Output::done()
    }
}

pub fn minimum_lag(account: &Account) -> Duration {
    account.minimum_interval_millis.map_or(DEFAULT_MINIMUM_INTERVAL, Duration::from_millis)
}
