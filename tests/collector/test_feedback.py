"""Thumbs, ratings and categories become scores, whichever way they arrive."""

import time
from collections import Counter

import pytest

from goldspan_collector.feedback.grading import FeedbackConfig, FeedbackGrader
from support.collector import eventually, running
from support.otlp import agent, chat, log, span

EVENT = "gen_ai.evaluation.result"


def key(number):
    return f"{number + 1:032x}"


def send_runs(collector, count):
    roots = [agent("Hi", "Hello there", trace_id=key(n)) for n in range(count)]
    calls = [
        chat(parent=r, attributes={"gen_ai.response.id": f"r{n}"}) for n, r in enumerate(roots)
    ]
    collector.send(*roots, *calls)
    return roots


def post(collector, number, **body):
    return collector.http.post(f"/api/runs/{key(number)}/feedback", json=body)


@pytest.mark.parametrize(
    ("config", "value", "label", "passed"),
    [
        ({}, 1, None, True),
        ({}, -1, None, False),
        ({}, 7, None, None),
        ({}, None, "Thumbs-Down", False),
        ({}, None, "not_relevant", False),
        ({}, None, "incorrect", False),
        ({}, 0.9, "fail", False),
        ({}, None, "billing", None),
        ({"failing": ["too slow"]}, None, "Too_Slow", False),
        ({"failing": ["too slow"]}, None, "billing", True),
        ({"failing": ["too slow"]}, None, "bad", False),
        ({"scale": [1, 0]}, 0.9, None, False),
        ({"scale": [1, 5], "threshold": 4}, 3, None, False),
        ({"scale": [1, 5], "threshold": 4}, 4, None, True),
    ],
)
def test_grades(config, value, label, passed):
    grader = FeedbackGrader.of("opinion", FeedbackConfig(**config), {})
    assert grader.grade(value, label).passed is passed


@pytest.mark.parametrize(
    ("name", "values", "verdicts"),
    [
        ("correctness", [1, 1], "pp"),
        ("rating", [1, 1], "--"),  # Thumbs up, or single stars?
        ("rating", [1, -1], "pf"),
        ("userStars", [1, 4], "fp"),
        ("rating", [1, 2], "ff"),
        ("rating", [3, 4, 2], "---"),  # Of five, or of ten?
        ("rating", [3, 4, 2, 5], "ppfp"),
        ("rating", [0, 3, 5], "fpp"),
        ("nps", [3, 5], "--"),
        ("rating", [4, 7], "--"),  # Of seven?
        ("rating", [3, 4, 9], "ffp"),
        ("rating", [0, 0, 0, 1, 9], "ffffp"),
        ("rating", [6, 9, 30], "---"),
        ("rating", [6, 9, 80], "ffp"),
        ("rating", [5] * 10 + [80], "p" * 10 + "-"),
        ("rating", [4] * 30 + [8, 9], "f" * 30 + "pp"),
        ("sentiment", [-2, 0], "--"),
        ("toxicity", [0, 1], "--"),  # Is 1 the best or the worst?
        ("no_hallucination", [0, 1], "fp"),
    ],
)
def test_a_number_is_graded_only_where_its_scale_is_evident(name, values, verdicts):
    grader = FeedbackGrader.of(name, FeedbackConfig(), Counter(values))
    marks = {True: "p", False: "f", None: "-"}
    assert "".join(marks[grader.grade(value, None).passed] for value in values) == verdicts


@pytest.mark.parametrize(
    ("config", "passed"), [({}, None), ({"scale": [1, 0]}, False), ({"failing": ["true"]}, False)]
)
def test_true_is_no_pass_where_the_name_is_that_of_a_fault(config, passed):
    grader = FeedbackGrader.of("is_toxic", FeedbackConfig(**config), {})
    assert grader.grade(1, "true").passed is passed
    assert grader.grade(0.1, "pass").passed


def test_thumbs_are_a_rate_that_says_how_many_runs_it_covers():
    with running() as collector:
        send_runs(collector, 10)
        post(collector, 0, name="thumbs", value=True).raise_for_status()  # It may not have settled.
        collector.drain()
        for number in (0, 1, 2):
            post(collector, number, name="thumbs", value=False, comment="Wrong day")
        post(collector, 3, name="thumbs", value=True)
        post(collector, 4, name="loops", value=False)
        summary = collector.settle()
        rate = summary["rates"]["thumbs"]
        assert (rate["estimate"], rate["n"], rate["method"]) == (0.75, 4, "feedback")
        assert summary["feedback"]["thumbs"]["coverage"] == 0.4
        assert summary["rates"]["loops"]["estimate"] == 0
        assert summary["rates"]["loops_feedback"]["estimate"] == 1
        assert collector.score("thumbs", key(0))["reason"] == "Wrong day"
        assert collector.get("/api/runs", failed="thumbs")["total"] == 3

        collector.send(span("late", parent=agent(trace_id=key(1))))
        assert collector.settle()["rates"]["thumbs"]["estimate"] == 0.75

        assert post(collector, 99, value=True).status_code == 404
        for bad in ({}, {"value": None}, {"value": "nan"}, {"value": 1, "coment": "x"}):
            assert post(collector, 0, **bad).status_code == 422


