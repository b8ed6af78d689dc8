-- What made the database in format_1/, with
--
--     snowmelt run format_1.sql --db /tmp/format_1 --clock 2030-01-07 --map-url s3://bucket/samples=../files/samples
--
-- Its state/ was left in, since later releases must discard that too.

ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '1 second' DATA_RETENTION_TIME_IN_DAYS = 30;
CREATE WAREHOUSE small;
CREATE ROLE analyst;
CREATE USER ada;
CREATE DATABASE shop COMMENT = 'all of it';
CREATE TRANSIENT SCHEMA shop.scratch;
USE SCHEMA shop.public;

CREATE SEQUENCE tickets START = 100 INCREMENT = 10;
CREATE TABLE orders (
    id INT PRIMARY KEY, item VARCHAR(20) NOT NULL, price NUMBER(10, 2) DEFAULT 1,
    line INT AUTOINCREMENT, ticket INT DEFAULT tickets.NEXTVAL
) CLUSTER BY (id);
GRANT SELECT ON TABLE orders TO ROLE analyst;
CREATE TABLE types AS SELECT
    TRUE AS a, 9007199254740993 AS b, 12345678901234567890123456789.012345678 AS c, 0.1::FLOAT AS d, 'é' AS e, TO_BINARY('00FF') AS f,
    '9999-12-31'::DATE AS g, '23:59:59.123'::TIME AS h, '2030-01-02 03:04:05.678'::TIMESTAMP_NTZ AS i,
    '2030-01-02 03:04:05'::TIMESTAMP_LTZ AS j, '2030-01-02 03:04:05 +05:30'::TIMESTAMP_TZ AS k,
    PARSE_JSON('{"a": [1, null, 2.5]}') AS l, {'k': 'v'} AS m, [1, NULL] AS n;

CREATE FILE FORMAT headed TYPE = CSV SKIP_HEADER = 1 FIELD_OPTIONALLY_ENCLOSED_BY = '"';
CREATE STAGE outside URL = 's3://bucket/samples/orders/' FILE_FORMAT = headed;
CREATE STAGE inside DIRECTORY = (ENABLE = TRUE);
CREATE EXTERNAL TABLE listed (id INT AS (value:c1::INT)) LOCATION = @outside PATTERN = 'a[.]csv';
COPY INTO orders (id, item, price) FROM @outside FILES = ('a.csv');
CREATE PIPE feed AS COPY INTO orders (id, item, price) FROM @inside;
CREATE STREAM arrivals ON STAGE inside;
COPY INTO @inside/more.csv FROM (SELECT 3, 'oat', 1.25) SINGLE = TRUE;
ALTER STAGE inside REFRESH;
ALTER PIPE feed REFRESH;

CREATE FUNCTION doubled(n NUMBER(10, 2)) RETURNS NUMBER(12, 2) AS 'n * 2';
CREATE FUNCTION above(least INT) RETURNS TABLE (id INT) AS 'SELECT id FROM orders WHERE id > least';
CREATE PROCEDURE counted() RETURNS INT AS BEGIN RETURN (SELECT COUNT(*) FROM orders); END;
CREATE VIEW dear AS SELECT id, item, doubled(price) AS price FROM orders WHERE price > 2;
CREATE DYNAMIC TABLE paired TARGET_LAG = DOWNSTREAM AS
    SELECT a.item, COUNT(*) AS cheaper FROM orders a JOIN orders b ON b.price <= a.price GROUP BY 1;
CREATE DYNAMIC TABLE ranked TARGET_LAG = '1 hour' WAREHOUSE = small AS
    SELECT item, RANK() OVER (ORDER BY cheaper) AS place FROM paired UNION ALL SELECT item, 0 FROM dear;
CREATE DYNAMIC TABLE whole SCHEDULER = DISABLE REFRESH_MODE = FULL AS SELECT SUM(price) AS total FROM orders;

CREATE STREAM changes ON TABLE orders;
CREATE STREAM appended ON TABLE orders APPEND_ONLY = TRUE;
CREATE STREAM of_view ON VIEW dear;
CREATE STREAM of_ranks ON DYNAMIC TABLE ranked;
CREATE TABLE log (n INT);
CREATE TASK root SCHEDULE = 'USING CRON 0 * * * * UTC' AS INSERT INTO log VALUES (1);
CREATE TASK child AFTER root AS INSERT INTO log VALUES (2);
CREATE TASK last FINALIZE = root AS INSERT INTO log VALUES (3);
SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('root');
CALL SYSTEM$WAIT(90, 'MINUTES');

-- Large enough for a Parquet file, of which some rows then go.
CREATE TABLE bulk AS SELECT SEQ4() AS num, REPEAT('x', 600) AS padding, t.* FROM TABLE(GENERATOR(ROWCOUNT => 1000)), types t;
DELETE FROM bulk WHERE num % 100 = 0;
ALTER TABLE bulk ADD COLUMN later INT;
CREATE TABLE twin CLONE bulk;
CREATE TABLE gone AS SELECT 1 AS n;
DROP TABLE gone;
UPDATE orders SET price = 9 WHERE id = 1;
INSERT INTO orders (id, item) VALUES (4, 'fig');
