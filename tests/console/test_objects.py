"""Watching and steering dynamic tables and tasks."""

import re

from playwright.sync_api import expect

import scenes
from harness import click_twice, node


def fact(page, term):
    return page.locator("dl > div").filter(has=page.get_by_text(term, exact=True)).locator("dd")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_dynamic_table(page, server, enter):
    scenes.five(server)
    enter()
    node(page, "TAKINGS").click()
    state, outcome = page.locator(".state"), page.locator("#outcome")
    expect(state).to_have_text("On time")
    expect(fact(page, "Target lag")).to_have_text("1 h")
    expect(fact(page, "Memory")).to_have_text(re.compile(r"^[1-9][\d.]* (B|KiB)$"))
    expect(fact(page, "Lag")).not_to_have_text(fact(page, "Lag").inner_text())

    server.sql("INSERT INTO orders VALUES (1000, 99, 5, 1)")
    press(page, "Refresh now")
    expect(outcome).to_contain_text("Refreshed")
    assert server.sql("SELECT cents FROM takings WHERE shop = 99") == [["5"]]
    expect(page.locator(".entries")).to_contain_text("+1 −0, read 1")
    expect(fact(page, "Rows")).to_have_text("8")

    for action, shown, stored in [("Suspend", "Suspended", "SUSPENDED"), ("Resume", "On time", "ACTIVE")]:
        press(page, action)
        expect(state).to_have_text(shown)
        tables = "TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES())"
        assert server.sql(f"SELECT scheduling_state:state::STRING FROM {tables}") == [[stored]]

    server.sql("INSERT INTO orders VALUES (1001, 99, 5, 0)")
    press(page, "Refresh now")
    expect(outcome).to_contain_text("Division by zero")
    expect(node(page, "TAKINGS")).to_contain_text("Failed")
    expect(page.locator(".entries li").first).to_contain_text("Division by zero")

    press(page, "Plan")
    page.get_by_role("link", name="Open the plan").click()
    expect(page.locator("#plan-rows")).to_contain_text("FROM SNOWMELT.PUBLIC.ORDERS")

    page.get_by_role("link", name="History").click()
    expect(page.locator("#history tbody")).to_contain_text("Creation")
    page.get_by_label("Errors only").check()
    expect(page.locator("#history tbody")).not_to_contain_text("Succeeded")
    expect(page.locator("#history tbody tr").first).to_contain_text("Division by zero")


def test_a_table_that_misses_its_target_is_late(page, server, enter):
    # The refresh has ten billion pairs to go through, and is cut short when the server stops.
    server.sql("""
        ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds';
        CREATE TABLE t AS SELECT SEQ8() AS n FROM TABLE(GENERATOR(ROWCOUNT => 10));
        CREATE DYNAMIC TABLE pairs TARGET_LAG = '100 milliseconds' REFRESH_MODE = FULL AS
            SELECT MAX(a.n * b.n) AS most FROM t a, t b;
        INSERT INTO t SELECT SEQ8() FROM TABLE(GENERATOR(ROWCOUNT => 100000));
    """)
    enter()
    node(page, "PAIRS").click()
    expect(page.locator(".state .badge")).to_have_text(["Late", "Refreshing"])


def test_a_task(page, server, enter):
    scenes.five(server)
    enter()
    node(page, "LOG_ORDERS").click()
    expect(page.locator("#tab")).to_have_text("No recent run.")
    for action, shown in [("Resume", "Started"), ("Suspend", "Suspended")]:
        press(page, action)
        expect(page.locator(".state")).to_have_text(shown)
        assert shown.lower() in server.sql("SHOW TASKS")[0]

    server.sql("INSERT INTO orders VALUES (1000, 1, 1, 0)")
    press(page, "Run now")
    expect(node(page, "LOG_ORDERS")).to_contain_text("Failed")
    expect(page.locator(".entries li").first).to_contain_text("Division by zero")

    server.sql("UPDATE orders SET items = 1 WHERE id = 1000")
    press(page, "Run now")
    expect(page.locator(".entries .badge")).to_have_text(["Succeeded", "Failed"])
    expect(node(page, "AUDIT")).to_contain_text("1 row")

    page.get_by_role("link", name="History").click()
    page.get_by_label("What to list").select_option("Task runs")
    expect(page.locator("#history .badge")).to_have_text(["Succeeded", "Failed"])
    page.locator("#history").get_by_role("link", name="LOG_ORDERS").first.click()
    expect(page.locator("#details h2")).to_have_text("LOG_ORDERS")


