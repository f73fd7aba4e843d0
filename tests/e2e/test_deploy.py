"""What is in deploy/, checked by the tools that can be had without running containers."""

import enum
import json
import os
import re
import subprocess
import typing

import kubernetes_validate
import yaml
from dashboard import DASHBOARD
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from rig import BINARY, CHAT, ROOT, Proxy, free_port, route, run

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/streamgauge"
RULES = yaml.safe_load((DEPLOY / "prometheus/rules.yaml").read_text())


def test_the_rules_pass_their_own_tests():
    assert "SUCCESS" in run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yaml")
    assert "SUCCESS" in run("promtool", "check", "rules", DEPLOY / "prometheus/rules.yaml")
    assert "SUCCESS" in run("promtool", "test", "rules", DEPLOY / "prometheus/rules.test.yaml")


def test_each_alert_has_a_firing_case_a_quiet_case_and_a_runbook_section():
    tests = yaml.safe_load((DEPLOY / "prometheus/rules.test.yaml").read_text())["tests"]
    cases = {(c["expr"].split('"')[1], bool(c["exp_samples"])) for test in tests for c in test["promql_expr_test"]}
    headings = re.findall(r"^## (.*)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    sections = {"docs/runbook.md#" + heading.lower().replace(" ", "-") for heading in headings}
    alerts = [rule for rule in RULES["groups"][0]["rules"] if "alert" in rule]
    assert cases == {(alert["alert"], fires) for alert in alerts for fires in (True, False)}
    assert {alert["annotations"]["runbook"] for alert in alerts} <= sections


def assert_kept(ours, theirs, path):
    """The SDK drops each key that its schema lacks."""
    if isinstance(ours, dict):
        for key, value in ours.items():
            assert value is None or key in theirs, f"{path}.{key}"
            assert_kept(value, theirs.get(key), f"{path}.{key}")
    elif isinstance(ours, list):
        for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
            assert_kept(mine, other, f"{path}[{index}]")
    else:
        assert ours == theirs, path


def check_enums(model):
    """The SDK lets any value through, so each is tried against its type. Returns how many were."""
    if isinstance(model, list):
        return sum(map(check_enums, model))
    if not type(model).__module__.startswith("grafana_foundation_sdk") or isinstance(model, enum.Enum):
        return 0
    checked = 0
    for name, hint in typing.get_type_hints(type(model)).items():
        value = getattr(model, name)
        for kind in typing.get_args(hint) or [hint]:
            if isinstance(kind, enum.EnumType) and isinstance(value, str | int):
                kind(value)
                checked += 1
        checked += check_enums(value)
    return checked


def test_the_dashboard_fits_grafanas_schema_and_explains_each_panel():
    register_default_plugins()
    model = Dashboard.from_json(DASHBOARD)
    assert_kept(DASHBOARD, json.loads(JSONEncoder().encode(model)), "dashboard")
    assert check_enums(model) > 100
    for panel in DASHBOARD["panels"]:
        assert panel["type"] == "row" or (panel["description"] and panel["fieldConfig"]["defaults"]["unit"])


def render(*settings):
    options = [f"--set={setting}" for setting in settings]
    run("helm", "lint", "--strict", CHART, *options)
    documents = yaml.safe_load_all(run("helm", "template", "test", CHART, *options))
    return {(item["kind"], item["metadata"]["name"].removeprefix("test-streamgauge")): item for item in documents}


def rule_names(rules):
    return [rule.get("alert") or rule["record"] for rule in rules["groups"][0]["rules"]]


def test_the_chart_gives_valid_objects_and_the_shipped_rules_and_dashboard(programs):
    objects = render("serviceMonitor.enabled=true", "prometheusRule.enabled=true", "dashboard.enabled=true")
    built_in = [item for item in objects.values() if not item["apiVersion"].startswith("monitoring.coreos.com")]
    assert (len(built_in), len(objects)) == (6, 8)
    for item in built_in:
        kubernetes_validate.validate(item, "1.33", strict=True)
    assert rule_names(objects["PrometheusRule", ""]["spec"]) == rule_names(RULES)
    assert json.loads(objects["ConfigMap", "-dashboard"]["data"]["streamgauge.json"]) == DASHBOARD
    run(BINARY, "check", "--config", programs.write("config.yaml", objects["ConfigMap", ""]["data"]["config.yaml"]))


def test_the_charts_canary_goes_through_the_service_and_is_not_behind_it(programs):
    objects = render(
        "canary.enabled=true", "canary.model=m", "canary.every=100ms", "canary.extraArgs={-H,x-team: canary}"
    )
    canary = objects["Deployment", "-canary"]
    kubernetes_validate.validate(canary, "1.33", strict=True)
    pod = canary["spec"]["template"]
    assert not objects["Service", ""]["spec"]["selector"].items() <= pod["metadata"]["labels"].items()

    command, url, *flags = pod["spec"]["containers"][0]["args"]
    assert url == f"http://test-streamgauge:8484{CHAT}"
    proxy = Proxy(programs, route(free_port()), labels={"team": {"request_header": "x-team"}})
    programs.start(proxy.port, BINARY, command, proxy.url + CHAT, *flags)
    assert {(it["model"], it["labels"]["team"], it["status"]) for it in proxy.records(3)} == {("m", "canary", 502)}


def test_the_charts_rules_see_only_their_own_release(programs):
    url = "https://wiki.example/runbook"
    settings = ("serviceMonitor.enabled=true", "prometheusRule.enabled=true", f"prometheusRule.runbookUrl={url}")
    rules = programs.write("rules.yaml", render(*settings)["PrometheusRule", ""]["spec"])
    own = {"namespace": "default", "job": "test-streamgauge-admin"}
    others = {**own, "namespace": "staging"}, {**own, "job": "other-streamgauge-admin"}

    def series(name, target, values, **labels):
        matchers = ",".join(f'{key}="{value}"' for key, value in {**target, **labels}.items())
        return {"series": f"{name}{{{matchers}}}", "values": values}

    inputs = [
        series("streamgauge_requests_total", own, "0+10x30", route="r", outcome="http_error"),
        series("streamgauge_errors_total", own, "0+10x30", route="r", reason="server"),
    ]
    for other in others:
        inputs += [
            series("up", other, "1+0x30"),
            series("streamgauge_config_last_reload_successful", other, "0+0x30"),
            series("streamgauge_requests_total", other, "0+9000x30", route="r", outcome="ok"),
            series("streamgauge_errors_total", other, "0+20x30", route="r", reason="network"),
        ]
    firing = {"alertstate": "firing", "severity": "critical", **own}
    expected = [
        series("ALERTS", firing, "", alertname="StreamgaugeDown"),
        series("ALERTS", firing, "", alertname="StreamgaugeUpstreamErrors", route="r"),
    ]
    annotations = {
        "summary": "The upstream of route r is failing",
        "description": "100% of inference requests failed. The commonest reason is server.",
        "runbook": f"{url}#upstream-errors",
        "runbook_url": f"{url}#upstream-errors",
    }
    samples = [{"labels": each["series"], "value": 1} for each in expected]
    alerts = [{"exp_labels": {**own, "route": "r", "severity": "critical"}, "exp_annotations": annotations}]
    test = {
        "interval": "1m",
        "input_series": inputs,
        "promql_expr_test": [{"expr": 'ALERTS{alertstate="firing"}', "eval_time": "10m", "exp_samples": samples}],
        "alert_rule_test": [{"alertname": "StreamgaugeUpstreamErrors", "eval_time": "10m", "exp_alerts": alerts}],
    }
    run("promtool", "test", "rules", programs.write("test.yaml", {"rule_files": [str(rules)], "tests": [test]}))


def test_the_charts_rules_pass_the_shipped_rules_tests(programs):
    rules = render("prometheusRule.enabled=true", "prometheusRule.job=streamgauge")["PrometheusRule", ""]["spec"]
    target = {"namespace": "default", "job": "streamgauge"}

    def with_target(series):
        return series.replace('job="streamgauge", ', "").replace("{", '{namespace="default", job="streamgauge", ')

    tests = yaml.safe_load((DEPLOY / "prometheus/rules.test.yaml").read_text())["tests"]
    tests = [test for test in tests if not re.search(r'namespace=|job="node"', str(test["input_series"]))]
    assert len(tests) > 10
    for test in tests:
        for each in test["input_series"]:
            each["series"] = with_target(each["series"])
        for sample in (sample for case in test["promql_expr_test"] for sample in case["exp_samples"]):
            sample["labels"] = with_target(sample["labels"])
        for alert in (alert for case in test.get("alert_rule_test", []) for alert in case["exp_alerts"]):
            alert["exp_labels"] |= target
    suite = {"rule_files": [str(programs.write("rules.yaml", rules))], "tests": tests}
    run("promtool", "test", "rules", programs.write("test.yaml", suite))


def test_the_chart_outlasts_the_drain_and_restarts_on_a_config_change():
    settings = ("replicas=3", "config.max_in_flight=5", "drain.timeoutSeconds=900")
    usual, changed, longer = (render(setting)["Deployment", ""]["spec"]["template"] for setting in settings)
    assert usual["metadata"]["annotations"] != changed["metadata"]["annotations"]
    assert longer["spec"]["terminationGracePeriodSeconds"] > 900


def test_the_charts_switches_give_a_valid_config(programs):
    settings = ["labels.team.request_header=x-team", "labels.team.histograms=false", "buckets.output_tokens=false"]
    settings += ["otlp.endpoint=http://127.0.0.1:1", "otlp.metrics=true", "exemplars=true", "native_histograms=true"]
    text = render(*(f"config.{setting}" for setting in settings))["ConfigMap", ""]["data"]["config.yaml"]
    run(BINARY, "check", "--config", programs.write("config.yaml", text))
    config = yaml.safe_load(text)
    assert config["otlp"] == {"endpoint": "http://127.0.0.1:1", "sample_ratio": 1, "traces": True, "metrics": True}
    assert config["native_histograms"] is True


def test_the_charts_service_monitor_has_only_the_options_that_are_set():
    def spec(*settings):
        return render(*(f"serviceMonitor.{each}" for each in ("enabled=true", *settings)))["ServiceMonitor", ""]["spec"]

    plain = spec()
    assert (plain.keys(), plain["endpoints"]) == ({"selector", "endpoints"}, [{"port": "admin", "interval": "15s"}])
    full = spec("scrapeNativeHistograms=true", "relabelings[0].targetLabel=env", "metricRelabelings[0].action=drop")
    relabelings = {"relabelings": [{"targetLabel": "env"}], "metricRelabelings": [{"action": "drop"}]}
    assert (full["scrapeNativeHistograms"], full["endpoints"]) == (True, [plain["endpoints"][0] | relabelings])


def test_the_chart_reloads_a_renewed_secret_and_not_a_changed_config():
    objects = render("config.tls.cert=/tls/tls.crt", "config.tls.key=/tls/tls.key")
    assert yaml.safe_load(objects["ConfigMap", ""]["data"]["config.yaml"])["watch_files"] is True
    [container] = objects["Deployment", ""]["spec"]["template"]["spec"]["containers"]
    [mount] = container["volumeMounts"]
    assert (mount["mountPath"], mount["subPath"]) == (container["args"][-1], "config.yaml")


def test_the_compose_file_is_valid_and_so_are_the_files_that_it_mounts():
    config = json.loads(run("docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config", "--format=json"))
    mounted = [volume["source"] for service in config["services"].values() for volume in service["volumes"]]
    assert len(mounted) == 6
    assert all(yaml.safe_load((ROOT / path).read_text()) for path in mounted)
    run(BINARY, "check", "--config", DEPLOY / "compose/streamgauge.yaml")
    run("promtool", "check", "config", "--syntax-only", DEPLOY / "compose/prometheus.yaml")


def test_the_compose_file_sends_spans_only_if_switched_on():
    def services(**variables):
        command = ("docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config", "--format=json")
        return json.loads(run(*command, env=os.environ | variables))["services"]

    usual, traced = services(), services(COMPOSE_PROFILES="traces", OTLP_ENDPOINT="http://jaeger:4318")
    assert traced.keys() - usual.keys() == {"jaeger"}
    assert traced["streamgauge"]["command"][-1] == "--otlp-endpoint=http://jaeger:4318"
    run(BINARY, "demo", "--duration=1ms", usual["streamgauge"]["command"][-1])


def test_the_systemd_unit_verifies(programs):
    unit = (DEPLOY / "systemd/streamgauge.service").read_text().replace("/usr/local/bin/streamgauge", str(BINARY))
    command = ["systemd-analyze", "verify", programs.write("streamgauge.service", unit)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "streamgauge" in done.stderr) == (0, False), done.stderr


def test_the_systemd_units_reload_reads_no_file_outside_the_running_process():
    unit = (DEPLOY / "systemd/streamgauge.service").read_text()
    assert re.findall(r"^ExecReload=(.*)", unit, re.MULTILINE) == ["/bin/kill -HUP $MAINPID"]
