// Pans and zooms the drawing. It keeps all of it in view until the user moves it.

import { byId } from "../dom.js";

const [frame, canvas] = [byId("viewport"), byId("canvas")];
const MARGIN = { x: 24, y: 58 };
const [SMALLEST, LARGEST, LARGEST_FIT] = [0.05, 2, 1.15];
// Below this, nodes show only their names, in larger letters.
const DISTANT = 0.74;

let view = { x: 0, y: 0, scale: 1 };
let content = { width: 1, height: 1 };
let isFitted = true;

function move(to, fitted = false) {
  [view, isFitted] = [to, fitted];
  canvas.style.transform = `translate(${Math.round(view.x)}px, ${Math.round(view.y)}px) scale(${view.scale})`;
  canvas.classList.toggle("distant", view.scale < DISTANT);
}

const room = () => ({ width: Math.max(frame.clientWidth - 2 * MARGIN.x, 100), height: Math.max(frame.clientHeight - 2 * MARGIN.y, 100) });

export const aspect = () => room().width / room().height;

export function fit() {
  const scale = Math.max(SMALLEST, Math.min(LARGEST_FIT, room().width / content.width, room().height / content.height));
  move({ x: (frame.clientWidth - content.width * scale) / 2, y: (frame.clientHeight - content.height * scale) / 2, scale }, true);
}

export function setContent({ width, height }) {
  content = { width, height };
  if (isFitted) fit();
}

// Centres a rectangle of the drawing, unless it can be seen and read already.
export function reveal({ x, y, width, height }) {
  const [left, top] = [view.x + x * view.scale, view.y + y * view.scale];
  const isSeen = left >= 0 && left + width * view.scale <= frame.clientWidth
    && top >= MARGIN.y - 10 && top + height * view.scale <= frame.clientHeight - MARGIN.y + 10;
  const scale = view.scale < 0.4 ? 0.8 : view.scale;
  if (isSeen && scale === view.scale) return;
  move({ x: frame.clientWidth / 2 - (x + width / 2) * scale, y: frame.clientHeight / 2 - (y + height / 2) * scale, scale });
}

function zoom(factor, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
  const scale = Math.min(LARGEST, Math.max(SMALLEST, view.scale * factor));
  const ratio = scale / view.scale;
  move({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
}

export const zoomIn = () => zoom(1.25);
export const zoomOut = () => zoom(0.8);

byId("zoom-in").addEventListener("click", zoomIn);
byId("zoom-out").addEventListener("click", zoomOut);
byId("zoom-fit").addEventListener("click", fit);
new ResizeObserver(() => isFitted && fit()).observe(frame);

frame.addEventListener("wheel", (event) => {
  event.preventDefault();
  const { left, top } = frame.getBoundingClientRect();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  // A pinch on a touchpad comes as a slow wheel with Ctrl.
  zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), event.clientX - left, event.clientY - top);
}, { passive: false });

let drag = null;

frame.addEventListener("pointerdown", (event) => {
  if (event.isPrimary && event.button === 0) drag = { x: event.clientX, y: event.clientY, from: view, hasMoved: false };
});

frame.addEventListener("pointermove", (event) => {
  if (!drag || !event.isPrimary || event.buttons !== 1) return;
  const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
  if (!drag.hasMoved && Math.hypot(right, down) < 4) return;
  drag.hasMoved = true;
  frame.setPointerCapture(event.pointerId);
  move({ ...view, x: drag.from.x + right, y: drag.from.y + down });
});

// The end of a drag is no click. One by the keyboard has no `detail`.
frame.addEventListener("click", (event) => {
  if (drag?.hasMoved && event.detail) event.stopImmediatePropagation();
  drag = null;
}, { capture: true });
