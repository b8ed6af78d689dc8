"""The SQL box."""

import pytest
from playwright.sync_api import expect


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
