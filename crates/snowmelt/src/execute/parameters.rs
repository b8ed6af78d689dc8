//! The session parameters that there are, and SHOW PARAMETERS.

use snowmelt_sql::statement::{ShowFilter, ShowScope};
use snowmelt_types::Result;

use super::Context;
use super::ddl_text::lag_text;
use super::settings::minimum_lag;
use super::show::filtered_by;
use crate::output::{Listing, Output};
use crate::tasks::options::{FAILURES, RETRIES, TIMEOUT, TRIGGER_INTERVAL};

const TASK_DEFAULTS: [(&str, &str); 4] =
    [(FAILURES, "10"), (RETRIES, "0"), (TIMEOUT, "3600000"), (TRIGGER_INTERVAL, "30")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Honoured,
    /// It cannot change a result, and is only shown back.
    Inert,
    /// Only its default is accepted, and these other spellings of it.
    Fixed(&'static [&'static str]),
}

use Effect::{Fixed, Honoured, Inert};

/// Each with its default, which also tells its type.
#[rustfmt::skip]
pub const PARAMETERS: &[(&str, &str, Effect)] = &[
    ("ABORT_DETACHED_QUERY", "false", Inert),
    ("AUTOCOMMIT", "true", Honoured),
    ("BINARY_INPUT_FORMAT", "HEX", Fixed(&[])),
    ("BINARY_OUTPUT_FORMAT", "HEX", Fixed(&[])),
    ("CLIENT_MEMORY_LIMIT", "1536", Inert),
    ("CLIENT_METADATA_REQUEST_USE_CONNECTION_CTX", "false", Inert),
    ("CLIENT_PREFETCH_THREADS", "4", Inert),
    ("CLIENT_RESULT_CHUNK_SIZE", "160", Inert),
    ("CLIENT_SESSION_KEEP_ALIVE", "false", Inert),
    ("CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY", "3600", Inert),
    ("CLIENT_TELEMETRY_ENABLED", "false", Inert),
    ("DATE_INPUT_FORMAT", "AUTO", Fixed(&[])),
    ("DATE_OUTPUT_FORMAT", "YYYY-MM-DD", Fixed(&[])),
    ("DEFAULT_NULL_ORDERING", "LAST", Honoured),
    ("ERROR_ON_NONDETERMINISTIC_MERGE", "true", Honoured),
    ("ERROR_ON_NONDETERMINISTIC_UPDATE", "false", Honoured),
    ("JSON_INDENT", "2", Fixed(&[])),
    ("LOCK_TIMEOUT", "43200", Honoured),
    ("LOG_LEVEL", "OFF", Inert),
    ("METRIC_LEVEL", "NONE", Inert),
    ("MULTI_STATEMENT_COUNT", "1", Honoured),
    ("NOORDER_SEQUENCE_AS_DEFAULT", "true", Inert),
    ("PYTHON_CONNECTOR_QUERY_RESULT_FORMAT", "ARROW", Honoured),
    ("QUERY_TAG", "", Inert),
    ("QUOTED_IDENTIFIERS_IGNORE_CASE", "false", Fixed(&[])),
    ("ROWS_PER_RESULTSET", "0", Fixed(&[])),
    ("STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", "0", Inert),
    ("STATEMENT_TIMEOUT_IN_SECONDS", "0", Honoured),
    ("STRICT_JSON_OUTPUT", "false", Fixed(&[])),
    ("TIMESTAMP_DAY_IS_ALWAYS_24H", "false", Inert),
    ("TIMESTAMP_INPUT_FORMAT", "AUTO", Fixed(&[])),
    ("TIMESTAMP_NTZ_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3", Fixed(&[])),
    ("TIMESTAMP_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM", Fixed(&[])),
    ("TIMESTAMP_TYPE_MAPPING", "TIMESTAMP_NTZ", Fixed(&[])),
    ("TIMEZONE", "UTC", Fixed(&["Etc/UTC", "GMT", "Etc/GMT"])),
    ("TIME_INPUT_FORMAT", "AUTO", Fixed(&[])),
    ("TIME_OUTPUT_FORMAT", "HH24:MI:SS", Fixed(&[])),
    ("TRACE_LEVEL", "OFF", Inert),
    ("TRANSACTION_ABORT_ON_ERROR", "false", Honoured),
    ("TRANSACTION_DEFAULT_ISOLATION_LEVEL", "READ COMMITTED", Fixed(&[])),
    ("TWO_DIGIT_CENTURY_START", "1970", Fixed(&[])),
    ("USE_CACHED_RESULT", "true", Inert),
    ("WEEK_OF_YEAR_POLICY", "0", Fixed(&[])),
    ("WEEK_START", "0", Fixed(&[])),
];

