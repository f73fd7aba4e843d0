"""Replicas of the proxy, watched by real Prometheus and Alertmanager with the shipped configs."""

import json
import random
import re
from urllib.parse import urlencode

import yaml
from provider import Handler, serve
from rig import CHAT, ROOT, Proxy, eventually, free_port, get, post


def shortened(rules):
    """Each minute of every window and wait becomes a second."""
    unit = {"m": "s", "h": "m"}
    return re.sub(r"(\[|for: |offset )(\d+)([mh])\b", lambda found: found[1] + found[2] + unit[found[3]], rules)


class Prometheus:
    """It scrapes the replicas every second, and evaluates the shipped rules."""

    def __init__(self, programs, replicas, program="prometheus", features=(), job=None, **keys):
        self.replicas, self.port = replicas, free_port()
        targets = [f"127.0.0.1:{replica.admin}" for replica in replicas]
        rules = programs.write("rules.yaml", shortened((ROOT / "deploy/prometheus/rules.yaml").read_text()))
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "streamgauge", "static_configs": [{"targets": targets}], **(job or {})}],
            **keys,
        }
        programs.start(
            self.port,
            program,
            f"--config.file={programs.write(f'{self.port}.yaml', config)}",
            f"--storage.tsdb.path={programs.folder}/{self.port}",
            f"--enable-feature={','.join(['exemplar-storage', *features])}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )
        scraped = "count(count_over_time(streamgauge_build_info[1m]) > 2)"
        eventually("two scrapes", lambda: self.value(scraped) == len(replicas))

    def api(self, path, **parameters):
        return json.loads(get(self.port, f"/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def exemplars(self, expression):
        """Each with the labels of its series."""
        found = self.api("query_exemplars", query=expression)
        return [(series["seriesLabels"], exemplar) for series in found for exemplar in series["exemplars"]]

    def value(self, expression):
        return next((float(series["value"][1]) for series in self.query(expression)), None)

    def call(self, name, plan, timeout=60, headers=None):
        return post(random.choice(self.replicas).port, f"/{name}{CHAT}", plan, headers, timeout)


class Stack(Prometheus):
    def __init__(self, programs, routes, replicas=2, **keys):
        self.notifications = notifications = []

        class Webhook(Handler):
            def do_POST(self):
                notifications.append(json.loads(self.read_body()))
                self.begin("text/plain")
                self.chunk(b"")

        replicas = [Proxy(programs, *routes, **keys) for _ in range(replicas)]
        self.alertmanager = self.start_alertmanager(programs, serve(programs, Webhook))
        alerting = {"alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{self.alertmanager}"]}]}]}
        super().__init__(programs, replicas, alerting=alerting)
        # Until its first scrape, Prometheus rightly finds no replica up.
        eventually("the start to pass", lambda: not self.query("ALERTS"))

    @staticmethod
    def start_alertmanager(programs, webhook):
        port = free_port()
        config = yaml.safe_load((ROOT / "deploy/alertmanager/alertmanager.yaml").read_text())
        config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{webhook}", "send_resolved": False}]
        programs.start(
            port,
            "prometheus-alertmanager",
            f"--config.file={programs.write('alertmanager.yaml', config)}",
            f"--storage.path={programs.folder}/alerts",
            f"--web.listen-address=127.0.0.1:{port}",
            "--cluster.listen-address=",
        )
        return port

    def alerts(self):
        return [alert for notification in self.notifications for alert in notification["alerts"]]

    def firing(self, window):
        return {
            series["metric"]["alertname"]
            for series in self.query(f'max_over_time(ALERTS{{alertstate="firing"}}[{window}])')
        }

    def delivered(self, alert, name):
        wanted = {"alertname": alert, "route": name, "severity": "critical"}.items()
        return eventually(alert, lambda: next((a for a in self.alerts() if wanted <= a["labels"].items()), None))
