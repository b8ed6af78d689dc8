CREATE SCHEMA IF NOT EXISTS sales;

CREATE OR REPLACE TABLE sales.orders (city STRING, amount NUMBER(10, 2), status STRING);

-- No refresh cascades into or out of these two, so their order is the DAG's to decide.
CREATE OR REPLACE DYNAMIC TABLE sales.paid_orders SCHEDULER = DISABLE AS
    SELECT city, amount FROM orders WHERE status = 'paid';

CREATE OR REPLACE DYNAMIC TABLE sales.revenue SCHEDULER = DISABLE AS
    SELECT city, SUM(amount) AS revenue FROM paid_orders GROUP BY city;
