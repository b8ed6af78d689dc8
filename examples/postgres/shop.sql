-- The application's side, in PostgreSQL.
CREATE TABLE customers (id int PRIMARY KEY, name text, city text);
CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers, amount numeric(9, 2));
INSERT INTO customers VALUES (1, 'Ada', 'Oslo'), (2, 'Bo', 'Bergen');
INSERT INTO orders VALUES (1, 1, 9.50), (2, 2, 12.00), (3, 2, 4.25);

CREATE PUBLICATION snowmelt FOR TABLE customers, orders;
