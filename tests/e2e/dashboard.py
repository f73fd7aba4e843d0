"""Runs the shipped dashboard's queries, with its variables filled in as Grafana would."""

import itertools
import json
import re
import time

from provider import ask
from rig import ROOT, get

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
VARIABLES = DASHBOARD["templating"]["list"][1:]


def with_all_selected(query):
    for variable in (variable for variable in VARIABLES if variable.get("includeAll")):
        query = query.replace(f"${variable['name']}", variable["allValue"])
    return re.sub(r"\$__(rate_interval|interval|range)", "1h", query)


def send_every_kind_of_request(prometheus, healthy, held):
    """The arguments are the names of two routes."""
    for _ in range(3):
        prometheus.call(healthy, ask(), headers={"x-team": "chat"})
        prometheus.call(held, ask(ttft=0.4, tokens=50, itl=0))
        prometheus.call(healthy, ask(status=503))
        prometheus.call(healthy, ask(), headers={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"})
        get(prometheus.replicas[0].port, f"/{healthy}/health")
        time.sleep(1)


def assert_every_query_returns_data(prometheus):
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    assert len(targets) > 30
    offered = {series["metric"]["label"] for series in prometheus.query("streamgauge_label_info")}
    assert offered == {"route", "class", "model", "team"}
    for target, label in itertools.product(targets, offered):
        expression = target["expr"].replace("$breakdown", label)
        query = with_all_selected(expression)
        found = [series for series in prometheus.query(query) if series.get("value", [0, 0])[1] != "NaN"]
        assert found, query
        assert len({"histogram" in series for series in found}) == 1, query
        assert "$breakdown" not in target["expr"] or all(label in series["metric"] for series in found), query
        assert not target.get("exemplar") or prometheus.exemplars(query), query
        assert not prometheus.query(with_all_selected(expression.replace("$namespace", "elsewhere"))), query
    for variable in (variable for variable in VARIABLES if variable["name"] != "namespace"):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert all(label in series["metric"] for series in prometheus.query(with_all_selected(selector)) or [None])
