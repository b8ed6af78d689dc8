//! ALTER SESSION, ALTER ACCOUNT and SHOW PARAMETERS.

use std::sync::Arc;
use std::time::Duration;

use snowmelt_catalog::task_options::{
    self, FAILURES, INHERITED_OPTIONS, RETRIES, TIMEOUT, TRIGGER_INTERVAL,
};
use snowmelt_catalog::{AccessControl, Account};
use snowmelt_database::output::{Listing, Output};
use snowmelt_functions::TimeSettings;
use snowmelt_refresh::binding::definition;
use snowmelt_sql::parse_duration;
use snowmelt_sql::statement::{ObjectKind, ParameterChange, Privilege, ShowFilter, ShowScope};
use snowmelt_types::{Error, OptionValue, Result};

use crate::objects::listing::filtered_by;
use crate::objects::{access, dynamic_table};
use crate::session::context::StatementContext;
use crate::session::parameters::{PARAMETERS, Support, type_of};
use crate::session::settings::Parameter;

const TASK_DEFAULTS: [(&str, &str); 4] =
    [(FAILURES, "10"), (RETRIES, "0"), (TIMEOUT, "3600000"), (TRIGGER_INTERVAL, "30")];

struct Row {
    name: &'static str,
    default: &'static str,
    /// What it was set to, and at which level.
    set: Option<(String, &'static str)>,
    description: &'static str,
}

/// The session's, the account's, a task's or a dynamic table's.
pub fn show_parameters(cx: &StatementContext, filter: &ShowFilter) -> Result<Output> {
    let catalog = cx.database.state().catalog;
    let account = &catalog.account;
    let is_session = filter.scope.is_none();
    let mut rows = Vec::from_iter(PARAMETERS.iter().map(|&(name, default, effect)| {
        let set = cx
            .set_parameters(&catalog)
            .filter(|it| it.0 == name && (is_session || it.2 == "ACCOUNT"))
            .last();
        let description = match effect {
            Support::Honoured | Support::Inherited => "Honoured.",
            Support::Inert => "Recorded. It has no effect.",
            Support::Fixed => "No other value is supported.",
        };
        Row { name, default, set: set.map(|(_, value, level)| (value.into(), level)), description }
    }));
    if !is_session {
        let days = |days: Option<u32>| days.map(|it| it.to_string());
        let task = &account.task_defaults;
        let interval =
            account.minimum_interval_millis.map(|_| dynamic_table::lag_text(minimum_lag(account)));
        let of_tasks =
            TASK_DEFAULTS.map(|(name, default)| (name, default, task.get(name).cloned()));
        let others = [
            ("DATA_RETENTION_TIME_IN_DAYS", "1", days(account.retention_days)),
            ("MAX_DATA_EXTENSION_TIME_IN_DAYS", "14", days(account.max_extension_days)),
            ("MINIMUM_SCHEDULE_INTERVAL", "1 minute", interval),
            (
                "ACCESS_CONTROL",
                "OFF",
                (account.access_control != AccessControl::Off)
                    .then(|| format!("{:?}", account.access_control).to_uppercase()),
            ),
            ("STRICT_MODE", "false", account.is_strict.then(|| "true".into())),
        ];
        rows.extend(others.into_iter().chain(of_tasks).map(|(name, default, value)| Row {
            name,
            default,
            set: value.map(|it| (it, "ACCOUNT")),
            description: "Honoured.",
        }));
        rows.sort_by_key(|row| row.name);
    }
    if let Some(ShowScope::Task(name)) = &filter.scope {
        let task = &cx.resolve_task(&catalog, name, Privilege::Monitor)?.definition;
        for row in &mut rows {
            row.set = task.option(row.name).map(|value| (value.into(), "TASK")).or(row.set.take());
        }
    }
    if let Some(ShowScope::Table(name)) = &filter.scope {
        let table = definition(cx.resolve(
            &catalog,
            ObjectKind::DynamicTable,
            name,
            Privilege::Monitor,
        )?)?;
        rows.retain(|row| TimeSettings::default_of(row.name).is_some());
        for row in &mut rows {
            row.set = table
                .settings
                .changed()
                .get(row.name)
                .map(|value| (value.clone(), "DYNAMIC_TABLE"));
        }
    }
    Listing::of(&filtered_by(rows, filter, |row| row.name)?)
        .text("key", |row| row.name.to_owned())
        .text("value", |row| row.set.as_ref().map_or(row.default, |(value, _)| value).to_owned())
        .text("default", |row| row.default.to_owned())
        .text("level", |row| row.set.as_ref().map_or("", |(_, level)| level).to_owned())
        .text("description", |row| row.description.to_owned())
        .text("type", |row| type_of(row.default).to_owned())
        .finish()
}

const DEFAULT_MINIMUM_INTERVAL: Duration = Duration::from_secs(60);
const LOWEST_MINIMUM_INTERVAL: Duration = Duration::from_millis(100);

pub async fn alter_session(cx: &mut StatementContext, change: &ParameterChange) -> Result<Output> {
    let new = cx.session.settings.changed(change)?;
    if Parameter::all(change).iter().any(|parameter| parameter.name == "AUTOCOMMIT") {
        cx.commit_transaction().await?;
    }
    cx.session.settings = new;
    Output::done()
}

pub async fn alter_account(cx: &mut StatementContext, change: &ParameterChange) -> Result<Output> {
    let mut edit = cx.database.edit().await;
    let (mut mode, mut is_forced) = (None, None);
    let account = &mut edit.catalog.account;
    for parameter in Parameter::all(change) {
        match parameter.name {
            "ACCESS_CONTROL" => {
                let named = |value: &OptionValue| {
                    serde_json::from_value(value.as_text()?.to_uppercase().into()).ok()
                };
                mode = Some(parameter.read("OFF, REPORT or ENFORCE", named)?.unwrap_or_default());
            }
            "FORCE" => is_forced = Some(parameter.flag_or(false)?),
            "MINIMUM_SCHEDULE_INTERVAL" => {
                let interval = parameter.read("'100 milliseconds' or longer", |value| {
                    let interval = parse_duration(value.as_text()?).ok()?;
                    (interval >= LOWEST_MINIMUM_INTERVAL).then_some(interval.as_millis() as u64)
                });
                account.minimum_interval_millis = interval?;
            }
            "STRICT_MODE" => account.is_strict = parameter.flag_or(false)?,
            "RESOURCE_MONITOR" | "EXTERNAL_VOLUME" | "CATALOG" => parameter.record(
                parameter.read("a name", |it| it.as_text().map(String::from))?,
                Arc::make_mut(&mut account.session_defaults),
            ),
            "DATA_RETENTION_TIME_IN_DAYS" => account.retention_days = parameter.days()?,
            "MAX_DATA_EXTENSION_TIME_IN_DAYS" => account.max_extension_days = parameter.days()?,
            name if INHERITED_OPTIONS.contains(&name) => {
                let value =
                    parameter.value.map(|value| task_options::checked(name, value, account));
                let defaults = Arc::make_mut(&mut account.task_defaults);
                match value.transpose()? {
                    Some(value) => defaults.insert(name.into(), value),
                    None => defaults.remove(name),
                };
            }
            _ => parameter.record(
                parameter.inheritable("account")?,
                Arc::make_mut(&mut account.session_defaults),
            ),
        }
    }
    let remarks = match mode {
        Some(mode) => access::switch(&mut edit, mode, is_forced == Some(true))?,
        None if is_forced.is_some() => {
            return Err(Error::invalid("FORCE goes with ACCESS_CONTROL."));
        }
        None => Vec::new(),
    };
    cx.commit(edit).await?;
    if remarks.is_empty() {
        Output::done()
    } else {
        Listing::of(&remarks).text("status", String::clone).finish()
    }
}

pub fn minimum_lag(account: &Account) -> Duration {
    account.minimum_interval_millis.map_or(DEFAULT_MINIMUM_INTERVAL, Duration::from_millis)
}
