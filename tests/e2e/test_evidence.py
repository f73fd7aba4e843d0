"""The official SDKs against a rate limit, and delays that are planted in one phase each."""

import json
import math
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
import test_bedrock
from provider import WORD, Handler, serve
from rig import CHAT, Proxy, eventually, get, post, route
from stack import Prometheus

MESSAGES = [{"role": "user", "content": "Hi"}]
DONE = b"data: [DONE]\n\n"


def anthropic_event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


ANTHROPIC_STREAM = (
    anthropic_event("message_start", message={"type": "message", "content": [], "usage": {"input_tokens": 9}})
    + anthropic_event("content_block_delta", index=0, delta={"type": "text_delta", "text": "Hi"})
    + anthropic_event("message_stop")
)


def rate_limited(limit, per_second):
    """A provider with a token bucket, which answers in the format of each request's API."""

    class Limited(Handler):
        level, updated, refusals = limit, time.monotonic(), []

        def take(self):
            now = time.monotonic()
            Limited.level, Limited.updated = min(limit, self.level + (now - self.updated) * per_second), now
            if self.level < 1:
                self.refusals.append(time.time())
                return False
            Limited.level -= 1
            return True

        def do_POST(self):
            self.read_body()
            is_taken, wait = self.take(), (1 - self.level) / per_second
            if "/messages" in self.path:
                names, stream = "anthropic-ratelimit-requests-{}", ANTHROPIC_STREAM
                refusal = {"retry-after": math.ceil(wait)}
            elif "/model/" in self.path:
                names, stream = None, test_bedrock.message("metadata", {"usage": {"inputTokens": 9}})
                refusal = {"x-amzn-errortype": "ThrottlingException"}
            else:
                names, stream = "x-ratelimit-{}-requests", WORD + DONE
                refusal = {"retry-after-ms": math.ceil(1000 * wait)}
            headers = {names.format("limit"): limit, names.format("remaining"): int(self.level)} if names else {}
            if is_taken:
                self.begin("text/event-stream" if names else "application/vnd.amazon.eventstream", 200, headers)
                self.chunk(stream)
            else:
                self.begin("application/json", 429, headers | refusal)
                self.chunk(b'{"message": "Slow down"}')
            self.chunk(b"")

    return Limited


def call_openai(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=8)
    return lambda: list(client.chat.completions.create(model="m", messages=MESSAGES, stream=True))


def call_anthropic(url):
    client = anthropic.Anthropic(base_url=url, api_key="none", max_retries=8)
    return lambda: list(client.messages.create(model="m", messages=MESSAGES, max_tokens=9, stream=True))


def call_bedrock(url):
    client = test_bedrock.client(url, retries={"mode": "standard", "total_max_attempts": 15})
    return lambda: list(client.converse_stream(modelId="m", messages=test_bedrock.MESSAGES)["stream"])


@pytest.mark.parametrize("sdk", [call_openai, call_anthropic, call_bedrock])
def test_each_attempt_of_an_sdk_is_logged_with_its_number(programs, sdk):
    provider = rate_limited(limit=1, per_second=0.5)
    proxy = Proxy(programs, route(serve(programs, provider)))
    call = sdk(proxy.url)
    assert all(call() for _ in range(4))

    records = proxy.records(4 + len(provider.refusals))
    expected, attempt = [], 1
    for record in records:
        expected.append(attempt)
        attempt = attempt + 1 if record["status"] == 429 else 1
    print(f"attempts: {[record['attempt'] for record in records]}")
    assert [record["attempt"] for record in records] == expected
    assert max(expected) > 1
    assert len({record["request_bytes"] for record in records}) == 1
    assert f'streamgauge_retries_total{{route="r"}} {len(provider.refusals)}\n' in get(proxy.admin, "/metrics")
    for record in (record for record in records if record["status"] == 429):
        assert record["error_reason"] == "rate_limit"
        if sdk is call_bedrock:
            assert (record["retry_after_ms"], record["rate_limit_remaining"]) == (None, None)
        else:
            assert 0 < record["retry_after_ms"] <= 2000
            assert record["rate_limit_remaining"] == 0


