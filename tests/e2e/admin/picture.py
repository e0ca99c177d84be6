"""Renews docs/admin.png from a real server: `python -m tests.e2e.admin.picture`."""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.servers import ROOT, find_program, ortsite
from tests.support.clients import command
from tests.support.pages import logged_in

MODEL = "hf:Xenova/all-MiniLM-L6-v2"


def take(page):
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto("/admin/models_app/version/1/change/")
    page.get_by_label("Text", exact=True).fill("How do I roll a release back?")
    for _ in range(2):  # The first call loads the tokenizer.
        with page.expect_response("**/run/*"):
            page.get_by_role("button", name="Embed").click()
        page.locator("#answer").get_by_text("in the server").wait_for()
    box = page.locator("#playground").bounding_box()
    page.set_viewport_size({"width": 1280, "height": round(box["y"] + box["height"]) + 15})
    return page.screenshot()


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        data = Path(folder, "data")
        browser = playwright.chromium.launch(executable_path=find_program("chromium"))
        with ortsite(data, "--processes", "1") as server:
            command("add", "minilm", "1", MODEL, "--data-dir", data)
            with logged_in(browser, server.url, "admin", server.password) as page:
                picture = Image.open(io.BytesIO(take(page))).convert("RGB")
    small = picture.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(ROOT / "docs" / "admin.png", optimize=True)


if __name__ == "__main__":
    main()
