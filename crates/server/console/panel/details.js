// The panel of the selected object: its state, its actions, and one of its tabs.

import { byId, fill, html, problem } from "../dom.js";
import { words } from "../format.js";
import { badge, icon } from "../marks.js";
import { linkTo } from "../route.js";
import { actionBar, forgetOutcome, perform } from "./actions.js";
import { facts, trouble } from "./facts.js";
import { tabsOf } from "./tabs.js";

const panel = byId("details");
let [object, snapshot, chosen] = [undefined, undefined, undefined];
// What the open tab has fetched: its `data` or its `error`, and the `version` that they are of.
let content = {};

export function show(selected, newSnapshot) {
  if (selected?.key !== object?.key) {
    [content, panel.scrollTop] = [{}, 0];
    forgetOutcome();
  }
  [object, snapshot] = [selected, newSnapshot];
  render();
}

function load(tab) {
  const [asked, version] = [content, JSON.stringify(tab.version?.(object, snapshot) ?? null)];
  if (asked.isLoading || asked.version === version) return;
  Object.assign(asked, { isLoading: true, version });
  tab.load(object, snapshot)
    .then((data) => ({ data, error: null }), (error) => ({ error, failedAt: snapshot }))
    .then((outcome) => {
      Object.assign(asked, outcome, { isLoading: false });
      render();
    });
}

function render() {
  if (!object) return fill(panel);
  const tabs = tabsOf(object);
  const tab = tabs.find((tab) => tab.title === chosen) ?? tabs[0];
  // What failed is asked for again with each new snapshot.
  if (content.error && content.failedAt !== snapshot) content.version = null;
  if (tab.load) load(tab);
  const isReady = !tab.load || "data" in content;
  const { type, name, database, schema, status } = object;
  fill(panel,
    html("div", { class: "heading" }, icon(type), html("h2", {}, name),
      html("a", { class: "close", href: linkTo(null), "aria-label": "Close", title: "Close ( Esc )" }, "×")),
    html("p", { class: "quiet" }, `${words(type)} in ${database}.${schema}`),
    html("div", { class: "state" }, status.word && badge(status.tone, status.word),
      status.isRunning && badge("busy", object.task ? "Running" : "Refreshing")),
    html("div", {}, trouble(object), object.iceberg?.invalid_reason && problem({ message: object.iceberg.invalid_reason })),
    actionBar(object),
    facts(object),
    html("div", { class: "tabs" },
      tabs.map(({ title }) => html("button", { "data-tab": title, "aria-pressed": String(title === tab.title) }, title))),
    html("div", { id: "tab" },
      content.error ? problem(content.error)
        : isReady ? tab.render(content.data, object, snapshot) : html("p", { class: "quiet" }, "Loading…")));
}

panel.addEventListener("click", (event) => {
  const { tab, action } = event.target.closest("button:not([aria-disabled=true])")?.dataset ?? {};
  if (tab) {
    [chosen, content] = [tab, {}];
    render();
  } else if (action) {
    perform(object, action, render);
  }
});
