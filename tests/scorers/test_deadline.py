"""Custom scorers that hang."""

import asyncio
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from goldspan_scorers import Run, deadline
from goldspan_scorers.scorer import apply
from goldspan_traces import InputError
from support.scoring import scorer_named


@pytest.fixture
def scorer(monkeypatch):
    """It hangs on the answer "hang"."""
    over = threading.Event()
    checks = SimpleNamespace(__spec__=None, check=lambda run: run.output != "hang" or over.wait())
    monkeypatch.setitem(sys.modules, "slow_checks", checks)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield scorer_named("slow", use="slow_checks:check", deadline_seconds=0.2)
    over.set()


def causes(scorer, *answers):
    return [apply(scorer, Run(output=answer)).cause for answer in answers]


def test_a_call_that_hangs_fails_alone_and_the_deadline_is_no_part_of_the_version(scorer):
    late = apply(scorer, Run(output="hang"))

    assert (late.status, "deadline_seconds (0.2)" in late.reason) == ("error", True)
    assert causes(scorer, "fine") == [None]
    assert scorer.version == scorer_named("slow", use="slow_checks:check").version


def test_a_scorer_that_keeps_hanging_is_paused_for_a_while(scorer, monkeypatch):
    assert causes(scorer, "hang", "hang", "hang", "fine") == [*["timeout"] * 3, "unavailable"]

    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3))

    assert causes(scorer, "fine") == [None]


def test_a_call_that_spins_is_stopped_in_the_end():
    ended = threading.Event()

    def spin():
        try:
            while True:
                time.sleep(0.001)
        finally:
            ended.set()

    assert deadline.Deadline(0.02).call(spin).cause == "timeout"
    assert ended.wait(60)


def test_a_coroutine_that_blocks_the_loop_does_not_take_other_scorers_with_it():
    over = threading.Event()

    async def blocking():
        over.wait()

    try:
        assert deadline.Deadline(0.3).call(blocking).cause == "timeout"
        assert deadline.Deadline(30).call(lambda: asyncio.sleep(0, "done")) == "done"
    finally:
        over.set()


@pytest.mark.parametrize("seconds", [0, "soon", True, float("nan"), float("inf")])
def test_a_deadline_is_a_positive_number(seconds):
    with pytest.raises(InputError, match="deadline_seconds"):
        scorer_named("slow", use="builtins:callable", deadline_seconds=seconds)
