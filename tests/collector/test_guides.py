"""Learned guides in a running collector. A check that forbids one phrase plays the judge."""

import random
import time

import numpy as np
import pytest

from goldspan_collector.store import panels, retention
from goldspan_collector.store.schema.run_tables import LABELS
from goldspan_collector.times import Period
from goldspan_dashboards.boards.quality import WORST
from support.collector import running
from support.otlp import EPOCH_NS, agent, tool
from support.sampled import census
from support.stored import trace_id, write_scores

CURT = " Look it up yourself."
LEARNT = "by the guide learnt from"
POLITE = {"use": "regex", "forbidden": CURT, "sampled": True}


def is_curt(number):
    return random.Random(number).random() < 0.2


def send(collector, numbers, **options):
    spans = []
    for n in numbers:
        at = {"trace_id": trace_id(n), "epoch_ns": EPOCH_NS + n * 10**9, **options}
        root = agent(f"Where is order {n}?", f"Order {n} has shipped.{CURT * is_curt(n)}", **at)
        result = {"order": n, "status": "shipped", "note": CURT}  # So that grounding sees no fault.
        spans += [root, tool("find_order", {"id": n}, result, parent=root, **at)]
    collector.send(*spans)
    collector.drain()


def learn(collector):
    collector.collector.learner.catch_up()


def draws(collector, name="polite"):
    return collector.store.query(
        f"""SELECT trace_id, probability, drawn, prediction, sampling_reason, scorer_version
        FROM scores WHERE name = '{name}' ORDER BY time"""
    )


def is_guided(collector, number):
    learn(collector)
    send(collector, [number])
    return LEARNT in collector.run(trace_id(number))["sampling"]["polite"]["reason"]


def worst(store):
    return panels.rows(store, WORST, Period(0, time.time_ns()), {})


@pytest.mark.slow
def test_a_sampled_scorer_gets_a_guide_that_changes_no_draw_and_leaves_with_its_runs(store):
    tables = {"sampling": {"rate": 0.5}, "scorers": {"polite": POLITE}}
    tables["scorers"]["even"] = POLITE | {"guide": ""}
    with running(store, **tables) as collector:
        send(collector, range(260))
        before = draws(collector)
        learn(collector)
        send(collector, range(260, 360))
        after, rate = draws(collector), collector.settle()["rates"]["polite"]

        assert after[:260] == before
        assert all(LEARNT in row["sampling_reason"] for row in after[260:])
        assert {row["probability"] for row in draws(collector, "even")} == {0.5}
        curt = np.array([is_curt(n) for n in range(360)])
        risks = np.array([row["prediction"] for row in after[260:]])
        assert risks[curt[260:]].min() > risks[~curt[260:]].max()
        assert rate["low"] < curt.mean() < rate["high"]
        assert collector.get("/api/alerts") == []

    with running(store, **tables) as collector:  # A new process learns it again.
        assert is_guided(collector, 360)

        erased = [row["trace_id"] for row in after if row["drawn"]][60:]
        collector.http.post("/api/erasure?confirm=true", json={"traces": erased}).raise_for_status()
        assert not is_guided(collector, 361)


@pytest.mark.slow
def test_a_scorer_of_conversations_learns_to_draw_those_that_end_badly(store):
    def converse(collector, numbers):
        spans = []
        for n in numbers:
            for turn, answer in enumerate(["Which order?", f"It has shipped.{CURT * is_curt(n)}"]):
                at = {"trace_id": trace_id(2 * n + turn), "epoch_ns": EPOCH_NS + n * 10**9}
                session = {"gen_ai.conversation.id": f"chat-{n}"}
                spans.append(agent("My order?", answer, attributes=session, start=turn / 2, **at))
        collector.send(*spans)
        collector.drain()

    scorers = {"polite": POLITE | {"per_conversation": True}}
    tables = {"sampling": {"rate": 0.6}, "runs": {"conversation_quiet_seconds": 0}}
    with running(store, scorers=scorers, **tables) as collector:
        converse(collector, range(200))
        learn(collector)
        converse(collector, range(200, 280))
        last_turns, rate = draws(collector)[401::2], collector.settle()["rates"]["polite"]

    curt = np.array([is_curt(n) for n in range(280)])
    chances = np.array([row["probability"] for row in last_turns])
    assert all(LEARNT in row["sampling_reason"] for row in last_turns)
    assert chances[curt[200:]].min() > chances[~curt[200:]].max()
    assert chances.mean() == pytest.approx(0.6, abs=0.05)
    assert (rate["method"], rate["low"] < curt.mean() < rate["high"]) == ("weighted", True)


def test_labels_alone_teach_a_guide_that_orders_the_worst_runs_until_they_expire(store):
    with running(store) as collector:
        send(collector, range(120))
        rows = [
            {"time": run["at"], "trace_id": run["trace_id"], "passed": not is_curt(n)}
            | {"name": "hallucination", "written": time.time_ns()}
            for n, run in enumerate(
                store.query("SELECT toUnixTimestamp64Nano(time) AS at, * FROM runs ORDER BY time")
            )
        ]
        store.insert(LABELS, rows)
        assert worst(store) == []

        learn(collector)
        send(collector, range(120, 150))
        expected = {trace_id(n) for n in range(120, 150) if is_curt(n)}
        assert {row["run_id"][-32:] for row in worst(store)} == expected

        retention.expire_content(store, int(time.time()) + 2)
        learn(collector)
        assert store.query("SELECT 1 FROM score_texts WHERE features IS NOT NULL") == []
        send(collector, [150])
        assert draws(collector, "grounding")[-1]["prediction"] is None


def test_a_verdict_or_a_guide_overrules_groundings_flag_among_the_worst_runs(store):
    write_scores(store, census([1, 1, 0, 0, 0]), name="grounding", prediction=None)
    write_scores(
        store,
        census([0, 0, 0, 1, 0]),
        status=["ok", "skipped", "skipped", "ok", "skipped"],
        cause=[None, "not_sampled", "not_sampled", None, "not_sampled"],
        passed=[True, None, None, False, None],
        prediction=[0.9, 0.2, 0.7, 0.1, 0.3],
    )

    found = [(row["run_id"], row["expected_failures"]) for row in worst(store)]
    order = [(3, 1), (2, 0.7), (1, 0.2), (0, 0)]
    assert found == [(trace_id(n), pytest.approx(chance)) for n, chance in order]
