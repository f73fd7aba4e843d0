"""Who is paged for what, on mixed traffic and when the proxy itself is at fault."""

import asyncio
import json
import signal
import sys
import time
from collections import Counter

import pytest
from mcp import Client
from mcp.client.sse import sse_client
from provider import Handler, ask, serve, traffic
from rig import ROOT, eventually, free_port, get, post, route
from stack import Stack


def gateway(programs):
    """One address for a provider and for MCP servers on both of their HTTP transports."""
    lines = ["option http-no-delay", f"server provider 127.0.0.1:{serve(programs)}"]
    for transport, paths in {"streamable-http": "/tools", "sse": "/sse /messages"}.items():
        port = free_port()
        programs.start(port, sys.executable, ROOT / "tests/e2e/mcp_server.py", transport, port)
        lines += [f"server {transport} 127.0.0.1:{port} weight 0", f"use-server {transport} if {{ path_beg {paths} }}"]
    return programs.haproxy(*lines)


async def mcp_sessions(url):
    """A session in each of the protocol's three forms. Two of them hold a listener open."""

    async def session(client):
        async with client:
            await client.list_tools()
            result = await client.call_tool("search", {"query": "word "})
            await asyncio.sleep(3)
            return result.content[0].text

    clients = (
        Client(f"{url}/tools"),
        Client(f"{url}/tools", mode="legacy"),
        Client(sse_client(f"{url}/sse"), mode="legacy"),
    )
    return await asyncio.gather(*map(session, clients))


def test_mcp_and_health_checks_neither_raise_an_alert_nor_hide_an_outage(programs):
    slo = {"ttft": "1s", "max_gap": "1s", "duration": "2s"}
    stack = Stack(programs, [route(gateway(programs), "mixed", slo=slo, stall_after="1s")], replicas=1)
    proxy, plan = stack.replicas[0], ask(tokens=20)

    def check_health():
        time.sleep(0.01)
        return get(proxy.port, "/health")

    def chat():
        time.sleep(0.5)
        return stack.call("mixed", plan)

    with (
        traffic(4, lambda: asyncio.run(mcp_sessions(proxy.url))) as sessions,
        traffic(2, check_health),
        traffic(3, chat) as chats,
    ):
        time.sleep(30)
        # A busy test machine really does pause the proxy, whatever the traffic is.
        assert (quiet := stack.firing("30s")) <= {"StreamgaugeLagging"}
        assert len(sessions) >= 8
        assert all(texts == ["word " * 200] * 3 for texts in sessions), sessions
        assert {status for status, _ in chats} == {200}

        failed_at = len(stack.notifications)
        plan["status"] = 503
        stack.delivered("StreamgaugeUpstreamErrors", "mixed")
        eventually("the last alert", lambda: "StreamgaugeRouteFailing" in stack.firing("2s"))
        time.sleep(2)
        pages = [it for it in stack.notifications[failed_at:] if it["receiver"] == "pages"]

    operations = Counter((record["path"].split("/")[1], record["operation"]) for record in proxy.records())
    print(f"{operations}; firing before the outage: {quiet}, and in it: {stack.firing('30s')}")
    others = {(path, "other") for path in ("tools", "sse", "messages", "health")}
    assert set(operations) == {("mixed", "generate"), *others}
    assert operations["health", "other"] > 20 * operations["mixed", "generate"]
    assert len({page["groupKey"] for page in pages}) == 1
    assert [alert["labels"]["alertname"] for alert in pages[-1]["alerts"]] == ["StreamgaugeUpstreamErrors"]


