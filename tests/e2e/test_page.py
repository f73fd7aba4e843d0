"""The live page, in headless Chromium."""

import contextlib
import json
import re
import signal
import time

import pytest
from browser import MODELS, PHONE, assert_fits
from playwright.sync_api import expect
from provider import Provider, ask, serve, traffic
from rig import BINARY, CHAT, Proxy, free_port, get, post, route

STATUSES = {
    "healthy": "smooth",
    "reasoning": "smooth",
    "buffering": "buffered",
    "bursty": "bursty",
    "stalling": "stalled",
    "voice": "ok",
}
TEAM = {"team": {"request_header": "x-team"}}
ROWS = "#requests [role=button]"


class Unstreamed(Provider):
    def do_POST(self):
        plan = json.loads(self.read_body())
        time.sleep(plan["ttft"])
        self.begin("application/json", headers={"x-request-id": plan.get("id", "none")})
        self.chunk(b'{"choices": [{"message": {"content": "a"}, "finish_reason": "stop"}]}')
        self.chunk(b"")


def address(proxy):
    return f"http://127.0.0.1:{proxy.admin}/"


def rows(page, name):
    return page.locator(ROWS).filter(has=page.locator(".name b").get_by_text(name, exact=True))


def send(proxy, model="m", team="chat", **plan):
    return post(proxy.port, CHAT, {**ask(**{"tokens": 2, **plan}), "model": model}, {"x-team": team})


def expect_within(seconds, locator, words):
    start = time.monotonic()
    expect(locator).to_contain_text(re.compile(words), timeout=1000 * seconds)
    print(f"{words!r} was said after {time.monotonic() - start:.1f} s")


def test_the_demos_providers_show_with_their_statuses_and_the_headline_names_the_causes(programs, open_page):
    admin = free_port()
    programs.start(admin, BINARY, "demo", "--listen", "127.0.0.1:0", "--admin-listen", f"127.0.0.1:{admin}")
    page = open_page(f"http://127.0.0.1:{admin}/?all=1")
    # There are also two teams on three backends, and two on the batching server.
    expect(page.locator("#models tr")).to_have_count(len(STATUSES) + 8, timeout=30_000)
    expect(page.locator("#models")).to_contain_text("backend=gpu-3 team=batch")
    for name, status in STATUSES.items():
        expect(rows(page, name).locator(".verdict").first).to_have_text(status)
    assert rows(page, "reasoning").first.locator("line.reasoning").count() > 10
    assert rows(page, "healthy").first.locator("line.reasoning").count() == 0
    for words in ("missed the max_gap SLO of 1s", "were buffered", "were bursty"):
        expect(page.locator("#health")).to_contain_text(words)
    for title in ("Slow requests on backend=gpu-3", "A freeze, caused by a long prompt from team=batch"):
        expect(page.locator("#health").get_by_role("heading", name=title)).to_be_visible(timeout=60_000)
    expect(page.locator("#freeze").get_by_text("the cause")).to_be_visible()
    expect(page.locator("#freeze [role=button]").nth(3)).to_be_visible()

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
            ({"status": 200, "ttft": 20}, "stalled now"),
        ]:
            plan.update(change)
            expect_within(5, page.locator("#problems"), words)
        expect(page.locator("#waiting .verdict").first).to_have_text("stalled")
        expect(page.locator("#headline")).to_have_text("r is in trouble")
        expect(page.locator("#routes tr").first).to_contain_text(re.compile("server [0-9]+"))
        expect(page.locator(".slo.bad")).to_have_count(3)

        expect(page.locator("#problems")).to_contain_text("got no output before the client gave up")
        expect(page.locator("#requests .verdict").first).to_have_text("given up")
        plan.clear()


