import time
from dataclasses import replace

import numpy as np
import pytest

from goldspan_collector.queries import labels
from goldspan_collector.queries.labels import JUDGE, Label
from goldspan_collector.store.schema.run_tables import LABELS
from goldspan_collector.times import Period
from goldspan_traces import InputError
from support.collector import new_store
from support.otlp import EPOCH_NS
from support.sampled import census, sample, traffic
from support.stored import trace_id, write_scores

ALL = Period(), {}


@pytest.fixture
def store():
    with new_store() as store:
        yield store


def draw(store, size):
    labels.draw_queue(store, JUDGE, size, *ALL)
    return {int(row["trace_id"], 16) - 1: row for row in labels.waiting(store, JUDGE, *ALL)}


def label_all(store, numbers, failed):
    row = {"name": JUDGE, "written": time.time_ns()}
    rows = [
        row | {"time": EPOCH_NS + at * 10**9, "trace_id": trace_id(at), "passed": not failed[at]}
        for at in numbers
    ]
    store.insert(LABELS, rows)


def covers(figure, truth):
    return figure["low"] <= truth <= figure["high"]


def test_labels_correct_a_flawed_judge(store):
    rng = np.random.default_rng(0)
    runs = traffic(rng, 20_000, 0.1)
    judge = rng.random(20_000) < np.where(runs.failed, 0.8, 0.15)
    write_scores(store, sample(rng, replace(runs, failed=judge), 0.2))
    queue = draw(store, 1000)
    assert (len(queue), judge[list(queue)].sum()) == (1000, 500)
    label_all(store, list(queue)[:800], runs.failed)

    report = labels.report(store, JUDGE, *ALL)
    assert (report["labels"], report["waiting"]) == (800, 200)
    assert report["judge"]["low"] > 0.18
    assert covers(report["corrected"], 0.1)
    assert report["corrected"]["high"] < 0.13
    assert covers(report["sensitivity"], 0.8)
    assert covers(report["specificity"], 0.85)


def test_probabilities_stay_true_over_several_draws_as_traffic_grows(store):
    rng = np.random.default_rng(1)
    for first in (0, 10_000):
        write_scores(store, sample(rng, traffic(rng, 10_000, 0.3), 0.3), first=first)
        draw(store, 400)
        queue = draw(store, 400)
    assert len(queue) == 1600
    for half in (0, 1):
        stood_for = sum(1 / row["probability"] for at, row in queue.items() if at // 10_000 == half)
        assert stood_for == pytest.approx(10_000, rel=0.12)


def test_picked_labels_are_shown_but_correct_nothing(store):
    write_scores(store, census([1, 0, 0, 0, np.nan]))
    for at in (0, 1, 4):
        assert labels.add_label(store, trace_id(at), Label(passed=False))
    queue = draw(store, 50)
    assert sorted(queue) == [0, 1, 2, 3]  # Even those picked before: the draw asks anew.
    report = labels.report(store, JUDGE, *ALL)
    assert report["picked"] == {"labels": 3, "failed": 3, "judged": 2, "agreed": 1}
    assert (report["labels"], report["corrected"]) == (0, None)

    label_all(store, queue, [True, False, False, False])
    report = labels.report(store, JUDGE, *ALL)
    assert (report["corrected"]["estimate"], report["kappa"]["estimate"]) == (0.25, 1)
    assert report["picked"]["labels"] == 1


def test_labels_speak_neither_for_later_traffic_nor_for_another_judge(store):
    failed = [1, 0, 0, 0] * 10
    write_scores(store, census(failed))
    label_all(store, draw(store, 40), failed)
    write_scores(store, census([1] * 40), first=40)
    report = labels.report(store, JUDGE, *ALL)
    assert (report["corrected"]["estimate"], report["judge"]["n"]) == (0.25, 40)

    write_scores(store, census([0] * 5), first=80, scorer_version="2")
    report = labels.report(store, JUDGE, *ALL)
    assert (report["scorer_version"], report["labels"], report["corrected"]) == ("2", 0, None)


def test_the_latest_label_stands(store):
    write_scores(store, census([0]))
    labels.add_label(store, trace_id(0), Label(passed=True, comment="fine"))
    labels.add_label(store, trace_id(0), Label(passed=False, author="o'brien"))
    (label,) = labels.labels_of(store, trace_id(0))
    assert (label["passed"], label["author"], label["comment"]) == (False, "o'brien", "fine")
    labels.add_label(store, trace_id(0), Label(passed=False, comment=None))
    assert labels.labels_of(store, trace_id(0))[0]["comment"] is None


def test_an_empty_store_has_an_empty_report(store):
    with pytest.raises(InputError, match="It needs a judge"):
        draw(store, 10)
    assert labels.report(store, JUDGE, *ALL)["judge"]["estimate"] is None
    assert not labels.add_label(store, trace_id(0), Label(passed=True))


def test_a_misspelt_scorer_is_refused(store):
    write_scores(store, census([0]))
    with pytest.raises(InputError, match="did you mean 'hallucination'"):
        labels.add_label(store, trace_id(0), Label(scorer="halucination", passed=True))
    with pytest.raises(InputError, match="did you mean 'hallucination'"):
        labels.report(store, "halucination", *ALL)
