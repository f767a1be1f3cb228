"""The documented way of a store: to a folder, through a backup, and on to a cluster."""

import os
import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from goldspan_cli.commands import store as command
from goldspan_collector.store import backup, queue
from goldspan_collector.store.connect import open_folder, open_server
from goldspan_collector.store.schema.migrate import migrate
from goldspan_collector.store.schema.tables import TABLES
from goldspan_traces import InputError
from support import GOLDSPAN, run_goldspan
from support.alerting import check, store_runs
from support.collector import folder, new_store, running
from support.otlp import EPOCH_NS, TRACE_ID, agent, chat
from support.servers import grafana
from support.servers.clickhouse_server import ClickHouseServer

ASKED = "Was 4111 1111 1111 1111 charged?"
WAITING = "ab" * 16


def seen(collector):
    collector.drain()
    paths = ("summary", "alerts", f"runs/{TRACE_ID}", f"runs/{TRACE_ID}/labels", "export?limit=1")
    return [collector.http.get(f"/api/{path}").raise_for_status().text for path in paths]


def goldspan(*arguments, **options):
    done = run_goldspan("store", *arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def contents(path):
    return {file: file.is_file() and file.read_bytes() for file in path.rglob("*")}


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    place = tmp_path_factory.mktemp("it's <here>")
    with ClickHouseServer() as first, ClickHouseServer() as second:
        with closing(open_server(first.dsn)) as store:
            store_runs(store, range(700))
            store_runs(store, range(700, 1_000), errors=0.3, version="1.1")
            check(store)
            with running(store) as collector:
                root = agent(ASKED, "Yes.")
                collector.send(root, chat(parent=root, tokens=(40, 5)))
                collector.drain()
                label = {"scorer": "grounding", "passed": False, "comment": "No evidence."}
                collector.http.post(f"/api/runs/{TRACE_ID}/labels", json=label).raise_for_status()
                before = seen(collector)
        cluster = f"{second.dsn}&cluster=two_shards"
        goldspan("copy", first.dsn, "goldspan-data", cwd=place)
        goldspan("backup", "backups/monday.tar.gz", cwd=place)
        goldspan("restore", "backups/monday.tar.gz", "--data", "restored", cwd=place)
        goldspan("copy", "restored", cwd=place, env={"GOLDSPAN_CLICKHOUSE": cluster})
        yield {"place": place, "first": first, "second": second, "dsn": cluster, "before": before}


@pytest.mark.slow
def test_a_cluster_answers_every_panel_as_one_server_does(moved):
    start = EPOCH_NS // 10**6
    queries = grafana.every_query(start - 3_600_000, start + 86_400_000)
    by_the_clock = {"Processes", "Shards without a worker", "Since the last span", "Alerts"}
    by_the_clock.add("goldspan-evaluator")

    def answers(dsn):
        with closing(open_server(dsn)) as store:
            found = {title: store.tuples(sql) for title, sql in queries.items()}
        return {
            title: sorted(
                re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.9g}", repr(row))
                for row in found[title]
            )
            for title in found.keys() - by_the_clock
        }

    single = answers(moved["first"].dsn)
    assert answers(moved["dsn"]) == single
    assert sum(map(bool, single.values())) > len(single) / 2


@pytest.mark.slow
def test_figures_alerts_labels_and_the_redaction_salt_survive(moved):
    with closing(open_server(moved["dsn"])) as store, running(store) as collector:
        assert seen(collector) == moved["before"]
        assert '"state":"firing"' in moved["before"][1]
        assert "No evidence." in moved["before"][3]

        collector.send(agent(ASKED, "Yes.", trace_id=WAITING))
        collector.drain()
        assert collector.run(WAITING)["input"] == collector.run()["input"] != ASKED
        queue.drop_finished(store, older_than_seconds=0)
        assert store.query("SELECT count() AS n FROM receipts") == [{"n": 0}]


@pytest.mark.slow
def test_clickhouse_reads_the_clusters_statements_as_they_are_meant(moved):
    name, statements = moved["second"].database, moved["second"].on_cluster

    for table in TABLES:
        local, spread = (
            next(each for each in statements if f"EXISTS {name}.{table.name}{end} ON" in each)
            for end in ("_local", "")
        )
        assert (
            f"MergeTree('/clickhouse/tables/{{shard}}/{name}/{table.name}', '{{replica}}'" in local
        )
        assert re.search(r"ON CLUSTER two_shards .* ENGINE = Replicated", local)
        assert ("cityHash64(trace_id)" in spread) == bool(re.search(r"\btrace_id\b", table.columns))


