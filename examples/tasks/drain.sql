-- A scheduled MERGE drains a stream on a dynamic table.
--
--     cargo run -- run examples/tasks/drain.sql --clock 2030-01-07
--
--     payments ── balances (dynamic) ── balance_changes (stream) ── publish (task) ── published

CREATE TABLE payments (account STRING, cents INT);
CREATE TABLE published (account STRING, cents INT, changed_at TIMESTAMP_LTZ);

CREATE DYNAMIC TABLE balances TARGET_LAG = '1 minute' AS
    SELECT account, SUM(cents) AS cents FROM payments GROUP BY account;
CREATE STREAM balance_changes ON DYNAMIC TABLE balances;

CREATE TASK publish SCHEDULE = '5 minutes' WHEN SYSTEM$STREAM_HAS_DATA('balance_changes') AS
    MERGE INTO published p
    USING (SELECT * FROM balance_changes WHERE METADATA$ACTION = 'INSERT' OR NOT METADATA$ISUPDATE) c
    ON p.account = c.account
    WHEN MATCHED AND c.METADATA$ACTION = 'DELETE' THEN DELETE
    WHEN MATCHED THEN UPDATE SET cents = c.cents, changed_at = CURRENT_TIMESTAMP()
    WHEN NOT MATCHED THEN INSERT VALUES (c.account, c.cents, CURRENT_TIMESTAMP());
ALTER TASK publish RESUME;

INSERT INTO payments VALUES ('north', 500), ('south', 200), ('west', 100);
CALL SYSTEM$WAIT(30, 'MINUTES');

INSERT INTO payments VALUES ('north', -150);
DELETE FROM payments WHERE account = 'west';
CALL SYSTEM$WAIT(30, 'MINUTES');

-- Only the balances that changed were written again.
SELECT account, cents, TO_CHAR(changed_at, 'HH24:MI') AS changed_at FROM published ORDER BY account;

-- The other runs found the stream empty, and did no work.
SELECT state, COUNT(*) AS runs FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY()) GROUP BY state ORDER BY state;
