"""From a slow request to its cause: who, in which phase, and in which trace."""

import json
import statistics
import time
import uuid

import openai
import pytest
from collector import Collector, attributes
from opentelemetry import propagate
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from provider import ask, serve, traffic
from rig import CHAT, eventually, get, post, route
from stack import Stack

LABELS = {"team": {"request_header": "x-team"}}
CHAT_REQUESTS = 5


def test_prometheus_alone_shows_that_a_batch_job_makes_chat_wait(programs, model):
    stack = Stack(programs, [route(model)], replicas=1, labels=LABELS)
    [proxy] = stack.replicas

    def call(team, tokens):
        """Returns llama.cpp's own prefill time, in milliseconds."""
        messages = [{"role": "user", "content": f"{uuid.uuid4().hex[:4]}: tell a story."}]
        request = {"model": "smollm2", "messages": messages, "stream": True, "max_tokens": tokens, "ignore_eos": True}
        _, body = post(proxy.port, CHAT, request, {"x-team": team}, timeout=300)
        events = [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]
        return events[-1]["timings"]["prompt_ms"]

    alone = statistics.median(call("idle", 2) for _ in range(CHAT_REQUESTS))
    # The server has four slots.
    with traffic(12, lambda: call("batch", 40)):
        eventually("the overload", lambda: (stack.value('sum(streamgauge_in_flight{team="batch"})') or 0) > 8)
        start = time.monotonic()
        prefills = [call("chat", 2) for _ in range(CHAT_REQUESTS)]
        window = f"{round(time.monotonic() - start) + 1}s"
        open_by_team = stack.query(f"sum by (team) (sum_over_time(streamgauge_in_flight[{window}]))")
    open_by_team = {series["metric"]["team"]: float(series["value"][1]) for series in open_by_team}
    share = open_by_team["batch"] / sum(open_by_team.values())

    eventually("a scrape", lambda: stack.value('sum(streamgauge_requests_total{team="chat"})') == CHAT_REQUESTS)

    def mean(histogram, matchers):
        total, count = (f"sum(streamgauge_{histogram}_seconds_{kind}{{{matchers}}})" for kind in ("sum", "count"))
        return stack.value(f"{total} / {count}")

    ttft, idle_ttft = (mean("ttft", f'team="{team}"') for team in ("chat", "idle"))
    prefill, unexplained = (mean("ttft_phase", f'team="chat", phase="{it}"') for it in ("prefill", "unexplained"))
    print(f"batch holds {share:.0%} of the open requests. Alone: TTFT {idle_ttft:.3f} s, prefill {alone / 1000:.3f} s")
    print(f"chat beside it: TTFT {ttft:.3f} s, of which prefill {prefill:.3f} s and unexplained {unexplained:.3f} s")
    assert share > 0.8
    assert unexplained > 3 * prefill
    assert prefill == pytest.approx(statistics.mean(prefills) / 1000)

    records = [record for record in proxy.records() if record["labels"]["team"] == "chat"]
    assert [record["provider_prefill_ms"] for record in records] == pytest.approx(prefills, abs=0.002)
    assert statistics.median(record["concurrency"] for record in records) > 8


def test_a_slow_bucket_leads_to_a_span_under_the_sdks_own(programs):
    collector = Collector(programs)
    keys = {"labels": LABELS, "otlp": {"endpoint": collector.url, "sample_ratio": 0}, "exemplars": True}
    stack = Stack(programs, [route(serve(programs))], replicas=1, **keys)
    [proxy] = stack.replicas
    client = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="SECRET", max_retries=0)

    def call(ttft):
        """Returns the caller's span, and when its first token came."""
        with TracerProvider().get_tracer("test").start_as_current_span("answer") as span:
            headers = {"x-team": 'quo"te\\'}
            propagate.inject(headers)
            stream = client.chat.completions.create(
                model="m",
                messages=[{"role": "user", "content": "SECRET"}],
                stream=True,
                extra_headers=headers,
                extra_body=ask(ttft=ttft),
            )
            arrivals = [time.time_ns() for _ in stream]
        return span, arrivals[0]

    call(0.01)
    parent, first_token = call(3.1)
    trace_id = f"{parent.context.trace_id:032x}"
    span = eventually("the span", lambda: collector.find(trace_id))
    assert (span.name, span.kind) == ("chat m", Span.SPAN_KIND_CLIENT)
    assert int.from_bytes(span.parent_span_id) == parent.context.span_id
    assert b"SECRET" not in span.SerializeToString()

    events = {event.name: event.time_unix_nano for event in span.events}
    times = [parent.start_time, span.start_time_unix_nano, events["first_token"], first_token]
    assert times == sorted(times)
    assert events["first_token"] < span.end_time_unix_nano
    found = attributes(span)
    ttft = found["streamgauge.ttft"]
    assert 3.1 <= ttft <= (events["first_token"] - span.start_time_unix_nano) / 1e9 + 1e-6
    offsets = [span.start_time_unix_nano - parent.start_time, first_token - events["first_token"]]
    offsets.append(parent.end_time - span.end_time_unix_nano)
    print("start, first token and end, from the SDK's:", [f"{offset / 1e6:.2f} ms" for offset in offsets])
    assert max(map(abs, offsets)) < 0.5e9
    # The provider's usage lacks the output, so the span has only the proxy's own count of it.
    assert "gen_ai.usage.output_tokens" not in found
    assert (found["streamgauge.output_tokens"], found["streamgauge.label.team"]) == (10, 'quo"te\\')
    assert proxy.records(2)[1]["trace_id"] == trace_id

    def slow_exemplars():
        found = stack.exemplars("streamgauge_ttft_seconds_bucket")
        return [(labels, exemplar) for labels, exemplar in found if float(labels["le"]) > 3]

    [(labels, exemplar)] = eventually("an exemplar", slow_exemplars)
    assert (exemplar["labels"]["trace_id"], labels["team"]) == (trace_id, 'quo"te\\')
    assert float(exemplar["value"]) == pytest.approx(ttft)

    # The reference parser is stricter than Prometheus's.
    text = get(proxy.admin, "/metrics", {"accept": "application/openmetrics-text"})
    assert len(list(text_string_to_metric_families(text))) > 30
