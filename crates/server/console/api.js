// The server's token and SQL API.

const TOKEN = "snowmelt.token";
const STATEMENTS = "/api/v2/statements";

// `status` is 0 if no answer came.
export class ApiError extends Error {
  constructor(status, { message, code, line, column, statementHandles } = {}) {
    const fallback = status ? `The server answered with status ${status}.` : "The server does not answer.";
    // The position is in the text that was sent, which need not be the text that the user sees.
    super(message?.replace(` (at line ${line}, column ${column})`, "") ?? fallback);
    Object.assign(this, { status, code, line, column, statementHandles });
  }
}

// Fires "expired" when the server no longer takes the token.
export const session = new EventTarget();

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;

async function request(method, path, body, timeout = 60_000) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), ...(body && { "Content-Type": "application/json" }) };
  let response, text;
  try {
    const signal = AbortSignal.timeout(timeout);
    response = await fetch(path, { method, headers, body: body && JSON.stringify(body), cache: "no-store", signal });
    text = await response.text();
  } catch {
    throw new ApiError(0);
  }
  const isJson = text && response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? JSON.parse(text) : {};
  if (response.status === 401 && token && token === sessionStorage.getItem(TOKEN)) {
    sessionStorage.removeItem(TOKEN);
    session.dispatchEvent(new Event("expired"));
  }
  if (!response.ok) throw new ApiError(response.status, answer);
  return { ...answer, isRunning: response.status === 202 };
}

export async function signIn(user, password) {
  const { token } = await request("POST", "/api/token", { user, password });
  sessionStorage.setItem(TOKEN, token);
}

// Forgets the token even if the server cannot be told.
export async function signOut() {
  await request("DELETE", "/api/token", undefined, 3000).catch(() => {});
  sessionStorage.clear();
}

const pathOf = (handle) => `${STATEMENTS}/${encodeURIComponent(handle)}`;

export const answerOf = (handle) => request("GET", pathOf(handle));

export const cancel = (handle) => request("POST", `${pathOf(handle)}/cancel`);

export async function partition(answer, index) {
  return index === 0 ? answer.data : (await request("GET", `${pathOf(answer.statementHandle)}?partition=${index}`)).data;
}

async function finished(answer) {
  for (let pause = 20; answer.isRunning; pause = Math.min(pause * 1.5, 500)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    answer = await answerOf(answer.statementHandle);
  }
  return answer;
}

// Starts any number of a user's statements, whose values will come as text.
export function startScript(id, statement, context) {
  const body = { statement, ...context, parameters: { MULTI_STATEMENT_COUNT: "0" } };
  return request("POST", `${STATEMENTS}?async=true&nativeText=exact&requestId=${id}`, body);
}

const READERS = {
  fixed: Number,
  real: Number,
  boolean: (text) => text === "true",
  timestamp_ltz: (seconds) => Number(seconds) * 1000,
  array: JSON.parse,
  object: JSON.parse,
};

// Runs one of the console's own statements. Each row is an object with lower-case keys, and a time
// is in milliseconds since 1970.
export async function query(statement, ...values) {
  const binding = (value, index) => [index + 1, { type: typeof value === "number" ? "FIXED" : "TEXT", value: String(value) }];
  const bindings = Object.fromEntries(values.map(binding));
  const answer = await finished(await request("POST", STATEMENTS, { statement, bindings }));
  const { rowType, partitionInfo } = answer.resultSetMetaData;
  const parts = await Promise.all(partitionInfo.map((_, index) => partition(answer, index)));
  const field = (text, index) => {
    const { name, type } = rowType[index];
    return [name.toLowerCase(), text === null ? null : (READERS[type.toLowerCase()] ?? String)(text)];
  };
  return parts.flat().map((row) => Object.fromEntries(row.map(field)));
}
