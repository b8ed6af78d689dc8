// Places a directed graph in columns, so that data flows from left to right.
//
// Each connected part is laid out alone: `layers` picks the columns, `order` the order within each,
// and `heights` the positions. The parts are then packed to suit the shape of the window.

import { setHeights } from "./heights.js";
import { toLayers } from "./layers.js";
import { untangle } from "./order.js";

export const WIDTH = 184;
export const HEIGHT = 44;
const GAP = 52;
const PITCH = WIDTH + GAP;
const BETWEEN_PARTS = 26;

// `objects` each have a `key`, a `kind` and the keys of their `inputs`. `aspect` is width over height.
export function layOut(objects, aspect) {
  const air = objects.length > 30 ? 10 : 26;
  const parts = connectedParts(objects).map((part) => {
    const { layers, routes } = toLayers(part);
    untangle(layers);
    return { layers, routes, height: setHeights(layers, (slot) => (slot.key ? HEIGHT + air : 12)) };
  });
  const { places, width, height } = pack(parts, aspect);
  const [nodes, edges] = [new Map(), []];
  parts.forEach(({ layers, routes }, index) => {
    const point = (slot) => ({ x: (places[index].column + slot.layer) * PITCH, y: places[index].top + slot.y });
    layers.flat().forEach((slot) => slot.key && nodes.set(slot.key, point(slot)));
    for (const { from, to, slots, isBackward } of routes) edges.push({ from, to, path: path(slots.map(point), isBackward) });
  });
  return { nodes, edges, width, height };
}

function connectedParts(objects) {
  const vertices = new Map(objects.map(({ key, kind }) => [key, { key, kind, inputs: [], outputs: [] }]));
  for (const { key, inputs } of objects) {
    for (const input of inputs.filter((input) => input !== key && vertices.has(input))) {
      vertices.get(key).inputs.push(vertices.get(input));
      vertices.get(input).outputs.push(vertices.get(key));
    }
  }
  const [left, parts] = [new Set(vertices.values()), []];
  for (const first of left) {
    const part = new Set([first]);
    for (const vertex of part) {
      left.delete(vertex);
      [...vertex.inputs, ...vertex.outputs].forEach((next) => part.add(next));
    }
    parts.push([...part]);
  }
  return parts.sort((a, b) => b.length - a.length);
}

// Tries each number of columns, and keeps the one that can be shown largest.
function pack(parts, aspect) {
  let best;
  for (let columns = Math.max(1, ...parts.map((part) => part.layers.length)); ; columns++) {
    const bottoms = Array(columns).fill(0);
    const places = parts.map(({ layers: { length }, height }) => {
      const tops = bottoms.slice(length - 1).map((_, column) => Math.max(...bottoms.slice(column, column + length)));
      const top = Math.min(...tops);
      const column = tops.indexOf(top);
      bottoms.fill(top + height + (length > 1 ? BETWEEN_PARTS : 0), column, column + length);
      return { column, top };
    });
    const width = columns * PITCH - GAP;
    const height = Math.max(HEIGHT, ...parts.map((part, index) => places[index].top + part.height));
    const size = Math.max(width, height * aspect);
    if (!best || size < best.size) best = { places, width, height, size };
    if (width >= best.size) return best;
  }
}

// Curves across each gap, and runs straight through each column on the way. A backward edge is
// drawn a little lower, since it may have a forward twin.
function path(points, isBackward) {
  const sides = points.flatMap(({ x, y }) => [[x, y], [x + WIDTH, y]]).slice(1, -1);
  if (isBackward) sides.reverse().forEach((side, index) => (side[1] += index % (sides.length - 1) ? 4 : 11));
  const steps = sides.slice(1).map(([x, y], index) => {
    const [fromX, fromY] = sides[index];
    if (index % 2) return `H${x}`;
    // The last stretch is level, for the arrow's head.
    const end = index === sides.length - 2 ? x - 6 * Math.sign(x - fromX) : x;
    const middle = (fromX + end) / 2;
    return `C${middle} ${fromY} ${middle} ${y} ${end} ${y}H${x}`;
  });
  return `M${sides[0].join(" ")}${steps.join("")}`;
}
