// The SQL box: runs its text, or the part that is selected, and can cancel that.

import { answerOf, isSignedIn } from "../api.js";
import { DOUBLE_CLICK, byId, fill, html } from "../dom.js";
import { count, duration } from "../format.js";
import { poll } from "../monitor.js";
import { schemas } from "../queries.js";
import { failure } from "./failure.js";
import { results } from "./results.js";
import * as script from "./script.js";

const DRAFT = "snowmelt.draft";
const SCHEMA = "snowmelt.schema";
const [editor, picker, status, output] = ["editor", "schema", "sql-status", "results"].map(byId);
let lastRun = {};
let followed = Promise.resolve();

const choice = (database, schema) => html("option", { value: JSON.stringify({ database, schema }) }, `${database}.${schema}`);

export function show() {
  editor.focus();
  listSchemas();
}

// If that fails, the list stays as it was, and the banner says why.
async function listSchemas() {
  const rows = await schemas().catch(() => null);
  if (!rows) return;
  const chosen = picker.value || choice("SNOWMELT", "PUBLIC").value;
  const options = rows.filter((row) => row.name !== "INFORMATION_SCHEMA").map((row) => choice(row.database_name, row.name));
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

function run() {
  const { value, selectionStart, selectionEnd } = editor;
  const [from, to] = selectionStart < selectionEnd ? [selectionStart, selectionEnd] : [0, value.length];
  const text = value.slice(from, to);
  const isRepeat = text === lastRun.text && performance.now() - lastRun.at < DOUBLE_CLICK;
  if (script.current() || isRepeat || !text.trim()) return;
  lastRun = { text, at: performance.now() };
  script.begin({ text, context: JSON.parse(picker.value || "{}"), before: value.slice(0, from) });
  followed = follow();
}

const answers = (handles) => results(handles.length, (index) => answerOf(handles[index]));

function showProgress(isReached) {
  const doing = script.current().isCancelled ? "Cancelling…" : "Running…";
  fill(status, isReached ? doing : "The server does not answer. The script may still be running…");
}

async function follow() {
  const { text, before, began } = script.current();
  const elapsed = () => duration(Date.now() - began);
  setRunning(true);
  showProgress(true);
  output.replaceChildren();
  try {
    const answer = await script.follow(showProgress);
    output.replaceChildren(answer.statementHandles ? answers(answer.statementHandles) : results(1, async () => answer));
    fill(status, `Done in ${elapsed()}`);
  } catch (error) {
    const { element, offset } = failure(error, before + text, before.length);
    const earlier = error.statementHandles ?? [];
    output.replaceChildren(element);
    if (earlier.length) {
      element.append(html("p", {}, `${count(earlier.length, "statement")} ran first. What was committed stays, and a new run would repeat it.`));
      output.append(answers(earlier));
    }
    if (offset !== undefined && editor.value === text) editor.setSelectionRange(offset, offset);
    fill(status, `Stopped after ${elapsed()}`);
  }
  setRunning(false);
  poll();
  listSchemas();
}

// Settles once no script is running.
export function stop() {
  script.askToCancel();
  if (script.current()) showProgress(true);
  return followed;
}

// The draft and its schema are kept together, so that it never runs in another.
editor.value = sessionStorage.getItem(DRAFT) ?? "";
const { database, schema } = JSON.parse(sessionStorage.getItem(SCHEMA) || "{}");
if (schema) picker.append(choice(database, schema));
addEventListener("pagehide", () => {
  if (!isSignedIn()) return sessionStorage.removeItem(DRAFT);
  sessionStorage.setItem(DRAFT, editor.value);
  sessionStorage.setItem(SCHEMA, picker.value);
});
if (script.current()) followed = follow();

editor.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  run();
});

byId("run").addEventListener("click", run);

// The script then ends with an error, which `follow` shows.
byId("cancel").addEventListener("click", stop);
