"""The dashboards for Infinity, fetched from a collector as that plugin would fetch them."""

import json
import re
import time
from datetime import datetime
from urllib.parse import quote, urlencode

import httpx2
import pytest
import yaml

from goldspan_cli.app import run
from goldspan_dashboards.grafana.infinity import PLUGIN
from support.collector import running
from support.otlp import agent, chat, tool
from support.servers import grafana

ODD = "it's $5, a&b \\ ü"
SECRET = "zebrafish"
# From pkg/models/query.go of the plugin's version 3.11.1, with Grafana's own `datasource`.
QUERY_KEYS = {
    *("refId", "datasource", "type", "format", "source", "url", "url_options", "parser"),
    *("root_selector", "columns"),
}
TYPES = {"string": str, "number": (int, float), "timestamp": str}


@pytest.fixture(scope="module")
def collector():
    with running(key="all", figures_key="figures") as collector:
        for number, service in enumerate(("shop", "shop", ODD, "other")):
            at = {"epoch_ns": time.time_ns() - 10**11, "trace_id": f"{number + 1:032x}"}
            root = agent(f"Where is my {SECRET}?", f"The {SECRET} is late.", **at)
            calls = (
                chat(parent=root, tokens=(9, 1), **at),
                tool("find", parent=root, error=True, **at),
            )
            collector.send(root, *calls, resource={"service.name": service})
        said = {"name": "thumbs", "value": False, "comment": SECRET}
        collector.http.post(f"/api/runs/{1:032x}/feedback", json=said).raise_for_status()
        collector.drain()
        with httpx2.Client(
            base_url=collector.url, headers={"authorization": "Bearer figures"}
        ) as http:
            collector.reader = http
            yield collector


@pytest.fixture(scope="module")
def folder(collector, tmp_path_factory):
    folder = tmp_path_factory.mktemp("provisioning")
    assert run(["dashboards", "export", str(folder), "--collector", collector.url]) == 0
    return folder


def boards(folder):
    return {p.stem: json.loads(p.read_text()) for p in (folder / "dashboards/goldspan").iterdir()}


def fetch(collector, board, target, **chosen):
    """A variable that the dashboard lacks is a KeyError."""
    now_ms = time.time_ns() // 10**6
    values = {v["name"]: v["current"]["value"] for v in board["templating"]["list"]} | chosen
    known = {f"{k}:queryparam": urlencode({f"var-{k}": v}, doseq=True) for k, v in values.items()}
    known["group:percentencode"] = quote(chosen.get("group", " "), safe="")
    known |= {"__from": now_ms - 3_600_000, "__to": now_ms, "__interval_ms": 60_000}
    reply = collector.reader.get(re.sub(r"\$\{(.*?)\}", lambda m: str(known[m[1]]), target["url"]))
    assert reply.status_code == 200, (target["url"], reply.text)
    assert SECRET not in reply.text
    return reply.json()


@pytest.mark.slow
def test_every_address_gives_its_columns_and_no_text(collector, folder):
    (group,) = yaml.safe_load((folder / "alerting/goldspan.yaml").read_text())["groups"]
    assert {rule["uid"] for rule in group["rules"]} == set(grafana.rules())
    found = [({"templating": {"list": []}}, rule["data"][0]["model"]) for rule in group["rules"]]
    for name, board in boards(folder).items():
        titles = [[p["title"] for p in b["panels"]] for b in (board, grafana.dashboards()[name])]
        assert titles[0] == titles[1]
        listed = [v["query"] for v in board["templating"]["list"] if v["type"] == "query"]
        found += [(board, query["infinityQuery"]) for query in listed]
        found += [(board, panel["targets"][0]) for panel in board["panels"]]
        found += [(board, each["target"]) for each in board["annotations"]["list"]]
    filled = 0
    for board, target in {target["url"]: (board, target) for board, target in found}.values():
        assert (set(target), target["datasource"]["type"]) == (QUERY_KEYS, PLUGIN)
        rows = fetch(collector, board, target)
        filled += bool(rows)
        for column in target["columns"]:
            for value in (row[column["selector"]] for row in rows):
                assert value is None or isinstance(value, TYPES[column["type"]]), (target, column)
                if value and column["type"] == "timestamp":
                    assert datetime.fromisoformat(value).tzinfo
    assert filled > 30


def test_variables_take_several_values_and_any_text(collector, folder):
    board = boards(folder)["quality"]
    (target,) = grafana.by_title(board)["Feedback"]["targets"]
    service = board["templating"]["list"][0]["query"]["infinityQuery"]
    assert {row["text"] for row in fetch(collector, board, service)} == {"shop", "other", ODD}
    for chosen, covered in ((["$__all"], 1 / 4), (["shop", ODD], 1 / 3), (["shop"], 1 / 2)):
        (row,) = fetch(collector, board, target, service=chosen)
        assert (row["name"], row["estimate"], row["covered"]) == ("thumbs", 1, covered)
    assert collector.get("/api/panels/feedback", service="shop") == [row]
    assert collector.get("/api/panels/scorers-over-time")
    assert collector.http.get("/api/panels/feedback?servce=shop").status_code == 400


def test_a_panel_is_repeated_for_each_group(collector, folder):
    board = boards(folder)["overview"]
    (target,) = grafana.by_title(board)["Runs"]["targets"]
    (query,) = (v["query"] for v in board["templating"]["list"] if v["name"] == "group")
    groups = [
        row["text"] for row in fetch(collector, board, query["infinityQuery"], group_by="service")
    ]
    found = {
        g: fetch(collector, board, target, group_by="service", group=g)[0]["received"]
        for g in groups
    }
    assert found == {"service=shop": 2, "service=other": 1, f"service={ODD}": 1}


def test_the_figures_key_reads_nothing_else(collector, folder):
    for path in ("/api/runs", f"/api/runs/{1:032x}", "/api/results", "/api/export", "/runs"):
        assert collector.reader.get(path).status_code == 403
    assert collector.reader.post("/v1/traces").status_code == 401
    (source,) = yaml.safe_load((folder / "datasources/goldspan.yaml").read_text())["datasources"]
    assert source["secureJsonData"] == {"bearerToken": "$GOLDSPAN_FIGURES_KEY"}
    assert collector.reader.get(source["jsonData"]["customHealthCheckUrl"]).status_code == 200


def test_a_push_saves_the_same(collector, folder, monkeypatch):
    monkeypatch.setenv("GRAFANA_TOKEN", grafana.GrafanaServer.token)
    monkeypatch.setenv("GOLDSPAN_FIGURES_KEY", "figures")
    with grafana.GrafanaServer() as server:
        server.plugins = [PLUGIN]
        assert run(["dashboards", "push", "--url", server.url, "--collector", collector.url]) == 0
    assert server.saved["dashboards"] == {board["uid"]: board for board in boards(folder).values()}
    (source,) = server.saved["datasources"].values()
    assert source["secureJsonData"] == {"bearerToken": "figures"}
