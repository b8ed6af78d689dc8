// The pipeline's page: decides what is drawn and what stands out, and which panel is beside it.

import { byId, fill, html } from "./dom.js";
import { words } from "./format.js";
import * as graph from "./graph/drawing.js";
import * as viewport from "./graph/viewport.js";
import { icon } from "./marks.js";
import { subscribe } from "./monitor.js";
import * as details from "./panel/details.js";
import * as overview from "./panel/overview.js";
import { route, select } from "./route.js";
import { TALLIES, summary } from "./status.js";

const [search, lineageOnly] = [byId("search"), byId("lineage-only")];
let [snapshot, shownKey] = [];
// The object whose lineage alone is drawn.
let isolated = null;

subscribe((outcome) => {
  snapshot = outcome.snapshot ?? snapshot;
  if (route().page === "pipeline") show();
});

// The object, and all that is upstream or downstream of it.
function lineage(object) {
  const reach = (side) => {
    const found = new Set([object.key]);
    for (const key of found) snapshot.objects.get(key)[side].forEach((next) => found.add(next));
    return [...found];
  };
  return new Set([...reach("inputs"), ...reach("outputs")]);
}

function matches() {
  const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (it) => [
    `${it.database}.${it.schema}.${it.name}`, it.qualifiedName, words(it.type), it.status.word, TALLIES[it.status.tone], summary(it),
  ].join(" ").toLowerCase();
  return terms.length ? [...snapshot.objects.values()].filter((it) => terms.every((term) => text(it).includes(term))) : null;
}

export function show() {
  if (!snapshot) return;
  const { objects } = snapshot;
  const { key, only } = route();
  const selected = objects.get(key);
  const found = selected ? null : matches();
  const traced = selected && objects.has(only) ? lineage(objects.get(only)) : null;
  const drawn = traced?.has(key) ? traced : null;
  if (isolated !== (drawn && only)) viewport.fit();
  isolated = drawn && only;

  byId("drawing").classList.toggle("bare", objects.size === 0);
  byId("placeholder").hidden = objects.size > 0;
  fill(byId("placeholder"), html("h2", {}, "Nothing here yet"),
    html("p", {}, "Tables, dynamic tables, streams and tasks appear as soon as they are created."),
    html("a", { href: "#sql" }, "Write some SQL"));
  const kinds = [...new Set([...objects.values()].map((object) => object.type))].sort();
  fill(byId("legend"), kinds.map((kind) => html("span", {}, icon(kind), words(kind))));
  lineageOnly.hidden = !selected;
  lineageOnly.ariaPressed = String(drawn !== null);

  byId("overview").hidden = Boolean(selected) || (objects.size === 0 && !key);
  byId("details").hidden = !selected;
  details.show(selected, snapshot);
  if (!selected) overview.show([...objects.values()], found, key);
  const prominent = selected ? lineage(selected) : found && new Set(found.map((object) => object.key));
  graph.draw([...objects.values()].filter((object) => !drawn || drawn.has(object.key)), selected?.key, prominent);
  // Following a link in a panel drops the focus.
  if (selected?.key !== shownKey && document.activeElement.matches("body, [hidden] *")) graph.focus();
  shownKey = selected?.key;
}

search.addEventListener("input", () => (route().key ? select(null) : show()));

search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !snapshot) return;
  const found = matches() ?? [];
  const best = found.find((object) => object.name.toLowerCase() === search.value.trim().toLowerCase()) ?? found[0];
  if (!best) return;
  // The key must not also press the node that takes the focus.
  event.preventDefault();
  select(best.key);
  graph.focus(best.key);
});

lineageOnly.addEventListener("click", () => select(route().key, isolated ? null : route().key));

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea");
  if (byId("pipeline").offsetParent === null || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = {
    "/": () => search.select(), Escape: () => select(null),
    "+": viewport.zoomIn, "=": viewport.zoomIn, "-": viewport.zoomOut, 0: viewport.fit,
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