pub fn type_of(default: &str) -> &'static str {
    match (default.parse::<bool>(), default.parse::<u64>()) {
        (Ok(_), _) => "BOOLEAN",
        (_, Ok(_)) => "NUMBER",
        _ => "STRING",
    }
}

struct Row {
    name: &'static str,
    default: &'static str,
    /// What it was set to, and at which level.
    set: Option<(String, &'static str)>,
    description: &'static str,
}

impl Context {
    pub fn parameter(&self, name: &str) -> Option<String> {
        let (_, default, effect) = PARAMETERS.iter().find(|(known, ..)| *known == name)?;
        let of_account = || {
            let inherits = *effect != Honoured;
            inherits.then(|| {
                self.database.state().catalog.account.session_defaults.get(name).cloned()
            })?
        };
        self.settings.written.get(name).cloned().or_else(of_account).or(Some((*default).into()))
    }

    /// The session's, the account's or a task's.
    pub(super) fn show_parameters(&self, filter: &ShowFilter) -> Result<Output> {
        let catalog = self.database.state().catalog;
        let (account, is_session) = (&catalog.account, filter.scope.is_none());
        let mut rows = Vec::from_iter(PARAMETERS.iter().map(|&(name, default, effect)| {
            let own = self.settings.written.get(name).filter(|_| is_session);
            let inherited = account.session_defaults.get(name).map(|it| (it.clone(), "ACCOUNT"));
            let description = match effect {
                Honoured => "Honoured.",
                Inert => "Recorded. It has no effect.",
                Fixed(_) => "No other value is supported.",
            };
            Row {
                name,
                default,
                set: own.map(|it| (it.clone(), "SESSION")).or(inherited),
                description,
            }
        }));
        if !is_session {
            let (days, task) =
                (|days: Option<u32>| days.map(|it| it.to_string()), &account.task_defaults);
            let interval = account.minimum_interval_millis.map(|_| lag_text(minimum_lag(account)));
            let of_tasks =
                TASK_DEFAULTS.map(|(name, default)| (name, default, task.get(name).cloned()));
            let others = [
                ("DATA_RETENTION_TIME_IN_DAYS", "1", days(account.retention_days)),
                ("MAX_DATA_EXTENSION_TIME_IN_DAYS", "14", days(account.max_extension_days)),
                ("MINIMUM_SCHEDULE_INTERVAL", "1 minute", interval),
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
            let task = &catalog.task(&self.namespace.qualify(name)?)?.definition;
            for row in &mut rows {
                row.set =
                    task.option(row.name).map(|value| (value.into(), "TASK")).or(row.set.take());
            }
        }
        Listing::of(&filtered_by(rows, filter, |row| row.name)?)
            .text("key", |row| row.name.to_owned())
            .text("value", |row| {
                row.set.as_ref().map_or(row.default, |(value, _)| value).to_owned()
            })
            .text("default", |row| row.default.to_owned())
            .text("level", |row| row.set.as_ref().map_or("", |(_, level)| level).to_owned())
            .text("description", |row| row.description.to_owned())
            .text("type", |row| type_of(row.default).to_owned())
            .finish()
    }
}
