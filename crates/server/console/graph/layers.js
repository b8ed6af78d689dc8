// Gives each vertex of a connected graph a column, such that every edge goes to the right.
//
// An edge that closes a cycle is turned round. One that spans several columns gets a slot without
// a key in each column between, which the other edges from its source share.

export function toLayers(vertices) {
  const sorted = flowOrder(vertices);
  const slots = new Map(sorted.map((vertex, rank) => [vertex, { key: vertex.key, rank, layer: 0, left: [], right: [] }]));
  const edges = sorted.flatMap((from) => from.outputs.map((to) => {
    const ends = [slots.get(from), slots.get(to)];
    const isBackward = ends[0].rank > ends[1].rank;
    return { from: from.key, to: to.key, isBackward, ends: isBackward ? ends.reverse() : ends };
  }));
  setLayers([...slots.values()], edges.map((edge) => edge.ends));

  const layers = [];
  const add = (slot) => {
    (layers[slot.layer] ??= []).push(slot);
    return slot;
  };
  slots.forEach(add);
  const routes = edges.map(({ ends: [first, last], ...edge }) => {
    const route = [first];
    for (let at = first; at !== last; route.push(at)) {
      const next = at.layer + 1 === last.layer ? last : (at.onward ??= add({ layer: at.layer + 1, left: [], right: [] }));
      if (!at.right.includes(next)) {
        at.right.push(next);
        next.left.push(at);
      }
      at = next;
    }
    return { ...edge, slots: route };
  });
  return { layers, routes };
}

// A topological order but for cycles. Those are entered at the table that is most like a source, so
// that the edge that goes back is a task's write.
function flowOrder(vertices) {
  const [seen, finished] = [new Set(), []];
  const visit = (vertex) => {
    if (seen.has(vertex)) return;
    seen.add(vertex);
    vertex.outputs.forEach(visit);
    finished.push(vertex);
  };
  const outflow = ({ inputs, outputs }) => outputs.length / (inputs.length + 0.01);
  vertices.filter((vertex) => vertex.kind === "TABLE").sort((a, b) => outflow(b) - outflow(a)).forEach(visit);
  vertices.forEach(visit);
  return finished.reverse();
}

// As far left as it can be, unless moving right shortens more edges than it lengthens.
function setLayers(slots, edges) {
  const [into, outOf] = [Map.groupBy(edges, ([, to]) => to), Map.groupBy(edges, ([from]) => from)];
  for (const slot of slots) slot.layer = Math.max(0, ...(into.get(slot) ?? []).map(([from]) => from.layer + 1));
  for (const slot of slots.toReversed()) {
    const [inputs, outputs] = [into.get(slot) ?? [], outOf.get(slot) ?? []];
    if (outputs.length > inputs.length) slot.layer = Math.min(...outputs.map(([, to]) => to.layer)) - 1;
  }
  const used = [...new Set(slots.map((slot) => slot.layer))].sort((a, b) => a - b);
  slots.forEach((slot) => (slot.layer = used.indexOf(slot.layer)));
}