@pytest.mark.slow
def test_a_servers_own_backup_brings_back_a_dropped_database(moved):
    server = moved["first"]
    server.run(f"BACKUP DATABASE {server.database} TO File('{server.database}')", {})
    server.run(f"DROP DATABASE {server.database} SYNC", {})
    server.run(f"RESTORE DATABASE {server.database} FROM File('{server.database}')", {})

    with closing(open_server(server.dsn)) as store, running(store) as collector:
        assert seen(collector) == moved["before"]


@pytest.mark.slow
def test_a_cluster_that_would_give_wrong_figures_is_refused(moved, monkeypatch):
    plain, spread = moved["first"].dsn, moved["second"].dsn
    for dsn, cause in {
        spread: r"End the DSN with \?cluster=two_shards",
        f"{plain}&cluster=two_shards": "made without a cluster",
        f"{plain}&cluster=tow_shards": "has no cluster 'tow_shards'; it has .*two_shards",
        f"{plain}&cluster=written_twice": "internal_replication",
    }.items():
        with pytest.raises(InputError, match=cause):
            open_server(dsn)

    with closing(open_server(moved["dsn"])) as store:
        smaller = replace(store.layout, shards=1)
        monkeypatch.setattr(store, "layout", smaller)
        with pytest.raises(InputError, match="made for 2 ClickHouse shards"):
            migrate(store)


def test_replicas_and_cloud_are_asked_for_reads_that_see_every_write():
    asked = """SELECT toString(getSetting('insert_quorum')), getSetting('insert_deduplicate'),
        getSetting('select_sequential_consistency')"""
    with ClickHouseServer() as server:
        for option, quorum in (("", "2"), ("&insert_quorum=0", "0")):
            with closing(open_server(f"{server.dsn}&cluster=two_replicas{option}")) as store:
                assert store.tuples(asked) == [(quorum, False, 0)]
    with ClickHouseServer() as server:
        server.cloud = True
        with closing(open_server(server.dsn)) as store:
            assert store.tuples(asked) == [("0", False, 1)]
            assert "fsync" not in str(store.tuples("SHOW CREATE TABLE records"))


@pytest.mark.slow
def test_nothing_is_overwritten_merged_or_made_by_a_slip(moved, tmp_path):
    data, saved, dsn = (
        moved["place"] / "restored",
        moved["place"] / "backups/monday.tar.gz",
        moved["dsn"],
    )
    before, new = contents(moved["place"]), tmp_path / "new"
    for act, cause in (
        (lambda: command.backup(saved, data), "exists already"),
        (lambda: command.restore(saved, data), "exists already"),
        (lambda: command.backup(new, tmp_path / "typo"), "not a data folder"),
        (lambda: command.backup(tmp_path / "new.zip", data), "cannot write a zip"),
        (lambda: command.restore(data, new), "not a backup"),
        (lambda: command.copy(str(data), str(new)), "must be a DSN"),
        (lambda: command.copy(str(new), dsn), "not a data folder"),
        (lambda: command.copy(dsn.replace("/test_", "/typo_"), str(new)), "has no database"),
        (lambda: command.copy(moved["first"].dsn, dsn), "not empty"),
    ):
        with pytest.raises(InputError, match=cause):
            act()
    with new_store(embedded=True):
        busy = run_goldspan("store", "backup", new, "--data", folder())

    assert (busy.returncode, "is in use" in busy.stderr) == (2, True)
    assert (contents(moved["place"]), contents(tmp_path)) == (before, {})


@pytest.mark.slow
def test_a_backup_that_does_not_fit_is_an_error_and_is_not_left_behind(moved, tmp_path):
    """A limit on the size of a file stands in for a full disk."""
    shutil.copytree(moved["place"] / "restored", tmp_path / "goldspan-data", symlinks=True)
    done = subprocess.run(
        ["bash", "-c", 'ulimit -f 16; exec "$@"', "-", *GOLDSPAN, "store", "backup", "b.tar"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        check=False,
    )

    assert (done.returncode, "is the disk full?" in done.stderr) == (2, True)
    assert not (tmp_path / "b.tar").exists()


@pytest.mark.slow
def test_a_folder_of_a_newer_version_stays_as_it_is_byte_for_byte(moved, tmp_path):
    data = moved["place"] / "goldspan-data"
    (data / "goldspan-format").write_text("999\n")
    before = contents(data)

    for act in (open_folder, lambda data: backup.back_up(data, tmp_path / "backup")):
        with pytest.raises(InputError, match="Upgrade goldspan"):
            act(data)
    assert contents(data) == before
