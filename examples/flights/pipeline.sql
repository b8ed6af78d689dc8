-- Two dynamic tables keep a summary of New York's flights current while the flights change.
--
--     cargo run -- run examples/flights/pipeline.sql
--
--     flights ──┬── by_route ── by_airport
--     airlines ─┘

CREATE TABLE airlines (carrier STRING, name STRING);
CREATE TABLE flights (
    year INT, month INT, day INT, carrier STRING, flight INT,
    origin STRING, dest STRING, dep_delay INT, arr_delay INT
);

COPY INTO airlines FROM 'file://data/airlines.csv' FILE_FORMAT = (TYPE = CSV SKIP_HEADER = 1);
COPY INTO flights FROM 'file://data/january.csv.gz'
    FILE_FORMAT = (TYPE = CSV SKIP_HEADER = 1 NULL_IF = ('NA'));

-- The shortest lag is a minute unless lowered, which is too long to watch.
ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '1 second';

CREATE DYNAMIC TABLE by_route TARGET_LAG = '2 seconds' AS
    SELECT a.name AS airline, f.origin, f.dest,
           COUNT(*) AS flights, SUM(f.arr_delay) AS minutes_late, MAX(f.arr_delay) AS worst_delay
    FROM flights f JOIN airlines a ON a.carrier = f.carrier
    GROUP BY a.name, f.origin, f.dest;

CREATE DYNAMIC TABLE by_airport TARGET_LAG = '2 seconds' AS
    SELECT origin AS airport, COUNT(DISTINCT airline) AS airlines, SUM(flights) AS flights,
           SUM(minutes_late) AS minutes_late, MAX(worst_delay) AS worst_delay
    FROM by_route
    GROUP BY origin;

SELECT '1. January 2013, as first loaded.' AS "status";
SELECT * FROM by_airport ORDER BY airport;

SELECT '2. The flights of 1 February arrive, and show within the lag.' AS "status";
COPY INTO flights FROM 'file://data/february-1.csv'
    FILE_FORMAT = (TYPE = CSV SKIP_HEADER = 1 NULL_IF = ('NA'));
CALL SYSTEM$WAIT(2);
SELECT * FROM by_airport ORDER BY airport;

SELECT '3. The two worst delays are struck out, and the next worst take their place.' AS "status";
DELETE FROM flights WHERE arr_delay > 1000;
ALTER DYNAMIC TABLE by_airport REFRESH;
SELECT * FROM by_airport ORDER BY airport;

SELECT '4. US Airways merges into American, and each airport has one airline fewer.' AS "status";
UPDATE airlines SET name = 'American Airlines Inc.' WHERE carrier = 'US';
ALTER DYNAMIC TABLE by_airport REFRESH;
SELECT * FROM by_airport ORDER BY airport;

SELECT 'After the first load, each refresh read only the rows that had changed.' AS "status";
SELECT name AS refreshed, refresh_action AS action,
       statistics:numReadRows::INT AS rows_read,
       statistics:numInsertedRows::INT AS rows_inserted,
       statistics:numDeletedRows::INT AS rows_deleted
FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY())
WHERE refresh_action <> 'NO_DATA'
ORDER BY data_timestamp, name DESC;
