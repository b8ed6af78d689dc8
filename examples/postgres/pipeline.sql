-- Takings by city, kept current from PostgreSQL. `examples/postgres/run` starts a server for it.
CREATE SECRET shop_login TYPE = PASSWORD USERNAME = 'postgres' PASSWORD = 'example';
CREATE SOURCE shop TYPE = POSTGRES HOST = '127.0.0.1' PORT = 54329 DATABASE = 'postgres'
    PUBLICATION = 'snowmelt' SECRET = shop_login;

CREATE TABLE customers FROM SOURCE shop TABLE 'public.customers';
CREATE TABLE orders FROM SOURCE shop TABLE 'public.orders';

CREATE DYNAMIC TABLE by_city TARGET_LAG = '1 minute' AS
    SELECT city, COUNT(*) AS orders, SUM(amount) AS amount
    FROM orders JOIN customers ON customers.id = orders.customer
    GROUP BY city;

SELECT * FROM by_city ORDER BY city;
