// A script's error, with the line that it points at.

import { html } from "../dom.js";

// The server counts lines and characters from 1, within the text that was sent.
function offsetOf({ line, column }, text) {
  const lines = text.split("\n");
  if (!line || line > lines.length) return undefined;
  const before = [...lines[line - 1]].slice(0, (column ?? 1) - 1).join("");
  return [...lines.slice(0, line - 1), before].join("\n").length;
}

// What was sent starts at `from` in the editor's `text`. Also gives the error's offset in that.
export function failure(error, text, from) {
  const element = html("div", { class: "notice bad", role: "alert" }, html("p", {}, error.message));
  const within = offsetOf(error, text.slice(from));
  // The server has forgotten the script, as after a restart.
  if (error.status === 404) element.append(html("p", {}, "The script may have run, wholly or in part."));
  if (within === undefined) return { element };
  const offset = from + within;
  const lines = text.slice(0, offset).split("\n");
  const [, word, rest] = text.slice(offset).match(/^([\p{L}\p{N}_$]+|.?)(.*)/u);
  element.append(
    html("small", {}, `Line ${lines.length}, column ${[...lines.at(-1)].length + 1}`),
    html("pre", {}, lines.at(-1).slice(-200), html("mark", {}, word || " "), rest.slice(0, 200)));
  return { element, offset };
}
