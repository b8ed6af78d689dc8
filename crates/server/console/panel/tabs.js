// The tabs of each kind of object. A tab may `load` data, and does so again when its `version` changes.

import { html } from "../dom.js";
import { moment } from "../format.js";
import { objectLink } from "../marks.js";
import { findings } from "../plan/tree.js";
import * as queries from "../queries.js";
import { linkToPlan } from "../route.js";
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
    (object.kind === "ALERT" ? queries.alertRuns : queries.runs)({ object, since: Math.min(now - DAY, object.task?.last?.scheduled_time ?? now), limit: SHOWN }),
  render: (rows) => entries(rows, "No recent run."),
};

const plan = {
  title: "Plan",
  version: ({ table }, snapshot) => [table?.dataTimestamp, every(10, snapshot)],
  load: (object) => Promise.all([queries.plan(object), queries.operators(object)]),
  render: ([[mode, ...rest], operators], { key }) => [
    html("p", {}, mode),
    operators.length > 0
      ? [findings(operators, "last"), html("p", { class: "more" }, html("a", { href: linkToPlan(key) }, "Open the plan, with each step's figures"))]
      : html("p", { class: "quiet more" }, mode.endsWith(" INCREMENTAL") && rest.length > 1
        ? "Its steps are shown after a refresh that reads changes."
        : [...rest, "Only an incremental refresh has figures for its steps."].join("\n").trim()),
  ],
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
  ALERT: [runs, definition, neighbours],
  STREAM: [changes, definition, neighbours],
  STAGE: [neighbours],
};

export const tabsOf = ({ kind }) => TABS[kind] ?? [definition, neighbours];
