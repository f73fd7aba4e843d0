"""The live page and the HTML report, in headless Chromium."""

import contextlib
import re
import shutil
import signal
import time

import pytest
from playwright.sync_api import expect, sync_playwright
from provider import ask, serve, traffic
from rig import BINARY, CHAT, Proxy, free_port, get, post, route, run

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
VERDICTS = {
    "healthy": "smooth",
    "reasoning": "smooth",
    "buffering": "buffered",
    "bursty": "bursty",
    "stalling": "stalled",
    "voice": "undetermined",
}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
MODELS = [f"accounts/research-platform/models/meta-llama-3.1-70b-instruct-turbo-finetune-{n:02}" for n in range(40)]
TEAM = {"team": {"request_header": "x-team"}}
expect.set_options(timeout=30_000)


@pytest.fixture
def open_page(programs):
    """Opens a URL in a tab that must log no error. It asks for `programs` so that they outlive it."""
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


def address(proxy):
    return f"http://127.0.0.1:{proxy.admin}/"


def rows(page, name):
    return page.locator("#requests .request").filter(has=page.locator(".name b").get_by_text(name, exact=True))


def send(proxy, model="m", team="chat", **plan):
    return post(proxy.port, CHAT, {**ask(**{"tokens": 2, **plan}), "model": model}, {"x-team": team})


def assert_fits(page, *selectors):
    """Nothing scrolls sideways, and nothing that the selectors find is cut off or squeezed."""
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for selector in selectors:
        boxes = [found.bounding_box() for found in page.locator(selector).all()]
        assert boxes, selector
        assert all(box["x"] >= 0 and box["x"] + box["width"] <= 390 and box["width"] > 40 for box in boxes), selector


def test_the_demos_providers_show_with_their_verdicts_and_those_in_trouble_lead(programs, open_page):
    admin = free_port()
    programs.start(admin, BINARY, "demo", "--listen", "127.0.0.1:0", "--admin-listen", f"127.0.0.1:{admin}")
    page = open_page(f"http://127.0.0.1:{admin}/?all=1")
    # There are also two teams on three backends, and two on the batching server.
    expect(page.locator("#models tr")).to_have_count(len(VERDICTS) + 8, timeout=30_000)
    expect(page.locator("#models")).to_contain_text("backend=gpu-3 team=batch")
    for name, verdict in VERDICTS.items():
        expect(rows(page, name).locator(".verdict").first).to_have_text(verdict)
    assert rows(page, "reasoning").first.locator("line.reasoning").count() > 10
    assert rows(page, "healthy").first.locator("line.reasoning").count() == 0
    for words in ("missed the max_gap SLO of 1s", "of streams arrived buffered", "of streams arrived in bursts"):
        expect(page.locator("#problems")).to_contain_text(words)

    page.locator("#problems").get_by_role("link", name="buffering").click()
    expect(rows(page, "stalling")).to_have_count(0)
    rows(page, "buffering").first.click()
    for words in ("relay the body as it arrives", "First token", "buffering · brook-8b"):
        expect(page.locator("dialog")).to_contain_text(words)


def test_500s_and_429s_and_hangs_are_each_named_within_five_seconds(programs, open_page):
    port = serve(programs)
    slo = {"ttft": "2s", "time_to_answer": "2s", "duration": "20s"}
    proxy = Proxy(programs, route(port, "idle", path_prefix="/idle"), route(port, slo=slo))
    page, plan = open_page(address(proxy)), {}

    def call():
        time.sleep(0.1)
        with contextlib.suppress(TimeoutError):
            post(proxy.port, CHAT, ask(**plan), timeout=6)

    with traffic(4, call):
        expect(page.locator("#headline")).to_have_text("r is healthy")
        expect(page.locator(".slo.good")).to_have_count(3)
        for change, words in [
            ({"status": 500}, r"server errors? \(HTTP 500\)"),
            ({"status": 429}, "rate limit error.*HTTP 429"),
            ({"status": 200, "ttft": 20}, "hanging"),
        ]:
            plan.update(change)
            start = time.monotonic()
            expect(page.locator("#problems")).to_contain_text(re.compile(words), timeout=5000)
            print(f"{change} was named after {time.monotonic() - start:.1f} s")
        expect(page.locator("#waiting .verdict").first).to_have_text("hanging")
        expect(page.locator("#headline")).to_have_text("r is in trouble")
        expect(page.locator("#routes tr").first).to_contain_text(re.compile("server [0-9]+"))
        expect(page.locator(".slo.bad")).to_have_count(3)

        expect(page.locator("#problems")).to_contain_text("hung until the client gave up")
        expect(page.locator("#requests .verdict").first).to_have_text("client gave up")
        plan.clear()


