"""What the tests in headless Chromium share."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
MODELS = [f"accounts/research-platform/models/meta-llama-3.1-70b-instruct-turbo-finetune-{n:02}" for n in range(40)]
expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    """Yields a function that opens a URL in a tab, which must log no error."""
    errors = []

    def on_console(message):
        # The browser itself logs a fetch from a proxy that has stopped.
        if message.type == "error" and "net::ERR_" not in message.text:
            errors.append(message.text)

    def open_page(url, **options):
        tab = browser.new_page(**options)
        tab.on("console", on_console)
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(url)
        return tab

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield open_page
        browser.close()
    assert errors == []


def assert_fits(page, *selectors):
    """Nothing scrolls sideways, and nothing that the selectors find is cut off or squeezed."""
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for selector in selectors:
        boxes = [found.bounding_box() for found in page.locator(selector).all()]
        assert boxes, selector
        assert all(box["x"] >= 0 and box["x"] + box["width"] <= 390 and box["width"] > 40 for box in boxes), selector
