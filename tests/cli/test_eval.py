import json
import signal
import subprocess
import sys
import time

import pytest

from goldspan_cli.commands.graph import graph
from support import GOLDSPAN, run_goldspan
from support.servers.endpoint import serving

AGENTS = """
import atexit, os, pathlib, sqlite3, threading
from concurrent.futures import ThreadPoolExecutor

print("importing")
atexit.register(print, "leaving")
database = sqlite3.connect(":memory:")

def noisy(question):
    os.system("echo from a child")
    if question == "hang":
        ThreadPoolExecutor().submit(threading.Event().wait).result()
    return database.execute("select 'yes'").fetchone()[0]

def stalls_once(question):
    with open("asked", "a") as log:
        print(question, file=log)
    if question == "hang" and not pathlib.Path("stalled").exists():
        pathlib.Path("stalled").touch()
        threading.Event().wait()
    return "yes"
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    (tmp_path / "cases.csv").write_text("id,input,expected_keywords\na,hi,yes\nb,hang,yes\n")
    return tmp_path


def interrupt_when(ready, project, *arguments):
    command = [*GOLDSPAN, "eval", "cases.csv", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=project, **pipes) as process:
        try:
            while not ready() and process.poll() is None:
                time.sleep(0.02)
        finally:
            process.send_signal(signal.SIGTERM)
        return *process.communicate(), process.returncode


def test_an_agent_that_prints_and_hangs_spoils_neither_the_json_nor_the_exit(project):
    done = run_goldspan(
        "eval", "cases.csv", "--agent", "agents:noisy", "--timeout", 2, "--json", cwd=project
    )
    document = json.loads(done.stdout)
    assert (done.returncode, document["cases"], document["passed"]) == (1, 2, 1)
    first, second = document["results"]
    assert (first["id"], first["output"], first["passed"]) == ("a", "yes", True)
    assert first["scores"][0]["name"] == "keyword_precision"
    assert (second["output"], second["passed"], second["scores"]) == (None, False, [])
    assert "from a child" in done.stderr


def test_an_interrupted_evaluation_resumes(project):
    agent = ("--agent", "agents:stalls_once")
    _, errors, status = interrupt_when((project / "stalled").exists, project, *agent)
    assert (status, "--resume" in errors) == (130, True)

    done = run_goldspan("eval", "cases.csv", *agent, "--resume", "--json", cwd=project)
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (0, 2)
    assert (project / "asked").read_text().split() == ["hi", "hang", "hang"]
    assert not list(project.glob(".goldspan/*"))


def test_a_canary_sends_every_round_and_outlives_failures(project):
    with (
        serving(lambda request: "no") as agent,
        serving(lambda request: (503, "down")) as collector,
    ):
        options = (
            "--collector",
            collector.url,
            "--service",
            "shop",
            "--version",
            "2",
            "--every",
            "0.05s",
        )
        _, errors, _ = interrupt_when(
            lambda: len(collector.requests) > 1, project, "--agent", agent.url, *options
        )
    first, second, *_ = collector.requests
    assert (first.path, first.json["service"], first.json["version"]) == (
        "/api/evaluations?canary=true",
        "shop",
        "2",
    )
    assert first.json["id"] != second.json["id"]
    assert "The collector answered 503" in errors


def test_the_graph_is_drawn_from_a_file_of_traces(tmp_path, capsys):
    program = """
import goldspan
goldspan.init(service="shop", file="traces.jsonl")
search = goldspan.tool(lambda: 1, name="search")
answer = goldspan.agent(lambda text: str([search() for _ in text]), name="answer")
answer("a"), answer("abc")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    graph([tmp_path / "traces.jsonl"], as_json=True)
    edges = {(e["from"], e["to"]): e["count"] for e in json.loads(capsys.readouterr().out)["edges"]}
    assert (edges["agent answer", "tool search"], edges["tool search", "tool search"]) == (2, 2)


def test_the_pytest_plugin_imports_no_extra():
    program = "import sys, goldspan_replay.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pydantic", "numpy", "goldspan_scorers", "rich"}.intersection(loaded)
