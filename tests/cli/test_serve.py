"""`goldspan serve` as a process: from a decorated agent to a scored run that survives a kill."""

import socket
import subprocess
import sys

import pytest

from goldspan_collector.runtime import logs
from support import run_goldspan
from support.collector import serve_process
from support.servers.anthropic_server import AnthropicServer

AGENT = """
import goldspan

goldspan.init(service="support", version="1.4.0", endpoint={url!r}, api_key="a-test-key")

@goldspan.tool
def find_order(order_id):
    return {{"order_id": order_id, "total": 1250}}

@goldspan.agent
def answer(question):
    goldspan.record(intent="order", confidence=0.9, llm_fallback=False, tier="gold")
    print(goldspan.trace_id())
    return f"The total of order 7 is ${{find_order('7')['total'] + 49:,}}."

with goldspan.session("chat-81", user="u-7"):
    answer("What did order 7 cost?")
"""


@pytest.fixture(autouse=True)
def logging_stays_with_pytest(monkeypatch):
    monkeypatch.setattr(logs, "start_logging", lambda _: None)


def one_line(process):
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    return process.stderr


@pytest.mark.slow
def test_an_acknowledged_run_survives_a_kill_and_is_judged_once(goldspan, tmp_path):
    with AnthropicServer() as judge:
        env = {"GOLDSPAN_API_KEY": "a-test-key", "TZ": "Asia/Seoul", **judge.env}
        with serve_process(tmp_path, env=env, config="[runs]\nsettle_seconds = 600") as first:
            script = AGENT.format(url=first.url)
            trace_id = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
            locked = goldspan("serve --port 0 --grpc-port 0")
            first.process.kill()

        config = "[runs]\nsettle_seconds = 0\n[sampling]\nrate = 1"
        with serve_process(tmp_path, env=env, config=config) as second:
            summary, run = second.settle(), second.run(trace_id)
            recent = second.get("/api/summary", since="30m", until="now")

    assert "in use by another goldspan" in one_line(locked)
    assert (summary["spans"], summary["runs"], recent["runs"], len(judge.requests)) == (2, 1, 1, 1)
    assert (run["version"], run["session_id"], run["user_id"]) == ("1.4.0", "chat-81", "u-7")
    assert (run["input"], run["dimensions"]) == ("What did order 7 cost?", {"tier": "gold"})
    assert [(s["name"], s["passed"]) for s in run["scores"]] == [
        ("grounding", False),
        ("hallucination", True),
        ("loops", True),
        ("model_errors", None),  # The run has no model call.
        ("no_answer", True),
        ("tool_errors", True),
    ]
    assert second.process.returncode == 0
    assert f"at {judge.url}" in second.log.read_text()
    assert "$5.00 a day" in second.log.read_text()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("[runs]\nsetle_seconds = 1", "did you mean 'settle_seconds'"),
        ("[Sampling]\nrate = 1", "did you mean 'sampling'"),
        ("\ufeff[sampling]\r\nrate = 10\r\n", "sampling.rate"),
        ("[sampling", "not valid TOML"),
    ],
)
def test_a_fault_in_the_configuration_is_named(goldspan, tmp_path, config, cause):
    (tmp_path / "goldspan.toml").write_text(config)

    assert cause in one_line(goldspan("serve --config goldspan.toml"))


def test_a_busy_port_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        refused = run_goldspan("serve", "--port", 0, "--grpc-port", port, cwd=tmp_path)

    assert "Choose another --grpc-port" in one_line(refused)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_a_newer_version_is_refused_untouched(goldspan, tmp_path):
    (tmp_path / "goldspan-format").write_text("999\n")

    assert "Upgrade goldspan" in one_line(goldspan("serve --port 0 --grpc-port 0 --data", tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["goldspan-format"]


def test_an_address_that_other_machines_reach_needs_a_key(goldspan, tmp_path):
    refused = goldspan("serve --host 0.0.0.0")

    assert "GOLDSPAN_API_KEY" in one_line(refused)
    assert list(tmp_path.iterdir()) == []
