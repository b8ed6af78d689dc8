-- A lake on local files: an Iceberg table of orders, one that follows its files, and totals that any engine can read.
--
--     cargo run -- run examples/lake/pipeline.sql
--
-- It writes to the directory `warehouse` beside this script.

CREATE EXTERNAL VOLUME lake STORAGE_LOCATIONS = (
    (NAME = 'here' STORAGE_PROVIDER = 'LOCAL' STORAGE_BASE_URL = 'file://warehouse'));
CREATE CATALOG INTEGRATION files CATALOG_SOURCE = OBJECT_STORE TABLE_FORMAT = ICEBERG ENABLED = TRUE;

-- This table stands in for one that Spark or Flink would write.
CREATE ICEBERG TABLE upstream (id LONG, city STRING, amount DECIMAL(9,2)) EXTERNAL_VOLUME = lake BASE_LOCATION = 'orders';
INSERT INTO upstream VALUES (1, 'Oslo', 10), (2, 'Bergen', 7.5), (3, 'Oslo', 4);
SELECT SYSTEM$GET_ICEBERG_TABLE_INFORMATION('upstream');
SET metadata = (SELECT PARSE_JSON($1):metadataLocation::STRING FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())));

-- The pipeline knows it only by its files.
CREATE ICEBERG TABLE orders EXTERNAL_VOLUME = lake CATALOG = files METADATA_FILE_PATH = $metadata;
CREATE STREAM order_changes ON TABLE orders;
CREATE DYNAMIC ICEBERG TABLE by_city TARGET_LAG = '1 minute' EXTERNAL_VOLUME = lake BASE_LOCATION = 'by_city' AS
    SELECT city, COUNT(*) AS orders, SUM(amount) AS amount FROM orders GROUP BY city;

-- The writer changes its table, which rewrites its only data file.
DELETE FROM upstream WHERE id = 2;
INSERT INTO upstream VALUES (4, 'Tromsø', 12);
SELECT SYSTEM$GET_ICEBERG_TABLE_INFORMATION('upstream');
SET metadata = (SELECT PARSE_JSON($1):metadataLocation::STRING FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())));

-- With a REST catalog and AUTO_REFRESH, these two would happen by themselves.
ALTER ICEBERG TABLE orders REFRESH $metadata;
ALTER DYNAMIC TABLE by_city REFRESH;

-- Orders 1 and 3 only moved to another file, and so are no change.
SELECT id, city, METADATA$ACTION FROM order_changes ORDER BY id;
SELECT * FROM by_city ORDER BY city;

-- Give this metadata file to DuckDB, pyiceberg or Spark.
SELECT SYSTEM$GET_ICEBERG_TABLE_INFORMATION('by_city');
