"""Users' scorers that crash, hang or take all memory."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from goldspan_scorers import Run
from goldspan_scorers.scorer import apply
from goldspan_traces import InputError
from support.collector import running
from support.otlp import agent
from support.scoring import scorer_named

# The scorer evaluates the run's answer.
CODE = """
import ctypes, os, pathlib, re, time
from goldspan_scorers import Score

kept = []

def check(run):
    return eval(run.output)

def grow():
    while len(kept) < 100:
        kept.append(b"x" * 10_000_000)
        time.sleep(0.01)

def meet(folder, count):
    (pathlib.Path(folder) / str(os.getpid())).touch()
    while len(os.listdir(folder)) < count:
        time.sleep(0.01)
    return True
"""
PID = "Score(passed=True, reason=str(os.getpid()))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)


def fragile(**table):
    return scorer_named("fragile", use="fragile:check", **table)


def does(scorer, deed):
    return apply(scorer, Run(output=deed))


@pytest.mark.parametrize(
    ("deed", "limit", "cause", "words"),
    [
        ("os._exit(3)", {}, "crashed", "exit status 3"),
        ("re.match('(a+)+$', 'a' * 99 + 'b')", {"deadline_seconds": 2}, "timeout", "within 2 s"),
        ("grow()", {"max_memory_mb": 50}, "out_of_memory", "50 MB of memory"),
    ],
)
def test_a_lost_process_is_one_error_and_is_replaced(deed, limit, cause, words):
    scorer = fragile(**limit)
    process = psutil.Process(int(does(scorer, PID).reason))

    score = does(scorer, deed)

    assert (score.status, score.cause, words in score.reason) == ("error", cause, True)
    assert not process.is_running()
    assert does(scorer, "True").passed is True


def test_a_crash_does_not_stop_the_collector_and_the_log_names_the_scorer_and_the_run(caplog):
    bad, good = f"{1:032x}", f"{2:032x}"
    with running(scorers={"fragile": {"use": "fragile:check"}}) as collector:
        crash = agent("Go.", "ctypes.string_at(0)", trace_id=bad)
        collector.send(crash, agent("Go.", PID, trace_id=good))
        collector.drain()

        assert "SIGSEGV" in collector.score("fragile", bad)["reason"]
        pid = int(collector.score("fragile", good)["reason"])
    assert f"The scorer fragile crashed its process (SIGSEGV) on trace {bad}" in caplog.text
    assert 'fragile.py", line' in caplog.text
    assert not psutil.pid_exists(pid)


def test_a_slow_leak_replaces_the_process_and_fails_no_run():
    scorer = fragile(max_memory_mb=50)
    scores = [does(scorer, f"kept.append(b'x' * 20_000_000) or {PID}") for _ in range(6)]
    assert {score.status for score in scores} == {"ok"}
    assert len({score.reason for score in scores}) == 2


def test_calls_run_side_by_side(tmp_path):
    (tmp_path / "met").mkdir()
    scorer = fragile(deadline_seconds=120)
    with ThreadPoolExecutor(2) as threads:
        scores = list(threads.map(lambda _: does(scorer, "meet('met', 2)"), range(2)))
    assert [score.passed for score in scores] == [True, True]


@pytest.mark.slow
def test_a_scorer_that_keeps_hanging_is_paused_for_a_while():
    scorer = fragile(deadline_seconds=1)
    causes = [does(scorer, deed).cause for deed in [*["time.sleep(999)"] * 3, "True"]]
    assert causes == [*["timeout"] * 3, "unavailable"]
    assert scorer.version == fragile().version

    scorer.function.clock = lambda: time.monotonic() + 10

    assert does(scorer, "True").passed is True


def test_a_crash_while_loading_is_bad_input(tmp_path):
    (tmp_path / "fragile.py").write_text("import os; os._exit(9)")
    with pytest.raises(InputError, match=r"fragile:check crashed its process \(exit status 9\)"):
        fragile()


@pytest.mark.parametrize("key", ["deadline_seconds", "max_memory_mb"])
@pytest.mark.parametrize("value", [0, "soon", True, float("nan"), float("inf")])
def test_a_limit_is_a_positive_number(key, value):
    with pytest.raises(InputError, match=key):
        fragile(**{key: value})
