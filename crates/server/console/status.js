// What an object's state comes to: a tone for its colour, and a word.

import { count, duration, words } from "./format.js";

export const isFailure = (state) => state.startsWith("FAILED") || ["TIMED_OUT", "CONDITION_FAILED", "ACTION_FAILED"].includes(state);

export function toneOfRun(state) {
  if (isFailure(state)) return "bad";
  return { SUCCEEDED: "good", EXECUTING: "busy", UPSTREAM_FAILED: "warn", CANCELLED: "warn", TRIGGERED: "warn" }[state] ?? "idle";
}

// What the overview calls the objects of each tone.
export const TALLIES = { good: "healthy", warn: "behind", bad: "failed", idle: "stopped" };

export function statusOf({ table, task, source, iceberg, isStale }) {
  const other = isStale ? ["bad", "Stale"] : ["none", ""];
  const own = table ? ofTable(table) : task ? ofTask(task) : source ? ofSource(source) : other;
  const [tone, word] = iceberg?.invalid === "true" && own[0] !== "bad" ? ["bad", "Stalled"] : own;
  return { tone, word, isRunning: (table ?? task)?.isRunning ?? false };
}

function ofTable({ scheduling, lastState, lag, target }) {
  if (scheduling.reason_code === "SUSPENDED_DUE_TO_ERRORS") return ["bad", "Failed, suspended"];
  if (lastState === "FAILED") return ["bad", scheduling.state === "SUSPENDED" ? "Failed, suspended" : "Failed"];
  if (scheduling.state === "SUSPENDED") return ["idle", "Suspended"];
  if (lastState === "UPSTREAM_FAILED") return ["warn", "Upstream failed"];
  if (lag === null) return ["idle", "Not initialised"];
  if (target === null) return ["good", "On request"];
  return lag > target ? ["warn", "Late"] : ["good", "On time"];
}

function ofSource({ state }) {
  return [{ RUNNING: "good", COPYING: "warn", STALLED: "warn", FAILED: "bad" }[state] ?? "idle", words(state)];
}

export const sourceLag = ({ lag_seconds: seconds }) => (seconds === null ? "–" : duration(seconds * 1000));

function ofTask({ isStarted, last }) {
  if (last && isFailure(last.state)) return ["bad", isStarted ? "Failed" : "Failed, suspended"];
  if (last?.state === "TRIGGERED" && isStarted) return ["warn", "Triggered"];
  return isStarted ? ["good", "Started"] : ["idle", "Suspended"];
}

export function lagText({ lag, target }) {
  if (lag === null) return "No data yet";
  return target === null ? `${duration(lag)} old` : `${duration(lag)} of ${duration(target)}`;
}

export function timing({ schedule, condition, isFinalizer, hasPredecessors }) {
  if (schedule) return /^using\s+cron/i.test(schedule) ? schedule.replace(/^using\s+cron/i, "Cron") : `Every ${schedule.toLowerCase()}`;
  if (isFinalizer) return "Finalizer";
  if (hasPredecessors) return "After other tasks";
  return condition ? "When triggered" : "On request";
}

// One short line: the trouble if there is any, and otherwise the figure that matters most.
export function summary({ kind, rows, table, task, source, status }) {
  if (status.isRunning) return table ? "Refreshing…" : "Running…";
  if (status.word === "Late") return `Late: ${lagText(table)}`;
  if (["bad", "warn", "idle"].includes(status.tone)) return status.word;
  if (table) return lagText(table);
  if (task) return timing(task);
  if (source) return `${sourceLag(source)} behind`;
  return rows === null ? words(kind) : count(rows, "row");
}
