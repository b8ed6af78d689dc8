-- Orders land in one table. Each night a task moves the new ones into the daily totals.
CREATE TABLE orders (placed TIMESTAMP_NTZ, cents INT);
CREATE STREAM new_orders ON TABLE orders;
CREATE TABLE daily (day DATE, cents INT);

CREATE TASK add_up SCHEDULE = 'USING CRON 0 2 * * * UTC' WHEN SYSTEM$STREAM_HAS_DATA('new_orders') AS
    MERGE INTO daily USING (
        SELECT placed::DATE AS day, SUM(IFF(METADATA$ACTION = 'INSERT', cents, -cents)) AS cents
        FROM new_orders GROUP BY day
    ) AS new ON daily.day = new.day
    WHEN MATCHED THEN UPDATE SET cents = daily.cents + new.cents
    WHEN NOT MATCHED THEN INSERT VALUES (new.day, new.cents);

ALTER TASK add_up RESUME;
