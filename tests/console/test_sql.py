"""The SQL box."""

import os
import subprocess

import pytest
from playwright.sync_api import expect

from harness import click_twice


@pytest.fixture
def run(page, enter):
    enter()
    page.get_by_role("link", name="SQL", exact=True).click()

    def run(script):
        page.get_by_role("textbox", name="SQL").fill(script)
        page.keyboard.press("Control+Enter")

    return run


def test_answers_and_errors(page, server, run):
    cells = page.locator("#results tbody td")
    run("""
        CREATE TABLE t (d DATE, n NUMBER(38, 0), s TEXT);
        INSERT INTO t VALUES ('2030-01-07', 12345678901234567890123, NULL);
        SELECT * FROM t
    """)
    expect(cells).to_have_text(["2030-01-07", "12345678901234567890123", "NULL"])
    page.get_by_label("Statement").select_option(index=1)
    expect(page.locator("#results thead")).to_have_text("number of rows inserted")

    run("SELECT d FROM t WHERE FALSE")
    expect(page.locator("#results")).to_contain_text("0 rows")

    run("SELECT 1;\nSELECT '🌨', nope FROM t")
    expect(page.locator("#results [role=alert]")).to_contain_text("Line 2, column 13")
    expect(page.locator("#results mark")).to_have_text("nope")
    editor = page.get_by_role("textbox", name="SQL")
    assert editor.evaluate("it => it.value.slice(it.selectionStart)") == "nope FROM t"

    # Only the selection runs, and a position is still one in the whole text.
    editor.fill("DROP TABLE t;\n\n  SELECT other FROM t")
    editor.evaluate("it => it.setSelectionRange(17, it.value.length)")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#results [role=alert]")).to_contain_text("Line 3, column 10")
    expect(page.locator("#results [role=alert]")).not_to_contain_text("line 1")
    assert server.sql("SELECT COUNT(*) FROM t") == [["1"]]


def test_a_large_result_is_fetched_as_it_is_paged(page, run):
    partitions = []
    page.on("request", lambda request: "partition=" in request.url and partitions.append(request.url))
    run("SELECT SEQ8() AS n, REPEAT('x', 100) FROM TABLE(GENERATOR(ROWCOUNT => 100050)) ORDER BY n")
    first_column = page.locator("#results tbody td:nth-child(2)")
    expect(page.locator("#results")).to_contain_text("1–200 of 100,050 rows")
    page.get_by_role("button", name="Next").click()
    expect(first_column).to_have_text([str(n) for n in range(200, 400)])
    assert partitions == []
    page.get_by_role("button", name="Last").click()
    expect(first_column).to_have_text([str(n) for n in range(100000, 100050)])
    assert len(partitions) == 1


def test_a_script_can_be_cancelled(page, server, run):
    server.sql("CREATE TABLE t (n INT)")
    run("CALL SYSTEM$WAIT(1, 'HOURS'); INSERT INTO t VALUES (1)")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#results [role=alert]")).to_contain_text("cancel", ignore_case=True)
    run("SELECT COUNT(*) FROM t")
    expect(page.locator("#results tbody td")).to_have_text("0")


def test_a_reload_keeps_the_draft_in_its_schema(page, server, run):
    server.sql("CREATE TABLE t AS SELECT 1 AS n; CREATE SCHEMA other; CREATE TABLE t AS SELECT 1 AS n")
    page.reload()
    page.get_by_label("Schema").select_option(label="SNOWMELT.OTHER")
    page.get_by_role("textbox", name="SQL").fill("DELETE FROM t")
    page.reload()
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#sql-status")).to_contain_text("Done")
    assert server.sql("SELECT (SELECT COUNT(*) FROM public.t), (SELECT COUNT(*) FROM other.t)") == [["1", "0"]]


@pytest.fixture
def waiting(server, run):
    """A script that is under way."""
    server.sql("CREATE TABLE t (n INT)")
    run("INSERT INTO t VALUES (1); CALL SYSTEM$WAIT(1, 'HOURS'); INSERT INTO t VALUES (2)")
    while not server.sql("SELECT n FROM t"):
        pass


@pytest.mark.parametrize("upset", ["reload", "offline"])
def test_a_script_is_still_in_hand_after(upset, page, server, waiting):
    if upset == "reload":
        page.reload()
    else:
        page.context.set_offline(True)
        expect(page.locator("#sql-status")).to_contain_text("may still be running")
        page.context.set_offline(False)
    expect(page.locator("#sql-status")).to_have_text("Running…")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#results [role=alert]")).to_contain_text("cancelled")
    assert server.sql("SELECT n FROM t") == [["1"]]


def test_signing_out_cancels_a_script(page, server, waiting):
    handle = page.wait_for_function("() => JSON.parse(sessionStorage.getItem('snowmelt.running')).handle").json_value()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert "cancelled" in server.request(f"/api/v2/statements/{handle}", None, server.token)[1]["message"]


def test_a_failed_script_shows_what_ran(page, run):
    run("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2); SELECT 1 / 0")
    expect(page.locator("#results [role=alert]")).to_contain_text("2 statements ran first")
    expect(page.locator("#results thead")).to_have_text("number of rows inserted")


def test_a_double_click_runs_once(page, server, run):
    server.sql("CREATE TABLE t (n INT)")
    page.get_by_role("textbox", name="SQL").fill("INSERT INTO t VALUES (1)")
    click_twice(page.get_by_role("button", name="Run"), "#sql-status", "Done")
    assert server.sql("SELECT n FROM t") == [["1"]]


def test_times_keep_their_microseconds(page, run):
    run("""SELECT '2030-01-07 01:02:03.123456'::TIMESTAMP_NTZ AS t, t::TIME, t::TIMESTAMP_NTZ(3), t::STRING""")
    shown = ["2030-01-07 01:02:03.123456", "01:02:03.123456", "2030-01-07 01:02:03.123", "2030-01-07 01:02:03.123"]
    expect(page.locator("#results tbody td")).to_have_text(shown)


def test_a_download_has_every_row_in_the_format_for_spreadsheets(page, run):
    query = """SELECT -SEQ8() AS "=n", '=1+1' a, ' +"é"' b, '@' c, '-' d, NULL e, '' f, TRUE g, '-inf'::FLOAT h
               FROM TABLE(GENERATOR(ROWCOUNT => 20000)) ORDER BY 1"""
    run(query)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    printed = subprocess.check_output([os.environ["SNOWMELT"], "run", "--format", "spreadsheet", "-c", query])
    assert printed.count(b""","'=1+1",""") == 20000
    assert download.value.path().read_bytes() == printed
