"""What `export` writes and `push` sends."""

import copy
import enum
import json
import os
import re
import time
import types
import typing

import httpx2
import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import alerting, common, dashboard, expr

from goldspan_cli.app import run
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.grafana.export import export
from goldspan_dashboards.grafana.push import push
from goldspan_dashboards.grafana.setup import DATA_SOURCE, Setup
from goldspan_traces import InputError
from support.collector import free_port
from support.docs import run_page
from support.servers import grafana
from support.servers.grafana import GrafanaServer

DEFAULTS = {
    "clickhouse": "clickhouse://grafana@clickhouse:9000/goldspan",
    "page_url": "http://127.0.0.1:4318",
    "daily_budget_usd": 5.0,
}


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def pushed(url, token=GrafanaServer.token, password="secret"):
    return list(push(url, Setup(**DEFAULTS), token=token, password=password))


def test_the_checked_in_files_are_current(tmp_path):
    assert run(["dashboards", "export", str(tmp_path)]) == 0

    stale = [name for name, data in files(tmp_path).items() - files(grafana.PROVISIONING).items()]
    assert not stale, "run: goldspan dashboards export deploy/grafana"
    assert set(files(tmp_path)) == set(files(grafana.PROVISIONING))


def test_the_manuals_example_runs(tmp_path):
    run_page("docs/grafana.md", tmp_path)


def unknown_to(model, ours):
    """Where `ours` has a key that Grafana's schema drops, or a word that it does not list."""
    register_default_plugins()
    parsed = model.from_json(copy.deepcopy(ours))
    return [*_dropped(ours, json.loads(JSONEncoder().encode(parsed)), ""), *_unlisted(parsed)]


def _dropped(ours, kept, path):
    if isinstance(ours, dict) and isinstance(kept, dict):
        for key, value in ours.items():
            yield from _dropped(value, kept.get(key), f"{path}/{key}")
    elif isinstance(ours, list) and isinstance(kept, list):
        for pair in zip(ours, kept, strict=True):
            yield from _dropped(*pair, path)
    elif ours != kept:
        yield path


def _unlisted(parsed):
    if isinstance(parsed, list):
        for item in parsed:
            yield from _unlisted(item)
    elif type(parsed).__module__.startswith("grafana_foundation_sdk.models"):
        for name, hint in typing.get_type_hints(type(parsed)).items():
            value = getattr(parsed, name)
            union = typing.get_origin(hint) in (typing.Union, types.UnionType)
            kind = typing.get_args(hint)[0] if union else hint
            listed = list(kind) if isinstance(kind, enum.EnumType) else typing.get_args(kind)
            closed = isinstance(kind, enum.EnumType) or typing.get_origin(kind) is typing.Literal
            if closed and value is not None and value not in listed:
                yield f"{name}={value}"
            yield from _unlisted(value)


def test_the_schema_check_finds_a_wrong_key_and_a_wrong_word():
    board = grafana.dashboards()["overview"]
    board["panels"][-1]["options"]["legend"] |= {"placement": "under", "colour": "red"}
    assert unknown_to(dashboard.Dashboard, board) == [
        "/panels/options/legend/colour",
        "placement=under",
    ]


def test_dashboards_fit_grafanas_own_schema():
    custom = {"timeseries": common.GraphFieldConfig, "table": common.TableFieldOptions}
    for board in grafana.dashboards().values():
        assert unknown_to(dashboard.Dashboard, board) == []
        for panel in board["panels"]:
            for override in panel["fieldConfig"]["overrides"]:
                settings = {each["id"]: each["value"] for each in override["properties"]}
                own = {k[7:]: settings.pop(k) for k in list(settings) if k.startswith("custom.")}
                assert unknown_to(dashboard.FieldConfig, settings) == []
                assert not own or unknown_to(custom[panel["type"]], own) == []


def test_rules_fit_grafanas_own_schema_and_name_only_labels_that_they_have():
    for rule in grafana.rules().values():
        query, reduce, threshold = (step["model"] for step in rule["data"])
        assert unknown_to(alerting.Rule, rule) == []
        assert unknown_to(expr.TypeReduce, reduce) == []
        assert unknown_to(expr.TypeThreshold, threshold) == []
        for name in re.findall(r"\$labels\.(\w+)", json.dumps(rule["annotations"])):
            assert re.search(rf"\b{name},", query["rawSql"])


def test_panels_are_described_fill_their_rows_and_link_to_what_exists():
    boards = grafana.dashboards()
    uids = {board["uid"] for board in boards.values()}
    for board in boards.values():
        filled = {}
        for panel in board["panels"]:
            assert re.fullmatch(r"([A-Z][^.]+\. ?){1,4}", panel["description"]), panel["title"]
            place = panel["gridPos"]
            assert place["x"] == filled.get(place["y"], 0)
            filled[place["y"]] = place["x"] + place["w"]
        assert set(filled.values()) == {24}, board["title"]
        assert set(re.findall(r'"/d/([\w-]+)', json.dumps(board))) == {"goldspan-tools"} < uids