def test_a_hang_and_a_slow_request_are_found_with_no_slo(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)))
    for _ in range(150):
        send(proxy, ttft=0, itl=0)
    page = open_page(address(proxy))
    with traffic(1, lambda: send(proxy, ttft=6)):
        expect(page.locator("#problems")).to_contain_text("1 request is stalled now")
        expect(page.locator("#waiting")).to_contain_text("without its first token")
    for _ in range(150):
        send(proxy, ttft=0, itl=0)
    page.get_by_role("link", name="Slowest").click()
    expect(page.locator(f"{ROWS} .ttft").first).to_have_text(re.compile(r"\d\.\d\d s"))


def test_a_fixed_ttft_reads_within_three_percent(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)))
    for _ in range(10):
        send(proxy, ttft=0.42)
    logged = sorted(record["ttft_ms"] for record in proxy.records(10))
    page = open_page(address(proxy))
    expect(page.locator("#seen")).to_contain_text("has seen 10 requests end")
    shown = [int(page.locator(f"[data-label='TTFT {name}']").inner_text().split()[0]) for name in ("p50", "p99")]
    print(f"The page shows {shown} ms.")
    # A busy machine can delay one stream, so the p99 is compared with what was measured.
    assert shown == pytest.approx([420, logged[-1]], rel=0.03)


def test_a_total_hang_with_no_streaming_is_red_within_15_seconds(programs, open_page):
    proxy = Proxy(programs, route(serve(programs, Unstreamed)))
    page, plan = open_page(address(proxy)), {"model": "m", "ttft": 1}
    with traffic(12, lambda: post(proxy.port, CHAT, plan)):
        expect(page.locator("#headline")).to_have_text("r is healthy")
        expect(page.locator("#seen")).to_contain_text(re.compile(r"has seen \d\d requests"))
        plan["ttft"] = 60
        expect_within(15, page.locator("#headline .bad"), "r is in trouble")
        expect(page.locator("#problems")).to_contain_text("12 requests are stalled now")
        proxy.process.kill()


def test_recovery_is_said_within_10_seconds_and_a_hidden_tabs_title_follows(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)))
    page, plan = open_page(address(proxy)), {"status": 503}

    def call():
        time.sleep(0.3)
        send(proxy, **plan)

    with traffic(1, call):
        expect(page.locator("#problems")).to_contain_text(re.compile(r"In the last \d+ s, \d\d of \d\d requests"))
        plan.clear()
        expect_within(10, page.locator("#problems"), r"The last was at \d\d:\d\d:\d\d. Requests are succeeding again")
        expect(page.locator("#headline")).to_have_text("r has recovered")
        expect(page).to_have_title("streamgauge")

        page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
        plan["status"] = 503
        expect(page).to_have_title("✕ r is in trouble. Server errors · streamgauge")
    proxy.process.kill()
    expect(page).to_have_title("✕ No answer · streamgauge")


