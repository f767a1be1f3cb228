"""A changed configuration takes effect with no restart, and a backup needs no stop."""

import subprocess
import threading

import pytest

from goldspan_collector.config import Config
from goldspan_collector.runtime.config_watch import ConfigWatch
from goldspan_files.config import load_config
from support import GOLDSPAN
from support.collector import eventually, running, serve_process
from support.otlp import agent, chat

QUICK = "[runs]\nsettle_seconds = 0\n"
CHANGED = f"""{QUICK}
[prices.own-model]
input = 1000
output = 0
[scorers.loops]
enabled = false
[redaction]
emails = true
[dimensions]
tenant = "app.tenant"
"""


def send(collector, number):
    key = f"{number:032x}"
    root = agent(
        "I am kim@example.com", "Hello there", attributes={"app.tenant": "acme"}, trace_id=key
    )
    collector.send(root, chat(parent=root, model="own-model", tokens=(1000, 1)))
    return key


def changes(collector, number):
    key = send(collector, number)
    collector.drain()
    run = collector.run(key)
    return run["cost_usd"], "loops" in str(run["scores"]), "kim@" in run["input"], run["dimensions"]


def test_a_change_is_applied_and_a_broken_one_is_not(tmp_path):
    path, faults = tmp_path / "goldspan.toml", []
    path.write_text(QUICK)
    watch = ConfigWatch(path)
    with running() as collector:

        def save(text, polls=2):
            path.write_text(text)
            for _ in range(polls):
                watch.step(
                    lambda: collector.collector.reload(load_config(path, Config)), faults.append
                )

        assert changes(collector, 1) == (None, True, True, {})
        save(CHANGED, polls=1)  # It may be half written.
        assert faults == []
        save(f"{CHANGED}\n")
        assert changes(collector, 2) == (1, False, False, {"tenant": "acme"})
        for broken in (
            "[runs",
            "",
            '[scorers.tone]\nuse = "missing:tone"',
            "[monitors]\nignore = ['x']",
        ):
            save(broken)
        assert [bool(fault) for fault in faults] == [False, True, True, True, True]
        assert changes(collector, 3) == (1, False, False, {"tenant": "acme"})
        assert collector.http.get("/health").status_code == 200


@pytest.mark.slow
def test_a_serving_process_reloads_and_is_backed_up_under_traffic(tmp_path):
    def store(*arguments):
        done = subprocess.run([*GOLDSPAN, "store", *arguments], cwd=tmp_path, capture_output=True)
        assert not done.returncode, done.stderr

    with serve_process(tmp_path, "--data", "data") as collector:
        (tmp_path / "goldspan.toml").write_text("[prices")
        eventually(lambda: "goldspan_config_in_use 0.0" in collector.http.get("/metrics").text)
        (tmp_path / "goldspan.toml").write_text(CHANGED)
        eventually(lambda: "goldspan_config_in_use 1.0" in collector.http.get("/metrics").text)
        sent, stop = [send(collector, 1)], threading.Event()

        def traffic():
            while not stop.wait(0.1):
                sent.append(send(collector, len(sent) + 1))

        sender = threading.Thread(target=traffic)
        sender.start()
        eventually(lambda: len(sent) > 5)
        before = len(sent)
        try:
            store("backup", "backup.tar.gz", "--data", "data")
        finally:
            stop.set()
            sender.join()
        assert collector.settle()["runs"] == len(sent)
        assert not list((tmp_path / "data/clickhouse/backups").iterdir())
    store("restore", "backup.tar.gz", "--data", "restored")
    with serve_process(tmp_path, "--data", "restored", config=CHANGED) as collector:
        summary = collector.settle()
    assert before <= summary["runs"] == summary["cost_usd"] == summary["rates"]["no_answer"]["n"]
