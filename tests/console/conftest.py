import pytest
from playwright.sync_api import expect, sync_playwright

from harness import Server, launch, sign_in

# Chromium logs these itself, for each refusal and each lost connection that a test brings about.
PROVOKED = (
    "status of 401",
    "status of 422",
    "status of 503",
    "net::ERR_CONNECTION_",
    "net::ERR_EMPTY_RESPONSE",
    "net::ERR_INTERNET_DISCONNECTED",
)


def pytest_addoption(parser):
    parser.addoption("--tls", action="store_true", help="have the browser use https")


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def server(tmp_path, pytestconfig):
    server = Server(tmp_path, pytestconfig.getoption("tls"))
    yield server
    server.stop()


@pytest.fixture
def page(browser, server):
    """At the login form. Any error in the page, or request to another origin, fails the test."""
    # Each server makes its own authority. The clients' tests verify its certificate.
    page = browser.new_page(viewport={"width": 1440, "height": 900}, ignore_https_errors=True)
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url.startswith(f"{server.url}/") or faults.append(request))

    def logged(message):
        is_of_api = message.location["url"].startswith(f"{server.url}/api/")
        if message.type in ("error", "warning") and not (is_of_api and any(it in message.text for it in PROVOKED)):
            faults.append(message.text)

    page.on("console", logged)
    page.goto(server.url)
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def enter(page):
    """Signs in, once the test has made its objects."""

    def enter():
        sign_in(page)
        expect(page.locator("#connection")).to_have_text("Live")

    return enter
