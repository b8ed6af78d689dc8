// A dynamic table's operators as a tree of steps in SQL's words, and what stands out among them.
//
// An operator that only prepares rows for another, such as an index, is no step of its own. Its time and its state
// count for the step that it serves.

import { html } from "../dom.js";
import { bytes, count, duration, number } from "../format.js";

// A step multiplies rows if it gives at least this many, and this many times those that it reads.
const [MANY_ROWS, MANY_TIMES] = [1000, 10];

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
    return { ...step, rowsIn, multiplies: rowsIn > 0 && step.rowsOut >= Math.max(MANY_ROWS, MANY_TIMES * rowsIn) };
  }

  return stepOf(operators[0]);
}

/** @type {(step: Step) => Step[]} */
export const allSteps = (step) => [step, ...step.inputs.flatMap(allSteps)];

/** @type {(millis: number) => string} */
export const time = (millis) => (millis < 10 ? `${millis.toFixed(1)} ms` : duration(millis));

/** @param {Step} tree */
export function findings(tree) {
  const steps = allSteps(tree);
  const most = (among, figure) => among.reduce((best, step) => (step[figure] > (best?.[figure] ?? 0) ? step : best), null);
  const [multiplier, slowest, largest] = [most(steps.filter((step) => step.multiplies), "rowsOut"), most(steps, "millis"), most(steps, "stateBytes")];
  const finding = (tone, title, step, text) => html("p", { class: `notice ${tone}` }, html("b", {}, title), ` ${text}\n`, html("code", {}, step.clause));
  return html("div", { class: "findings" },
    multiplier && finding("warn", "Multiplies rows:", multiplier, `${count(multiplier.rowsIn, "row")} became ${number(multiplier.rowsOut)}`),
    slowest && finding("idle", "Most time:", slowest, `${time(slowest.millis)} of ${time(steps.reduce((sum, step) => sum + step.millis, 0))}`),
    largest && finding("idle", "Most state:", largest, bytes(largest.stateBytes)));
}
