-- What made the database in format_2/, and the bucket in format_2.lake/. It has all that format_1/ lacks.
--
--     snowmelt run format_2.sql --db /tmp/format_2 --clock 2030-01-07 --map-url s3://lake=/tmp/format_2.lake
--
-- A PostgreSQL on loopback had `CREATE TABLE items (id int PRIMARY KEY, name text)`, with (1, 'tea') and (2, 'jam'), and the
-- publication `everything`. Afterwards, `snowmelt serve` took the row {"page": "/"} into the channel WEB of the pipe TIMINGS,
-- with the offset token 42. Its directory server/ was then removed.

CREATE DATABASE shop;
ALTER SESSION SET TIMEZONE = 'Europe/Oslo';

CREATE TAG tier ALLOWED_VALUES 'gold', 'plain';
CREATE TABLE staff (
    id INT PRIMARY KEY RELY, name STRING COLLATE 'en-ci', region STRING, pay INT, yearly INT AS (pay * 12), extra VARIANT
) WITH TAG (tier = 'gold');
INSERT INTO staff (id, name, region, pay, extra)
    SELECT 1, 'Ada', 'north', 100, TO_VARIANT('2030-01-02 03:04:05 +05:30'::TIMESTAMP_TZ) UNION ALL SELECT 2, 'Bo', 'south', 90, NULL;
CREATE MATERIALIZED VIEW payroll AS SELECT SUM(pay) AS pay FROM staff;
CREATE DYNAMIC TABLE local_days SCHEDULER = DISABLE AS SELECT id, TO_DATE('2030-01-07 23:30 +00:00'::TIMESTAMP_LTZ) AS day FROM staff;
CREATE STREAM of_days ON DYNAMIC TABLE local_days;

-- A reload by key, whose rows take over the ids of the old ones.
CREATE TABLE prices (item INT PRIMARY KEY RELY, cents INT);
INSERT INTO prices VALUES (1, 100), (2, 200);
CREATE DYNAMIC TABLE dear SCHEDULER = DISABLE AS SELECT * FROM prices WHERE cents > 150;
CREATE STREAM of_dear ON DYNAMIC TABLE dear;
INSERT OVERWRITE INTO prices VALUES (1, 100), (2, 250);

CREATE TABLE clicks (page STRING);
CREATE DYNAMIC TABLE visits (page STRING, total INT) TARGET_LAG = '1 minute' REFRESH USING (
    MERGE INTO SELF AS old USING (SELECT page, COUNT(*) AS added FROM clicks CHANGES(INFORMATION => APPEND_ONLY) GROUP BY page) AS new
    ON old.page = new.page WHEN MATCHED THEN UPDATE SET total = total + added WHEN NOT MATCHED THEN INSERT VALUES (new.page, added));
INSERT INTO clicks VALUES ('/'), ('/');
CREATE PIPE timings AS COPY INTO clicks FROM (SELECT $1:page FROM TABLE(DATA_SOURCE(TYPE => 'STREAMING')));

CREATE NOTIFICATION INTEGRATION mail TYPE = EMAIL ENABLED = TRUE;
CREATE TABLE gauge AS SELECT 120 AS reading;
CREATE ALERT too_high SCHEDULE = '60 minutes' IF (EXISTS (SELECT * FROM gauge WHERE reading > 100)) THEN
    CALL SYSTEM$SEND_EMAIL('mail', 'ops@example.com', 'Too high', 'Look at the gauge.');
CREATE TABLE faults (code INT);
ALTER TABLE faults SET CHANGE_TRACKING = TRUE;
CREATE ALERT new_fault IF (EXISTS (SELECT * FROM faults)) THEN CALL SYSTEM$SEND_EMAIL('mail', 'ops@example.com', 'Fault', 'There is a new one.');
ALTER ALERT too_high RESUME;
ALTER ALERT new_fault RESUME;
INSERT INTO faults VALUES (1);
CREATE TASK divide AS SELECT 1 / (reading - 120) AS share FROM gauge;
EXECUTE TASK divide;
SELECT SYSTEM$LOG_ERROR('Something to keep');

