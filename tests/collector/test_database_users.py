"""The files in deploy/clickhouse, and the writer's grants, on the embedded engine."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from goldspan_collector.store import Store, StoreError, erasure
from support import ROOT
from support.compose import COMPOSE, COMPOSE_USERS

DEPLOY = ROOT / "deploy" / "clickhouse"
WRITER = ElementTree.fromstring(COMPOSE_USERS).find("users/goldspan")
GRANTS = [query.text for query in WRITER.iterfind("grants/query")]

# In a process of its own: the engine knows one user, `default`, and reads it when it starts.
AS_THE_WRITER = """
from pathlib import Path
from goldspan_collector.store import StoreError
from goldspan_collector.store.connect import open_folder, start_engine
from support.collector import eventually, running
from support.otlp import agent

engine = start_engine(Path("data"), Path("config.xml").absolute())
try:
    engine.execute("CREATE DATABASE other")
except StoreError as error:
    print("ACCESS_DENIED" in str(error))
store = open_folder(Path("data"))
with running(store, key="k") as collector:
    collector.send(agent("Hi", "Hello", attributes={"user.id": "u-7"}))
    collector.drain()
    print(len(collector.get("/api/runs")["runs"]))
    collector.http.post("/api/erasure?confirm=true", json={"users": ["u-7"]}).raise_for_status()
    done = {"in_tables": 0, "in_old_files": 0, "detached_parts": []}
    eventually(lambda: done.items() <= collector.get("/api/erasure").items())
    print(len(collector.get("/api/runs")["runs"]))
store.close()
engine.close()
"""
SIGN_IN = """
import sys
from chdb import session
print(session.Session(f"data?config-file={sys.argv[1]}").query("SELECT 'signed in'"))
"""


def run_as(user, folder, program, **variables):
    user = ElementTree.fromstring(ElementTree.tostring(user))
    user.tag = user.find("profile").text = "default"
    users = f"<users>{ElementTree.tostring(user, 'unicode')}</users>"
    (folder / "users.xml").write_text(
        f"<clickhouse><profiles><default/></profiles>{users}</clickhouse>"
    )
    config = folder / "config.xml"
    config.write_text(f"<clickhouse><users_config>{folder}/users.xml</users_config></clickhouse>")
    paths = os.pathsep.join(sys.path)
    return subprocess.run(
        [sys.executable, "-c", program, config],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": paths} | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_the_writers_grants_are_enough_to_migrate_store_and_erase(tmp_path):
    done = run_as(WRITER, tmp_path, AS_THE_WRITER, GOLDSPAN_WRITER_PASSWORD="")

    assert done.stdout.split() == ["True", "1", "0"], done.stderr


def test_the_manual_lists_those_grants():
    manual = (ROOT / "docs" / "operations.md").read_text()

    assert [grant for grant in GRANTS if f"{grant} TO goldspan;" not in manual] == []


def test_a_writer_that_may_not_read_system_tables_finishes_erasure_by_the_clock(store, monkeypatch):
    def tuples(self, sql, **parameters):  # As a server does. The embedded engine never refuses.
        if "system." in sql:
            raise StoreError("Code: 497. DB::Exception: Not enough privileges. (ACCESS_DENIED)")
        return real(self, sql, **parameters)

    real = Store.tuples
    ((now,),) = store.tuples("SELECT toUnixTimestamp(now())")
    with monkeypatch.context() as patch:
        patch.setattr(Store, "tuples", tuples)

        assert erasure.old_files_remain(store, now)
        assert not erasure.old_files_remain(store, now - 3600)
        assert erasure.detached_parts(store) == []


def test_the_file_for_ones_own_server_lets_nobody_in_as_it_stands(tmp_path):
    (reader,) = ElementTree.parse(DEPLOY / "users.xml").find("users")

    assert "signed in" not in (refused := run_as(reader, tmp_path, SIGN_IN)).stdout
    assert "AUTHENTICATION_FAILED" in refused.stderr or "REQUIRED_PASSWORD" in refused.stderr
    assert not any("from_env" in path.read_text() for path in DEPLOY.iterdir())


def test_the_compose_stack_keeps_no_query_in_a_log():
    server = COMPOSE["services"]["clickhouse"]
    logs = ElementTree.parse(DEPLOY / "logs.xml").getroot()

    assert any("logs.xml:/etc/clickhouse-server/config.d/" in each for each in server["volumes"])
    assert logs.findtext("logger/level") == "warning"
    assert {"text_log", "query_log", "trace_log", "metric_log"} <= {
        each.tag for each in logs if each.get("remove")
    }
