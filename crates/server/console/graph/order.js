// Orders the slots of each layer so that few edges cross.
//
// Sweeps right and left, sorting each layer by where its neighbours are, then swaps adjacent slots
// while that helps. The best order of any sweep is kept.

const SWEEPS = 24;

const renumber = (layer) => layer.forEach((slot, index) => (slot.index = index));

export function untangle(layers) {
  layers.forEach(renumber);
  let best = { crossings: Infinity };
  for (let sweep = 0; sweep < SWEEPS && best.crossings > 0; sweep++) {
    const [side, visited] = sweep % 2 ? ["right", layers.toReversed()] : ["left", layers];
    visited.forEach((layer) => sortBy(layer, side));
    // Swaps that gain nothing lead out of an order that is only locally the best.
    layers.forEach((layer) => swapNeighbours(layer, sweep % 4 >= 2));
    for (let round = 0; round < 8; round++) {
      if (!layers.map((layer) => swapNeighbours(layer, false)).includes(true)) break;
    }
    const crossings = layers.reduce((sum, layer) => sum + crossingsAfter(layer), 0);
    if (crossings < best.crossings) best = { crossings, layers: layers.map((layer) => [...layer]) };
  }
  best.layers.forEach((layer, index) => (layers[index] = layer));
}

// A slot with no neighbour on that side stays where it is.
function sortBy(layer, side) {
  const centre = (slot) => slot[side].reduce((sum, other) => sum + other.index, 0) / slot[side].length;
  const moving = layer.filter((slot) => slot[side].length).sort((a, b) => centre(a) - centre(b));
  layer.forEach((slot, index) => slot[side].length && (layer[index] = moving.shift()));
  renumber(layer);
}

// Among the edges of two slots, if `upper` is above `lower`.
function crossingsOf(upper, lower, side) {
  let crossings = 0;
  for (const one of upper[side]) for (const other of lower[side]) crossings += one.index > other.index;
  return crossings;
}

function crossingsAfter(layer) {
  let crossings = 0;
  layer.forEach((upper, index) => layer.slice(index + 1).forEach((lower) => (crossings += crossingsOf(upper, lower, "right"))));
  return crossings;
}

function swapNeighbours(layer, swapsTies) {
  const cost = (upper, lower) => crossingsOf(upper, lower, "left") + crossingsOf(upper, lower, "right");
  let hasSwapped = false;
  for (let index = 1; index < layer.length; index++) {
    const [upper, lower] = [layer[index - 1], layer[index]];
    const [now, swapped] = [cost(upper, lower), cost(lower, upper)];
    if (swapped < now || (swapsTies && swapped === now && now > 0)) {
      [layer[index - 1], layer[index], hasSwapped] = [lower, upper, true];
    }
  }
  renumber(layer);
  return hasSwapped;
}