def test_a_retired_model_beside_a_healthy_one_is_one_page_with_its_name(programs):
    stack = Stack(programs, [route(serve(programs), slo={"ttft": "5s"})])
    healthy, retired = ask() | {"model": "healthy"}, ask() | {"model": "retired"}
    mistyped = ask(status=404) | {"model": "mistyped"}

    def paced(plan):
        time.sleep(0.2)
        return stack.call("r", plan)

    with traffic(8, lambda: paced(healthy)), traffic(1, lambda: paced(retired)), traffic(1, lambda: paced(mistyped)):
        time.sleep(20)
        assert not [it for it in stack.notifications if it["receiver"] == "pages"]
        retired["status"], failed_at = 404, time.monotonic()
        alert = stack.delivered("StreamgaugeModelFailing", "r")
        print(f"paged after {time.monotonic() - failed_at:.0f} s, each for a minute: {alert['annotations']}")
        time.sleep(10)

    [page] = [it for it in stack.notifications if it["receiver"] == "pages"]
    assert [each["labels"]["model"] for each in page["alerts"]] == ["retired"]
    assert alert["annotations"]["summary"] == "Model retired has stopped answering on route r"
    assert alert["annotations"]["description"].endswith("The commonest error status is 404.")


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_pause_of_the_proxy_is_its_own_and_not_the_providers(programs, is_frozen):
    slo = {"ttft": "600ms", "time_to_answer": "600ms", "max_gap": "500ms", "tpot": "40ms", "duration": "1700ms"}
    stack = Stack(programs, [route(serve(programs), slo=slo)], replicas=1)
    proxy = stack.replicas[0]
    with traffic(20, lambda: stack.call("r", ask(ttft=0.2, tokens=50, itl=0.02))):
        for _ in range(8):
            time.sleep(2.2)
            proxy.process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)
            time.sleep(0.8)
            proxy.process.send_signal(signal.SIGCONT)
        firing = stack.firing("5s")
    time.sleep(2)

    by_result = stack.query('sum by (result) (streamgauge_slo_requests_total{slo="all"})')
    results = {series["metric"]["result"]: int(series["value"][1]) for series in by_result}
    left_out = stack.value('sum(streamgauge_unmeasured_total{reason="proxy_lag"})')
    kept = stack.value('sum({__name__=~"streamgauge_.*_seconds_count", route="r"})')
    print(f"{results}; {left_out:.0f} of {left_out + kept:.0f} samples left out; firing: {firing}")
    assert results["met"] > 50
    assert stack.value('sum(streamgauge_slo_requests_total{result="slow"})') == 0
    assert (results["lagged"] > 50) == is_frozen
    assert "StreamgaugeLagging" in firing or not is_frozen


def test_an_alert_is_silenced_only_by_its_own_cause(programs):
    port = Stack.start_alertmanager(programs, serve(programs, Handler))
    expected = {
        ("production", "a", "UpstreamErrors"): "active",
        ("production", "a", "RouteFailing"): "suppressed",
        ("production", "a", "ModelFailing"): "suppressed",
        ("production", "a", "BudgetBurnFast"): "suppressed",
        ("production", "b", "ModelFailing"): "active",
        ("production", "b", "BudgetBurnFast"): "active",
        ("production", "b", "BudgetBurnSlow"): "suppressed",
        ("production", "c", "StreamsStalled"): "active",
        ("production", "c", "Rejecting"): "suppressed",
        ("production", "c", "TtftOverSlo"): "suppressed",
        ("production", "d", "Buffering"): "active",
        ("production", "d", "TtftOverSlo"): "suppressed",
        ("production", "d", "BudgetBurnFast"): "suppressed",
        ("staging", "a", "RouteFailing"): "active",
        ("staging", "a", "ModelFailing"): "suppressed",
        ("staging", "a", "BudgetBurnFast"): "suppressed",
    }
    labels = [
        {"namespace": namespace, "route": name, "alertname": f"Streamgauge{alert}", "slo": "ttft"}
        for namespace, name, alert in expected
    ]
    assert post(port, "/api/v2/alerts", [{"labels": each} for each in labels])[0] == 200

    def states():
        alerts = json.loads(get(port, "/api/v2/alerts"))
        return [next(it["status"]["state"] for it in alerts if it["labels"] == each) for each in labels]

    eventually("the inhibitions", lambda: states() == list(expected.values()), seconds=10)
