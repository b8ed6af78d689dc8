"""Takes a picture of the console. Run it through `tests/console/run --screenshot`."""

import argparse
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

import scenes
from harness import Server, launch, node, sign_in

# Each scene's window, and the object to select.
SCENES = {
    "five": (1280, 720, None),
    "shop": (1320, 624, "SALES"),
    "hundred": (1920, 1080, None),
    "plan": (1200, 345, "TOUCHES"),
}

parser = argparse.ArgumentParser()
parser.add_argument("file", type=Path)
parser.add_argument("scene", nargs="?", choices=SCENES, default="shop")
arguments = parser.parse_args()
width, height, selected = SCENES[arguments.scene]

with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
    server = Server(Path(directory))
    try:
        getattr(scenes, arguments.scene)(server)
        page = launch(playwright).new_page(viewport={"width": width, "height": height})
        page.goto(server.url)
        sign_in(page)
        expect(page.locator(".node").first).to_be_visible()
        if selected:
            node(page, selected).click()
            expect(page.locator(".lag-chart")).to_be_visible()
        if arguments.scene == "plan":
            page.get_by_role("button", name="Plan").click()
            page.get_by_role("link", name="Open the plan").click()
            expect(page.locator("#plan-rows table")).to_be_visible()
        page.screenshot(path=arguments.file)
    finally:
        server.stop()
