"""The compose file, and Grafana's database user on a ClickHouse whose clock is in Seoul."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
import yaml

from goldspan_collector.config import Config
from goldspan_collector.store.layout import StoreLayout
from goldspan_collector.store.schema.tables import TABLES
from goldspan_collector.store.schema.views import VIEWS
from goldspan_dashboards.grafana.setup import PLUGIN, PLUGIN_VERSION
from goldspan_files.config import load_config
from support import ROOT, otlp
from support.collector import Remote, serve_process
from support.compose import COMPOSE_USERS
from support.servers import grafana
from support.servers.clickhouse_server import ClickHouseServer

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
USERS = ROOT / "deploy" / "clickhouse" / "users.xml"
SEOUL = {"TZ": "Asia/Seoul"}
EVENING = datetime(2026, 3, 18, 23, 30, tzinfo=UTC)  # In Seoul it is the 19th.
DAY_MS = int(EVENING.replace(hour=0, minute=0).timestamp() * 1000)
SECRET = "My card is in the blue drawer"

# A process holds one folder, and this one's is the tests' own.
_ASK = """
import json, sys
from chdb import session

engine, answers = session.Session(sys.argv[1]), {}
engine.query("USE goldspan")
for title, sql in json.load(sys.stdin).items():
    try:
        answers[title] = json.loads(str(engine.query(sql, "JSON")) or "{}").get("data")
    except Exception as error:
        answers[title] = str(error)
print(json.dumps(answers))
"""


def ask(folder, queries, *, as_grafana):
    """The embedded engine knows one user, `default`, which here takes the place of `grafana`."""
    path = str(folder / "data" / "clickhouse")
    if as_grafana:
        users = ElementTree.parse(USERS).getroot()
        profile, user = users.find("profiles/grafana"), users.find("users/grafana")
        profile.remove(profile.find("constraints"))  # Only a server has these.
        user.find("password_sha256_hex").clear()
        user.find("password_sha256_hex").tag = "password"
        profile.tag = user.tag = user.find("profile").text = "default"
        users.find("users")[:] = [user]
        (folder / "users.xml").write_bytes(ElementTree.tostring(users))
        config = f"<clickhouse><users_config>{folder}/users.xml</users_config></clickhouse>"
        (folder / "config.xml").write_text(config)
        path += f"?config-file={folder / 'config.xml'}"
    done = subprocess.run(
        [sys.executable, "-c", _ASK, path],
        input=json.dumps(queries),
        env=os.environ | SEOUL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def seoul(tmp_path_factory):
    """One run at 23:30 UTC, with what the API says of it and the columns that there are."""
    folder, seconds = tmp_path_factory.mktemp("seoul"), int(EVENING.timestamp())
    with serve_process(folder, "--data", "data", env=SEOUL) as collector:
        root = otlp.agent(SECRET, SECRET, epoch_ns=seconds * 10**9)
        collector.send(root, otlp.chat(parent=root, tokens=(9, 1), epoch_ns=seconds * 10**9))
        collector.drain()
        days = [
            collector.get("/api/summary", since=f"2026-03-{day}", until=f"2026-03-{day + 1}")
            for day in (18, 19)
        ]
        run = collector.run()
    setup = {
        "spend": f"INSERT INTO spend_rows (time, cost_usd) SELECT {seconds}, 2",
        "columns": "SELECT table, name FROM system.columns WHERE database = 'goldspan'",
    }
    columns = [(c["table"], c["name"]) for c in ask(folder, setup, as_grafana=False)["columns"]]
    queries = grafana.every_query(DAY_MS, DAY_MS + 86_400_000)
    others = {
        "zone": "SELECT timezone() AS zone",
        "texts": "SELECT input FROM run_texts",
        "write": "INSERT INTO spend_rows (cost_usd) SELECT 1",
        **{
            f"{table} {name}": f"CHECK GRANT SELECT(`{name}`) ON {table}" for table, name in columns
        },
    }
    answers = ask(folder, queries | others, as_grafana=True)
    return {"days": days, "run": run, "columns": columns, "queries": queries, "answers": answers}


@pytest.mark.slow
def test_the_servers_time_zone_moves_nothing(seoul):
    answers = seoul["answers"]

    assert answers["zone"] == [{"zone": "Asia/Seoul"}]
    assert seoul["run"]["time"] == "2026-03-18T23:30:00.000Z"
    assert [day["runs"] for day in seoul["days"]] == [1, 0]
    assert answers["Runs to read"][0]["time"].startswith("2026-03-18 23:30:00")
    assert answers["Runs by version"][0]["time"].startswith("2026-03-18 23:45:00")  # The middle.
    assert answers["One run's steps"][0]["startTime"] == EVENING.timestamp() * 1000
    (day,) = answers["Judge spend against budget"]
    assert (day["day"], day["cost"]) == ("2026-03-18", 2)


@pytest.mark.slow
def test_grafanas_user_can_run_every_query_and_cannot_write(seoul):
    answers = seoul["answers"]

    assert {t: answers[t] for t in seoul["queries"] if isinstance(answers[t], str)} == {}
    assert re.search("ACCESS_DENIED|READONLY", answers["write"])
    assert "ACCESS_DENIED" in answers["texts"]
    assert SECRET not in json.dumps(answers)


@pytest.mark.slow
def test_grafanas_user_reads_only_the_columns_of_the_figure_views(seoul):
    """So a new column of text fails here, until users.xml withholds it."""
    columns, granted = defaultdict(set), defaultdict(set)
    for table, name in seoul["columns"]:
        columns[table].add(name)
        if seoul["answers"][f"{table} {name}"] == [{"result": 1}]:
            granted[table].add(name)
    views = {view for view in granted if view in {each.name for each in VIEWS}}
    derived = {"backlog", "shards", "left_out", "rolled_up_days"}
    behind = {view.removesuffix("s") + "_rows": view for view in views - derived}

    others = {"alert_acceptances", "receipts", "traces", "rollup_states", "score_sums"}
    assert set(granted) - views - set(behind) == others
    assert "arrival" not in granted["traces"]  # It has the names of spans.
    assert not any(view.endswith("_texts") for view in views)
    assert not {"input", "output"} & granted["runs"]
    for table, view in behind.items():
        assert granted[table] - {"withdrawn"} <= columns[view], table
    assert granted["run_rows"] == columns["runs"]


def test_on_a_cluster_grafanas_user_has_the_same_rights_on_each_servers_share():
    grants = [query.text for query in ElementTree.parse(USERS).iterfind(".//grants/query")]
    layout = StoreLayout(kind="cluster", database="goldspan", cluster="main")
    names = [table.name for table in TABLES]
    made = [table.create(layout) for table in TABLES] + [v.create(layout, names, "") for v in VIEWS]
    shared = set(re.findall(r"goldspan\.(\w+)_local", str(made)))

    assert {grant for grant in grants if grant.endswith("_local")} == {
        f"{grant}_local" for grant in grants if grant.rpartition(".")[2] in shared
    }


def test_the_workflow_tests_on_the_server_that_compose_runs():
    job = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())["jobs"]["clickhouse"]
    server, dsn = job["services"]["clickhouse"], urlsplit(job["env"]["GOLDSPAN_TEST_CLICKHOUSE"])

    assert server["image"] == SERVICES["clickhouse"]["image"]
    assert (dsn.username, dsn.password) == tuple(
        server["env"][f"CLICKHOUSE_{name}"] for name in ("USER", "PASSWORD")
    )


@pytest.mark.slow
def test_composes_collector_starts_passes_its_health_check_and_wants_its_key(tmp_path):
    """The file's own command, environment and health check, on the stand-in server."""
    service = SERVICES["collector"]
    env = {k: re.sub(r"\$\{\w+:-(.*?)\}", r"\1", v) for k, v in service["environment"].items()}
    mounts = dict(
        reversed(volume.split(":")[:2]) for volume in service["volumes"] if "./" in volume
    )
    command = [ROOT / mounts[word] if word in mounts else word for word in service["command"]]
    command[command.index("--host") + 1] = "127.0.0.1"

    with ClickHouseServer() as server:
        env["GOLDSPAN_CLICKHOUSE"] = server.dsn
        with serve_process(tmp_path, *command[1:], env=env) as collector:
            *_, probe = service["healthcheck"]["test"]
            assert "http://127.0.0.1:4318" in probe
            probe = probe.replace("http://127.0.0.1:4318", collector.url)
            subprocess.run([sys.executable, "-c", probe], check=True)
            collector.send(otlp.agent("Hi", "Hello"))
            assert collector.get("/api/summary")["spans"] == 1
            assert Remote(collector.url).http.get("/api/summary").status_code == 401


