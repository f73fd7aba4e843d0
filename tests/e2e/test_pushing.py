"""Metrics that are pushed over OTLP, to real VictoriaMetrics and to OpenTelemetry's own protobuf classes."""

import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from collector import Collector, attributes
from opentelemetry.proto.metrics.v1.metrics_pb2 import AggregationTemporality
from provider import ask, serve
from rig import CHAT, TRIXIE, Proxy, eventually, free_port, get, post, route


def send_requests(replicas, count):
    """Every tenth request fails."""

    def call(number):
        plan = ask(ttft=0.05 + number / 500, status=200 if number % 10 else 503)
        post(replicas[number % len(replicas)].port, CHAT, plan)

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(call, range(count)))


def stop(replica):
    """Returns its records."""
    replica.process.terminate()
    assert replica.process.wait(30) == 0
    return replica.records()


def test_victoriametrics_has_the_logs_counts_under_the_scraped_names(programs, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "500")
    port = free_port()
    flags = [f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={programs.folder}/data"]
    flags += ["-opentelemetry.usePrometheusNaming", "-search.latencyOffset=0s", "-search.disableCache"]
    programs.start(port, TRIXIE / "victoria-metrics", *flags)

    def query(expression):
        return json.loads(get(port, "/api/v1/query?" + urlencode({"query": expression})))["data"]["result"]

    def total(selector):
        return sum(float(series["value"][1]) for series in query(f"last_over_time({selector}[1h])"))

    otlp = {"metrics_endpoint": f"http://127.0.0.1:{port}/opentelemetry/v1/metrics"}
    provider = route(serve(programs), slo={"ttft": "1s"})
    replicas = [Proxy(programs, provider, otlp=otlp, buckets={"output_tokens": "off"}) for _ in range(2)]
    send_requests(replicas, 101)
    scraped = set(re.findall(r"^# TYPE (\w+) (\w+)", get(replicas[0].admin, "/metrics"), re.MULTILINE))
    records = [record for replica in replicas for record in stop(replica)]
    times = sorted(record["ttft_ms"] / 1000 for record in records if record["ttft_ms"])
    eventually("the last pushes", lambda: total("streamgauge_requests_total") == 101)

    for outcome in ("ok", "http_error"):
        logged = sum(record["outcome"] == outcome for record in records)
        assert total(f'streamgauge_requests_total{{outcome="{outcome}"}}') == logged
    tokens = sum(record["output_tokens"] or 0 for record in records)
    assert total('streamgauge_tokens_total{kind="output"}') == total("streamgauge_output_tokens_sum") == tokens
    # A sample that the proxy's lag has distorted is in the log, and is counted in place of being observed.
    left_out = len(times) - total("streamgauge_ttft_seconds_count")
    assert 0 <= left_out <= total('streamgauge_unmeasured_total{reason="proxy_lag"}')
    buckets = "sum by (vmrange) (last_over_time(streamgauge_ttft_seconds_bucket[1h]))"
    [median] = query(f"histogram_quantile(0.5, {buckets})")
    print(f"{len(records)} requests, {tokens} tokens, {len(times)} TTFTs of which {left_out:.0f} were left out")
    assert float(median["value"][1]) == pytest.approx(times[math.ceil(len(times) / 2) - 1], rel=0.05)

    stored = set(json.loads(get(port, "/api/v1/label/__name__/values"))["data"])
    assert {name + ("_count" if kind == "histogram" else "") for name, kind in scraped} <= stored


@pytest.mark.parametrize("temporality", ["cumulative", "delta"])
def test_the_official_classes_decode_each_temporality(programs, monkeypatch, temporality):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "100")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality)
    collector = Collector(programs)
    proxy = Proxy(programs, route(serve(programs)), otlp={"endpoint": collector.url, "metrics": True}, exemplars=True)
    send_requests([proxy], 50)
    records = stop(proxy)

    def pushed(name):
        """The metric's data in each push that counts."""
        metrics = [metric for push in collector.pushes for metric in push.scope_metrics[0].metrics]
        found = [getattr(metric, metric.WhichOneof("data")) for metric in metrics if metric.name == name]
        expected = AggregationTemporality.Value(f"AGGREGATION_TEMPORALITY_{temporality.upper()}")
        assert len(found) > 2
        assert {data.aggregation_temporality for data in found} == {expected}
        return [point for data in (found if temporality == "delta" else found[-1:]) for point in data.data_points]

    assert len({attributes(push.resource)["service.instance.id"] for push in collector.pushes}) == 1
    failed = [point for point in pushed("streamgauge.requests") if attributes(point)["outcome"] == "http_error"]
    assert sum(point.as_double for point in failed) == 5
    assert sum(point.as_double for point in pushed("streamgauge.requests")) == len(records) == 50
    lengths = pushed("streamgauge.output_tokens")
    assert (sum(point.count for point in lengths), sum(point.sum for point in lengths)) == (45, 450)
    for point in (point for point in lengths if point.count):
        assert point.start_time_unix_nano < point.time_unix_nano
        assert (point.scale, list(point.positive.bucket_counts)) == (4, [point.count])
        assert 2 ** (point.positive.offset / 16) < 10 <= 2 ** ((point.positive.offset + 1) / 16)

    metrics = [metric for push in collector.pushes for metric in push.scope_metrics[0].metrics]
    points = [point for metric in metrics for point in metric.exponential_histogram.data_points]
    traces = {exemplar.trace_id.hex() for point in points for exemplar in point.exemplars}
    assert traces
    assert traces <= {record["trace_id"] for record in records}
