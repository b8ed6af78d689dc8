//! The names of the built-in functions, and the errors for a name that is none of them.

use snowmelt_types::{Error, ErrorKind, nearest};

/// The functions that need a session or the catalog, and so cannot be in a dynamic table. A session looks for
/// no function of its own that is not here.
#[rustfmt::skip]
const OF_SESSION: &[&str] = &[
    "CURRENT_ACCOUNT", "CURRENT_ACCOUNT_NAME", "CURRENT_ORGANIZATION_NAME", "CURRENT_REGION",
    "CURRENT_ROLE", "CURRENT_ROLE_TYPE", "CURRENT_SECONDARY_ROLES", "CURRENT_SESSION",
    "CURRENT_USER", "CURRENT_VERSION", "CURRENT_WAREHOUSE", "GETVARIABLE", "GET_DDL",
    "LAST_QUERY_ID", "SYSTEM$BACKUP", "SYSTEM$CANCEL_ALL_QUERIES",
    "SYSTEM$GET_PREDECESSOR_RETURN_VALUE", "SYSTEM$GET_TASK_GRAPH_CONFIG", "SYSTEM$PIPE_STATUS",
    "SYSTEM$SET_RETURN_VALUE", "SYSTEM$STREAM_GET_TABLE_TIMESTAMP", "SYSTEM$STREAM_HAS_DATA",
    "SYSTEM$TASK_DEPENDENTS_ENABLE",
    "SYSTEM$GET_TAG", "SYSTEM$SEND_EMAIL", "SYSTEM$SEND_SNOWFLAKE_NOTIFICATION", "SYSTEM$LOG",
    "SYSTEM$LOG_TRACE", "SYSTEM$LOG_DEBUG", "SYSTEM$LOG_INFO", "SYSTEM$LOG_WARN",
    "SYSTEM$LOG_ERROR", "SYSTEM$LOG_FATAL", "SNOWFLAKE.ALERT.SCHEDULED_TIME",
    "SNOWFLAKE.ALERT.LAST_SUCCESSFUL_SCHEDULED_TIME", "SNOWFLAKE.ALERT.GET_CONDITION_QUERY_UUID",
    "SYSTEM$TASK_RUNTIME_INFO", "INVOKER_ROLE", "IS_DATABASE_ROLE_IN_SESSION", "IS_ROLE_IN_SESSION",
    "SYSTEM$USER_TASK_CANCEL_ONGOING_EXECUTIONS", "SYSTEM$AUTO_REFRESH_STATUS", "SYSTEM$GET_ICEBERG_TABLE_INFORMATION",
];

/// Those that the binder itself gives a meaning.
#[rustfmt::skip]
const OF_BINDER: &[&str] = &[
    "CONDITIONAL_CHANGE_EVENT", "CONDITIONAL_TRUE_EVENT", "CUME_DIST", "DENSE_RANK", "FILTER", "FIRST_VALUE",
    "GROUPING", "GROUPING_ID", "LAG", "LAST_VALUE", "LEAD", "NTH_VALUE", "NTILE", "PERCENT_RANK", "RANK",
    "RATIO_TO_REPORT", "REDUCE", "ROW_NUMBER", "SEQ1", "SEQ2", "SEQ4", "SEQ8", "TRANSFORM",
];

#[rustfmt::skip]
const OF_TABLES: &[&str] = &[
    "ACCESS_DENIALS", "ALERT_HISTORY", "COMPLETE_TASK_GRAPHS", "COPY_HISTORY", "CURRENT_TASK_GRAPHS",
    "DYNAMIC_TABLES", "DYNAMIC_TABLE_GRAPH_HISTORY", "DYNAMIC_TABLE_OPERATOR_STATS",
    "DYNAMIC_TABLE_REFRESH_HISTORY", "FLATTEN", "GENERATOR", "INFER_SCHEMA", "NOTIFICATION_HISTORY",
    "PIPELINE_GRAPH", "POLICY_REFERENCES", "QUERY_HISTORY", "QUERY_HISTORY_BY_SESSION", "RESULT_SCAN",
    "SPLIT_TO_TABLE", "STRTOK_SPLIT_TO_TABLE", "TAG_REFERENCES", "TASK_DEPENDENTS", "TASK_HISTORY", "VALIDATE",
];

pub fn is_session_function(name: &str) -> bool {
    OF_SESSION.contains(&name)
}

pub(super) fn is_built_in(name: &str) -> bool {
    snowmelt_functions::is_scalar(name) || is_session_function(name) || OF_BINDER.contains(&name)
}

fn of_values() -> impl Iterator<Item = &'static str> {
    snowmelt_functions::function_names().chain(OF_SESSION.iter().chain(OF_BINDER).copied())
}

pub fn function_names() -> impl Iterator<Item = &'static str> {
    of_values().chain(OF_TABLES.iter().copied())
}

fn not_found(what: &str, name: &str, meant: Option<&str>) -> Error {
    let error = Error::new(ErrorKind::NotFound, format!("Unknown {what} {name}."));
    let hint = meant.map(|meant| format!("Did you mean {meant}?"));
    hint.into_iter().fold(error.with_code("002140", "42601"), Error::with_hint)
}

/// `users` are the functions that users have written. Snowflake has far more system functions than we can list.
pub(super) fn unknown_function(name: &str, users: &[String]) -> Error {
    let known = of_values().map(|name| name as &str).chain(users.iter().map(String::as_str));
    match nearest(name, known) {
        None if name.starts_with("SYSTEM$") || name.starts_with("SNOWFLAKE.") => {
            Error::unsupported(format_args!("the function {name}"))
        }
        meant => not_found("function", name, meant),
    }
}

/// The error for a name that is nearly that of a table function.
pub fn misspelt_table_function(name: &str) -> Option<Error> {
    let meant = nearest(name, OF_TABLES).filter(|_| !OF_TABLES.contains(&name))?;
    Some(not_found("table function", name, Some(meant)))
}
