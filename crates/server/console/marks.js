// The small things that several pages draw.

import { html, svg } from "./dom.js";
import { linkTo } from "./route.js";

const GRID = "M2.5 3h11v10h-11zM2.5 6.5h11M6.5 6.5V13";
const ICEBERG = "M1.5 7.5h13M4.5 7.5l2-4.5 1.7 2 1-1 2.3 3.5M3.5 7.5l2 4.5L8 14l2.5-2 2-4.5";
const OUTLINES = {
  TABLE: GRID,
  EXTERNAL_TABLE: "M7 3H2.5v10h11V9M9.5 2.5h4v4M13.5 2.5 8 8",
  DYNAMIC_TABLE: "M13 7a5 5 0 0 0-9.2-1.8M3.3 2.5v3h3M3 9a5 5 0 0 0 9.2 1.8M12.7 13.5v-3h-3",
  VIEW: "M1.5 8C5 2.5 11 2.5 14.5 8 11 13.5 5 13.5 1.5 8zM9.5 8a1.5 1.5 0 1 1-3 0 1.5 1.5 0 0 1 3 0z",
  STREAM: "M2 5.5c2-3 4 3 6 0s4 3 6 0M2 10.5c2-3 4 3 6 0s4 3 6 0",
  TASK: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0zM8 4.5V8l2.5 1.5",
  ALERT: "M3 11.5c1.2-1 1.2-2.5 1.2-4.5a3.8 3.8 0 0 1 7.6 0c0 2 0 3.5 1.2 4.5zM6.7 13.7h2.6",
  ICEBERG_TABLE: ICEBERG,
  DYNAMIC_ICEBERG_TABLE: ICEBERG,
  SOURCE: "M3 4c0-2.5 10-2.5 10 0s-10 2.5-10 0v8c0 2.5 10 2.5 10 0V4M3 8c0 2.5 10 2.5 10 0",
  STAGE: "M2 3.5h4.5L8 5.5h6v7H2z",
  PIPE: "M2 4.5h12M2 11.5h12M4.5 8h6.5M9 6.2 11 8l-2 1.8",
};

export const icon = (kind) =>
  svg("svg", { class: "icon", "data-kind": kind, viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: OUTLINES[kind] }));

export const badge = (tone, word) => html("span", { class: `badge ${tone}` }, word);

// Full when the lag has reached its target.
export function lagBar({ table, status }) {
  if (!table || table.lag === null || table.target === null) return null;
  const width = `${Math.min(100, (100 * table.lag) / table.target).toFixed(1)}%`;
  return svg("svg", { class: `lag-bar ${status.tone}`, "aria-hidden": "true" }, svg("rect", { width, height: "100%" }));
}

export const objectLink = (object) =>
  html("a", { class: "object", href: linkTo(object.key), title: object.qualifiedName }, icon(object.type), html("span", {}, object.label));