def test_one_star_fails_once_the_scale_shows_and_follows_new_rules(store):
    with running(store) as collector:
        send_runs(collector, 4)
        post(collector, 0, name="rating", value=1)
        assert collector.settle()["rates"]["rating"]["estimate"] is None
        for number, stars in ((1, 5), (2, 3), (3, "2")):
            post(collector, number, name="rating", value=stars)
        rate = collector.settle()["rates"]["rating"]
        assert (rate["estimate"], rate["n"], rate["scorer_version"]) == (0.5, 4, "feedback 1-5")
    with running(store, feedback={"rating": {"scale": [1, 5], "threshold": 4}}) as collector:
        eventually(lambda: collector.settle()["rates"]["rating"]["estimate"] == 0.75)


def test_an_unknown_category_widens_the_interval():
    with running() as collector:
        roots = send_runs(collector, 40)
        said = [
            {"gen_ai.evaluation.name": "kind", "gen_ai.evaluation.score.label": label}
            for label in ("good", "refund_missing") * 20
        ]
        collector.send(*(log(EVENT, None, s, parent=r) for s, r in zip(said, roots, strict=True)))
        summary = collector.settle()
        assert summary["rates"]["kind"]["high"] > 0.5
        assert summary["feedback"]["kind"]["labels"] == {"good": 20, "refund_missing": 20}
        assert collector.get("/api/runs", feedback="kind=Refund_Missing")["total"] == 20


def test_many_at_once_by_run_or_response():
    with running() as collector:
        send_runs(collector, 2)
        collector.drain()
        items = [{"run_id": key(0)}, {"response_id": "r1"}, {"response_id": "?"}, {"run_id": "7"}]
        reply = collector.http.post("/api/feedback", json=[e | {"value": 0} for e in items]).json()
        assert [each["index"] for each in reply["refused"]] == [2, 3]
        assert collector.settle()["rates"]["user_feedback"]["n"] == 2


def test_an_event_with_only_a_response_id_finds_its_run_before_or_after_it():
    def event(response):
        said = {"gen_ai.evaluation.name": "relevance", "gen_ai.evaluation.score.value": 0.2}
        record = log(EVENT, None, said | {"gen_ai.response.id": response}, parent=agent())
        record.trace_id = record.span_id = b""
        return record

    with running() as collector:
        collector.send(event("r0"))
        send_runs(collector, 3)
        collector.drain()
        collector.send(event("r1"), event("r1"))
        collector.collector.ingest.on_wait()
        eventually(lambda: collector.settle()["rates"].get("relevance", {}).get("n") == 2)
        failed = collector.get("/api/runs", failed="relevance")["runs"]
        assert {run["id"] for run in failed} == {key(0), key(1)}
        eventually(lambda: not collector.store.tuples("SELECT 1 FROM waiting_feedback"))


@pytest.mark.slow
def test_a_release_that_users_dislike_shows_in_the_comparison_and_opens_an_alert():
    start_ns, items = time.time_ns() - 3600 * 10**9, []
    with running() as collector:
        for version, numbers in (("1", range(900)), ("2", range(900, 1200))):
            roots = [
                agent(
                    f"Order {n}?",
                    f"Order {n} is sent.",
                    trace_id=key(n),
                    epoch_ns=start_ns,
                    start=n,
                )
                for n in numbers
            ]
            collector.send(*roots, resource={"service.version": version})
            disliked = 10 if version == "1" else 2  # One in so many of the fifth who answer.
            items += [{"run_id": key(n), "value": n // 5 % disliked > 0} for n in numbers[::5]]
        collector.drain()
        assert collector.get("/api/alerts") == []
        collector.http.post("/api/feedback", json=items).raise_for_status()
        collector.drain()
        assert (
            collector.get("/api/versions/compare")["rates"]["user_feedback"]["change"] == "higher"
        )
        (alert,) = collector.get("/api/alerts")
        assert alert["monitor"] == "user_feedback"
