// The page of running statements, of any client or task, each of which can be cancelled.

import { DOUBLE_CLICK, byId, fill, html, problem } from "./dom.js";
import { duration, moment } from "./format.js";
import { subscribe } from "./monitor.js";
import * as queries from "./queries.js";
import { route } from "./route.js";

const [sheet, outcome] = [byId("running-rows"), byId("running-outcome")];
let requests = 0;
let pressedAt = -Infinity;

subscribe(({ snapshot }) => snapshot && route().page === "running" && load());

/** @param {{ session_id: number, user_name: string, query_text: string, start_time: number, now: number }[]} rows */
function table(rows) {
  if (rows.length === 0) return html("p", { class: "empty" }, "No statement has been running for a second or longer.");
  const line = (row) => html("tr", {}, [
    html("button", { "data-session": row.session_id }, "Cancel"),
    moment(row.start_time), duration(row.now - row.start_time), row.user_name, String(row.session_id), html("pre", {}, row.query_text),
  ].map((cell) => html("td", {}, cell)));
  return html("table", {},
    html("thead", {}, html("tr", {}, html("td"), ["Started", "For", "User", "Session", "Statement"].map((title) => html("th", { scope: "col" }, title)))),
    html("tbody", {}, rows.map(line)));
}

async function load() {
  const request = ++requests;
  const content = await queries.runningStatements().then(table, problem);
  if (request === requests) fill(sheet, content);
}

export function show() {
  fill(outcome);
  load();
}

sheet.addEventListener("click", async ({ target }) => {
  // By a second click, another statement may have moved under the pointer.
  if (!target.dataset.session || performance.now() - pressedAt < DOUBLE_CLICK) return;
  pressedAt = performance.now();
  const { session } = target.dataset;
  fill(outcome, `Session ${session}: `, await queries.cancelSession(Number(session)).catch((error) => error.message));
  load();
});
