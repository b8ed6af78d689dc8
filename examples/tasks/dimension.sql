-- A type 2 slowly changing dimension: every version of each customer, and when it held.
--
--     cargo run -- run examples/tasks/dimension.sql --clock 2030-01-07

CREATE TABLE customers (id INT, city STRING);
CREATE TABLE customer_history (id INT, city STRING, valid_from DATE, valid_to DATE);
CREATE STREAM customer_changes ON TABLE customers;

-- Both statements read the same changes, which the COMMIT consumes.
CREATE PROCEDURE record_versions() RETURNS INT LANGUAGE SQL AS
DECLARE
    opened INT;
BEGIN
    BEGIN TRANSACTION;
    UPDATE customer_history h SET valid_to = CURRENT_DATE() FROM customer_changes c
        WHERE h.id = c.id AND h.valid_to IS NULL AND c.METADATA$ACTION = 'DELETE';
    INSERT INTO customer_history
        SELECT id, city, CURRENT_DATE(), NULL FROM customer_changes WHERE METADATA$ACTION = 'INSERT';
    opened := SQLROWCOUNT;
    COMMIT;
    RETURN opened;
END;

-- With no SCHEDULE, it runs whenever the stream gets data.
CREATE TASK keep_history WAREHOUSE = etl WHEN SYSTEM$STREAM_HAS_DATA('customer_changes') AS
    CALL record_versions();
ALTER TASK keep_history RESUME;

INSERT INTO customers VALUES (1, 'Oslo'), (2, 'Lima');
CALL SYSTEM$WAIT(3, 'DAYS');
UPDATE customers SET city = 'Bergen' WHERE id = 1;
CALL SYSTEM$WAIT(4, 'DAYS');
DELETE FROM customers WHERE id = 2;
CALL SYSTEM$WAIT(1, 'DAYS');

SELECT * FROM customer_history ORDER BY id, valid_from;