def test_compose_publishes_ports_on_loopback_only_and_mounts_files_that_exist():
    for name, service in SERVICES.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", [])), name
        for source, *_ in (volume.split(":") for volume in service.get("volumes", [])):
            assert not source.startswith("./") or (ROOT / source).exists(), source


def test_the_parts_of_the_deployment_fit_each_other():
    (source,) = yaml.safe_load((grafana.PROVISIONING / "datasources/goldspan.yaml").read_text())[
        "datasources"
    ]
    users = ElementTree.fromstring(COMPOSE_USERS).find("users")
    reader = users.find(f"{source['jsonData']['username']}/password").get("from_env")
    server, ours = (SERVICES[name]["environment"] for name in ("clickhouse", "grafana"))
    writer = server[users.find("goldspan/password").get("from_env")]

    assert source["secureJsonData"] == {"password": f"${reader}"}
    assert source["jsonData"]["host"] in SERVICES
    assert ours[reader] == server[reader]
    assert ours["GF_PLUGINS_PREINSTALL_SYNC"] == f"{PLUGIN}@{PLUGIN_VERSION}"
    assert f"//goldspan:{writer}@" in SERVICES["collector"]["environment"]["GOLDSPAN_CLICKHOUSE"]
    budget = grafana.dashboards()["cost"]["templating"]["list"][-1]["query"]
    config = load_config(ROOT / "deploy" / "goldspan.toml", Config)
    assert config.sampling.daily_budget_usd == Config().sampling.daily_budget_usd == float(budget)


@pytest.mark.live("GOLDSPAN_TEST_COMPOSE")
def test_compose_accepts_the_file():
    command = [*os.environ["GOLDSPAN_TEST_COMPOSE"].split(), "--profile", "demo", "config"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert set(yaml.safe_load(done.stdout)["services"]) == set(SERVICES)
