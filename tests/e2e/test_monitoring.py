"""Real Prometheus and Alertmanager watch two replicas, with the shipped rules and dashboard."""

import math
import random
import re
from concurrent.futures import ThreadPoolExecutor

import dashboard
import pytest
from collector import Collector
from provider import ask, serve, traffic
from rig import Programs, eventually, get, route, run
from stack import Stack

SLO = {"ttft": "1s", "time_to_answer": "5s", "max_gap": "5s"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("monitoring")) as programs:
        provider = serve(programs)
        routes = [route(provider, name, path_prefix=name, slo=SLO) for name in ("healthy", "slow", "hung", "held")]
        keys = {
            "labels": {"team": {"request_header": "x-team"}},
            "otlp": {"endpoint": Collector(programs).url, "sample_ratio": 0.1, "metrics": True},
            "exemplars": True,
        }
        yield Stack(programs, [*routes, route(provider, "skewed", path_prefix="skewed")], **keys)


def test_a_slow_provider_pages_with_its_p99(stack):
    with traffic(10, lambda: stack.call("slow", ask(ttft=1.3 if random.random() < 0.2 else 0.05))):
        alert = stack.delivered("StreamgaugeTtftOverSlo", "slow")
    print(alert["annotations"]["description"])
    assert re.search(r"more than 1s for a token. The p99 .* is 1\.\d+s", alert["annotations"]["description"])


def test_a_provider_that_hangs_until_clients_give_up_burns_the_budget(stack):
    with traffic(10, lambda: stack.call("hung", ask(ttft=5), timeout=1.5)):
        assert stack.delivered("StreamgaugeBudgetBurnFast", "hung")["labels"]["slo"] == "ttft"
    assert stack.value('sum(streamgauge_ttft_seconds_count{route="hung"})') == 0


def test_a_buffering_provider_pages(stack):
    with traffic(5, lambda: stack.call("held", ask(ttft=0.4, tokens=50, itl=0))):
        assert (
            "100% of streams were buffered"
            in stack.delivered("StreamgaugeBuffering", "held")["annotations"]["description"]
        )


def test_the_p99_across_replicas_is_near_the_exact_one(stack):
    seeded = random.Random(1)
    plans = [ask(ttft=seeded.lognormvariate(math.log(0.15), 0.9), tokens=1) for _ in range(4000)]
    with ThreadPoolExecutor(60) as pool:
        assert {status for status, _ in pool.map(lambda plan: stack.call("skewed", plan), plans)} == {200}
    eventually("a scrape", lambda: stack.value('sum(streamgauge_requests_total{route="skewed"})') == len(plans))

    records = [record for replica in stack.replicas for record in replica.records()]
    times = sorted(record["ttft_ms"] / 1000 for record in records if record["route"] == "skewed")
    exact = times[math.ceil(0.99 * len(times)) - 1]
    charted = stack.value(
        'histogram_quantile(0.99, sum by (le) (rate(streamgauge_ttft_seconds_bucket{route="skewed"}[1h])))'
    )
    print(f"p99 TTFT of {len(times)} requests: {exact:.3f} s exact, {charted:.3f} s in Prometheus")
    assert abs(charted / exact - 1) < 0.1


def test_every_dashboard_query_returns_data(stack):
    dashboard.send_every_kind_of_request(stack, "healthy", "held")
    dashboard.assert_every_query_returns_data(stack)


def test_the_exposition_passes_promtools_lint(stack):
    assert run("promtool", "check", "metrics", input=get(stack.replicas[0].admin, "/metrics")) == ""