def test_the_band_is_filled_between_its_bounds():
    panel = grafana.dashboards()["quality"]["panels"][0]
    settings = {
        override["matcher"]["options"]: {p["id"]: p["value"] for p in override["properties"]}
        for override in panel["fieldConfig"]["overrides"]
    }
    assert settings["high"]["custom.fillBelowTo"] == settings["low"]["displayName"]


def test_export_takes_another_installation(tmp_path):
    setup = Setup(
        clickhouse="https://ops%40corp@db.example/agents",
        page_url="https://evals.example/goldspan/",
        daily_budget_usd=20,
    )
    text = "".join(path.read_text(encoding="utf-8") for path in export(tmp_path, setup))

    assert "127.0.0.1" not in text
    assert "https://evals.example/goldspan/alerts/" in text
    assert setup.data_source()["jsonData"].items() >= {
        *{"host": "db.example", "port": 8443, "protocol": "http", "secure": True}.items(),
        *{"username": "ops@corp", "defaultDatabase": "agents"}.items(),
    }


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"clickhouse": "clickhouse:9000"}, "--clickhouse takes an address"),
        ({"clickhouse": "http://db:port"}, "--clickhouse takes an address"),
        ({"clickhouse": "http://grafana:hunter2@db"}, "Set GOLDSPAN_READER_PASSWORD"),
        ({"page_url": "javascript:alert(1)"}, "--page-url takes an address"),
        ({"page_url": "http://me:hunter2@page"}, "no password"),
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(given, said):
    with pytest.raises(InputError, match=said) as refusal:
        Setup(**DEFAULTS | given)
    assert "hunter2" not in str(refusal.value)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write .*file"):
        export(tmp_path / "file", Setup(**DEFAULTS))


def test_push_saves_what_export_writes_and_a_second_changes_nothing(monkeypatch):
    with GrafanaServer(prefix="/grafana") as server:
        monkeypatch.setenv("GRAFANA_TOKEN", f"{server.token}\n")
        monkeypatch.setenv("GOLDSPAN_READER_PASSWORD", "secret")
        assert run(["dashboards", "push", "--url", f"{server.url}/"]) == 0
        first = copy.deepcopy(server.saved)
        pushed(server.url, password=None)

    assert server.saved == first
    assert first["dashboards"] == {board["uid"]: board for board in grafana.dashboards().values()}
    assert len(first["dashboards"]) == len(DASHBOARDS)
    assert first["datasources"]["goldspan"]["secureJsonData"] == {"password": "secret"}
    assert first["alert-rules"] == {
        uid: rule | {"folderUID": "goldspan", "ruleGroup": "goldspan"}
        for uid, rule in grafana.rules().items()
    }


def test_a_user_and_password_in_the_address_work_and_are_not_printed():
    with GrafanaServer() as server:
        lines = pushed(server.url.replace("//", "//admin:p%40ss@"), token=None)
    assert lines[-1].endswith(f" {server.url}/dashboards/f/goldspan")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"token": "wrong"}, "refused the credentials. Set GRAFANA_TOKEN"),
        ({"token": None}, "refused the credentials. Set GRAFANA_TOKEN"),
        ({"token": "“quoted”"}, "GRAFANA_TOKEN holds characters"),
        ({"token": GrafanaServer.viewer_token}, "save the data source .*needs the Admin role"),
        ({"password": None}, "Set GOLDSPAN_READER_PASSWORD"),
    ],
)
def test_a_push_that_cannot_work_says_why_and_saves_nothing(given, said):
    with GrafanaServer() as server, pytest.raises(InputError, match=said):
        pushed(server.url, **given)
    assert not any(server.saved.values())


def test_a_missing_plugin_a_wrong_address_and_an_unreachable_database_are_named():
    with GrafanaServer() as server:
        with pytest.raises(InputError, match="HTTP 404"):
            pushed(f"{server.url}/elsewhere")
        server.database_fault = "Authentication failed"
        with pytest.raises(InputError, match=r"could not reach ClickHouse.*Authentication failed"):
            pushed(server.url)
        server.plugins.remove(grafana.PLUGIN)
        with pytest.raises(InputError, match=f"plugins install {grafana.PLUGIN}"):
            pushed(server.url)
    with pytest.raises(InputError, match="Cannot reach Grafana"):
        pushed(f"http://127.0.0.1:{free_port()}")


@pytest.mark.live("GOLDSPAN_TEST_GRAFANA")
def test_a_real_grafana_runs_every_query():
    """The variable holds the address, with user and password, of a provisioned Grafana."""
    now_ms = time.time_ns() // 10**6
    with httpx2.Client(base_url=os.environ["GOLDSPAN_TEST_GRAFANA"], timeout=60) as client:
        for board in grafana.dashboards().values():
            client.get(f"/api/dashboards/uid/{board['uid']}").raise_for_status()
        for uid in grafana.rules():
            client.get(f"/api/v1/provisioning/alert-rules/{uid}").raise_for_status()
        for title, sql in grafana.every_query(now_ms - 86_400_000, now_ms).items():
            query = {"refId": "A", "datasource": DATA_SOURCE, "format": 1, "rawSql": sql}
            body = {"from": "now-24h", "to": "now", "queries": [query]}
            reply = client.post("/api/ds/query", json=body)
            assert reply.status_code == 200, (title, reply.text)
