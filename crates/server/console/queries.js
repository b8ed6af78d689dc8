// All of the console's own SQL. Names are bound, as the server has quoted them.

import { query } from "./api.js";

const HISTORY_START = "GREATEST(TO_TIMESTAMP_LTZ(?, 3), DATEADD(day, -7, CURRENT_TIMESTAMP()))";

export const now = async () => (await query("SELECT CURRENT_TIMESTAMP() AS now"))[0].now;

export const objects = () => query("SELECT * FROM TABLE(INFORMATION_SCHEMA.PIPELINE_GRAPH())");

// The start keeps the server from reading a week of history for figures that are not shown.
export const dynamicTables = () =>
  query(`SELECT qualified_name, target_lag_sec, target_lag_type, scheduling_state, latest_data_timestamp, state_bytes,
                last_completed_refresh_state, last_completed_refresh_state_message, executing_refresh_query_id,
                CURRENT_TIMESTAMP() AS now
         FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES(
             REFRESH_DATA_TIMESTAMP_START => DATEADD(second, -10, CURRENT_TIMESTAMP()), RESULT_LIMIT => 10000))`);

export const sources = () => query("SHOW SOURCES IN ACCOUNT");

export const streams = () => query("SHOW STREAMS IN ACCOUNT");

export const tasks = () => query("SHOW TASKS IN ACCOUNT");

export const alerts = () => query("SHOW ALERTS IN ACCOUNT");

export const icebergTables = () => query("SHOW ICEBERG TABLES IN ACCOUNT");

// The console's own statements, which end at once, are left out.
export const runningStatements = () =>
  query(`SELECT session_id, user_name, query_text, start_time, CURRENT_TIMESTAMP() AS now
         FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY(END_TIME_RANGE_START => '9999-01-01', RESULT_LIMIT => 10000))
         WHERE start_time < DATEADD(second, -1, CURRENT_TIMESTAMP()) ORDER BY start_time`);

export const cancelSession = async (session) => (await query("SELECT SYSTEM$CANCEL_ALL_QUERIES(?) AS outcome", session))[0].outcome;

export const newestAlertRuns = (since) =>
  query(
    `SELECT database_name, schema_name, name, state, sql_error_message AS error_message, scheduled_time,
            IFF(state IN ('SCHEDULED', 'EXECUTING'), state, 'ENDED') AS phase
     FROM TABLE(INFORMATION_SCHEMA.ALERT_HISTORY(SCHEDULED_TIME_RANGE_START => ${HISTORY_START}, CURRENT_NAMES => TRUE, RESULT_LIMIT => 10000))
     QUALIFY ROW_NUMBER() OVER (PARTITION BY database_name, schema_name, name, phase ORDER BY scheduled_time DESC) = 1`,
    Math.floor(since),
  );

// For each task, its newest run in each phase.
export const newestRuns = (since) =>
  query(
    `SELECT database_name, schema_name, name, state, error_message, scheduled_time,
            IFF(state IN ('SCHEDULED', 'EXECUTING'), state, 'ENDED') AS phase
     FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(SCHEDULED_TIME_RANGE_START => ${HISTORY_START}, CURRENT_NAMES => TRUE, RESULT_LIMIT => 10000))
     WHERE state <> 'SKIPPED'
     QUALIFY ROW_NUMBER() OVER (PARTITION BY database_name, schema_name, name, phase
                                ORDER BY scheduled_time DESC, attempt_number DESC) = 1`,
    Math.floor(since),
  );

// These three give the same columns, newest first: of one object, or of all.
export const refreshes = ({ object, since, errorsOnly = false, limit }) =>
  query(
    `SELECT database_name, schema_name, name, state, state_message AS message, refresh_trigger AS cause,
            refresh_start_time AS started, refresh_end_time AS ended, data_timestamp, refresh_action, statistics
     FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(DATA_TIMESTAMP_START => ${HISTORY_START}, CURRENT_NAMES => TRUE,
         ERROR_ONLY => ?, RESULT_LIMIT => ? ${object ? ", NAME => ?" : ""}))
     ORDER BY data_timestamp DESC, started DESC`,
    Math.floor(since), errorsOnly, limit, ...(object ? [object.qualifiedName] : []),
  );

