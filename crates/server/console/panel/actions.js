// Refresh, run, suspend and resume.

import { DOUBLE_CLICK, html } from "../dom.js";
import { count } from "../format.js";
import { poll } from "../monitor.js";
import { act } from "../queries.js";

const LABELS = { refresh: "Refresh now", catchUp: "Catch up", run: "Run now", suspend: "Suspend", resume: "Resume" };

// Each is an object's key and an action. A table can be suspended while its refresh goes on.
const underWay = new Set();
// The object on which a button was just pressed. A second click must not land on the button that has taken its place.
let pressed = null;
let outcome = null;

export function forgetOutcome() {
  outcome = null;
}

// Each action, with the reason why it cannot be taken, if there is one.
function actionsOf({ table, task, source, iceberg }) {
  if (table) {
    const { state, reason_code: code } = table.scheduling;
    const inherited = code?.startsWith("UPSTREAM_") && "Resume the table upstream instead.";
    return [["refresh"], state === "SUSPENDED" ? ["resume", inherited] : ["suspend"]];
  }
  if (source) return [["catchUp"], [["SUSPENDED", "FAILED"].includes(source.state) ? "resume" : "suspend"]];
  if (!task) return iceberg?.catalog_table_name ? [["catchUp"]] : [];
  const notRoot = (task.hasPredecessors || task.isFinalizer) && "Run the root of its graph instead.";
  return [["run", notRoot], [task.isStarted ? "suspend" : "resume"]];
}

export function actionBar(object) {
  const button = ([action, refusal], index) => {
    const isBusy = underWay.has(`${object.key} ${action}`);
    // Unlike `disabled`, this leaves the button its focus.
    const attributes = { "data-action": action, "aria-disabled": String(isBusy || pressed === object.key || Boolean(refusal)), title: refusal };
    return html("button", { ...attributes, class: index === 0 && "primary" }, LABELS[action], isBusy && "…");
  };
  if (outcome?.key === object.key) {
    // It holds only of the state that it led to.
    outcome.word ??= object.status.word;
    if (outcome.word !== object.status.word) forgetOutcome();
  }
  const shown = outcome?.key === object.key ? outcome : null;
  return html("div", { class: "actions" }, html("div", { class: "bar" }, actionsOf(object).map(button)),
    html("p", { id: "outcome", role: "status", class: shown && `notice ${shown.tone}` }, shown?.text));
}

function report(action, [row]) {
  if (action !== "refresh") return { catchUp: "Caught up.", run: "A run was asked for.", suspend: "Suspended.", resume: "Resumed." }[action];
  if (!row.statistics.startsWith("{")) return "Refreshed. There was no new data.";
  const { insertedRows, deletedRows } = JSON.parse(row.statistics);
  return `Refreshed: ${count(insertedRows, "row")} inserted, and ${count(deletedRows, "row")} deleted.`;
}

export async function perform(object, action, render) {
  underWay.add(`${object.key} ${action}`);
  [pressed, outcome] = [object.key, null];
  setTimeout(() => {
    if (pressed === object.key) pressed = null;
    render();
  }, DOUBLE_CLICK);
  render();
  const result = await act(object, action).then(
    (rows) => ({ tone: "good", text: report(action, rows) }),
    (error) => ({ tone: "bad", text: error.message }),
  );
  await poll();
  underWay.delete(`${object.key} ${action}`);
  outcome = { key: object.key, ...result };
  render();
}
