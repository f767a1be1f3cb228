"""Failure modes in the collector: counts, states and the rules for content."""

import json

import pytest

from goldspan_collector.limits import Limits
from goldspan_collector.store import retention
from goldspan_stats.failure_modes import share_of_runs
from support import failing, otlp
from support.collector import eventually, running
from support.stored import trace_id

SEATS = "book: not enough seats on flight <id>"
PAYMENT = "book: total price is <n>, but paid <n>"


def error_of(number):
    if number % 4 == 0:
        return f"total price is {number + 300}, but paid {number}"
    return f"not enough seats on flight HAT{number:03}" if number % 10 == 1 else None


@pytest.fixture(scope="module")
def busy():
    with running(scorers={"grounding": {"enabled": False}}) as collector:
        failing.send(collector, range(20), lambda n: error_of(n) if n % 4 == 0 else None)
        failing.send(collector, range(20, 60), error_of, version="1.1")
        yield collector


def by_title(collector, **params):
    return {mode["title"]: mode for mode in collector.get("/api/failures", **params)}


def change(collector, mode_id, **body):
    return collector.http.post(f"/api/failures/{mode_id}", json=body)


def test_a_tools_error_is_one_mode_with_its_share_and_its_history(busy):
    payment, seats = busy.get("/api/failures")
    assert (payment["title"], payment["kind"], payment["tool"]) == (PAYMENT, "tool_error", "book")
    assert (payment["runs"], payment["conversations"], payment["users"]) == (15, 15, 15)
    assert payment["share"] == pytest.approx(vars(share_of_runs([1] * 15, 60)))
    assert (payment["first_version"], payment["last_version"]) == ("1.0", "1.1")
    assert (payment["state"], payment["recovered"], payment["sampled"]) == ("open", 0, False)
    assert (seats["title"], seats["runs"], seats["first_version"]) == (SEATS, 4, "1.1")
    assert set(seats["examples"]) == {trace_id(n) for n in (21, 31, 41, 51)}


def test_filters_narrow_the_counts_but_a_period_does_not_move_the_first_sighting(busy):
    assert list(by_title(busy, version="1.0")) == [PAYMENT]
    assert by_title(busy, slice="version=1.1")[SEATS]["share"]["estimate"] == 0.1
    late = by_title(busy, since=str(otlp.EPOCH_NS // 10**9 + 40))[PAYMENT]
    assert (late["runs"], late["first_seen"]) == (5, by_title(busy)[PAYMENT]["first_seen"])
    assert busy.get("/api/failures", service="other") == []


def test_one_mode_has_a_trend_and_lists_its_runs(busy):
    mode = busy.get(f"/api/failures/{by_title(busy)[SEATS]['id']}")
    assert sum(point["runs"] for point in mode["trend"]) == 4
    assert mode["trend"][0]["share"] == 0
    assert mode["wordings"] == [{"text": "not enough seats on flight <id>", "runs": 4}]
    listed = json.dumps(busy.get("/api/runs", failure=mode["id"]))
    assert [n for n in range(60) if trace_id(n) in listed] == [21, 31, 41, 51]
    assert busy.get(f"/api/failures/{mode['id']}", version="1.0")["runs"] == 0
    assert busy.http.get("/api/failures/000000000000").status_code == 404


@pytest.mark.slow
def test_modes_are_renamed_ignored_merged_and_parted_again(busy):
    payment, seats = (mode["id"] for mode in busy.get("/api/failures"))
    assert change(busy, payment, merge_into=payment).status_code == 409
    assert change(busy, payment, merge_into="nothing").status_code == 404
    assert change(busy, payment, state="regressed").status_code == 422
    merged = change(busy, payment, merge_into=seats).json()
    assert (merged["id"], merged["title"], merged["runs"]) == (seats, SEATS, 19)
    assert change(busy, seats, merge_into=payment).status_code == 409
    change(busy, payment, title="Cannot book", state="ignored")
    assert list(by_title(busy, state="ignored")) == ["Cannot book"]
    change(busy, payment, merge_into="")
    change(busy, seats, title="", state="open")
    assert list(by_title(busy, state="open")) == [PAYMENT, SEATS]


def test_a_later_turn_in_which_the_tool_works_is_a_recovery_of_the_conversation(store):
    with running(store) as collector:
        turns = {0: ("a", "no seats"), 1: ("a", None), 2: ("b", None), 3: ("b", "no seats")}
        collector.send(
            *(
                span
                for n, (chat, error) in turns.items()
                for span in failing.turn(n, error=error, attributes={"session.id": chat})
            )
        )
        collector.drain()
        mode = collector.get(f"/api/failures/{by_title(collector)['book: no seats']['id']}")
    assert (mode["recovered"], mode["recovered_in_conversation"]) == (0, 0.5)


def complain(collector, comments):
    for number, comment in comments.items():
        body = {"name": "thumbs", "value": 0, "comment": comment}
        collector.http.post(f"/api/runs/{trace_id(number)}/feedback", json=body).raise_for_status()
    collector.drain()
    return [(mode["id"], mode["runs"]) for mode in collector.get("/api/failures")]


@pytest.mark.slow
def test_free_text_keeps_its_mode_over_a_restart_an_erasure_and_expiry(store):
    with running(store) as collector:
        failing.send(collector, range(6))
        first = {0: "Zebulon says the refund amount is wrong", 1: "wrong refund amount again!"}
        (refund, two), (slow, one) = complain(collector, first | {2: "It was far too slow"})
        assert (two, one) == (2, 1)
    with running(store, limits=Limits(erasure_poll_seconds=0.2)) as collector:
        later = {3: "My refund amount was wrong.", 4: "so slow"}
        assert complain(collector, later) == [(refund, 3), (slow, 2)]
        assert "Zebulon" in collector.http.get("/api/failures").text
        assert "Zebulon" not in str(store.tuples("SELECT * FROM scores"))

        collector.http.post("/api/erasure?confirm=true", json={"users": ["user-0"]})
        eventually(lambda: collector.get("/api/erasure")["in_tables"] == 0)
        assert "Zebulon" not in collector.http.get(f"/api/failures/{refund}").text
        assert collector.get(f"/api/failures/{refund}")["runs"] == 2

        retention.expire_content(store, 2**32 - 1)
        expired = collector.get("/api/failures")
        assert {(m["title"], m["runs"]) for m in expired} == {("Negative feedback (thumbs)", 2)}
