"""Real nginx as an HTTP/2 upstream."""

import collections
import contextlib
import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import CHAT, Proxy, eventually, route

REQUESTS = 10_000
CLIENTS = 50


@pytest.mark.parametrize("prompt_bytes", [100, 100_000])
def test_no_request_fails_or_runs_twice_although_nginx_ends_each_connection_after_100(programs, prompt_bytes):
    log = programs.write("access.log", "")
    model = programs.nginx_server(f"access_log {log}; location / {{ return 200 '{{}}'; }}")
    forward = f"location / {{ proxy_pass http://127.0.0.1:{model}; client_body_buffer_size 1m; }}"
    upstream = programs.nginx_server(f"keepalive_requests 100; {forward}", listen="http2")
    proxy = Proxy(programs, route(upstream, http2=True))
    body = json.dumps({"prompt": "x" * prompt_bytes, "model": "m"}).encode()

    def call_all(numbers):
        statuses = []
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)) as connection:
            for number in numbers:
                connection.request("POST", f"{CHAT}?{number}", body)
                response = connection.getresponse()
                response.read()
                statuses.append(response.status)
        return statuses

    with ThreadPoolExecutor(CLIENTS) as pool:
        shares = pool.map(call_all, (range(first, REQUESTS, CLIENTS) for first in range(CLIENTS)))
        assert collections.Counter(status for share in shares for status in share) == {200: REQUESTS}

    eventually("nginx's log", lambda: log.read_text().count("\n") >= REQUESTS)
    seen = [int(line.split("?")[1].split()[0]) for line in log.read_text().splitlines()]
    assert sorted(seen) == list(range(REQUESTS))
    assert [record["outcome"] for record in proxy.records(REQUESTS)] == ["ok"] * REQUESTS
