"""A real server, and a browser's page on its console."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request

from playwright.sync_api import expect

PASSWORD = "it's only a test"

# Waits end as soon as they are met. This only bounds those of a test that fails.
expect.set_options(timeout=30_000)


class Server:
    def __init__(self, directory, has_tls=False):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url = f"{'https' if has_tls else 'http'}://{self.address}"
        self.flags = ["--tls"] if has_tls else []
        self.directory = directory
        self.start()

    def start(self):
        log = self.directory / "server.log"
        command = [os.environ["SNOWMELT"], "serve", "--db", self.directory / "db", "--listen", self.address]
        command += [*self.flags, "--allow-dir", self.directory / "files"]
        (self.directory / "files").mkdir(exist_ok=True)
        with log.open("a") as stderr:
            self.process = subprocess.Popen(command, env={"SNOWMELT_PASSWORD": PASSWORD}, stderr=stderr)
        while True:
            try:
                self.token = self.request("/api/token", {"password": PASSWORD})[1]["token"]
                return
            except urllib.error.URLError:
                assert self.process.poll() is None, log.read_text()
                time.sleep(0.05)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def request(self, path, body, token=None):
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        data = json.dumps(body).encode() if body else None
        try:
            response = urllib.request.urlopen(urllib.request.Request(f"http://{self.address}{path}", data, headers))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    def sql(self, script, fails=False):
        """Gives the rows of a single statement."""
        body = {"statement": script, "parameters": {"MULTI_STATEMENT_COUNT": "0" if ";" in script else "1"}}
        status, answer = self.request("/api/v2/statements", body, self.token)
        while status == 202:
            time.sleep(0.2)
            status, answer = self.request(answer["statementStatusUrl"], None, self.token)
        assert status == (422 if fails else 200), answer
        return answer.get("data")


def launch(playwright):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use tests/console/run."
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


def sign_in(page, password=PASSWORD):
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def node(page, label):
    return page.locator(".node").filter(has=page.get_by_text(label, exact=True))


def click_twice(button, selector, text):
    """200 ms apart on the page's clock, with the first click's work done in between."""
    page = button.page
    page.clock.install()
    page.clock.pause_at(time.time() + 1)
    button.click()
    while text not in page.locator(selector).inner_text():
        page.clock.run_for(1)
    page.clock.run_for(200)
    button.click(force=True)
    page.clock.resume()
    expect(page.locator(selector)).to_contain_text(text)
