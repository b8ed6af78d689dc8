// Lag over the last refreshes, against the target. It rises with the clock, and falls as each ends.

import { html, svg } from "../dom.js";
import { duration, moment } from "../format.js";

const [WIDTH, HEIGHT] = [360, 64];

// `rows` are the table's refreshes, newest first.
export function lagChart(rows, { target, dataTimestamp }, now) {
  const successes = rows.filter((row) => row.state === "SUCCEEDED").reverse();
  // Until the rows have caught up with the snapshot, the last tooth would rise too far.
  if (successes.at(-1)?.data_timestamp < dataTimestamp) successes.push({ ended: dataTimestamp, data_timestamp: dataTimestamp });
  if (successes.length === 0) return null;
  const [start, end] = [successes[0].ended, Math.max(now, successes.at(-1).ended + 1)];
  const points = successes.flatMap((row, index) =>
    [row.ended, successes[index + 1]?.ended ?? end].map((time) => ({ time, lag: Math.max(0, time - row.data_timestamp) })));
  const highest = Math.max(...points.map((point) => point.lag));
  const y = (lag) => (HEIGHT * (1 - lag / (1.08 * Math.max(highest, target ?? 0, 1)))).toFixed(1);
  const line = points.map(({ time, lag }) => `${((WIDTH * (time - start)) / (end - start)).toFixed(1)} ${y(lag)}`).join("L");
  return html("figure", { class: "lag-chart" },
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "area", d: `M0 ${HEIGHT}L${line}V${HEIGHT}z` }),
      svg("path", { class: "line", d: `M${line}` }),
      target !== null && svg("path", { class: "target", d: `M0 ${y(target)}H${WIDTH}` })),
    html("figcaption", {},
      html("span", {}, `Lag since ${moment(start)}: at most ${duration(highest)}`),
      target !== null && html("span", {}, `╌ target ${duration(target)}`)));
}
