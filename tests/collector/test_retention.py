"""What is left of content and of figures as the days pass."""

import time
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from goldspan_collector.limits import Limits
from goldspan_collector.privacy.retention import RetentionConfig, expire
from goldspan_collector.store import alerts, branches, exported, readings, records
from goldspan_collector.store.failures import save_judge_name
from goldspan_collector.store.monitors import ServiceStream
from goldspan_collector.store.readings import StoredReading
from goldspan_collector.store.retention import ALERT_LIFETIMES, LIFETIMES
from goldspan_collector.store.schema.run_tables import RUNS
from goldspan_collector.store.schema.tables import ENDED_SESSIONS
from goldspan_stats.drift.watch import MonitorReading
from support import otlp
from support.collector import eventually, new_store, running
from support.disk import tables_of, wait_until_gone
from support.personal import Person, label_and_evaluate, quoting, raise_alert
from support.servers.anthropic_server import AnthropicServer
from support.stored import write_runs

DAY = 86_400
# A new table goes here only if it stays small, or is emptied by other means.
SMALL = {"receipts", "erasures", "expiries", "schema_versions", "secrets", "waiting_feedback"}
SMALL |= {"failure_state_rows"}  # What people have decided about failure modes.
SMALL |= {"rollup_states", "score_sums", "suspect_score_rows"}  # They go with their scores.


def after(days, store, **settings):
    return expire(store, RetentionConfig(**settings), time.time() + days * DAY)


def holding_rows(store):
    return {name for name in tables_of(store) if store.query(f"SELECT 1 FROM {name} LIMIT 1")}


@pytest.mark.slow
def test_content_expires_and_figures_stay_until_their_own_day(monkeypatch):
    kim = Person()
    with new_store() as store, AnthropicServer(otherwise=quoting) as judge:
        judge.install(monkeypatch)
        with running(store, sampling={"rate": 1}) as collector:
            spans = kim.turn()
            collector.send(*spans, *kim.turn())
            collector.send(*spans)
            collector.drain()
            evaluation = label_and_evaluate(collector, kim)
            assert len(collector.http.post("/api/labels/queue").json()) == 2
            about = f"new kinds of question, about: {kim.words}, parcel"
            raise_alert(store, "past", tuple(kim.traces), about, resolved=True)
            paths = ("/api/summary", "/api/usage", "/api/evaluations", "/api/labels")
            before, run = [collector.get(path) for path in paths], collector.run(kim.traces[0])

            after(30, store)
            after(500, store, content_days="forever", figures_days="forever")
            assert collector.run(kim.traces[0]) == run
            assert not run["content_expired"]

            after(31, store)

            wait_until_gone(store, kim.words)
            before[-1] |= {"waiting": 0, "expired": 2}
            assert [collector.get(path) for path in paths] == before
            scores = [score | {"reason": None, "details": {}} for score in run["scores"]]
            blank = {"input": None, "output": None, "tool_calls": [], "scores": scores}
            assert collector.run(kim.traces[0]) == run | blank | {"content_expired": True}
            assert collector.get("/api/labels/queue") == []
            (alert,) = collector.get("/api/alerts")
            assert alerts.find(store, alert["id"]).lead.detail == "new kinds of question"
            for path in (
                *("/api/export", f"/api/export?trace_id={kim.traces[0]}"),
                *(f"/api/export?alert={alert['id']}", f"/api/evaluations/{evaluation}"),
            ):
                reply = collector.http.get(path)
                assert (reply.status_code, "has expired" in reply.text) == (410, True)
            assert "has expired" in collector.http.get(f"/runs/{kim.traces[0]}").text
            for path in (
                *("/", "/runs", f"/conversation?session={kim.session}"),
                *("/labels", f"/alerts/{alert['id']}", "/api/verdicts"),
            ):
                assert collector.http.get(path).status_code == 200
            assert "expired" in collector.http.get("/labels").text

            store.execute(
                """INSERT INTO score_rows
                SELECT * REPLACE ('0' AS scorer_version) FROM score_rows FINAL"""
            )
            plan = collector.get("/api/rescore", scorer="grounding")
            assert plan["runs"] == 0
            late = kim.turn()[0]
            late.trace_id = bytes.fromhex(kim.traces[1])
            kept = collector.run(kim.traces[1])
            collector.send(late)
            summary = collector.settle()
            assert collector.run(kim.traces[1]) == kept

            collector.send(*spans)  # As `goldspan import` would.
            assert collector.settle() == summary
            assert collector.run(kim.traces[0])["input"] == run["input"]

        past = alerts.find(store, alert["id"])
        alerts.accept(store, past, 1)
        sent = alerts.Delivery(
            id=past.id, opened_ns=1, webhook="", state="", tried_ns=time.time_ns()
        )
        alerts.save_delivery(store, sent)
        stream = ServiceStream("support", "")
        readings.save_arrivals(store, {stream: time.time_ns()})
        readings.save(store, [StoredReading(stream, 1, MonitorReading(monitor="m"), "learning")])
        branch = branches.BranchRecord("t", "a", "", "a", False, int(time.time()), 1)
        branches.write(store, [(branch, 1)])
        store.insert(ENDED_SESSIONS, [{"id": "a", "expires": int(time.time())}])
        exported.begin(store)
        save_judge_name(store, "mode", "A name", ["t"], int(time.time()))
        growing = tables_of(store) - SMALL
        assert growing == {each.table.name for each in (*LIFETIMES, *ALERT_LIFETIMES)}

        after(400, store)
        assert holding_rows(store) >= growing
        after(408, store)
        assert holding_rows(store) <= SMALL

        raise_alert(store, "still firing", ())
        after(408, store)
        assert [alert.service for alert in alerts.listed(store, limit=9)] == ["still firing"]