// TASK_HISTORY ignores the case of names, so they are compared again.
export function runs({ object, since, errorsOnly = false, limit }) {
  const name = object ? [object.database, object.schema, object.name] : [];
  return query(
    `SELECT database_name, schema_name, name, state, error_message AS message, scheduled_from AS cause,
            COALESCE(query_start_time, scheduled_time) AS started, completed_time AS ended, return_value
     FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(SCHEDULED_TIME_RANGE_START => ${HISTORY_START}, CURRENT_NAMES => TRUE,
         SCHEDULED_TIME_RANGE_END => CURRENT_TIMESTAMP(), ERROR_ONLY => ?, RESULT_LIMIT => ?
         ${object ? ", DATABASE_NAME => ?, SCHEMA_NAME => ?, TASK_NAME => ?" : ""}))
     ${object ? "WHERE database_name = ? AND schema_name = ? AND name = ?" : ""}
     ORDER BY scheduled_time DESC, attempt_number DESC`,
    Math.floor(since), errorsOnly, limit, ...name, ...name,
  );
}

export function alertRuns({ object, since, errorsOnly = false, limit }) {
  const name = object ? [object.name, object.database, object.schema, object.name] : [];
  return query(
    `SELECT database_name, schema_name, name, state, sql_error_message AS message, scheduled_from AS cause,
            scheduled_time AS started, completed_time AS ended
     FROM TABLE(INFORMATION_SCHEMA.ALERT_HISTORY(SCHEDULED_TIME_RANGE_START => ${HISTORY_START}, CURRENT_NAMES => TRUE,
         SCHEDULED_TIME_RANGE_END => CURRENT_TIMESTAMP(), RESULT_LIMIT => 10000 ${object ? ", ALERT_NAME => ?" : ""}))
     WHERE ${errorsOnly ? "sql_error_message IS NOT NULL" : "TRUE"} ${object ? "AND database_name = ? AND schema_name = ? AND name = ?" : ""}
     ORDER BY scheduled_time DESC LIMIT ${limit}`,
    Math.floor(since), ...name,
  );
}

export const operators = ({ qualifiedName }) =>
  query("SELECT * FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_OPERATOR_STATS(NAME => ?))", qualifiedName);

export async function plan({ qualifiedName }) {
  const lines = await query("EXPLAIN DYNAMIC TABLE IDENTIFIER(?)", qualifiedName);
  return lines.map((line) => line.plan);
}

export async function definition({ kind, qualifiedName }) {
  return (await query("SELECT GET_DDL(?, ?) AS text", kind, qualifiedName))[0].text;
}

export async function hasData({ qualifiedName }) {
  return (await query("SELECT SYSTEM$STREAM_HAS_DATA(?) AS has_data", qualifiedName))[0].has_data;
}

export const schemas = () => query("SHOW TERSE SCHEMAS IN ACCOUNT");

const ACTIONS = {
  DYNAMIC_TABLE: {
    refresh: "ALTER DYNAMIC TABLE IDENTIFIER(?) REFRESH",
    suspend: "ALTER DYNAMIC TABLE IDENTIFIER(?) SUSPEND",
    resume: "ALTER DYNAMIC TABLE IDENTIFIER(?) RESUME",
  },
  SOURCE: {
    catchUp: "ALTER SOURCE IDENTIFIER(?) REFRESH",
    suspend: "ALTER SOURCE IDENTIFIER(?) SUSPEND",
    resume: "ALTER SOURCE IDENTIFIER(?) RESUME",
  },
  TABLE: { catchUp: "ALTER ICEBERG TABLE IDENTIFIER(?) REFRESH" },
  ALERT: {
    run: "EXECUTE ALERT IDENTIFIER(?)",
    suspend: "ALTER ALERT IDENTIFIER(?) SUSPEND",
    resume: "ALTER ALERT IDENTIFIER(?) RESUME",
  },
  TASK: {
    run: "EXECUTE TASK IDENTIFIER(?)",
    suspend: "ALTER TASK IDENTIFIER(?) SUSPEND",
    resume: "ALTER TASK IDENTIFIER(?) RESUME",
  },
};

export const act = ({ kind, qualifiedName }, action) => query(ACTIONS[kind][action], qualifiedName);