def test_markup_and_quotes_stay_text(page, server, enter):
    markup = """<img src=x onerror=alert(1)>'"&amp;?#\\."""
    schema, table, dynamic, task = (f"{markup} {n}" for n in ("s", "t", "d'); DROP TABLE victim; --", "k"))

    def quoted(name):
        return '"' + name.replace('"', '""') + '"'

    server.sql(f"""
        CREATE TABLE victim (n INT);
        CREATE SCHEMA {quoted(schema)};
        CREATE TABLE {quoted(table)} ({quoted(markup)} TEXT);
        CREATE DYNAMIC TABLE {quoted(dynamic)} TARGET_LAG = '1 hour' AS SELECT {quoted(markup)}::INT AS n FROM {quoted(table)};
        CREATE TASK {quoted(task)} SCHEDULE = '60 minutes' AS SELECT {quoted(markup)}::INT FROM {quoted(table)};
        INSERT INTO {quoted(table)} VALUES ($${markup}$$);
    """)
    enter()

    def expect_as_text(selector, text):
        expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator("main img[src=x]")).to_have_count(0)

    for name, action, toggle in [(task, "Run now", "Resume"), (dynamic, "Refresh now", "Suspend")]:
        node(page, name).click()
        expect(page.locator("#details h2")).to_have_text(name)
        press(page, "History")
        press(page, action)
        expect_as_text(".entries", markup)
        press(page, toggle)
        expect(page.locator("#outcome")).to_have_text(re.compile("^(Resumed|Suspended).$"))
        press(page, "Definition")
        expect_as_text("#tab pre", quoted(table))
    press(page, "Plan")
    page.get_by_role("link", name="Open the plan").click()
    expect_as_text("#plan-rows", table)
    page.go_back()
    page.reload()
    expect(page.locator("#details h2")).to_have_text(dynamic)

    page.get_by_role("link", name="History").click()
    expect_as_text("#history tbody", dynamic)

    page.get_by_role("link", name="SQL", exact=True).click()
    page.get_by_label("Schema").select_option(label=f"SNOWMELT.{schema}")
    page.get_by_role("textbox", name="SQL").fill(f"SELECT * FROM {quoted(table)}")
    press(page, "Run")
    expect_as_text("#results thead", markup)
    expect_as_text("#results tbody", markup)
    page.get_by_role("textbox", name="SQL").fill(f"SELECT {quoted(markup)}")
    press(page, "Run")
    expect_as_text("#results pre", quoted(markup))
    assert server.sql("SELECT COUNT(*) FROM victim") == [["0"]]


def test_a_source(page, server, enter):
    server.sql("CREATE SECRET pw TYPE = PASSWORD USERNAME = 'u' PASSWORD = 'p'")
    server.sql("CREATE SOURCE shop TYPE = POSTGRES HOST = 'db.invalid' DATABASE = 'd' PUBLICATION = 'p' SECRET = pw")
    enter()
    node(page, "SHOP").click()
    expect(fact(page, "Server")).to_have_text("db.invalid:5432")
    for action, shown in [("Suspend", "Suspended"), ("Resume", "Idle")]:
        press(page, action)
        expect(page.locator(".state")).to_have_text(shown)