def test_each_day_touches_only_what_has_come_of_age():
    monday = int(datetime(2026, 3, 16, tzinfo=UTC).timestamp())
    config = RetentionConfig(content_days=2, figures_days=7)
    with new_store() as store:
        arrived = [(monday + day * DAY + 1) * 10**9 for day in range(21)]
        write_runs(store, 21, arrived=arrived, input="Hello")
        actions, alter = [], store.alter
        store.alter = lambda table, action: (actions.append(action), alter(table, action))

        def on(day):
            actions.clear()
            expire(store, config, monday + day * DAY + 60)
            return store.tuples(f"SELECT count(), count(input) FROM {RUNS.name}")[0]

        assert on(13) == (21, 10)
        assert (on(13), actions) == ((21, 10), [])
        assert on(14) == (14, 9)
        update, drop = actions
        assert "IN PARTITION ID '20260323'" in update
        assert drop == "DROP PARTITION ID '20260316'"


def test_spans_that_no_worker_has_read_are_kept_for_it():
    with new_store() as store:
        records.write(store, otlp.records(otlp.agent("Hi", "Hello")))

        assert not after(500, store)

        with running(store) as collector:
            assert collector.settle()["runs"] == 1
            assert collector.run()["output"] == "Hello"


def test_a_collector_applies_its_setting_to_what_was_stored_before():
    with new_store() as store:
        write_runs(store, 2, arrived=[time.time_ns() - d * DAY * 10**9 for d in (9, 2)], input="Hi")
        texts = "SELECT input FROM run_texts ORDER BY time"

        with running(store, limits=Limits(first_expiry_seconds=0), retention={"content_days": 7}):
            eventually(lambda: store.tuples(texts) == [(None,), ("Hi",)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"content_days": days}, "at least 1") for days in (0, -1, 0.5, True, "30d", "never")),
        ({"content_days": "forever"}, "must not exceed figures_days"),
        ({"figures_days": 7}, "must not exceed figures_days"),
    ],
)
def test_a_doubtful_setting_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        RetentionConfig(**settings)