CREATE STORAGE INTEGRATION buckets TYPE = EXTERNAL_STAGE STORAGE_PROVIDER = 'S3' ENABLED = TRUE
    STORAGE_AWS_ROLE_ARN = 'arn:aws:iam::000000000000:role/none' STORAGE_ALLOWED_LOCATIONS = ('s3://lake/');
CREATE STAGE keyed URL = 's3://lake/files/' CREDENTIALS = (AWS_KEY_ID = 'not a key' AWS_SECRET_KEY = 'not a secret');
CREATE EXTERNAL VOLUME lake STORAGE_LOCATIONS = ((NAME = 'here' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://lake/'));
CREATE CATALOG INTEGRATION files CATALOG_SOURCE = OBJECT_STORE TABLE_FORMAT = ICEBERG ENABLED = TRUE;
CREATE ICEBERG TABLE floes (n INT) EXTERNAL_VOLUME = 'lake' BASE_LOCATION = 'floes';
INSERT INTO floes VALUES (1), (2);
CREATE DYNAMIC ICEBERG TABLE floe_count SCHEDULER = DISABLE EXTERNAL_VOLUME = 'lake' BASE_LOCATION = 'count' AS SELECT COUNT(*) AS n FROM floes;
SELECT SYSTEM$GET_ICEBERG_TABLE_INFORMATION('floes') AS information;
SET path = (SELECT REPLACE(PARSE_JSON(information):metadataLocation, 's3://lake/') FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())));
SET statement = 'CREATE ICEBERG TABLE followed EXTERNAL_VOLUME = lake CATALOG = files METADATA_FILE_PATH = ''' || $path || '''';
EXECUTE IMMEDIATE $statement;
CREATE STREAM of_followed ON TABLE followed;

CREATE SECRET login TYPE = PASSWORD USERNAME = 'postgres' PASSWORD = 'not a password';
CREATE SOURCE upstream TYPE = POSTGRES HOST = '127.0.0.1' DATABASE = 'postgres' PUBLICATION = 'everything' SECRET = login;
CREATE TABLE items FROM SOURCE upstream TABLE 'public.items';
ALTER SOURCE upstream REFRESH;
ALTER SOURCE upstream SUSPEND;

-- Long enough for the idle refreshes of VISITS to be packed.
CALL SYSTEM$WAIT(90, 'MINUTES');

CREATE TABLE guarded CLONE staff;
CREATE MASKING POLICY for_payroll AS (v INT) RETURNS INT -> IFF(IS_ROLE_IN_SESSION('PAYROLL'), v, NULL);
CREATE ROW ACCESS POLICY northern AS (r STRING) RETURNS BOOLEAN -> r = 'north';
ALTER TABLE guarded ALTER COLUMN pay SET MASKING POLICY for_payroll;
ALTER TABLE guarded ADD ROW ACCESS POLICY northern ON (region);
CREATE SECURE VIEW names AS SELECT name FROM staff;

CREATE ROLE clerk;
CREATE DATABASE ROLE reader;
GRANT USAGE ON SCHEMA public TO DATABASE ROLE reader;
GRANT SELECT ON TABLE guarded TO DATABASE ROLE reader;
GRANT SELECT ON FUTURE VIEWS IN SCHEMA public TO DATABASE ROLE reader;
GRANT DATABASE ROLE reader TO ROLE clerk;
CREATE USER ada PASSWORD = 'not a password either' DEFAULT_ROLE = clerk;
GRANT ROLE clerk TO USER ada;
ALTER ACCOUNT SET ACCESS_CONTROL = REPORT;
USE SECONDARY ROLES NONE;
USE ROLE clerk;
SELECT * FROM gauge;
USE ROLE accountadmin;
ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE;
ALTER USER ada ADD PROGRAMMATIC ACCESS TOKEN nightly ROLE_RESTRICTION = 'clerk';
