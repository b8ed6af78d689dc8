// The script that is running. It is noted in the tab's storage before it is sent, and until the server says how it ended,
// so that a reload, a new sign-in or a lost connection neither runs it twice nor loses hold of it.

import { answerOf, cancel, isSignedIn, startScript } from "../api.js";

const RUNNING = "snowmelt.running";
const LONGEST_PAUSE = 500;

// `{ id, text, context, began, handle, isCancelled }`, with whatever else `begin` was given.
let running = JSON.parse(sessionStorage.getItem(RUNNING));

function note(changes) {
  running = { ...running, ...changes };
  sessionStorage.setItem(RUNNING, JSON.stringify(running));
}

export const current = () => running;

export function begin(script) {
  note({ ...script, id: crypto.getRandomValues(new Uint32Array(4)).join("-"), began: Date.now() });
}

export const askToCancel = () => running && note({ isCancelled: true });

// The server takes a repeated id for the same request.
async function step() {
  if (!running.handle) note({ handle: (await startScript(running.id, running.text, running.context)).statementHandle });
  if (running.isCancelled) await cancel(running.handle);
  return answerOf(running.handle);
}

// These say nothing of the script.
const isPassing = ({ status }) => [0, 401, 429, 502, 503, 504].includes(status);

// Gives its answer, or throws its error. `report` is told each time whether the server was reached.
export async function follow(report) {
  try {
    for (let pause = 20; ; pause = Math.min(pause * 1.5, LONGEST_PAUSE)) {
      const answer = isSignedIn() && await step().catch((error) => (isPassing(error) ? null : Promise.reject(error)));
      if (answer && !answer.isRunning) return answer;
      report(Boolean(answer));
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  } finally {
    running = null;
    sessionStorage.removeItem(RUNNING);
  }
}