def test_the_slowest_requests_of_one_label_are_right(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)), labels=TEAM)
    with traffic(30, lambda: send(proxy, team="batch", ttft=0.9)):
        for index in range(40):
            send(proxy, ttft=0.06 * (index // 3) if index % 3 == 0 else 0)
        proxy.records(200)
    chat = [record["ttft_ms"] for record in proxy.records() if record["labels"]["team"] == "chat"]
    page = open_page(address(proxy))
    page.locator("#models").get_by_role("link", name="team=chat").click()
    page.get_by_role("link", name="Slowest").click()
    expect(page.locator("#list-note")).to_contain_text("The longest waits")
    shown = [float(text.removesuffix("ms")) for text in page.locator(f"{ROWS} .ttft").all_inner_texts()]
    assert shown[:10] == pytest.approx(sorted(chat, reverse=True)[:10], abs=1)


def test_focus_and_place_return_after_a_dialog_and_a_request_has_a_url_and_an_id(programs, open_page):
    proxy = Proxy(programs, route(serve(programs, Unstreamed)))

    def send_with_id(name):
        post(proxy.port, CHAT, {"model": "m", "ttft": 0, "id": name})

    for index in range(30):
        send_with_id(f"reply-{index:02}")
    page = open_page(address(proxy))
    row = page.locator(ROWS).nth(25)
    row.focus()
    place = (row.get_attribute("data-key"), row.bounding_box())
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("reply-04")
    url = page.url
    for index in range(150):
        send_with_id(f"later-{index}")
    expect(page.locator("#seen")).to_contain_text("180 requests")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(url)
    expect(row).to_be_focused()
    assert (row.get_attribute("data-key"), row.bounding_box()) == place

    expect(open_page(url).locator("dialog")).to_contain_text("reply-04")
    page.get_by_role("searchbox").fill("reply-17")
    expect(page.locator(ROWS)).to_have_count(1)
    page.locator(ROWS).click()
    expect(page.locator("dialog")).to_contain_text("reply-17")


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
    expect(page.locator("#requests .verdict")).to_have_text(["failed: HTTP 503"])
    page.locator(ROWS).click()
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


def test_a_phone_shows_everything_and_the_requests_are_one_tap_away(programs, open_page):
    proxy = Proxy(programs, route(serve(programs), slo={"ttft": "5s", "max_gap": "5s"}), labels=TEAM)
    page = open_page(address(proxy), **PHONE)
    expect(page.get_by_text("No requests yet")).to_be_visible()
    assert_fits(page, "#probe")
    for model in MODELS[:3]:
        send(proxy, model)
        send(proxy, model, status=500)
    expect(page.locator(ROWS)).to_have_count(6)
    assert_fits(page, "#problems p", ".slo.bad", "td.bad", "td.name", "#requests .name", "#requests .verdict")

    page.get_by_role("link", name="Requests").first.tap()
    expect(page.locator(ROWS).first).to_be_in_viewport()
    page.locator(ROWS).first.tap()
    assert_fits(page, "dialog", "dialog dd")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    send(proxy)
    page.get_by_role("button", name="Resume").tap()
    expect(page.locator(ROWS)).to_have_count(7)


def test_selected_text_stays_and_the_page_says_when_it_is_draining_or_stale(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)), drain_delay="60s")
    send(proxy, "first")
    page = open_page(address(proxy))
    page.locator("#models .name > a").select_text()
    send(proxy, "a-second", status=500)
    send(proxy, "a-second", status=500)
    expect(page.locator("#status")).to_contain_text(re.compile("Paused at .* Now: ✕ r is in trouble"))
    expect(page.locator("#headline [data-mark=✓]")).to_have_text("r is healthy")
    assert page.evaluate("getSelection().toString()") == "first"
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(ROWS)).to_have_count(3)

    page.clock.set_fixed_time(time.time() + 2 * 24 * 3600)
    expect(page.locator("#requests .when").first).to_have_text(re.compile(r"\d+ \w+ \d\d:"))

    proxy.process.send_signal(signal.SIGTERM)
    expect(page.locator("#status")).to_contain_text("Draining")
    page.set_viewport_size({"width": 1280, "height": 300})
    page.locator(ROWS).last.scroll_into_view_if_needed()
    proxy.process.kill()
    expect(page.locator("#status")).to_contain_text("These numbers are from")
    expect(page.locator("#status")).to_be_in_viewport()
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
    page.locator(ROWS).click()
    for text in (model, path, team):
        expect(page.locator("dialog")).to_contain_text(text)
    expect(page.locator("img, em")).to_have_count(0)


def test_a_model_that_always_failed_is_found_by_its_name_and_an_override_in_it_is_shown(programs, open_page):
    proxy = Proxy(programs, route(serve(programs)))
    send(proxy)
    for _ in range(3):
        send(proxy, "retired\u202e-model", status=401)
    page = open_page(address(proxy) + "?q=retired")
    expect(page.locator("#models .name > a")).to_have_text([r"retired\u{202e}-model"])
    expect(page.locator("#problems")).to_contain_text("check that the caller's key is set")
    assert "\u202e" not in page.locator("body").inner_text() + page.title()
