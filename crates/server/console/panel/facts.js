// An object's figures, and what is wrong with it.

import { html } from "../dom.js";
import { bytes, duration, moment, number, words } from "../format.js";
import { isFailure, sourceLag, timing } from "../status.js";

export function trouble({ table, task, source, isStale }) {
  const notice = (tone, text) => text && html("p", { class: `notice ${tone}` }, text);
  if (table) {
    const tone = { FAILED: "bad", UPSTREAM_FAILED: "warn" }[table.lastState];
    return [tone && notice(tone, table.lastMessage), notice("idle", table.scheduling.reason_message)];
  }
  if (source) return notice(source.state === "FAILED" ? "bad" : "warn", source.last_error);
  if (isStale) return notice("bad", "The stream can no longer be read. Create it again.");
  if (!task) return null;
  const suspendedItself = !task.isStarted && task.suspendedBy === "SUSPENDED_DUE_TO_ERRORS";
  return [
    task.last && isFailure(task.last.state) && notice("bad", task.last.error_message),
    suspendedItself && notice("idle", "The task was suspended after too many failures in a row."),
  ];
}

function targetText({ target, lagType }) {
  if (lagType === null) return "No schedule";
  if (lagType !== "DOWNSTREAM") return duration(target);
  return target === null ? "Downstream" : `${duration(target)}, inherited`;
}

export function facts({ rows, table, task, source, iceberg }) {
  const fact = (term, value) => html("div", {}, html("dt", {}, term), html("dd", {}, value));
  return html("dl", {},
    table && [
      fact("Lag", table.lag === null ? "–" : duration(table.lag)),
      fact("Target lag", targetText(table)),
      fact("Data as of", table.dataTimestamp === null ? "–" : moment(table.dataTimestamp)),
    ],
    rows !== null && fact("Rows", number(rows)),
    table && fact("Memory", bytes(table.stateBytes)),
    iceberg && [
      fact("Written by", iceberg.iceberg_table_type === "MANAGED" ? "Snowmelt" : `Catalog ${iceberg.catalog_name}`),
      fact("Volume", iceberg.external_volume_name ?? "–"),
    ],
    source && [
      fact("Lag", sourceLag(source)),
      fact("Log kept", source.retained_wal_bytes === null ? "–" : bytes(source.retained_wal_bytes)),
      fact("Server", `${source.host}:${source.port}`),
    ],
    task && [
      fact("Runs", timing(task)),
      fact("Last run", task.last ? `${words(task.last.state)}, ${moment(task.last.scheduled_time)}` : "–"),
      fact("Next run", task.next ? moment(task.next) : "–"),
    ]);
}
