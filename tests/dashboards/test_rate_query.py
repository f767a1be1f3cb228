from dataclasses import asdict, replace

import numpy as np
import pytest

from goldspan_dashboards.rates import rate_query
from goldspan_stats.clustered import group_of
from support.reference_rates import Sample, estimate_rate
from support.sampled import census, sample, traffic
from support.stored import trace_id, write_scores


def part(whole, rows):
    return Sample(**{name: column[rows] for name, column in vars(whole).items()})


def assert_agree(row, rows):
    rate = estimate_rate(rows)
    if rate is None:
        assert (row["estimate"], row["low"], row["high"], row["n"]) == (None, None, None, 0)
        assert row["method"] == "not_enough_data"
    else:
        assert {key: row[key] for key in asdict(rate)} == pytest.approx(asdict(rate), abs=1e-9)


def test_sql_and_python_agree_on_any_slice(store):
    rng, n = np.random.default_rng(0), 6000
    runs = traffic(rng, n, 0.1, turns=4)
    sessions = [f"chät-{each}" if each % 3 else None for each in runs.conversation]
    groups = np.array([group_of(session or trace_id(at)) for at, session in enumerate(sessions)])
    guided = sample(rng, runs, 0.15, judge_fails=0.1)
    empty, barred = rng.random(n) < 0.2, np.arange(n) >= 5500
    messy = replace(
        guided,
        probability=np.where(barred, 0, guided.probability),
        drawn=guided.drawn & ~barred,
        failed=np.where(empty | barred, np.nan, guided.failed),
        skipped=guided.drawn & empty & ~barred,
        lost=guided.drawn & np.isnan(guided.failed) & ~empty & ~barred & (rng.random(n) < 0.5),
        prediction=np.where(rng.random(n) < 0.1, np.nan, guided.prediction),
    )
    samples = {
        "guided": guided,
        "messy": messy,
        "uniform": sample(rng, runs, 0.01, guided=False),
        "all": census(np.where(empty, np.nan, runs.failed)),
        "always_fails": census(np.ones(n)),
    }
    intents = rng.choice(["refund", "track", "rare"], n, p=[0.7, 0.295, 0.005])
    for name, each in samples.items():
        samples[name] = replace(each, group=groups)
        write_scores(store, each, name=name, session_id=sessions, intent=intents)

    whole = store.query(rate_query())
    assert {row["method"] for row in whole} == {"all_runs", "weighted", "prediction_powered"}
    for row in whole:
        assert_agree(row, samples[row["name"]])

    # An alias may have the name of a column that the condition uses.
    by = {"time": "intDiv(toUInt32(time) - 1790000000, 500)", "intent": "intent"}
    sliced = store.query(rate_query("time >= toDateTime({since:UInt32})", by), since=1790000500)
    assert len(sliced) > 150
    for row in sliced:
        rows = (np.arange(n) // 500 == row["time"]) & (intents == row["intent"])
        assert_agree(row, part(samples[row["name"]], rows))


def test_verdicts_still_to_come_are_missing_and_not_passes(store):
    statuses = ["ok"] * 4 + ["waiting"] * 3 + ["error"]
    write_scores(store, census([1, 0, 0, 0] + [np.nan] * 4), status=statuses)
    (row,) = store.query(rate_query())
    assert (row["estimate"], row["n"], row["missing_share"]) == (0.25, 4, 0.5)


@pytest.mark.parametrize(
    ("status", "cause", "widens"),
    [
        ("error", "cut_reply", True),
        ("error", "refusal", True),
        ("error", "malformed", True),
        ("error", "exception", True),
        ("error", "a_users_own", True),
        ("skipped", "too_long", True),
        ("error", "unavailable", False),
        ("waiting", None, False),
    ],
)
def test_verdicts_lost_on_exactly_the_false_answers_widen_the_interval(
    store, status, cause, widens
):
    write_scores(store, census([0] * 140))
    write_scores(store, census([np.nan] * 60), first=140, status=status, cause=cause)
    (row,) = store.query(rate_query())
    assert (row["estimate"], row["missing_share"], row["lost_share"]) == (0, 0.3, 0.3 * widens)
    assert 0.3 < row["high"] < 0.42 if widens else row["high"] < 0.04


@pytest.mark.parametrize("lost_if_failed", [True, False])
def test_the_interval_covers_the_truth_whichever_runs_of_a_sample_lose_their_verdict(
    lost_if_failed,
):
    rng, covered = np.random.default_rng(1), 0
    for _ in range(100):
        runs = traffic(rng, 2000, 0.3, turns=4)
        drawn = sample(rng, runs, 0.1)
        lost = drawn.drawn & (runs.failed == lost_if_failed) & (rng.random(2000) < 0.8)
        rate = estimate_rate(replace(drawn, failed=np.where(lost, np.nan, drawn.failed), lost=lost))
        covered += rate.low <= 0.3 <= rate.high
    assert covered >= 95


def test_versions_of_a_scorer_are_never_pooled(store):
    write_scores(store, census([0] * 90), scorer_version="lenient")
    write_scores(store, census([1, 0] * 5), first=90, scorer_version="harsh")
    write_scores(store, census([np.nan]), first=100, scorer_version="just_started")

    (row,) = store.query(rate_query())
    assert (row["scorer_version"], row["estimate"], row["n"]) == ("harsh", 0.5, 10)
    rows = store.query(rate_query(by={"scorer_version": "scorer_version"}))
    estimates = {row["scorer_version"]: row["estimate"] for row in rows}
    assert estimates == {"lenient": 0, "harsh": 0.5, "just_started": None}
