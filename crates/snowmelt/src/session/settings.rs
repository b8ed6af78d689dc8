//! Checks a session parameter's value. It is honoured, or recorded if it cannot change a result, or
//! else refused.

use std::collections::BTreeMap;
use std::time::Duration;

use snowmelt_functions::TimeSettings;
use snowmelt_sql::statement::ParameterChange;
use snowmelt_types::{Error, OptionValue, Result};

use super::parameters::{PARAMETERS, Support, type_of};

const MAX_RETENTION_DAYS: u32 = 90;

#[derive(Clone)]
pub struct Settings {
    pub autocommit: bool,
    pub abort_on_error: bool,
    pub lock_timeout: Duration,
    pub error_on_nondeterministic_merge: bool,
    pub error_on_nondeterministic_update: bool,
    pub nulls_are_least: bool,
    pub statement_timeout: Option<Duration>,
    /// The most rows that a query answers with, or 0 for all.
    pub row_limit: usize,
    /// Each parameter that is set, as SHOW gives it.
    pub written: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            autocommit: true,
            abort_on_error: false,
            lock_timeout: Duration::from_secs(43_200),
            error_on_nondeterministic_merge: true,
            error_on_nondeterministic_update: false,
            nulls_are_least: false,
            statement_timeout: None,
            row_limit: 0,
            written: BTreeMap::new(),
        }
    }
}

/// A parameter, and its value unless it is being unset.
pub struct Parameter<'a> {
    pub name: &'a str,
    pub value: Option<&'a OptionValue>,
}

impl Parameter<'_> {
    pub fn all(change: &ParameterChange) -> Vec<Parameter<'_>> {
        match change {
            ParameterChange::Set(values) => {
                values.iter().map(|(name, value)| Parameter { name, value: Some(value) }).collect()
            }
            ParameterChange::Unset(names) => {
                names.iter().map(|name| Parameter { name, value: None }).collect()
            }
        }
    }

    pub fn read<T>(
        &self,
        expected: &str,
        read: impl Fn(&OptionValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let invalid = |value| {
            Error::invalid(format!("Invalid value {value} for {}: expected {expected}.", self.name))
        };
        self.value.map(|value| read(value).ok_or_else(|| invalid(value))).transpose()
    }

    pub fn flag_or(&self, default: bool) -> Result<bool> {
        Ok(self.read("TRUE or FALSE", OptionValue::as_boolean)?.unwrap_or(default))
    }

    pub fn days(&self) -> Result<Option<u32>> {
        self.read("0 to 90", |value| {
            u32::try_from(value.as_number()?).ok().filter(|days| *days <= MAX_RETENTION_DAYS)
        })
    }

    fn seconds(&self) -> Result<Option<Duration>> {
        let seconds = self.read("seconds", |value| u32::try_from(value.as_number()?).ok())?;
        Ok(seconds.map(|seconds| Duration::from_secs(seconds.into())))
    }

    /// Checks a session parameter, and gives its effect and its value as text.
    pub fn checked(&self, scope: &str) -> Result<(Support, Option<String>)> {
        let known = PARAMETERS.iter().find(|(name, ..)| *name == self.name);
        let &(name, default, effect) = known.ok_or_else(|| self.refusal(scope))?;
        let text = match type_of(default) {
            "BOOLEAN" => self.read("TRUE or FALSE", |it| Some(it.as_boolean()?.to_string())),
            "NUMBER" => self.read("a number", |it| Some(it.as_number()?.to_string())),
            _ => self.read("a string", |it| it.as_text().map(String::from)),
        }?;
        match (effect, &text) {
            (Support::Fixed, Some(text)) if !default.eq_ignore_ascii_case(text) => {
                return Err(Error::unsupported(format_args!(
                    "the {scope} parameter {name} with a value other than {default}"
                )));
            }
            (Support::Inherited, Some(text)) => drop(TimeSettings::of([(name, text.as_str())])?),
            _ => {}
        }
        Ok((effect, text))
    }

    /// The same for the account or a user, which cannot set those that only a session honours.
    pub fn inheritable(&self, scope: &str) -> Result<Option<String>> {
        match self.checked(scope)? {
            (Support::Honoured, _) => Err(self.refusal(scope).with_hint("Use ALTER SESSION.")),
            (_, text) => Ok(text),
        }
    }

    pub fn record(&self, text: Option<String>, into: &mut BTreeMap<String, String>) {
        match text {
            Some(text) => into.insert(self.name.into(), text),
            None => into.remove(self.name),
        };
    }

    fn refusal(&self, scope: &str) -> Error {
        Error::unsupported(format_args!("the {scope} parameter {}", self.name))
    }
}

impl Settings {
    pub fn changed(&self, change: &ParameterChange) -> Result<Self> {
        let mut new = self.clone();
        let default = Settings::default();
        for parameter in Parameter::all(change) {
            parameter.record(parameter.checked("session")?.1, &mut new.written);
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
                    new.lock_timeout = parameter.seconds()?.unwrap_or(default.lock_timeout)
                }
                "STATEMENT_TIMEOUT_IN_SECONDS" => {
                    new.statement_timeout = parameter.seconds()?.filter(|it| !it.is_zero())
                }
                "ROWS_PER_RESULTSET" => {
                    new.row_limit = parameter
                        .read("0 or more", |it| it.as_number()?.try_into().ok())?
                        .unwrap_or(0)
                }
                "DEFAULT_NULL_ORDERING" => {
                    let is_first = parameter.read("'FIRST' or 'LAST'", |value| {
                        let order = value.as_text()?.to_ascii_uppercase();
                        ["FIRST", "LAST"].contains(&&*order).then_some(order == "FIRST")
                    });
                    new.nulls_are_least = is_first?.unwrap_or(default.nulls_are_least);
                }
                _ => {}
            }
        }
        let is_set = |name| new.written.get(name).map(String::as_str);
        let zone = TimeSettings::of(is_set("TIMEZONE").map(|zone| ("TIMEZONE", zone)))?;
        if is_set("TIMESTAMP_DAY_IS_ALWAYS_24H") == Some("true") && !zone.is_utc() {
            return Err(Error::unsupported(
                "TIMESTAMP_DAY_IS_ALWAYS_24H = TRUE with a TIMEZONE other than UTC",
            ));
        }
        Ok(new)
    }
}

pub fn check_user_parameter(name: &str, value: Option<&OptionValue>) -> Result<()> {
    Parameter { name, value }.inheritable("user").map(drop)
}
