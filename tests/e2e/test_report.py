"""The HTML report, in headless Chromium and on paper."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from browser import MODELS, PHONE, assert_fits
from pypdf import PdfReader
from rig import BINARY, run

MONDAY = datetime(2026, 11, 30, tzinfo=UTC)
OUTAGE, SLOWDOWN = MONDAY + timedelta(days=1, hours=14), MONDAY + timedelta(days=4, hours=9, minutes=30)
INCIDENT = timedelta(minutes=20)


def week_of_records():
    """A request every 10 seconds. For 20 minutes all of them fail, and for another 20 all are slow."""
    rng = random.Random(1)
    for index in range(7 * 8640):
        time = MONDAY + timedelta(seconds=10 * index)
        ttft = rng.lognormvariate(0, 0.25) * (6000 if SLOWDOWN <= time < SLOWDOWN + INCIDENT else 300)
        result = {"status": 200, "outcome": "ok", "ttft_ms": ttft, "duration_ms": ttft + 4000, "tpot_ms": 20}
        if OUTAGE <= time < OUTAGE + INCIDENT:
            result = {"status": 503, "outcome": "http_error", "error_reason": "server", "duration_ms": 30}
        yield {
            "version": 2,
            "time": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "route": "inference-gateway-europe-west",
            "method": "POST",
            "path": "/v1/chat/completions",
            "operation": "generate",
            "model": rng.choice(MODELS),
            "class": "default",
            "stream_requested": True,
            "streamed": "ttft_ms" in result,
            "client_upload_ms": 0,
            "client_wait_ms": 0,
            "upstream_request_id": f"req_{rng.randbytes(20).hex()}",
            **result,
        }


@pytest.fixture
def week(programs):
    """The URL of a week's HTML report, and the same report as JSON."""
    log = programs.write("week.jsonl", "".join(json.dumps(record) + "\n" for record in week_of_records()))
    html = programs.folder / "week.html"
    report = run(BINARY, "report", log, "--slo", "ttft=1s", "--html", html, "--json")
    return html.as_uri(), json.loads(report)


def without_spaces(text):
    return re.sub(r"\s", "", text)


def test_a_week_printed_on_a4_has_every_id_every_figure_and_both_incidents_times(programs, open_page, week):
    url, report = week
    page, pdf = open_page(url), programs.folder / "week.pdf"
    page.pdf(path=pdf, format="A4")
    sheets = PdfReader(pdf).pages
    printed = without_spaces("".join(sheet.extract_text() for sheet in sheets))

    ids = set(re.findall("req_[0-9a-f]{40}", json.dumps(report)))
    print(f"{len(ids)} ids are on {len(sheets)} sheets.")
    assert len(ids) >= 10
    assert [missing for missing in [*ids, *MODELS] if missing not in printed] == []
    for start in (OUTAGE, SLOWDOWN):
        last = start + INCIDENT - timedelta(seconds=10)
        assert without_spaces(f"{start:%a %Y-%m-%d %H:%M:%S} to {last:%H:%M:%S} UTC") in printed
    for row in page.locator("tbody tr").all_text_contents():
        assert without_spaces(row) in printed


def test_a_phone_shows_each_name_with_its_figures(open_page, week):
    page = open_page(week[0], **PHONE)
    assert_fits(page, ".verdict", "figure", "a.incident", "section:last-of-type td")
    assert page.locator(".scrolls").evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)")
