// The panel while nothing is selected: what needs attention and each table's lag, or what a search found.

import { byId, fill, html } from "../dom.js";
import { bytes, count, number } from "../format.js";
import { icon, lagBar } from "../marks.js";
import { multiplies } from "../plan/tree.js";
import { linkTo } from "../route.js";
import { TALLIES, summary } from "../status.js";

function row(object) {
  return html("li", {}, html("a", { href: linkTo(object.key), title: object.qualifiedName },
    icon(object.type), html("b", {}, object.label), html("small", { class: object.status.tone }, summary(object)), lagBar(object)));
}

const section = (title, objects) =>
  html("section", { hidden: objects.length === 0 }, html("h3", {}, title), html("ul", { class: "objects" }, objects.map(row)));

// `missing` is the key in the address, if no object has it.
export function show(objects, found, missing) {
  if (found) {
    const title = found.length ? `${number(found.length)} of ${count(objects.length, "object")}` : "Nothing matches";
    return fill(byId("overview"), html("h2", { role: "status" }, title), section("Found", found));
  }
  const withTone = (tone) => objects.filter((object) => object.status.tone === tone);
  const tile = ([tone, label]) => {
    const { length } = withTone(tone);
    return html("div", { class: length > 0 && tone }, html("b", {}, number(length)), label);
  };
  const troubled = ["bad", "warn"].flatMap(withTone);
  const others = (kind) => objects.filter((object) => object.kind === kind && !troubled.includes(object));
  const rowsOf = new Map(objects.map((object) => [object.key, object.rows ?? NaN]));
  const swollen = objects.filter(({ table, inputs, rows }) => table && multiplies(inputs.reduce((sum, key) => sum + rowsOf.get(key), 0), rows));
  const memory = objects.reduce((sum, object) => sum + (object.table?.stateBytes ?? 0), 0);
  fill(byId("overview"),
    html("h2", {}, "Overview"),
    missing && html("p", { class: "notice warn", role: "status" },
      `There is no ${missing.slice(missing.indexOf(":") + 1)}. It may have been dropped or renamed.`),
    html("p", { class: "quiet" }, `${count(objects.length, "object")}, with ${bytes(memory)} of operator state`),
    html("div", { class: "tiles" }, Object.entries(TALLIES).map(tile)),
    section("Needs attention", troubled),
    section("Far more rows than their sources", swollen),
    section("Sources", others("SOURCE")),
    section("Lag against target", others("DYNAMIC_TABLE")),
    section("Tasks", others("TASK")),
    section("Alerts", others("ALERT")));
}
