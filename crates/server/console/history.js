// The history's page: the newest refreshes or task runs of all objects. It holds still while it is read.

import { byId, fill, html, problem } from "./dom.js";
import { count, moment, words } from "./format.js";
import { objectLink } from "./marks.js";
import { pathOf, poll, subscribe } from "./monitor.js";
import * as queries from "./queries.js";
import { stateBadge, took, work } from "./runs.js";

const LIMIT = 500;
const [kind, hours, errors] = ["kind", "hours", "errors"].map((name) => byId(`history-${name}`));
let objects = null;
let requests = 0;

subscribe(({ snapshot }) => (objects = snapshot?.objects ?? objects));

function table(rows, objectKind) {
  const live = [...(objects?.values() ?? [])].filter((object) => object.kind === objectKind);
  const byPath = new Map(live.map((object) => [object.path, object]));
  const line = (row) => html("tr", {}, [
    moment(row.started),
    byPath.has(pathOf(row)) ? objectLink(byPath.get(pathOf(row))) : row.name,
    stateBadge(row),
    words(row.cause),
    took(row),
    row.message ? html("span", { class: "message" }, row.message) : work(row),
  ].map((cell) => html("td", {}, cell)));
  const titles = ["Started", "Name", "State", "Cause", "Took", "Outcome"];
  return html("table", {},
    html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))),
    html("tbody", {}, rows.map(line)));
}

async function load() {
  const [list, objectKind] = [queries[kind.value], { refreshes: "DYNAMIC_TABLE", runs: "TASK", alertRuns: "ALERT" }[kind.value]];
  const filter = { errorsOnly: errors.checked, limit: LIMIT };
  if (!objects) await poll();
  const rows = await list({ ...filter, since: (await queries.now()) - hours.value * 36e5 });
  const caption = `${rows.length === LIMIT ? "The newest " : ""}${count(rows.length, "row")}, as of ${moment(Date.now())}`;
  if (rows.length > 0) return [caption, table(rows, objectKind)];
  return ["", html("p", { class: "empty" }, filter.errorsOnly ? "Nothing failed in that time." : "Nothing ran in that time.")];
}

export async function show() {
  const request = ++requests;
  fill(byId("history-count"), "Loading…");
  const [caption, content] = await load().catch((error) => ["", problem(error)]);
  if (request !== requests) return;
  fill(byId("history-count"), caption);
  byId("history-rows").replaceChildren(content);
}

[kind, hours, errors].forEach((control) => control.addEventListener("change", show));
byId("history-reload").addEventListener("click", show);
