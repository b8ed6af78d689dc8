// The tabs of each kind of object. A tab may `load` data, and does so again when its `version` changes.

import { html } from "../dom.js";
import { moment } from "../format.js";
import { objectLink } from "../marks.js";
import * as queries from "../queries.js";
import { stateBadge, took, work } from "../runs.js";
import { lagChart } from "./lag-chart.js";

const DAY = 864e5;
const SHOWN = 30;

const code = (text) => html("pre", { tabindex: 0 }, text);
const every = (seconds, { now }) => Math.floor(now / 1000 / seconds);

function entries(rows, nothing) {
  if (rows.length === 0) return html("p", { class: "quiet" }, nothing);
  return html("ol", { class: "entries" }, rows.map((row) => html("li", {},
    html("time", {}, moment(row.started)), stateBadge(row), html("span", {}, work(row)), html("small", {}, took(row)),
    row.message && html("p", {}, row.message))));
}

const refreshes = {
  title: "History",
  // A refresh that fails like the last one changes nothing in the snapshot.
  version: ({ table }, snapshot) =>
    [table?.dataTimestamp, table?.lastState, table?.isRunning, table?.lastState !== "SUCCEEDED" && every(6, snapshot)],
  load: (object, { now }) =>
    queries.refreshes({ object, since: Math.min(now - DAY, object.table?.dataTimestamp ?? 0), limit: SHOWN }),
  render: (rows, { table }, { now }) => [table && lagChart(rows, table, now), entries(rows, "No refresh in the last week.")],
};

const runs = {
  title: "History",
  // Nor does a run that is skipped.
  version: ({ task }, snapshot) => [task?.last, task?.isRunning, task?.isStarted && every(10, snapshot)],
  load: (object, { now }) =>
    queries.runs({ object, since: Math.min(now - DAY, object.task?.last?.scheduled_time ?? now), limit: SHOWN }),
  render: (rows) => entries(rows, "No recent run."),
};

// A line that wraps keeps its depth.
const planLine = (line) => html("div", {}, line.match(/^( *)(.*)/s).slice(1).map((part) => html("span", {}, part)));

const plan = {
  title: "Plan",
  version: (_, snapshot) => every(10, snapshot),
  load: queries.plan,
  render: (lines) => html("pre", { class: "plan", tabindex: 0 }, lines.map(planLine)),
};

const definition = { title: "Definition", version: (_, snapshot) => every(10, snapshot), load: queries.definition, render: code };

const body = {
  title: "Definition",
  render: (_, { task }) => task && code(task.condition ? `WHEN ${task.condition}\nAS ${task.body}` : task.body),
};

const changes = {
  title: "Changes",
  version: (_, { now }) => now,
  load: queries.hasData,
  render: (hasData) => html("p", {}, hasData ? "Changes are waiting to be consumed." : "No change is waiting."),
};

const neighbours = {
  title: "Lineage",
  render: (_, { inputs, outputs }, { objects }) => [["Comes from", inputs], ["Goes to", outputs]].map(([title, keys]) => [
    html("h3", {}, title),
    html("div", { class: "links" }, keys.length ? keys.map((key) => objectLink(objects.get(key))) : html("span", { class: "quiet" }, "Nothing")),
  ]),
};

const TABS = {
  DYNAMIC_TABLE: [refreshes, plan, definition, neighbours],
  TASK: [runs, body, neighbours],
  STREAM: [changes, definition, neighbours],
  STAGE: [neighbours],
};

export const tabsOf = ({ kind }) => TABS[kind] ?? [definition, neighbours];
