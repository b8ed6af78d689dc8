// Saves a whole answer as the command line's `--format spreadsheet` would print it.

import { partition } from "../api.js";
import { html } from "../dom.js";

const LOOKS_LIKE_FORMULA = /^\s*[=+\-@＝＋－＠]/u;
// Without it, Excel does not read UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

/** @type {(value: string | null, isNumeric?: boolean) => string} */
function field(value, isNumeric) {
  if (value === null) return "";
  if (isNumeric && /\d$/.test(value)) return value;
  return `"${LOOKS_LIKE_FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/** @param {{ resultSetMetaData: { rowType: { name: string, type: string }[], partitionInfo: object[] } }} answer */
export async function download(answer) {
  const { rowType, partitionInfo } = answer.resultSetMetaData;
  const areNumeric = rowType.map(({ type }) => ["fixed", "real"].includes(type.toLowerCase()));
  const parts = [`${BYTE_ORDER_MARK}${rowType.map(({ name }) => field(name)).join(",")}\n`];
  for (const index of partitionInfo.keys()) {
    const rows = await partition(answer, index);
    parts.push(new Blob(rows.map((row) => `${row.map((value, column) => field(value, areNumeric[column])).join(",")}\n`)));
  }
  const href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
  html("a", { href, download: "answer.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
