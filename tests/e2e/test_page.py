"""The live page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from provider import ask, serve
from rig import BINARY, Proxy, free_port, post, route

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
VERDICTS = {
    "healthy": "smooth",
    "reasoning": "smooth",
    "buffering": "buffered",
    "bursty": "bursty",
    "stalling": "stalled",
    "voice": "undetermined",
}
expect.set_options(timeout=30_000)


@pytest.fixture
def page(programs):
    """It must log no error. It asks for `programs` so that they outlive it."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        tab, errors = browser.new_page(), []
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        browser.close()
    assert errors == []


def rows(page, name):
    return page.locator("details").filter(has=page.locator(".name b").get_by_text(name, exact=True))


def test_the_demos_providers_show_with_their_verdicts_and_can_be_filtered(programs, page):
    admin = free_port()
    programs.start(admin, BINARY, "demo", "--listen", "127.0.0.1:0", "--admin-listen", f"127.0.0.1:{admin}")
    page.goto(f"http://127.0.0.1:{admin}/")
    # Two teams on three backends.
    expect(page.locator("#models .name b")).to_have_text(sorted([*VERDICTS, *6 * ["balanced"]]))
    expect(page.locator("#models")).to_contain_text("backend=gpu-3 team=batch")
    for name, verdict in VERDICTS.items():
        expect(rows(page, name).locator(".verdict").first).to_have_text(verdict)
    assert rows(page, "reasoning").first.locator("line.reasoning").count() > 10
    assert rows(page, "healthy").first.locator("line.reasoning").count() == 0

    page.get_by_label("Flagged only").check()
    expect(rows(page, "healthy")).to_have_count(0)
    rows(page, "buffering").first.locator("summary").click()
    for words in ("relay the body as it arrives", "First token"):
        expect(page.locator("details[open]")).to_contain_text(words)
    expect(page.locator("#held")).to_be_visible()


def test_an_empty_page_says_what_to_do_and_markup_from_a_request_stays_text(programs, page):
    proxy = Proxy(programs, route(serve(programs)), labels={"team": {"request_header": "x-team"}})
    page.goto(f"http://127.0.0.1:{proxy.admin}/")
    expect(page.get_by_text("No requests yet")).to_be_visible()

    model, path = "<img src=x onerror=alert(1)>", "/%3Cem%3E&lt;em&gt;'"
    team = "<em>team</em>"
    assert post(proxy.port, path, {**ask(), "model": model}, {"x-team": team})[0] == 200
    for text in (model, team):
        expect(page.locator("#models")).to_contain_text(text)
    page.locator("summary").click()
    for text in (model, path, team):
        expect(page.locator("details")).to_contain_text(text)
    expect(page.locator("img, em")).to_have_count(0)
