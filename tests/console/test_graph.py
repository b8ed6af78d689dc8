"""The drawing."""

from itertools import combinations

from playwright.sync_api import expect

import scenes
from harness import node


def edges(page):
    pairs = page.locator("#edges path").evaluate_all("paths => paths.map((it) => [it.dataset.from, it.dataset.to])")
    return {tuple(key.rsplit(".", 1)[1] for key in pair) for pair in pairs}


def boxes(page):
    script = "nodes => nodes.map((it) => [it.querySelector('b').textContent, it.getBoundingClientRect().toJSON()])"
    return dict(page.locator(".node").evaluate_all(script))


def assert_all_in_view_and_apart(page):
    frame = page.locator("#viewport").evaluate("it => it.getBoundingClientRect().toJSON()")
    drawn = boxes(page).values()
    for box in drawn:
        assert frame["left"] <= box["left"] and box["right"] <= frame["right"]
        assert frame["top"] <= box["top"] and box["bottom"] <= frame["bottom"]
    for a, b in combinations(drawn, 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]


def test_the_graph_follows_the_database_and_the_keyboard(page, server, enter):
    scenes.five(server)
    enter()
    assert edges(page) == {
        ("ORDERS", "TAKINGS"),
        ("ORDERS", "NEW_ORDERS"),
        ("NEW_ORDERS", "LOG_ORDERS"),
        ("LOG_ORDERS", "AUDIT"),
    }
    expect(node(page, "ORDERS")).to_contain_text("1,000 rows")

    node(page, "NEW_ORDERS").focus()
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#details h2")).to_have_text("AUDIT")
    expect(page.locator("#tab")).to_contain_text("create or replace table", ignore_case=True)
    expect(page.locator(".node.faded b")).to_have_text(["TAKINGS"])
    page.get_by_role("button", name="Lineage only").click()
    expect(page.locator(".node")).to_have_count(4)
    page.reload()
    expect(page.locator(".node")).to_have_count(4)
    page.keyboard.press("Escape")
    expect(page.locator(".node")).to_have_count(5)
    page.locator("#overview").get_by_role("link", name="TAKINGS").press("Enter")
    expect(node(page, "TAKINGS")).to_be_focused()
    page.keyboard.press("Escape")

    # A cycle, and two tables of one name.
    server.sql("""
        DROP DYNAMIC TABLE takings;
        CREATE TASK tidy AS DELETE FROM orders WHERE id IN (SELECT id FROM audit);
        CREATE SCHEMA other;
        CREATE TABLE audit (id INT);
    """)
    expect(node(page, "OTHER.AUDIT")).to_be_visible()
    assert set(boxes(page)) == {"ORDERS", "NEW_ORDERS", "LOG_ORDERS", "PUBLIC.AUDIT", "OTHER.AUDIT", "TIDY"}
    assert {("AUDIT", "TIDY"), ("TIDY", "ORDERS")} < edges(page)
    assert_all_in_view_and_apart(page)


def test_a_hundred_objects_can_be_searched_panned_and_zoomed(page, server, enter):
    scenes.hundred(server)
    enter()
    fitted = boxes(page)
    assert len(fitted) == 100
    assert_all_in_view_and_apart(page)
    assert all(fitted[source]["right"] < fitted[target]["left"] for source, target in edges(page))

    page.mouse.move(8, 400)
    page.mouse.down()
    page.mouse.move(108, 450, steps=3)
    page.mouse.up()
    assert round(boxes(page)["ORDERS"]["left"] - fitted["ORDERS"]["left"]) == 100
    page.get_by_role("button", name="Zoom in").click()
    assert boxes(page)["ORDERS"]["width"] > fitted["ORDERS"]["width"] * 1.2
    page.keyboard.press("0")
    assert boxes(page) == fitted

    page.keyboard.press("/")
    page.keyboard.type("billing stream")
    expect(page.locator("#overview h2")).to_have_text("1 of 100 objects")
    expect(page.locator(".node:not(.faded) b")).to_have_text(["BILLING_CHANGES"])
    page.keyboard.press("Enter")
    expect(page.locator("#tab")).to_have_text("No change is waiting.")
    expect(node(page, "BILLING_CHANGES")).to_be_focused()


def test_edges_that_need_not_cross_do_not(page, server, enter):
    # A zigzag, whose names are in no helpful order.
    tables, views = "fbhdagce", "wzuxtyv"
    script = [f"CREATE TABLE {table} (n INT)" for table in tables]
    script += [f"CREATE VIEW {v} AS SELECT n FROM {a} JOIN {b} USING (n)" for v, a, b in zip(views, tables, tables[1:])]
    server.sql(";".join(script))
    enter()
    top = {name: box["top"] for name, box in boxes(page).items()}
    assert len(edges(page)) == 14
    for (a, b), (c, d) in combinations(edges(page), 2):
        assert (top[a] - top[c]) * (top[b] - top[d]) >= 0


def test_a_small_screen_has_figures_and_search_finds_what_is_shown(page, server, enter):
    views = "".join(f"; CREATE VIEW v{n} AS SELECT n FROM v{n - 1}" for n in (1, 2, 3))
    server.sql(f"""CREATE TABLE "my table" (n INT);
        CREATE DYNAMIC TABLE v0 TARGET_LAG = '1 hour' AS SELECT n FROM "my table"{views}""")
    page.set_viewport_size({"width": 1280, "height": 800})
    enter()
    expect(page.locator(".node")).to_have_count(5)
    expect(page.locator(".node small").first).to_have_css("clip-path", "none")
    for typed, found in [('public."my table"', "my table"), ("healthy", "V0")]:
        page.get_by_label("Search").fill(typed)
        expect(page.locator(".node:not(.faded) b")).to_have_text([found])