def test_a_double_click_acts_once_and_its_message_ends_with_its_truth(page, server, enter):
    scenes.five(server)
    enter()
    node(page, "TAKINGS").click()
    click_twice(page.locator(".actions button").nth(1), "#outcome", "Suspended.")
    expect(page.locator(".state")).to_have_text("Suspended")
    server.sql("ALTER DYNAMIC TABLE takings RESUME")
    expect(page.locator(".state")).to_have_text("On time")
    expect(page.locator("#outcome")).to_be_empty()


def test_a_stale_stream_needs_attention_and_a_dropped_one_is_missed(page, server, enter):
    server.sql("CREATE TABLE t (n INT); CREATE STREAM s ON TABLE t; CREATE OR REPLACE TABLE t (n INT)")
    enter()
    page.locator("#overview section").filter(has_text="Needs attention").get_by_role("link").click()
    expect(page.locator(".state")).to_have_text("Stale")
    server.sql("DROP STREAM s")
    expect(page.locator("#overview")).to_contain_text("There is no SNOWMELT.PUBLIC.S.")


def test_a_history_and_its_error_go_with_a_renamed_object(page, server, enter):
    server.sql("""
        CREATE SCHEMA early;
        CREATE TABLE t AS SELECT 0 AS n;
        CREATE DYNAMIC TABLE copy TARGET_LAG = '1 hour' AS SELECT n FROM t;
        CREATE TASK divide AS SELECT 1 / n FROM t;
        EXECUTE TASK divide
    """)
    enter()
    expect(node(page, "DIVIDE")).to_contain_text("Failed")
    server.sql("ALTER DYNAMIC TABLE early.copy RENAME TO early.twin; ALTER SCHEMA early RENAME TO late")
    node(page, "TWIN").click()
    expect(page.locator("#details")).to_contain_text("in SNOWMELT.LATE")
    expect(page.locator(".entries .badge").last).to_have_text("Succeeded")
    for _ in range(2):
        node(page, "DIVIDE").click()
        expect(page.locator("#details .notice.bad")).to_contain_text("Division by zero")
        expect(page.locator(".entries .badge")).to_have_text(["Failed"])
        page.reload()


def test_an_alert(page, server, enter):
    server.sql("""
        CREATE TABLE t AS SELECT 0 AS n;
        CREATE TABLE log (n FLOAT);
        CREATE ALERT watch SCHEDULE = '60 minutes' IF (EXISTS (SELECT * FROM t)) THEN INSERT INTO log SELECT 1 / n FROM t
    """)
    enter()
    node(page, "WATCH").click()
    press(page, "Run now")
    expect(page.locator(".entries .badge")).to_have_text(["Action failed"])
    expect(page.locator("#details .notice.bad")).to_contain_text("Division by zero")

    server.sql("UPDATE t SET n = 1")
    press(page, "Resume")
    expect(page.locator("#outcome")).to_have_text("Resumed.")
    press(page, "Run now")
    expect(page.locator(".state")).to_have_text("Triggered")
    press(page, "Lineage")
    expect(page.locator("#tab a")).to_have_text(["T", "LOG"])


def test_an_iceberg_table(page, server, enter):
    server.sql(f"""
        CREATE EXTERNAL VOLUME lake STORAGE_LOCATIONS =
            ((NAME = 'here' STORAGE_PROVIDER = 'LOCAL' STORAGE_BASE_URL = 'file://{server.directory}/files/'));
        CREATE ICEBERG TABLE floes (n INT) CATALOG = 'SNOWFLAKE' EXTERNAL_VOLUME = 'lake' BASE_LOCATION = 'floes'
    """)
    enter()
    node(page, "FLOES").click()
    expect(page.locator("#details")).to_contain_text("Iceberg table in SNOWMELT.PUBLIC")
    expect(fact(page, "Volume")).to_have_text("LAKE")
    expect(page.locator("#tab pre")).to_contain_text("base_location")