def test_a_hang_and_a_slow_request_are_found_with_no_slo(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)))
    for _ in range(150):
        send(proxy, ttft=0, itl=0)
    page = open_page(address(proxy))
    with traffic(1, lambda: send(proxy, ttft=6)):
        expect(page.locator("#problems")).to_contain_text("may be hanging")
        expect(page.locator("#waiting")).to_contain_text("without its first token")
    for _ in range(150):
        send(proxy, ttft=0, itl=0)
    page.get_by_role("link", name="Slowest").click()
    expect(page.locator("#requests .ttft").first).to_have_text(re.compile(r"\d\.\d\d s"))


def test_one_of_forty_long_names_is_found_and_the_url_keeps_the_choice(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)), labels=TEAM)
    for model in MODELS:
        send(proxy, model, ttft=1.5 if model == MODELS[31] else 0)
    send(proxy, MODELS[27], status=503)
    for _ in range(120):
        send(proxy, MODELS[5], "noisy", status=500)
    get(proxy.port, "/health")
    page = open_page(address(proxy))
    names = page.locator("#models .name > a")
    expect(names.first).to_have_text(MODELS[5])
    page.get_by_role("link", name="TTFT p99").click()
    expect(names.first).to_have_text(MODELS[31])

    page.get_by_role("searchbox").press_sequentially("tune-27")
    expect(names).to_have_text([MODELS[27]])
    names.click()
    page.get_by_role("link", name="Flagged").click()
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("tune-27")
    expect(page.locator("#chips")).to_contain_text(MODELS[27])
    expect(page.locator("#requests .verdict")).to_have_text(["HTTP 503"])
    page.locator("#requests .request").click()
    for words in (MODELS[27], "team=chat", "server_error"):
        expect(page.locator("dialog")).to_contain_text(words)
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()

    page.goto(address(proxy))
    page.get_by_role("link", name="team=noisy").click()
    expect(names).to_have_text([MODELS[5]])
    page.go_back()
    expect(page.get_by_role("link", name="Show all 41")).to_be_visible()
    expect(page.locator("#requests")).not_to_contain_text("GET /health")
    page.get_by_label("Show other traffic").check()
    expect(page.locator("#requests")).to_contain_text("GET /health")


def test_a_phone_shows_everything_and_the_list_goes_on_after_a_tap(programs, open_page):
    proxy = Proxy(programs, route(serve(programs), slo={"ttft": "5s", "max_gap": "5s"}), labels=TEAM)
    page = open_page(address(proxy), **PHONE)
    expect(page.get_by_text("No requests yet")).to_be_visible()
    assert_fits(page, "#probe")
    for model in MODELS[:3]:
        send(proxy, model)
        send(proxy, model, status=500)
    expect(page.locator("#requests .request")).to_have_count(6)
    assert_fits(page, "#problems span", ".slo.bad", "td.bad", "td.name", "#requests .name", "#requests .verdict")

    page.locator("#requests .request").first.tap()
    assert_fits(page, "dialog", "dialog dd")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    send(proxy)
    expect(page.locator("#requests .request")).to_have_count(7)

    report = programs.folder / "report.html"
    proxy.records(7)
    run(BINARY, "report", proxy.log, "--html", report)
    assert_fits(open_page(report.as_uri(), **PHONE), ".findings li", "figure")


def test_selected_text_stays_and_the_page_says_when_it_is_draining_or_stale(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)), drain_delay="60s")
    send(proxy, "first")
    page = open_page(address(proxy))
    page.locator("#models .name > a").select_text()
    send(proxy, "a-second")
    expect(page.locator("#requests .request")).to_have_count(2)
    assert page.evaluate("getSelection().toString()") == "first"

    page.locator("#requests .request").first.click()
    page.keyboard.press("Escape")
    page.mouse.move(0, 0)
    send(proxy)
    expect(page.locator("#requests .request")).to_have_count(3)

    page.clock.set_fixed_time(time.time() + 2 * 24 * 3600)
    expect(page.locator("#requests .when").first).to_have_text(re.compile(r"\d+ \w+ \d\d:"))

    proxy.process.send_signal(signal.SIGTERM)
    expect(page.locator("#status")).to_contain_text("Draining")
    proxy.process.kill()
    expect(page.locator("#status")).to_contain_text("These numbers are from")
    expect(page.locator("main")).not_to_have_css("opacity", "1")


def test_an_empty_page_gives_the_address_and_markup_from_a_request_stays_text(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)), labels=TEAM)
    page = open_page(address(proxy))
    expect(page.locator("#empty")).to_contain_text(f"streamgauge probe {proxy.url}{CHAT}")

    model, path = "<img src=x onerror=alert(1)>", "/%3Cem%3E&lt;em&gt;'"
    team = "<em>team</em>"
    assert post(proxy.port, path, {**ask(), "model": model}, {"x-team": team})[0] == 200
    for text in (model, team):
        expect(page.locator("#models")).to_contain_text(text)
    page.locator("#requests .request").click()
    for text in (model, path, team):
        expect(page.locator("dialog")).to_contain_text(text)
    expect(page.locator("img, em")).to_have_count(0)
