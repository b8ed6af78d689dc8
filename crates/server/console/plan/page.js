// The plan's page: one dynamic table's steps, from its result down to its sources, each with its figures.

import { byId, fill, html, problem, svg } from "../dom.js";
import { bytes, number } from "../format.js";
import { objectLink } from "../marks.js";
import { poll, subscribe } from "../monitor.js";
import * as queries from "../queries.js";
import { route } from "../route.js";
import { allSteps, findings, time, treeOf } from "./tree.js";

const FIGURES = [["Rows in", "rowsIn", number], ["Rows out", "rowsOut", number], ["Time", "millis", time], ["State", "stateBytes", bytes]];

const span = byId("plan-span");
let objects = null;
let requests = 0;

subscribe(({ snapshot }) => {
  objects = snapshot?.objects ?? objects;
  if (snapshot && route().page === "plan") load();
});

/**
 * A step's inputs hang from it. All but the last are indented, so that a long chain stays narrow.
 * @param {import("./tree.js").Step} step
 * @param {string[]} rails What is drawn to the left of it.
 * @param {string[]} beneath The same for the lines that follow.
 */
function lines(step, rails = [], beneath = []) {
  const size = (input) => allSteps(input).length;
  const inputs = step.inputs.toSorted((a, b) => size(a) - size(b));
  const branches = inputs.slice(0, -1).flatMap((input) => lines(input, [...beneath, "branch"], [...beneath, "rail"]));
  const trunk = inputs.slice(-1).flatMap((input) => lines(input, beneath, beneath));
  return [{ step, rails, isFirst: rails.length === 0 ? step.clause === "Result" : rails.at(-1) === "branch" }, ...branches, ...trunk];
}

/** @param {import("./tree.js").Step} tree */
function table(tree) {
  const steps = allSteps(tree);
  const most = FIGURES.map(([, figure]) => steps.reduce((largest, step) => Math.max(largest, step[figure]), 0));
  const cell = (step) => ([, figure, format], index) => {
    const value = step[figure];
    const isShown = figure === "rowsOut" || (figure === "rowsIn" ? step.inputs.length > 0 : value > 0);
    const bar = svg("svg", { class: "share", "aria-hidden": "true" }, svg("rect", { width: `${((100 * value) / (most[index] || 1)).toFixed(1)}%`, height: "100%" }));
    return html("td", { class: "number" }, isShown && [format(value), bar]);
  };
  const line = ({ step, rails, isFirst }) => html("tr", { class: step.multiplies && "warn" },
    html("td", {}, html("div", { class: "step" },
      rails.map((rail) => html("i", { class: rail })),
      html("i", { class: ["dot", !isFirst && "up", step.inputs.length > 0 && "down"].filter(Boolean).join(" ") }),
      html("code", {}, step.clause, step.isRepeat && html("small", {}, " (computed once, for several steps)")))),
    FIGURES.map(cell(step)));
  return html("table", {},
    html("thead", {}, html("tr", {}, html("th", { scope: "col" }, "Step. Rows flow upwards"), FIGURES.map(([title]) => html("th", { scope: "col", class: "number" }, title)))),
    html("tbody", {}, lines(tree).map(line)));
}

async function load() {
  const request = ++requests;
  const object = objects?.get(route().key);
  const empty = (text) => [null, html("p", { class: "empty" }, text)];
  const read = async () => {
    if (!object?.table) return empty("There is no such dynamic table, or this role may not monitor it.");
    const operators = await queries.operators(object);
    if (operators.length === 0) return empty("A table has figures after an incremental refresh that reads changes.");
    return [findings(operators, span.value), table(treeOf(operators, span.value))];
  };
  const [summary, content] = await read().catch((error) => [null, problem(error)]);
  if (request !== requests) return;
  fill(byId("plan-title"), "Plan of ", object && objectLink(object));
  fill(byId("plan-findings"), summary);
  fill(byId("plan-rows"), content);
}

export function show() {
  ["title", "findings", "rows"].forEach((part) => fill(byId(`plan-${part}`)));
  poll();
}

span.addEventListener("change", load);
