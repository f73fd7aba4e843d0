"""A real model, through the official SDKs and through real middleboxes."""

import json
import os
import statistics
import subprocess
import time

import anthropic
import openai
import pytest
from rig import BINARY, CHAT, CLEAN, GZIP, Proxy, post, route

PROMPT = "Tell a long story about a river."
MESSAGES = [{"role": "user", "content": PROMPT}]
REQUESTS = 15


def openai_texts(url, stamp):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

    def texts():
        stamp()
        for chunk in client.chat.completions.create(model="smollm2", messages=MESSAGES, max_tokens=24, stream=True):
            yield chunk.choices and chunk.choices[0].delta.content

    return texts


def anthropic_texts(url, stamp):
    client = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)

    def texts():
        stamp()
        for event in client.messages.create(model="smollm2", messages=MESSAGES, max_tokens=24, stream=True):
            yield event.type == "content_block_delta" and event.delta.text

    return texts


@pytest.mark.parametrize("sdk", [openai_texts, anthropic_texts])
def test_the_proxy_counts_and_times_what_the_sdk_receives(programs, model, sdk):
    proxy, starts = Proxy(programs, route(model)), []
    texts = sdk(proxy.url, lambda: starts.append(time.monotonic()))
    arrivals = [[time.monotonic() for text in texts() if text] for _ in range(REQUESTS)]

    records = proxy.records(REQUESTS)
    assert [record["token_events"] for record in records] == [len(times) for times in arrivals]
    assert {record["outcome"] for record in records} == {"ok"}
    theirs = statistics.median((times[0] - start) * 1000 for start, times in zip(starts, arrivals, strict=True))
    ours = statistics.median(record["ttft_ms"] for record in records)
    print(f"median TTFT: {theirs:.2f} ms by the SDK's clock, {ours:.2f} ms by the proxy's")
    assert -1 < theirs - ours < 50


# Each endpoint's request, and where the server reports its output tokens.
ENDPOINTS = {
    "openai-chat": (CHAT, {"messages": MESSAGES, "max_tokens": 20}, lambda e: e["timings"]["predicted_n"]),
    "openai-completions": (
        "/v1/completions",
        {"prompt": PROMPT, "max_tokens": 21},
        lambda e: e["usage"]["completion_tokens"],
    ),
    "openai-responses": (
        "/v1/responses",
        {"input": PROMPT, "max_output_tokens": 22},
        lambda e: e["response"]["usage"]["output_tokens"],
    ),
    "anthropic": ("/v1/messages", {"messages": MESSAGES, "max_tokens": 23}, lambda e: e["usage"]["output_tokens"]),
    "llama-cpp": ("/completion", {"prompt": PROMPT, "n_predict": 24}, lambda e: e["tokens_predicted"]),
}


@pytest.mark.parametrize("dialect", ENDPOINTS)
def test_each_endpoint_gives_the_output_count_that_the_server_reports(programs, model, dialect):
    path, request, output_tokens = ENDPOINTS[dialect]
    proxy = Proxy(programs, route(model))
    _, body = post(proxy.port, path, {"model": "smollm2", "stream": True, "ignore_eos": True, **request})
    events = [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]
    last = [event for event in events if event.get("type") != "message_stop"][-1]

    [record] = proxy.records()
    assert (record["dialect"], record["outcome"], record["token_source"]) == (dialect, "ok", "usage")
    assert record["output_tokens"] == output_tokens(last) >= 20


def test_the_models_own_tokenizer_file_counts_where_usage_is_missing(programs, model):
    # nginx hides the counts that llama.cpp always sends.
    hide = "sub_filter_types *; sub_filter_once off; sub_filter '\"timings\"' '\"hidden\"';"
    tokenizer = f"{os.environ['E2E_CACHE']}/tokenizer.json"
    proxy = Proxy(programs, route(programs.nginx(model, CLEAN + hide), tokenizer=tokenizer))
    post(proxy.port, CHAT, {"messages": MESSAGES, "stream": True, "max_tokens": 40, "temperature": 0})
    [record] = proxy.records()
    assert (record["token_source"], record["output_tokens"]) == ("tokenizer", 40)


def verdict(programs, middlebox):
    proxy = Proxy(programs, route(middlebox))
    request = {"messages": MESSAGES, "stream": True, "max_tokens": 150, "ignore_eos": True}
    post(proxy.port, CHAT, request, {"accept-encoding": "gzip"})
    [record] = proxy.records()
    assert record["outcome"] == "ok"
    return record["delivery"], record["buffering_cause"]


def test_nginx_buffers_when_it_compresses_unless_buffering_is_off(programs, model):
    assert verdict(programs, programs.nginx(model, GZIP)) == ("buffered", "compression")
    assert verdict(programs, programs.nginx(model, GZIP + CLEAN)) == ("smooth", None)


def test_haproxy_is_bursty_unless_told_not_to_delay(programs, model):
    server = f"server model 127.0.0.1:{model}"
    assert verdict(programs, programs.haproxy(server))[0] == "bursty"
    assert verdict(programs, programs.haproxy("option http-no-delay", server)) == ("smooth", None)


def test_probe_names_the_hop_that_buffers(programs, model):
    clean = programs.nginx(model, CLEAN)
    urls = [f"http://127.0.0.1:{port}/v1" for port in (model, clean, programs.nginx(clean, GZIP))]
    command = [BINARY, "probe", *urls, "--model", "smollm2", "--requests", "10", "--max-tokens", "80"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print(done.stderr + done.stdout)
    words = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert f"Hop 3 ({urls[2]}/chat/completions) is the one that buffers" in words
    assert words.count("buffers:") == 1
    assert "The reply is compressed" in words
