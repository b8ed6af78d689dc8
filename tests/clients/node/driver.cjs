// Node's driver, on the table SAMPLES that test_node.py has made.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { test } = require("node:test");
const snowflake = require("snowflake-sdk");

snowflake.configure({ logLevel: "OFF", disableOCSPChecks: true });

async function connect(context, options = {}) {
  const connection = snowflake.createConnection({
    accessUrl: "http://127.0.0.1:8085", account: "local", username: "admin", password: process.env.SNOWMELT_PASSWORD,
    database: process.env.DATABASE, schema: "PUBLIC", ...options,
  });
  await new Promise((resolve, reject) => connection.connect((error) => (error ? reject(error) : resolve())));
  context.after(() => new Promise((resolve) => connection.destroy(resolve)));
  return (sqlText, more = {}) => new Promise((resolve, reject) => {
    connection.execute({ sqlText, ...more, complete: (error, _, rows) => (error ? reject(error) : resolve(rows)) });
  });
}

test("every type comes out, and goes back in", async (context) => {
  const run = await connect(context, { jsTreatIntegerAsBigInt: true });
  const [values, nulls] = await run("SELECT * FROM samples ORDER BY flag");
  // The driver itself writes a TIME that is NULL as that word.
  assert.deepEqual(Object.entries(nulls).filter(([, value]) => value !== null), [["CLOCK", "NULL"]]);
  const shown = {
    FLAG: true, WHOLE: "-9007199254740993", WIDE: "12345678901234567890123456789", PRICE: -1.25, RATIO: 0.1, WORD: "ø'😀",
    BYTES: { type: "Buffer", data: [0, 255] }, BORN: "1900-02-03", CLOCK: "23:59:58", NTZ: "1969-12-31 23:59:58.250", LTZ: "1969-12-31 23:59:58.250 +0000",
    TZ: "1969-12-31 23:59:58.250 +0200", ANYTHING: [1, null], FIELDS: { a: 1 }, ITEMS: ["b"],
  };
  assert.deepEqual(JSON.parse(JSON.stringify(values)), shown);
  assert.equal(values.NTZ.getTime(), -1750);

  const bound = { ...shown, BYTES: "00FF", CLOCK: "23:59:58.25", LTZ: new Date(-1750) };
  const marks = Object.keys(bound).map(() => "?").join(", ");
  await run("CREATE TABLE copied LIKE samples");
  for (const binds of [Object.values(bound), Object.keys(bound).map(() => null)]) await run(`INSERT INTO copied SELECT ${marks}`, { binds });
  assert.deepEqual(await run("SELECT * FROM samples EXCEPT SELECT * FROM copied"), []);
});

test("many bound rows stay in their transaction", async (context) => {
  const run = await connect(context);
  await run("BEGIN");
  await run("INSERT INTO samples (whole, word) VALUES (?, ?)", { binds: Array.from({ length: 3000 }, (_, n) => [n, "x"]) });
  assert.deepEqual(await run("SELECT COUNT(*) AS n FROM samples"), [{ N: 3002 }]);
  await run("ROLLBACK");
  assert.deepEqual(await run("SELECT COUNT(*) AS n FROM samples"), [{ N: 2 }]);
});

test("a large result", async (context) => {
  const rows = await (await connect(context))(process.env.LARGE);
  assert.equal(new Set(rows.map((row) => row.N)).size, Number(process.env.LARGE_ROWS));
});

test("PUT and GET", async (context) => {
  const run = await connect(context);
  fs.writeFileSync("a.csv", "1,2\n");
  fs.writeFileSync("b.csv", "3,4\n");
  fs.mkdirSync("back");
  const put = await run(`PUT file://${process.cwd()}/*.csv @%samples AUTO_COMPRESS = FALSE`);
  assert.equal((await run("LIST @%samples")).length, 2, JSON.stringify(put));
  const [got] = await run(`GET @%samples file://${process.cwd()}/back`);
  assert.equal(got.status, "DOWNLOADED", JSON.stringify(got));
  assert.equal(fs.readFileSync("back/a.csv", "utf8"), "1,2\n");
  assert.equal(fs.readFileSync("back/b.csv", "utf8"), "3,4\n");
});
