// Asks the server how the pipeline stands, every two seconds while the tab can be seen.
//
// A snapshot is `{ now, objects }`: the server's time, and a map from keys to objects. Lag is as the
// server measured it. Counting on from there would make a table that has refreshed since look late.

import { ApiError, isSignedIn } from "./api.js";
import * as queries from "./queries.js";
import { statusOf } from "./status.js";

const PAUSE = 2000;
// After this long without a snapshot, the last one is no longer called live.
const PATIENCE = 6000;
// A run can be recorded some time after it was due.
const OVERLAP = 60_000;

export const keyOf = (kind, qualifiedName) => `${kind}:${qualifiedName}`;
export const pathOf = (row) => JSON.stringify([row.database_name, row.schema_name, row.name]);

const listeners = [];
const followTasks = follower(queries.tasks, queries.newestRuns);
const followAlerts = follower(queries.alerts, queries.newestAlertRuns);
let timer;
let latest = Promise.resolve();
let waiting = null;

// The listener gets `{ snapshot }` or `{ error }`.
export const subscribe = (listener) => listeners.push(listener);

// Settles once a snapshot that was begun after this call has been handed out.
export function poll() {
  waiting ??= latest.then(() => {
    waiting = null;
    return (latest = pollOnce().catch(reportError));
  });
  return waiting;
}

async function pollOnce() {
  clearTimeout(timer);
  if (!isSignedIn()) return;
  const tell = (outcome) => listeners.forEach((listener) => listener(outcome));
  const overdue = setTimeout(() => tell({ error: new ApiError(0) }), PATIENCE);
  const outcome = await read().then((snapshot) => ({ snapshot }), (error) => ({ error }));
  clearTimeout(overdue);
  timer = setTimeout(() => document.hidden || poll(), PAUSE);
  tell(outcome);
}

document.addEventListener("visibilitychange", () => document.hidden || poll());

async function read() {
  const now = await queries.now();
  const [rows, tables, sources, streams, icebergs, tasks, alerts] = await Promise.all([
    queries.objects(), queries.dynamicTables(), queries.sources(), queries.streams(), queries.icebergTables(), followTasks(now), followAlerts(now),
  ]);
  const tableByName = new Map(tables.map((table) => [table.qualified_name, table]));
  const sourceByPath = new Map(sources.map((source) => [pathOf(source), source]));
  const stale = new Set(streams.filter((stream) => stream.stale === "true").map(pathOf));
  const icebergByPath = new Map(icebergs.map((table) => [pathOf(table), table]));
  const objects = new Map();
  for (const row of rows) {
    const object = {
      key: keyOf(row.kind, row.qualified_name), path: pathOf(row), kind: row.kind, qualifiedName: row.qualified_name,
      database: row.database_name, schema: row.schema_name, name: row.name, rows: row.row_count,
      inputs: row.inputs.map((input) => keyOf(input.kind, input.name)), outputs: [],
      table: row.kind === "DYNAMIC_TABLE" ? dynamicTable(tableByName.get(row.qualified_name)) : undefined,
      source: row.kind === "SOURCE" ? sourceByPath.get(pathOf(row)) : undefined,
      isStale: row.kind === "STREAM" && stale.has(pathOf(row)),
      iceberg: ["TABLE", "DYNAMIC_TABLE"].includes(row.kind) ? icebergByPath.get(pathOf(row)) : undefined,
      task: { TASK: tasks, ALERT: alerts }[row.kind]?.get(pathOf(row)),
    };
    const type = object.iceberg ? row.kind.replace("TABLE", "ICEBERG_TABLE") : row.kind;
    objects.set(object.key, { ...object, type, status: statusOf(object) });
  }
  for (const object of objects.values()) object.inputs.forEach((key) => objects.get(key).outputs.push(object.key));
  addLabels([...objects.values()]);
  return { now: tables[0]?.now ?? now, objects };
}

function dynamicTable(row) {
  return row && {
    dataTimestamp: row.latest_data_timestamp,
    lag: row.latest_data_timestamp === null ? null : Math.max(0, row.now - row.latest_data_timestamp),
    target: row.target_lag_sec === null ? null : row.target_lag_sec * 1000,
    lagType: row.target_lag_type,
    scheduling: row.scheduling_state,
    lastState: row.last_completed_refresh_state,
    lastMessage: row.last_completed_refresh_state_message,
    isRunning: row.executing_refresh_query_id !== null,
    stateBytes: row.state_bytes,
  };
}

// Follows tasks, or alerts. Only recent runs are asked for, so the last of each is remembered, until a name changes.
function follower(list, newestRuns) {
  let [lastRuns, since, names] = [];
  return async (now) => {
    const rows = await list();
    const newNames = JSON.stringify(rows.map((row) => [pathOf(row), row.created_on]));
    if (newNames !== names) [lastRuns, since, names] = [new Map(), 0, newNames];
    const runs = rows.length > 0 ? await newestRuns(since) : [];
    const inPhase = (phase) => new Map(runs.filter((run) => run.phase === phase).map((run) => [pathOf(run), run]));
    const [running, next] = [inPhase("EXECUTING"), inPhase("SCHEDULED")];
    inPhase("ENDED").forEach((run, path) => lastRuns.set(path, run));
    since = Math.min(now, ...[...running.values()].map((run) => run.scheduled_time)) - OVERLAP;
    return new Map(rows.map((row) => {
      const [path, relations] = [pathOf(row), JSON.parse(row.task_relations ?? "{}")];
      const last = lastRuns.get(path);
      return [path, {
        schedule: row.schedule, condition: row.condition, body: row.definition,
        isStarted: row.state === "started", suspendedBy: row.last_suspended_reason,
        isFinalizer: "FinalizedRootTask" in relations, hasPredecessors: row.predecessors?.length > 0,
        isRunning: running.has(path), next: next.get(path)?.scheduled_time,
        // An earlier one was of a task that has been replaced.
        last: last?.scheduled_time >= row.created_on ? last : undefined,
      }];
    }));
  };
}

// A label has as much of the name as tells the object from others of its kind.
function addLabels(objects) {
  const forms = [(it) => it.name, (it) => `${it.schema}.${it.name}`, (it) => `${it.database}.${it.schema}.${it.name}`];
  for (const form of forms) {
    const groups = Map.groupBy(objects.filter((object) => !object.label), (object) => keyOf(object.kind, form(object)));
    for (const group of groups.values()) {
      if (group.length === 1 || form === forms.at(-1)) group.forEach((object) => (object.label = form(object)));
    }
  }
}
