// The answers of a script, a page of rows at a time. Only the partitions that a page needs are fetched.

import { partition } from "../api.js";
import { fill, html, problem } from "../dom.js";
import { count, number } from "../format.js";
import { download } from "./download.js";

const PAGE = 200;
const LONGEST_CELL = 10_000;

// Rows `from` up to `to`. `held` keeps the partitions of the last page.
async function slice(answer, from, to, held) {
  const [rows, used] = [[], new Map()];
  let first = 0;
  for (const [index, { rowCount }] of answer.resultSetMetaData.partitionInfo.entries()) {
    if (first < to && first + rowCount > from) {
      used.set(index, held.get(index) ?? (await partition(answer, index)));
      rows.push(...used.get(index).slice(Math.max(0, from - first), to - first));
    }
    first += rowCount;
  }
  return { rows, used };
}

function table(columns, rows, from) {
  const alignments = columns.map(({ type }) => ["fixed", "real"].includes(type.toLowerCase()) && "number");
  const cell = (value, index) => html("td", { class: alignments[index] },
    value === null ? html("i", {}, "NULL") : html("div", {}, value.slice(0, LONGEST_CELL),
      value.length > LONGEST_CELL && html("i", {}, `… and ${count(value.length - LONGEST_CELL, "more character")}`)));
  return html("table", {},
    html("thead", {}, html("tr", {}, html("td"), columns.map(({ name }, index) => html("th", { scope: "col", class: alignments[index] }, name)))),
    html("tbody", {}, rows.map((row, index) => html("tr", {}, html("th", { scope: "row" }, number(from + index + 1)), row.map(cell)))));
}

// Starts at the last statement's answer. `answerAt` fetches the one with a given index.
export function results(statements, answerAt) {
  const picker = html("select", { "aria-label": "Statement", hidden: statements === 1 },
    Array.from({ length: statements }, (_, index) =>
      html("option", { selected: index === statements - 1 }, `Statement ${index + 1} of ${statements}`)));
  const pager = html("div", { class: "bar" });
  const sheet = html("div", { class: "sheet", tabindex: 0, role: "region", "aria-label": "Rows" });
  const save = html("button", { title: "CSV for a spreadsheet" }, "Download");
  let [current, requests] = [{}, 0];

  async function open(from) {
    const [request, statement] = [++requests, picker.selectedIndex];
    try {
      const { answer, held } = current.statement === statement ? current : { answer: await answerAt(statement), held: new Map() };
      const { rows, used } = await slice(answer, from, from + PAGE, held);
      if (request !== requests) return;
      current = { statement, answer, held: used };
      const { numRows, rowType } = answer.resultSetMetaData;
      const last = Math.floor((numRows - 1) / PAGE) * PAGE;
      const button = (label, to) => html("button", { "data-from": to, "aria-disabled": String(to === from || to < 0 || to > last) }, label);
      const range = numRows > PAGE ? `${number(from + 1)}–${number(from + rows.length)} of ` : "";
      fill(pager, numRows > PAGE && [button("First", 0), button("Previous", from - PAGE), button("Next", from + PAGE), button("Last", last)],
        html("span", { class: "quiet", role: "status" }, range + count(numRows, "row")));
      sheet.replaceChildren(table(rowType, rows, from));
      sheet.scrollTop = 0;
    } catch (error) {
      if (request === requests) sheet.replaceChildren(problem(error));
    }
  }

  picker.addEventListener("change", () => open(0));
  pager.addEventListener("click", ({ target }) => target.matches("[aria-disabled=false]") && open(Number(target.dataset.from)));
  save.addEventListener("click", async () => {
    save.disabled = true;
    await answerAt(picker.selectedIndex).then(download).catch((error) => sheet.replaceChildren(problem(error)));
    save.disabled = false;
  });
  open(0);
  return html("div", { class: "result" }, sheet, html("div", { class: "bar" }, picker, pager, save));
}
