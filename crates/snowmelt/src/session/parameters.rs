//! The session parameters that there are.

use Support::{Fixed, Honoured, Inert, Inherited};

use super::context::StatementContext;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// It cannot change a result, and is only shown back.
    Inert,
    /// Honoured, and a session takes it from its user or the account.
    Inherited,
    /// Only its default is accepted.
    Fixed,
}

/// Each with its default, which also tells its type.
#[rustfmt::skip]
pub const PARAMETERS: &[(&str, &str, Support)] = &[
    ("ABORT_DETACHED_QUERY", "false", Inert),
    ("AUTOCOMMIT", "true", Honoured),
    ("BINARY_INPUT_FORMAT", "HEX", Fixed),
    ("BINARY_OUTPUT_FORMAT", "HEX", Fixed),
    ("CLIENT_MEMORY_LIMIT", "1536", Inert),
    ("CLIENT_METADATA_REQUEST_USE_CONNECTION_CTX", "false", Inert),
    ("CLIENT_PREFETCH_THREADS", "4", Inert),
    ("CLIENT_RESULT_CHUNK_SIZE", "160", Inert),
    ("CLIENT_SESSION_KEEP_ALIVE", "false", Inert),
    ("CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY", "3600", Inert),
    ("CLIENT_TELEMETRY_ENABLED", "false", Inert),
    ("DATE_INPUT_FORMAT", "AUTO", Inherited),
    ("DATE_OUTPUT_FORMAT", "YYYY-MM-DD", Inherited),
    ("DEFAULT_NULL_ORDERING", "LAST", Honoured),
    ("ERROR_ON_NONDETERMINISTIC_MERGE", "true", Honoured),
    ("ERROR_ON_NONDETERMINISTIC_UPDATE", "false", Honoured),
    ("GO_QUERY_RESULT_FORMAT", "ARROW", Honoured),
    ("JDBC_QUERY_RESULT_FORMAT", "ARROW", Honoured),
    ("JSON_INDENT", "2", Fixed),
    ("JS_TREAT_INTEGER_AS_BIGINT", "false", Honoured),
    ("LOCK_TIMEOUT", "43200", Honoured),
    ("LOG_LEVEL", "OFF", Inert),
    ("METRIC_LEVEL", "NONE", Inert),
    ("MULTI_STATEMENT_COUNT", "1", Honoured),
    ("NOORDER_SEQUENCE_AS_DEFAULT", "true", Inert),
    ("PYTHON_CONNECTOR_QUERY_RESULT_FORMAT", "ARROW", Honoured),
    ("QUERY_TAG", "", Inert),
    ("QUOTED_IDENTIFIERS_IGNORE_CASE", "false", Fixed),
    ("ROWS_PER_RESULTSET", "0", Honoured),
    ("STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", "0", Inert),
    ("STATEMENT_TIMEOUT_IN_SECONDS", "0", Honoured),
    ("STRICT_JSON_OUTPUT", "false", Fixed),
    ("TIMESTAMP_DAY_IS_ALWAYS_24H", "false", Inert),
    ("TIMESTAMP_INPUT_FORMAT", "AUTO", Inherited),
    ("TIMESTAMP_LTZ_OUTPUT_FORMAT", "", Inherited),
    ("TIMESTAMP_NTZ_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3", Inherited),
    ("TIMESTAMP_OUTPUT_FORMAT", "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM", Inherited),
    ("TIMESTAMP_TYPE_MAPPING", "TIMESTAMP_NTZ", Fixed),
    ("TIMESTAMP_TZ_OUTPUT_FORMAT", "", Inherited),
    ("TIMEZONE", "UTC", Inherited),
    ("TIME_INPUT_FORMAT", "AUTO", Inherited),
    ("TIME_OUTPUT_FORMAT", "HH24:MI:SS", Inherited),
    ("TRACE_LEVEL", "OFF", Inert),
    ("TRANSACTION_ABORT_ON_ERROR", "false", Honoured),
    ("TRANSACTION_DEFAULT_ISOLATION_LEVEL", "READ COMMITTED", Fixed),
    ("TWO_DIGIT_CENTURY_START", "1970", Fixed),
    ("USE_CACHED_RESULT", "true", Inert),
    ("WEEK_OF_YEAR_POLICY", "0", Inherited),
    ("WEEK_START", "0", Inherited),
];

pub fn type_of(default: &str) -> &'static str {
    match (default.parse::<bool>(), default.parse::<u64>()) {
        (Ok(_), _) => "BOOLEAN",
        (_, Ok(_)) => "NUMBER",
        _ => "STRING",
    }
}

pub fn parameter_value(cx: &StatementContext, name: &str) -> Option<String> {
    let (_, default, _) = PARAMETERS.iter().find(|(known, ..)| *known == name)?;
    let catalog = cx.database.state().catalog;
    let set = cx.set_parameters(&catalog).filter(|(set, ..)| *set == name).last();
    Some(set.map_or(*default, |(_, value, _)| value).into())
}
