"""The alert rules and the dashboard, with promtool and a Prometheus that scrapes a real server."""

import json
import math
import os
import re
import shutil
import subprocess
from string import Template

import httpx
import pytest
import yaml

from benchmarks.servers import ROOT, free_port, running, wait_for_port
from tests.support import models, needs
from tests.support.clients import Api, eventually, new_name, ok, refused

FOLDER = ROOT / "docker" / "monitoring"
DASHBOARD = json.loads((FOLDER / "grafana-dashboard.json").read_text())
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
}


def promtool(*arguments):
    command = [needs.program("promtool"), *arguments]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_valid_fires_in_a_test_and_is_in_the_docs():
    promtool("check", "rules", "--lint-fatal", "alerts.yml")
    promtool("test", "rules", "alerts-test.yml")
    cases = yaml.safe_load((FOLDER / "alerts-test.yml").read_text())["tests"]
    checks = (check for case in cases for check in case["alert_rule_test"])
    alerts = {rule["alert"] for rule in RULES}
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == alerts
    page = (ROOT / "docs" / "watching.md").read_text()
    assert set(re.findall(r"`(Ortsite\w+)`", page)) == alerts


class Prometheus(httpx.Client):
    model = ""  # that has had calls
    # Queries are for one good scrape, since a later one may time out on a busy machine.
    scraped_at = None

    def data(self, path, **parameters):
        return ok(self.get(f"/api/v1/{path}", params=parameters))["data"]

    def filled(self, query, model):
        """Sets the dashboard's variables, as Grafana does."""
        chosen = {"job": "ortsite", "instance": ".*", "model": model, "__rate_interval": "10m"}
        return Template(query).substitute(chosen)

    def values(self, query, model=".*"):
        moment = {"time": self.scraped_at} if self.scraped_at else {}
        found = self.data("query", query=self.filled(query, model), **moment)["result"]
        return [float(each["value"][1]) for each in found]


@pytest.fixture(scope="module")
def prometheus(server, tmp_path_factory):
    """It has the shipped settings, but for the server's address and how often it is scraped."""
    program, port = needs.program("prometheus"), free_port()
    folder = shutil.copytree(FOLDER, tmp_path_factory.mktemp("prometheus") / "settings")
    settings = (FOLDER / "prometheus.yml").read_text()
    settings = settings.replace(":8000", f":{server.port()}").replace("15s", "1s")
    (folder / "prometheus.yml").write_text(settings)
    command = [program, f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.path=data"]
    with Api(server.url, server.key) as api:
        key = ok(api.post("/api/keys", json={"name": new_name(), "scope": "read"}), 201)["key"]
        (folder / "ortsite.key").write_text(f"{key}\n")
        with (
            running(
                [*command, "--config.file=prometheus.yml"], folder / "log", os.environ, folder
            ) as process,
            Prometheus(base_url=f"http://127.0.0.1:{port}", timeout=120) as client,
        ):
            client.model = name = api.serve(models.times(2))
            wait_for_port(port, process, folder / "log")
            eventually(lambda: client.get("/-/ready").is_success, 60)

            def has_seen_calls():
                """A rate needs a series that has grown between two scrapes."""
                ok(api.run(name, {"x": [1, 2, 3]}))
                refused(api.run(name, {"x": ["a"]}), 400)
                client.scraped_at = None
                client.scraped_at = max(
                    client.values("timestamp(ortsite_workers) and ortsite_workers == 2"), default=0
                )
                queries = (QUERIES[each] for each in ("Answers A", "Failures A", "Warm workers A"))
                return client.scraped_at and all(
                    any(client.values(query, name)) for query in queries
                )

            eventually(has_seen_calls, 120)
            yield client


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_each_query_of_the_dashboard_has_data_for_all_models_and_for_one(prometheus, query):
    assert any(map(math.isfinite, prometheus.values(query)))
    values = prometheus.values(query, prometheus.model)
    assert values
    assert all(0 <= value < math.inf for value in values)


def test_the_dashboard_s_figures_are_those_of_the_calls(prometheus):
    def value(query):
        return prometheus.values(query, prometheus.model)[0]

    expected = {"Hosts up": 1, "Workers": 2, "Calls not served": 0, "Requests in a run": 1}
    assert {title: value(QUERIES[f"{title} A"]) for title in expected} == pytest.approx(expected)
    assert value(f"{QUERIES['Rows A']} / {QUERIES['Answers A']}") == pytest.approx(3)
    assert value(f"{QUERIES['99th percentile of latency A']} / {QUERIES['Median latency A']}") > 1


def test_each_variable_of_the_dashboard_finds_its_choices(prometheus, server):
    expected = {
        "job": "ortsite",
        "instance": f"127.0.0.1:{server.port()}",
        "model": prometheus.model,
    }
    variables = [each for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    assert [each["name"] for each in variables] == list(expected)
    for variable in variables:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        found = prometheus.data(
            f"label/{label}/values", **{"match[]": prometheus.filled(series, "")}
        )
        assert expected[variable["name"]] in found


def test_the_rules_load_and_name_only_series_that_the_server_has(prometheus):
    def rules():
        return prometheus.data("rules")["groups"][0]["rules"]

    eventually(lambda: [rule["health"] for rule in rules()] == ["ok"] * len(RULES), 60)
    named = set(re.findall(r"ortsite_\w+", " ".join(rule["expr"] for rule in RULES)))
    assert named <= set(prometheus.data("label/__name__/values"))
