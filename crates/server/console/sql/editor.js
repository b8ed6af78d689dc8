// The SQL box: runs its text, or the part that is selected, and can cancel that.

import { answerOf, cancel, finished, isSignedIn, startScript } from "../api.js";
import { byId, fill, html, problem } from "../dom.js";
import { duration } from "../format.js";
import { poll } from "../monitor.js";
import { schemas } from "../queries.js";
import { failure } from "./failure.js";
import { results } from "./results.js";

const DRAFT = "snowmelt.draft";
const [editor, picker, status, output] = ["editor", "schema", "sql-status", "results"].map(byId);
// The promise of the first answer to the script that is running.
let started = null;

export function show() {
  editor.focus();
  listSchemas();
}

// If that fails, the list stays as it was, and the banner says why.
async function listSchemas() {
  const rows = await schemas().catch(() => null);
  if (!rows) return;
  const contextOf = (database, schema) => JSON.stringify({ database, schema });
  const chosen = picker.value || contextOf("SNOWMELT", "PUBLIC");
  const options = rows.filter((row) => row.name !== "INFORMATION_SCHEMA")
    .map((row) => html("option", { value: contextOf(row.database_name, row.name) }, `${row.database_name}.${row.name}`));
  // A schema that has been dropped stays chosen, so that no statement runs in another by surprise.
  const kept = options.some((option) => option.value === chosen) ? [] : [...picker.selectedOptions];
  picker.replaceChildren(...kept, ...options);
  picker.value = chosen;
  if (picker.selectedIndex < 0) picker.selectedIndex = 0;
}

function setRunning(isRunning) {
  byId("run").ariaDisabled = String(isRunning);
  if (!isRunning && document.activeElement === byId("cancel")) editor.focus();
  byId("cancel").hidden = !isRunning;
}

async function run() {
  const { value, selectionStart, selectionEnd } = editor;
  const [from, to] = selectionStart < selectionEnd ? [selectionStart, selectionEnd] : [0, value.length];
  const text = value.slice(from, to);
  if (started || !text.trim()) return;
  const began = performance.now();
  const elapsed = () => duration(performance.now() - began);
  started = startScript(text, JSON.parse(picker.value || "{}"));
  setRunning(true);
  fill(status, "Running…");
  output.replaceChildren();
  try {
    const answer = await finished(await started);
    const handles = answer.statementHandles;
    output.replaceChildren(handles ? results(handles.length, (index) => answerOf(handles[index])) : results(1, async () => answer));
    fill(status, `Done in ${elapsed()}`);
  } catch (error) {
    const { element, offset } = failure(error, value, from);
    output.replaceChildren(element);
    if (offset !== undefined && editor.value === value && from === 0 && to === value.length) editor.setSelectionRange(offset, offset);
    fill(status, `Stopped after ${elapsed()}`);
  }
  started = null;
  setRunning(false);
  poll();
  listSchemas();
}

editor.value = sessionStorage.getItem(DRAFT) ?? "";
addEventListener("pagehide", () => isSignedIn() && sessionStorage.setItem(DRAFT, editor.value));

editor.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  run();
});

byId("run").addEventListener("click", run);

// The script then ends with an error, which `run` shows.
byId("cancel").addEventListener("click", () => {
  fill(status, "Cancelling…");
  started?.then((answer) => cancel(answer.statementHandle)).catch((error) => started && output.replaceChildren(problem(error)));
});
