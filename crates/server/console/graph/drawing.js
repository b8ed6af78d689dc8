// Draws objects as buttons over their edges. It lays them out again only when the graph changes.

import { byId, fill, html, svg } from "../dom.js";
import { words } from "../format.js";
import { icon, lagBar } from "../marks.js";
import { select } from "../route.js";
import { summary } from "../status.js";
import { HEIGHT, WIDTH, layOut } from "./layout.js";
import * as viewport from "./viewport.js";

const buttons = new Map();
let [shape, layout, wires, revealed] = ["", null, [], null];
// The one node that the Tab key stops at.
let tabStop;

// With `prominent`, a set of keys, all else fades.
export function draw(objects, selected, prominent) {
  const newShape = JSON.stringify(objects.map(({ key, inputs }) => [key, inputs]));
  if (newShape !== shape) arrange(objects);
  shape = newShape;
  const fades = (key) => Boolean(prominent) && !prominent.has(key);
  for (const object of objects) {
    const { key, type, label, status } = object;
    const button = buttons.get(key);
    button.className = `node ${status.tone}`;
    button.classList.toggle("faded", fades(key));
    button.classList.toggle("running", status.isRunning);
    button.ariaPressed = String(key === selected);
    button.title = `${words(type)} ${object.qualifiedName}\n${summary(object)}`;
    fill(button, icon(type), html("b", {}, label), html("small", {}, summary(object)), lagBar(object));
  }
  for (const { from, to, element } of wires) {
    element.classList.toggle("faded", fades(from) || fades(to));
    element.classList.toggle("traced", Boolean(selected) && !fades(from) && !fades(to));
  }
  if (selected && selected !== revealed) reveal(selected);
  revealed = selected;
}

function arrange(objects) {
  layout = layOut(objects, viewport.aspect());
  for (const [key, button] of buttons) {
    if (layout.nodes.has(key)) continue;
    button.remove();
    buttons.delete(key);
  }
  for (const [key, { x, y }] of layout.nodes) {
    if (!buttons.has(key)) buttons.set(key, byId("nodes").appendChild(html("button", { "data-key": key, tabindex: -1 })));
    Object.assign(buttons.get(key).style, { left: `${x}px`, top: `${y - HEIGHT / 2}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` });
  }
  const tasks = new Set(objects.filter((object) => object.kind === "TASK").map((object) => object.key));
  wires = layout.edges.map(({ from, to, path }) => {
    const attributes = { d: path, class: tasks.has(from) && tasks.has(to) && "order", "data-from": from, "data-to": to };
    return { from, to, element: svg("path", attributes) };
  });
  byId("edges").replaceChildren(...wires.map((wire) => wire.element));
  setTabStop(buttons.has(tabStop) ? tabStop : layout.nodes.keys().next().value);
  viewport.setContent(layout);
}

function setTabStop(key) {
  buttons.get(tabStop)?.setAttribute("tabindex", -1);
  buttons.get((tabStop = key))?.setAttribute("tabindex", 0);
}

function reveal(key) {
  const { x, y } = layout.nodes.get(key);
  setTabStop(key);
  viewport.reveal({ x, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT });
}

export const focus = (key = tabStop) => buttons.get(key)?.focus({ preventScroll: true });

// The nearest node that way. Sideways, one that an edge leads to comes first.
function neighbour(key, [right, down]) {
  const here = layout.nodes.get(key);
  const joined = new Set(wires.flatMap(({ from, to }) => (from === key ? [to] : to === key ? [from] : [])));
  const candidates = [...layout.nodes]
    .map(([other, { x, y }]) => ({ key: other, x: x - here.x, y: y - here.y }))
    .filter(({ x, y }) => x * right + y * down > 0);
  const cost = (it) => (right && joined.has(it.key) ? 0 : 1e9) + Math.abs(it.x) * 100 + Math.abs(it.y);
  return candidates.sort((a, b) => cost(a) - cost(b))[0]?.key;
}

const keyAt = (event) => event.target.closest(".node")?.dataset.key;

byId("viewport").addEventListener("click", (event) => select(keyAt(event)));

byId("nodes").addEventListener("focusin", (event) => {
  if (event.target.matches(":focus-visible")) reveal(keyAt(event));
});

byId("nodes").addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!direction || event.altKey || event.metaKey) return;
  event.preventDefault();
  focus(neighbour(keyAt(event), direction));
});
