"""A rolling restart behind a real load balancer."""

import contextlib
import http.client
import json
import random
import threading
import time

from provider import END, WORD, ask, serve, traffic
from rig import CHAT, Proxy, route


def test_replicas_restart_in_turn_with_no_stream_failed_or_cut(programs):
    upstream = route(serve(programs))
    replicas = [Proxy(programs, upstream), Proxy(programs, upstream)]
    check = "check port {0.admin} inter 200ms fall 1 rise 1"
    servers = [f"server s{r.port} 127.0.0.1:{r.port} {check.format(r)}" for r in replicas]
    # With no retries, the balancer cannot hide a refused connection.
    port = programs.haproxy("option http-no-delay", "option httpchk GET /readyz", "retries 0", *servers)
    own = threading.local()

    def stream():
        if not hasattr(own, "connection"):
            own.connection = programs.enter_context(contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)))
        # The longest outlast drain_delay.
        tokens = random.choice([1, 1, 1, 5, 20, 100])
        own.connection.request("POST", CHAT, json.dumps(ask(tokens=tokens, itl=0.025)))
        return own.connection.getresponse().read() == WORD * tokens + END

    with traffic(40, stream) as results:
        for replica in replicas * 2:
            time.sleep(1.5)
            replica.process.terminate()
            assert replica.process.wait(30) == 0
            replica.start()

    print(f"{len(results)} streams across 4 restarts")
    assert len(results) > 200
    assert [result for result in results if result is not True] == []
    time.sleep(1)
    assert [record["outcome"] for replica in replicas for record in replica.records()] == ["ok"] * len(results)
