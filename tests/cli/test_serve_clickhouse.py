"""`goldspan serve --clickhouse`, through clickhouse-connect's HTTP client."""

import os
import secrets
import traceback
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest

from goldspan_collector.pipeline.conversations import Conversations
from goldspan_collector.store import StoreError
from goldspan_collector.store.connect import open_server
from goldspan_traces import InputError, Run
from support.collector import eventually, serve_process
from support.otlp import agent, chat, request, tool
from support.servers.clickhouse_server import PASSWORD, USER, ClickHouseServer

CONFIG = """
[runs]
settle_seconds = 0
[sampling]
rate = 1
[scorers.hallucination]
use = "builtins:callable"
"""


@pytest.fixture(scope="module")
def server():
    with ClickHouseServer() as server:
        yield server


def one_run():
    root = agent("Where is order 7?", "Order 7 has shipped.", trace_id=secrets.token_hex(16))
    lookup = tool("find_order", {"id": 7}, {"order": 7, "status": "shipped"}, parent=root)
    return [root, lookup, chat(parent=root, tokens=(40, 5))]


def assert_counted(collector, runs):
    summary = collector.settle()
    assert (summary["spans"], summary["runs"]) == (3 * runs, runs)
    assert summary["input_tokens"] == 40 * runs
    assert summary["rates"]["grounding"]["n"] == summary["rates"]["hallucination"]["n"] == runs


@pytest.mark.slow
def test_an_outage_of_the_server_is_a_503_and_loses_nothing(server, tmp_path):
    first, second = one_run(), one_run()
    with serve_process(tmp_path, "--clickhouse", server.dsn, config=CONFIG) as collector:
        collector.send(*first)

        server.down = True
        refused = collector.post(request(*second).SerializeToString())
        health = collector.http.get("/health")
        eventually(lambda: "The worker will try again" in collector.log.read_text())
        server.down = False

        assert (refused.status_code, health.status_code) == (503, 503)
        assert_counted(collector, 1)
        collector.send(*first, *second)
        assert_counted(collector, 2)
        assert collector.run(first[0].trace_id.hex())["tool_calls"][0]["arguments"] == {"id": 7}

    said = collector.log.read_text() + refused.text + health.text
    assert (collector.process.returncode, "Traceback" in said) == (0, False)
    assert PASSWORD not in said
    assert quote(PASSWORD, safe="") not in said
    assert not (tmp_path / "goldspan-data").exists()


def test_many_long_conversation_ids_stay_within_the_servers_limits(server):
    runs = [(10**18, Run(trace_id=str(n), session_id=f"{n}{'é' * 999}")) for n in range(600)]

    with closing(open_server(server.dsn)) as store:
        assert len(Conversations.of_batch(store, runs).completed(runs)) == 600


@pytest.mark.parametrize(
    ("dsn", "cause"),
    [
        ("http://{user}:hunter2@{address}/goldspan", "Authentication failed"),
        ("https://{user}:hunter2@{address}/goldspan", "SSL"),  # Never sent in the clear.
        ("tcp://{user}:hunter2@{address}/goldspan", "http://"),
        ("http://127.0.0.1:{port}/hunter2@{address}/goldspan", "%2F"),
        ("http://127.0.0.1:{port}#hunter2@{address}/goldspan", "%2F"),
        ("http://{user}:hunter2@{address}/goldspan?connect_timeout=soon", "connect_timeout"),
        ("http://{user}:hunter2@{address}/goldspan?clustre=main", "not known: 'clustre'"),
        ("http://{user}@{address}/goldspan?password=hunter2", "before the host"),
    ],
)
def test_a_wrong_dsn_is_explained_without_its_password(server, caplog, dsn, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        open_server(dsn.format(user=USER, address=server.address, port=server.server_port))

    assert "hunter2" not in str(refusal.value) + caplog.text


def test_an_error_that_quotes_the_password_does_not_pass_it_on(server):
    with closing(open_server(server.dsn)) as store, pytest.raises(StoreError) as failure:
        store.query("SELECT toUInt8({text:String})", text=PASSWORD)

    assert "Cannot parse string '***'" in str(failure.value)
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


@pytest.mark.live("GOLDSPAN_TEST_CLICKHOUSE")
def test_a_real_server(tmp_path):
    """The variable is a DSN whose user may create and drop a database."""
    database = f"goldspan_test_{secrets.token_hex(8)}"
    dsn = urlsplit(os.environ["GOLDSPAN_TEST_CLICKHOUSE"])._replace(path=f"/{database}").geturl()
    spans = one_run()
    with closing(open_server(dsn)) as store:
        try:
            env = {"GOLDSPAN_CLICKHOUSE": dsn}
            with serve_process(tmp_path, env=env, config=CONFIG) as collector:
                collector.send(*spans)
                collector.send(*spans)
                assert_counted(collector, 1)
        finally:
            store.execute(f"DROP DATABASE {database}{store.layout.on_cluster} SYNC")
