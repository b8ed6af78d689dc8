"""From something that looks wrong to its cause."""

from playwright.sync_api import expect

import scenes


def test_the_overview_leads_to_a_poisoned_row(page, server, enter):
    server.sql("""
        CREATE TABLE orders AS SELECT SEQ8() AS id, 100 AS cents, 1 + SEQ8() % 3 AS items FROM TABLE(GENERATOR(ROWCOUNT => 30000));
        CREATE DYNAMIC TABLE priced TARGET_LAG = DOWNSTREAM AS SELECT id % 10 AS shop, cents / items AS each FROM orders;
        CREATE DYNAMIC TABLE means TARGET_LAG = '1 hour' AS SELECT shop, AVG(each) AS mean FROM priced GROUP BY shop;
        UPDATE orders SET items = 0 WHERE id = 12345
    """)
    server.sql("ALTER DYNAMIC TABLE means REFRESH", fails=True)
    enter()
    page.locator("#overview section").filter(has_text="Needs attention").get_by_role("link").first.click()
    cause = page.locator("#details .notice.bad")
    expect(cause).to_contain_text("Expression: CENTS / ITEMS\nOutput column: EACH")
    expect(cause).to_contain_text("Source row in SNOWMELT.PUBLIC.ORDERS: ID = 12345, CENTS = 100, ITEMS = 0")


def test_the_plan_points_at_a_join_that_multiplies_rows(page, server, enter):
    scenes.plan(server)
    enter()
    page.locator("#overview section").filter(has_text="Far more rows").get_by_role("link").click()
    page.get_by_role("button", name="Plan").click()
    expect(page.locator("#tab .notice.warn")).to_contain_text("400 rows became 40,000")
    page.get_by_role("link", name="Open the plan").click()
    join = page.locator("#plan-rows tr.warn td")
    expect(join.first).to_contain_text("JOIN ON")
    expect(join.first).to_contain_text("EMAILS.PERSON")
    expect(join.nth(2)).to_have_text("40,000")
    expect(join.last).to_contain_text("KiB")
    expect(page.locator("#plan-rows")).not_to_contain_text("_ID")

    page.get_by_label("Which refreshes").select_option("total")
    expect(join.nth(2)).to_have_text("40,100")

    page.get_by_label("Which refreshes").select_option("last")
    server.sql("INSERT INTO visits VALUES (5000, 1); ALTER DYNAMIC TABLE touches REFRESH")
    expect(page.locator("#plan .notice.warn")).to_contain_text("in earlier refreshes: 601 rows became 40,101")


def test_another_clients_statement_can_be_cancelled(page, server, enter):
    body = {"statement": "CREATE TABLE slow AS SELECT MAX(SEQ8()) AS n FROM TABLE(GENERATOR(ROWCOUNT => 1e15))"}
    _, started = server.request("/api/v2/statements?async=true", body, server.token)
    enter()
    page.get_by_role("link", name="Running").click()
    page.locator("#running tr").filter(has_text="CREATE TABLE slow").get_by_role("button", name="Cancel").click()
    expect(page.locator("#running-outcome")).to_contain_text("1 cancelled")
    expect(page.locator("#running-rows")).not_to_contain_text("CREATE TABLE slow")
    assert server.request(started["statementStatusUrl"], None, server.token)[1]["code"] == "000604"
