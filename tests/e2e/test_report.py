"""What `report` concludes from the real model's log, and from the official SDK's retries."""

import json
import math
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from provider import serve
from rig import BINARY, CHAT, Proxy, eventually, get, post, route, run
from test_evidence import rate_limited


def report(proxy, requests, *flags):
    proxy.records(requests)
    return json.loads(run(BINARY, "report", proxy.log, "--json", *flags))


def chat(proxy, tokens, prompt="tell a story."):
    """Returns the response's id. The prompt begins at random, so that none of it is cached."""
    messages = [{"role": "user", "content": f"{uuid.uuid4().hex[:4]}: {prompt}"}]
    request = {"model": "smollm2", "messages": messages, "stream": True, "max_tokens": tokens, "ignore_eos": True}
    _, body = post(proxy.port, CHAT, request | {"stream_options": {"include_usage": True}}, timeout=300)
    return json.loads(body.splitlines()[0].removeprefix(b"data: "))["id"]


def test_a_long_prompt_beside_three_streams_is_one_freeze_with_its_cause(programs, model):
    proxy = Proxy(programs, route(model))

    def streams_begun():
        lines = get(proxy.admin, "/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("streamgauge_ttft_seconds_count"))

    with ThreadPoolExecutor(3) as pool:
        streams = [pool.submit(chat, proxy, 150) for _ in range(3)]
        eventually("three streams to begin", lambda: streams_begun() == 3)
        long_prompt = chat(proxy, 2, "The gauge read high. " * 200)
    assert all(stream.result() for stream in streams)

    [freeze] = report(proxy, 4)["freezes"]
    cause = freeze["cause"]
    print(f"{freeze['streams']} streams froze for {freeze['duration_ms']} ms")
    print(f"the cause had {cause['input_tokens']} tokens and a prefill of {cause['provider_prefill_ms']} ms")
    assert (freeze["streams"], cause["response_id"]) == (3, long_prompt)


def test_a_rising_load_gives_the_number_of_slots_as_the_capacity(programs, model):
    proxy, slots = Proxy(programs, route(model)), json.loads(get(model, "/props"))["total_slots"]
    tokens, requests = 40, 0
    # In each round, the clients join one by one while the earlier ones are still generating.
    for clients in [slots, slots, slots + 1, slots + 2, slots + 3, slots + 4]:
        with ThreadPoolExecutor(clients) as pool:
            for _ in range(clients):
                pool.submit(chat, proxy, tokens, "go")
                time.sleep(0.05)
        requests += clients

    # The threshold is what this machine takes while no request waits for a slot, with a margin.
    unqueued = max(record["ttft_ms"] for record in proxy.records(requests)[: 2 * slots])
    capacity = report(proxy, requests, "--slo", f"ttft={round(1.5 * unqueued)}ms")["groups"][0]["capacity"]
    print(f"{slots} slots, a threshold of {1.5 * unqueued:.0f} ms: {capacity}")
    assert capacity["concurrency"] == pytest.approx(slots, abs=1)
    assert capacity["peak"] == slots + 4


@pytest.mark.parametrize("prompts", ["equal", "different"])
def test_the_wait_of_retried_calls_is_what_their_callers_saw(programs, prompts):
    provider = rate_limited(limit=5, per_second=8)
    proxy = Proxy(programs, route(serve(programs, provider)))
    client = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="none", max_retries=100)

    def call(number):
        """Returns how long the caller waited for its first token, and whether the SDK retried."""
        messages = [{"role": "user", "content": "Hi" + "!" * (number if prompts == "different" else 0)}]
        start = time.monotonic()
        response = client.chat.completions.with_raw_response.create(model="m", messages=messages, stream=True)
        waits = [1000 * (time.monotonic() - start) for _ in response.parse()]
        return waits[0], response.retries_taken > 0

    call(0)
    with ThreadPoolExecutor(4) as pool:
        waits = sorted(wait for wait, was_retried in pool.map(call, range(120)) if was_retried)

    retries = report(proxy, 121 + len(provider.refusals))["groups"][0]["retries"]
    p99 = waits[math.ceil(0.99 * len(waits)) - 1]
    print(f"{prompts} prompts, {len(waits)} retried calls: p99 {p99:.0f} ms at the callers, {retries['wait_ms']}")
    assert (retries["calls"], retries["recovered"]) == (len(waits), len(waits))
    assert retries["wait_ms"]["p99"] == pytest.approx(p99, rel=0.1)
