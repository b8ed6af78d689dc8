// Gives each slot the `y` of its centre: as near to its neighbours as its layer's order allows.

const ROUNDS = 100;

// Returns the height of the whole, which is little more than that of the fullest layer.
export function setHeights(layers, sizeOf) {
  const total = (layer) => layer.reduce((sum, slot) => sum + sizeOf(slot), 0);
  const fullest = Math.max(...layers.map(total));
  const room = fullest + Math.max(fullest * 0.1, 150);
  layers.forEach((layer) => settle(layer, () => room / 2, sizeOf, room));
  const wanted = (slot) => {
    const neighbours = [...slot.left, ...slot.right];
    return neighbours.length ? neighbours.reduce((sum, other) => sum + other.y, 0) / neighbours.length : slot.y;
  };
  for (let round = 0; round < ROUNDS; round++) {
    for (const layer of round % 2 ? layers.toReversed() : layers) settle(layer, wanted, sizeOf, room);
  }
  const top = Math.min(...layers.map(([first]) => first.y - sizeOf(first) / 2));
  layers.flat().forEach((slot) => (slot.y = Math.round(slot.y - top)));
  return Math.max(...layers.map((layer) => layer.at(-1).y + sizeOf(layer.at(-1)) / 2));
}

// Slots that would overlap join into a block, which sits where its members want it on average.
function settle(layer, wanted, sizeOf, room) {
  const blocks = [];
  for (const slot of layer) {
    let block = { slots: [slot], size: sizeOf(slot), top: wanted(slot) - sizeOf(slot) / 2 };
    while (blocks.length && blocks.at(-1).top + blocks.at(-1).size > block.top) {
      const above = blocks.pop();
      const slots = [...above.slots, ...block.slots];
      const top = (above.top * above.slots.length + (block.top - above.size) * block.slots.length) / slots.length;
      block = { slots, size: above.size + block.size, top };
    }
    blocks.push(block);
  }
  let [before, after] = [0, blocks.reduce((sum, block) => sum + block.size, 0)];
  for (const { slots, size, top } of blocks) {
    let y = Math.min(Math.max(top, before), room - after);
    for (const slot of slots) {
      slot.y = y + sizeOf(slot) / 2;
      y += sizeOf(slot);
    }
    [before, after] = [before + size, after - size];
  }
}