def test_the_warning_fires_before_the_first_429(programs):
    """The rules' minutes are seconds here. The last tenth of the limit lasts for about 15 of them."""
    provider = rate_limited(limit=600, per_second=1)
    proxy = Proxy(programs, route(serve(programs, provider)))
    prometheus, call = Prometheus(programs, [proxy]), call_openai(proxy.url)
    firing = 'ALERTS{alertname="StreamgaugeRateLimitNear", alertstate="firing"}'

    while provider.level > 80:
        call()
    for _ in range(5):
        time.sleep(1)
        call()
    assert not prometheus.query(firing.replace(', alertstate="firing"', ""))

    first_seen = None
    while not provider.refusals:
        time.sleep(0.2)
        call()
        if not first_seen and (alerts := prometheus.query(firing)):
            first_seen = time.time()
    assert first_seen, "the first 429 came with no warning"
    print(f"the warning fired {provider.refusals[0] - first_seen:.1f} s before the first 429")
    expected = {"route": "r", "model": "m", "limit": "requests", "severity": "warning"}
    assert expected.items() <= alerts[0]["metric"].items()
    eventually("a retry to be counted", lambda: prometheus.value("sum(streamgauge_retries_total)"))


class Engine(Handler):
    """It has one slot, and reports its times as vLLM does behind Envoy."""

    slot = threading.Lock()

    def do_POST(self):
        arrived, plan = time.monotonic(), json.loads(self.read_body())
        with self.slot:
            scheduled = time.monotonic()
            time.sleep(plan["prefill"])
            prefilled = time.monotonic()
        times = {
            "queue_time_ms": 1000 * (scheduled - arrived),
            "time_to_first_token_ms": 1000 * (prefilled - scheduled),
        }
        self.begin("text/event-stream", 200, {"x-envoy-upstream-service-time": int(1000 * (prefilled - arrived))})
        self.chunk(WORD + f"data: {json.dumps({'choices': [], 'metrics': times})}\n\n".encode() + DONE)
        self.chunk(b"")


def distant(programs, port, round_trip):
    """A port that relays to `port`, and delays what passes in either direction by half of a round trip."""

    def forward(source, destination):
        """Each read has a due time of its own, so that the delays of several reads do not add up."""
        with ThreadPoolExecutor(1) as sender:
            while data := source.recv(65536):
                sender.submit(send_at, time.monotonic() + round_trip / 2, destination, data)

    def send_at(due, destination, data):
        time.sleep(max(0, due - time.monotonic()))
        destination.sendall(data)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                for side in (upstream, self.request):
                    side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=forward, args=(upstream, self.request), daemon=True).start()
                forward(self.request, upstream)

    return serve(programs, Relay)


@pytest.mark.parametrize("planted", ["network", "queue", "prefill"])
def test_a_planted_delay_shows_in_its_own_phase(programs, planted):
    delays = {"connect": 0, "network": 0, "queue": 0, "prefill": 0, "unexplained": 0} | {planted: 0.4}
    proxy = Proxy(programs, route(distant(programs, serve(programs, Engine), delays["network"])))
    requests = 5
    for _ in range(requests):
        Engine.slot.acquire()
        threading.Timer(delays["queue"], Engine.slot.release).start()
        assert post(proxy.port, CHAT, {"model": "m", "stream": True, "prefill": delays["prefill"]})[0] == 200
    proxy.records(requests)

    scrape = get(proxy.admin, "/metrics").splitlines()

    def mean(phase):
        lines = [line for line in scrape if f'phase="{phase}"' in line and "_bucket" not in line]
        total, count = (float(line.split()[-1]) for line in lines)
        return total / count

    found = {phase: mean(phase) for phase in delays}
    print(f"400 ms of {planted}:", ", ".join(f"{phase} {1000 * time:.1f}" for phase, time in found.items()))
    assert found == pytest.approx(delays, rel=0.1, abs=0.02)


@pytest.mark.parametrize("path", [CHAT, "/v1/responses"])
def test_the_real_models_prefill_is_logged_as_it_reports_it(programs, model, path):
    proxy, prompt = Proxy(programs, route(model)), f"{path}: " + "The gauge read high. " * 30
    request = {"input": prompt, "max_output_tokens": 4}
    if path == CHAT:
        request = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 4}
    _, body = post(proxy.port, path, {"model": "smollm2", "stream": True, **request})
    last_event = json.loads(body.replace(DONE, b"").rpartition(b"data: ")[2])

    [record] = proxy.records()
    print(f"{path}: a prefill of {record['provider_prefill_ms']} ms, in a TTFT of {record['ttft_ms']} ms")
    # Builds of llama.cpp from before July 2026 have no timings on the Responses endpoint.
    if path == CHAT or "timings" in last_event:
        assert record["provider_prefill_ms"] == pytest.approx(last_event["timings"]["prompt_ms"], abs=0.002)
        assert record["ttft_ms"] / 2 < record["provider_prefill_ms"] <= record["ttft_ms"]
    else:
        assert record["provider_prefill_ms"] is None
