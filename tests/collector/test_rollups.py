"""Rolled-up days give the figures of their rows, whatever becomes of those rows afterwards."""

import time

import numpy as np
import pytest

from goldspan_collector.privacy import erasure
from goldspan_collector.privacy.retention import RetentionConfig, expire
from goldspan_collector.store import erasure as stored_erasure
from goldspan_collector.store import panels, rollups, runs, summary
from goldspan_collector.store.schema.run_tables import SCORES
from goldspan_collector.times import Period
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_stats.drift.traffic import DAY_NS
from support.collector import new_store
from support.otlp import EPOCH_NS
from support.sampled import census, sample, traffic
from support.stored import trace_id, write_runs, write_scores

RUNS = 400  # Over four days, the first of which begins at START.
START = (EPOCH_NS // DAY_NS - 5) * DAY_NS
MONTH = Period(START + DAY_NS // 3, START + 30 * DAY_NS)  # It cuts the first day.
PANELS = {panel.id: panel for board in DASHBOARDS for panel in board.panels}


@pytest.fixture
def store():
    rng = np.random.default_rng(0)
    truth = traffic(rng, RUNS, 0.2, turns=3)
    times = [START + n * DAY_NS // 100 for n in range(RUNS)]
    shared = {
        "time": times,
        "arrived": times,
        "session_id": [f"chat-{each}" for each in truth.conversation],
        "user_id": [f"user-{each % 7}" for each in truth.conversation],
        "intent": rng.choice(np.array(["refund", "track", None]), RUNS),
    }
    judged, silent = sample(rng, truth, 0.4, judge_fails=0.1), rng.random(RUNS) < 0.1
    names = ("ids", "kinds", "tools", "labels", "recovered")
    modes = {
        f"failure_{name}": [[value] * int(failed == 1) for failed in judged.failed]
        for name, value in zip(names, ("mode", "score", "", "A mode", None), strict=True)
    }
    with new_store(embedded=True) as store:
        write_runs(store, RUNS, error=rng.random(RUNS) < 0.1, failures_known=True, **shared)
        write_scores(store, judged, **shared, **modes)
        write_scores(store, census(silent), name="no_answer", **shared)
        yield store


def roll_up(store):
    for day in rollups.due_days(store, min_scores=1):
        rollups.roll_up(store, day)
    return rolled_up(store)


def rolled_up(store):
    return len(store.tuples("SELECT day FROM rolled_up_days"))


def verdicts(store, period=MONTH):
    return summary.rates(store, period, {})["no_answer"]["n"]


@pytest.mark.slow
def test_the_figures_are_the_same_from_rollups_as_from_rows(store):
    views = [(name, {}) for name in ("went-wrong", "failure-modes", "scorers-over-time", "worst")]
    views += [("scorers", {"intent": "(none)"}), ("scorers", {"user": "user-1"})]
    views += [("breakdown-rates", {"by": "intent"}), ("breakdown-went-wrong", {"by": "user"})]

    def figures():
        found = [panels.rows(store, PANELS[name], MONTH, chosen) for name, chosen in views]
        found.append([summary.went_wrong(store, MONTH, {"intent": "track"})])
        assert all(found)
        return [row for rows in found for row in rows]

    before = figures()
    assert roll_up(store) == 4
    for now, then in zip(figures(), before, strict=True):
        for name, value in then.items():
            assert now[name] == (pytest.approx(value) if type(value) is float else value)

    store.execute("TRUNCATE TABLE score_rows")  # What is left is what the rollups served.
    assert verdicts(store) == 300
    assert panels.rows(store, PANELS["headline"], MONTH, {})[0]["n"] > 50


def test_a_score_that_is_stored_again_or_withdrawn_counts_as_it_now_is(store, monkeypatch):
    roll_up(store)
    one, other = (
        {"time": START + n * DAY_NS // 100, "arrived": START + n * DAY_NS // 100}
        for n in (150, 250)
    )
    failed = summary.rates(store, Period(), {})["no_answer"]["estimate"] * RUNS
    for written in (1, 2):
        again = {"name": "no_answer", "written": written, "stored_ns": time.time_ns(), **one}
        write_scores(store, census([1]), first=150, **again)
    gone = {"trace_id": trace_id(250), "root_id": "", "name": "no_answer", "written": 0, **other}
    store.insert(SCORES, [runs.deletion(SCORES, gone, 0)])

    def check():
        rate = summary.rates(store, Period(), {})["no_answer"]
        assert (rate["n"], rate["estimate"]) == (RUNS - 1, pytest.approx((failed + 1) / (RUNS - 1)))

    assert rolled_up(store) == 2
    check()
    assert roll_up(store) == 2  # Not until those days have gone quiet.
    monkeypatch.setattr(rollups, "SLOWEST_INSERT_SECONDS", 0)
    assert roll_up(store) == 4
    check()


def test_an_erased_run_leaves_the_rollups(store):
    roll_up(store)
    sql = "SELECT trace_id FROM suspect_score_rows WHERE name = 'no_answer' ORDER BY time DESC"
    (erased,) = store.tuples(sql)[0]
    stored_erasure.add(store, [stored_erasure.Extent(trace_id=erased)], time.time_ns())
    erasure.process_requests(store, watch_seconds=3600)
    assert (rolled_up(store), verdicts(store, Period())) == (3, RUNS - 1)
    assert (erased,) not in store.tuples(sql)
    assert (roll_up(store), verdicts(store, Period())) == (4, RUNS - 1)


def test_rollups_expire_with_their_scores(store):
    roll_up(store)
    expire(store, RetentionConfig(), START / 1e9 + 420 * 86_400)
    assert summary.rates(store, Period(), {}) == {}
    for table in ("score_sums", "suspect_score_rows"):
        assert not store.tuples(f"SELECT 1 FROM {table}")
