// How a refresh or a task's run is put into words.

import { duration, number, words } from "./format.js";
import { badge } from "./marks.js";
import { toneOfRun } from "./status.js";

export const stateBadge = ({ state }) => badge(toneOfRun(state), words(state));

export const took = ({ started, ended }) => (ended === null ? "" : duration(Math.max(0, ended - started)));

export function work({ refresh_action: action, statistics, return_value: returned }) {
  if (!action) return returned ? `Returned ${returned}` : "";
  if (action === "NO_DATA") return "No new data";
  const change = `+${number(statistics.numInsertedRows)} −${number(statistics.numDeletedRows)}`;
  return action === "INCREMENTAL" ? `${change}, read ${number(statistics.numReadRows)}` : `${words(action)}, ${change}`;
}
