// A dynamic table's operators as a tree of steps in SQL's words, and what stands out among them.
//
// An operator that only prepares rows for another, such as an index, is no step of its own. Its time and its state
// count for the step that it serves.

import { html } from "../dom.js";
import { bytes, count, duration, number } from "../format.js";

/** @type {(rowsIn: number, rowsOut: number) => boolean} */
export const multiplies = (rowsIn, rowsOut) => rowsIn > 0 && rowsOut >= Math.max(1000, 10 * rowsIn);

/**
 * @typedef {{ clause: string, rowsIn: number, rowsOut: number, millis: number, stateBytes: number,
 *             isRepeat: boolean, multiplies: boolean, inputs: Step[] }} Step
 */

/**
 * @param {object[]} operators The rows of DYNAMIC_TABLE_OPERATOR_STATS, whose first is the result.
 * @param {"last" | "total"} span
 * @returns {Step}
 */
export function treeOf(operators, span) {
  const edges = operators.flatMap((operator) => operator.parent_operators.map((parent) => ({ parent, operator })));
  const inputsOf = Map.groupBy(edges, ({ parent }) => parent);
  const seen = new Set();

  function gather(step, operator) {
    const isNew = !seen.has(operator);
    seen.add(operator);
    step.millis += isNew ? operator[`${span}_time_ms`] : 0;
    step.stateBytes += isNew ? operator.state_bytes : 0;
    for (const { operator: input } of inputsOf.get(operator.operator_id) ?? []) {
      if (input.clause === null) gather(step, input);
      else step.inputs.push(stepOf(input));
    }
  }

  function stepOf(operator) {
    const step = { clause: operator.clause, rowsOut: operator[`${span}_rows_out`], millis: 0, stateBytes: 0, isRepeat: seen.has(operator), inputs: [] };
    if (!step.isRepeat) gather(step, operator);
    const rowsIn = step.inputs.reduce((sum, input) => sum + input.rowsOut, 0);
    return { ...step, rowsIn, multiplies: multiplies(rowsIn, step.rowsOut) };
  }

  return stepOf(operators[0]);
}

/** @type {(step: Step) => Step[]} */
export const allSteps = (step) => [step, ...step.inputs.flatMap(allSteps)];

/** @type {(millis: number) => string} */
export const time = (millis) => (millis < 10 ? `${millis.toFixed(1)} ms` : duration(millis));

/**
 * One small refresh must not hide a step that has multiplied rows before, so the totals are searched too.
 * @param {object[]} operators
 * @param {"last" | "total"} span
 */
export function findings(operators, span) {
  const [steps, totals] = [span, "total"].map((it) => allSteps(treeOf(operators, it)));
  const most = (among, figure) => among.reduce((best, step) => (step[figure] > (best?.[figure] ?? 0) ? step : best), null);
  const [recent, earlier] = [steps, totals].map((among) => most(among.filter((step) => step.multiplies), "rowsOut"));
  const [multiplier, slowest, largest] = [recent ?? earlier, most(steps, "millis"), most(steps, "stateBytes")];
  const finding = (tone, title, step, text) => html("p", { class: `notice ${tone}` }, html("b", {}, title), ` ${text}\n`, html("code", {}, step.clause));
  return html("div", { class: "findings" },
    multiplier && finding("warn", recent ? "Multiplies rows:" : "Multiplied rows in earlier refreshes:", multiplier, `${count(multiplier.rowsIn, "row")} became ${number(multiplier.rowsOut)}`),
    slowest && finding("idle", "Most time:", slowest, `${time(slowest.millis)} of ${time(steps.reduce((sum, step) => sum + step.millis, 0))}`),
    largest && finding("idle", "Most state:", largest, bytes(largest.stateBytes)));
}
