"""Signing in and out, and losing the server."""

import signal

from playwright.sync_api import expect

import scenes
from harness import node, sign_in


def test_only_the_password_gets_in_and_signing_out_ends_the_token(page, server, enter):
    sign_in(page, "wrong")
    expect(page.locator("#login-problem")).to_contain_text("password")
    expect(page.locator("#app")).to_be_hidden()

    enter()
    expect(page.get_by_text("Nothing here yet")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Nothing here yet")).to_be_visible()
    assert page.context.cookies() == []

    token = page.evaluate("sessionStorage.getItem('snowmelt.token')")
    assert server.request("/api/v2/statements", {"statement": "SELECT 1"}, token)[0] == 200
    page.get_by_role("link", name="SQL", exact=True).click()
    page.get_by_role("textbox", name="SQL").fill("SELECT 'private'")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    assert server.request("/api/v2/statements", {"statement": "SELECT 1"}, token)[0] == 401


def test_a_server_that_goes_and_comes_back(page, server, enter):
    scenes.five(server)
    enter()
    server.stop()
    expect(page.locator("#banner")).to_contain_text("The server does not answer.")
    expect(node(page, "TAKINGS")).to_be_visible()

    server.start()
    expect(page.locator("#login-problem")).to_have_text("Your session has ended. Sign in again.")
    enter()
    expect(page.locator("#banner")).to_be_hidden()


def test_a_user_is_shown_only_what_its_roles_may_see(page, server):
    server.sql(
        """CREATE TABLE hidden (k INT); CREATE DYNAMIC TABLE shown TARGET_LAG = '1 hour' AS SELECT k FROM hidden;
        ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE; CREATE USER ada PASSWORD = 'her own'"""
    )
    page.get_by_label("User", exact=True).fill("ada")
    sign_in(page, "her own")
    expect(page.get_by_text("Nothing here yet")).to_be_visible()

    server.sql(
        """GRANT USAGE ON DATABASE snowmelt TO USER ada; GRANT USAGE ON SCHEMA public TO USER ada;
        GRANT SELECT ON DYNAMIC TABLE shown TO USER ada"""
    )
    page.reload()
    node(page, "SHOWN").click()
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator(".node")).to_have_count(1)
    expect(page.locator("#app")).not_to_contain_text("HIDDEN")


def test_a_server_that_hangs_is_not_live(page, server, enter):
    enter()
    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#connection")).to_have_text("Not live")
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection")).to_have_text("Live")
