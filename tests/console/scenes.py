"""Pipelines to look at. Each function builds one on a server."""

import random


def five(server):
    server.sql("""
        CREATE TABLE orders AS SELECT SEQ8() AS id, SEQ8() % 7 AS shop, 100 AS cents, 1 AS items
            FROM TABLE(GENERATOR(ROWCOUNT => 1000));
        CREATE DYNAMIC TABLE takings TARGET_LAG = '1 hour' AS
            SELECT shop, SUM(cents) AS cents, MAX(cents / items) AS dearest FROM orders GROUP BY shop;
        CREATE STREAM new_orders ON TABLE orders;
        CREATE TABLE audit (id INT);
        CREATE TASK log_orders SCHEDULE = '60 minutes' WHEN SYSTEM$STREAM_HAS_DATA('new_orders') AS
            INSERT INTO audit SELECT id / items FROM new_orders;
    """)


def shop(server):
    server.sql("""
        ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds';
        CREATE TABLE customers AS SELECT SEQ8() AS customer, SEQ8() % 12 AS region FROM TABLE(GENERATOR(ROWCOUNT => 2500));
        CREATE TABLE orders AS SELECT SEQ8() AS id, SEQ8() % 2500 AS customer, SEQ8() % 300 AS product, 100 + SEQ8() % 977 AS cents
            FROM TABLE(GENERATOR(ROWCOUNT => 48000));
        CREATE TABLE products AS SELECT SEQ8() AS product, 1 + SEQ8() % 40 AS stock FROM TABLE(GENERATOR(ROWCOUNT => 300));
        CREATE TABLE audit (id INT);
        CREATE DYNAMIC TABLE sales TARGET_LAG = DOWNSTREAM AS SELECT * FROM orders JOIN customers USING (customer);
        CREATE DYNAMIC TABLE by_region TARGET_LAG = '5 seconds' AS SELECT region, SUM(cents) AS cents FROM sales GROUP BY region;
        CREATE DYNAMIC TABLE top_customers TARGET_LAG = '1 minute' AS
            SELECT customer, SUM(cents) AS cents FROM sales GROUP BY customer ORDER BY cents DESC LIMIT 20;
        CREATE DYNAMIC TABLE demand TARGET_LAG = '1 minute' AS SELECT product, COUNT(*) AS sold FROM orders GROUP BY product;
        CREATE DYNAMIC TABLE turnover TARGET_LAG = '5 minutes' AS
            SELECT product, sold / stock AS turns FROM demand JOIN products USING (product);
        CREATE STREAM new_orders ON TABLE orders;
        CREATE TASK log_orders SCHEDULE = '10 seconds' WHEN SYSTEM$STREAM_HAS_DATA('new_orders') AS
            INSERT INTO audit SELECT id FROM new_orders;
        ALTER TASK log_orders RESUME;
        UPDATE products SET stock = 0 WHERE product = 7;
    """)
    server.sql("ALTER DYNAMIC TABLE turnover REFRESH", fails=True)
    for turn in range(1, 14):
        server.sql(f"""
            INSERT INTO orders SELECT id + {turn * 48000}, customer, product, cents FROM orders WHERE id < {turn * 7 % 31};
            CALL SYSTEM$WAIT(2);
        """)


AREAS = {
    "sales": "orders order_lines customers refunds",
    "web": "visits clicks devices campaigns",
    "stock": "products suppliers shipments depots",
    "billing": "invoices payments plans taxes",
    "support": "tickets agents replies surveys",
}


def hundred(server):
    """Five areas of twenty objects, which borrow from each other."""
    dice, script, earlier = random.Random(7), [], []

    def dynamic(name, lag, first, *others):
        joins = "".join(f" JOIN {other} USING (id)" for other in others)
        script.append(f"CREATE DYNAMIC TABLE {name} TARGET_LAG = {lag} AS SELECT id, {first}.n FROM {first}{joins}")
        return name

    for area, tables in AREAS.items():
        staged = []
        for table in tables.split():
            rows = f"TABLE(GENERATOR(ROWCOUNT => {dice.randrange(20, 400)}))"
            script.append(f"CREATE TABLE {table} AS SELECT SEQ8() AS id, 1 AS n FROM {rows}")
            clean = f"SELECT id, 1 / n AS n FROM {table}"
            script.append(f"CREATE DYNAMIC TABLE stg_{table} TARGET_LAG = DOWNSTREAM AS {clean}")
            staged.append(f"stg_{table}")
        facts = dynamic(f"{area}_facts", "'10 minutes'", *staged[:2], *dice.sample(earlier, min(1, len(earlier))))
        dims = dynamic(f"{area}_dims", "'10 minutes'", *staged[1:])
        events = dynamic(f"{area}_events", "'10 minutes'", staged[0], staged[3])
        daily = dynamic(f"{area}_daily", "'10 minutes'", facts, dims)
        trend = dynamic(f"{area}_trend", "'1 hour'", events, dice.choice(earlier or [facts]))
        kpis = dynamic(f"{area}_kpis", "'1 hour'", daily, trend)
        script += [
            f"CREATE VIEW {area}_report AS SELECT id FROM {kpis}",
            f"CREATE VIEW {area}_export AS SELECT id FROM {daily}",
            f"CREATE STREAM {area}_changes ON DYNAMIC TABLE {facts}",
            f"CREATE TABLE {area}_log (id INT)",
            f"CREATE TASK log_{area} SCHEDULE = '5 minutes' AS INSERT INTO {area}_log SELECT id FROM {area}_changes",
            f"CREATE TASK notify_{area} AFTER log_{area} AS SELECT 1",
            f"CALL SYSTEM$TASK_DEPENDENTS_ENABLE('log_{area}')",
        ]
        earlier = [staged[2], staged[3], dims]
    script += ["ALTER DYNAMIC TABLE web_trend SUSPEND", "UPDATE tickets SET n = 0 WHERE id = 3"]
    server.sql(";\n".join(script))
    server.sql("ALTER DYNAMIC TABLE support_daily REFRESH", fails=True)


def plan(server):
    """A join on a placeholder that many rows of both sides have."""
    server.sql("""
        CREATE TABLE visits AS SELECT SEQ8() AS id, SEQ8() AS person FROM TABLE(GENERATOR(ROWCOUNT => 100));
        CREATE TABLE emails AS SELECT SEQ8() AS id, SEQ8() AS person FROM TABLE(GENERATOR(ROWCOUNT => 100));
        CREATE DYNAMIC TABLE touches TARGET_LAG = '1 hour' AS
            SELECT v.id AS visit, e.id AS email FROM visits v JOIN emails e ON v.person = e.person;
        INSERT INTO visits SELECT 1000 + SEQ8(), -1 FROM TABLE(GENERATOR(ROWCOUNT => 200));
        INSERT INTO emails SELECT 1000 + SEQ8(), -1 FROM TABLE(GENERATOR(ROWCOUNT => 200));
        ALTER DYNAMIC TABLE touches REFRESH
    """)
