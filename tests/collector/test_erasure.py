"""Erasure by trace, conversation and user, checked against the files on disk."""

import io
import re
import threading
import time

import pytest
import typer

from goldspan_cli.commands.erase import app as erase_command
from goldspan_collector.limits import Limits
from goldspan_collector.privacy import erasure
from goldspan_collector.privacy.erasure import Subjects
from goldspan_collector.privacy.redaction import redactor_of
from goldspan_collector.store import StoreError, records
from goldspan_collector.store import erasure as stored
from goldspan_collector.store.connect import open_server
from goldspan_collector.store.failures import save_judge_name
from goldspan_collector.store.schema.trace_tables import RECORDS
from goldspan_traces import InputError
from goldspan_traces.redaction.redactor import Redaction
from support import otlp
from support.collector import eventually, new_store, running
from support.disk import tables_of, tables_on_disk_with, wait_until_gone
from support.personal import Person, label_and_evaluate, quoting, raise_alert
from support.servers.anthropic_server import AnthropicServer
from support.servers.clickhouse_server import ClickHouseServer

# A new table goes here only if it cannot hold a trace's id or anything from a trace.
IMPERSONAL = {
    *("alert_acceptances", "alert_deliveries", "monitor_reading_rows", "monitored_streams"),
    *("ended_sessions", "expiries", "heartbeat_rows", "ingest_rows", "schema_versions", "secrets"),
    *("exported_scores", "waiting_feedback"),  # Hashes, and what is not yet part of any run.
    "failure_state_rows",  # What people have decided about a failure mode, by its hash.
    *("rollup_states", "score_sums"),  # Days, and sums over groups of conversations.
}
QUICK = Limits(erasure_poll_seconds=0.2)


def erase(collector, confirm=True, **subjects):
    reply = collector.http.post("/api/erasure", params={"confirm": confirm}, json=subjects)
    done = {"in_tables": 0, "in_old_files": 0, "detached_parts": []}
    eventually(lambda: collector.get("/api/erasure") == done)
    return reply.raise_for_status().json()


def end_the_watch(store):
    """An entry is forgotten only once the collector has seen that its old files are gone."""
    eventually(lambda: set(stored.by_stage(store)) == {"watching"})
    erasure.process_requests(store, watch_seconds=0)


def find(store, **subjects):
    return erasure.find(store, redactor_of(store, Redaction()), Subjects(**subjects))


def test_a_user_is_gone_from_every_file_and_nobody_else_is(monkeypatch):
    kim, other = Person(), Person()
    with AnthropicServer(otherwise=quoting) as judge:
        judge.install(monkeypatch)
        with running(sampling={"rate": 1}, limits=QUICK) as collector:
            store = collector.store
            first = kim.turn()
            collector.send(*first, *kim.turn(**{"user.id": None}), *other.turn())
            collector.drain()
            collector.send(otlp.tool("late", {}, kim.words, parent=first[0]))  # A second version.
            plain = {"user.id": kim.user, "http.body": kim.words}
            collector.send(otlp.span("GET /", plain, trace_id=kim.new_trace()))  # Never a run.
            collector.drain()
            rootless = {"trace_id": kim.new_trace(), "parent": b"no top!!"}
            for _ in range(2):  # A trace that is read again has its branches stored.
                collector.send(otlp.span("a", plain, **rootless))
                collector.drain()
            evaluations = [label_and_evaluate(collector, each) for each in (kim, other)]
            raise_alert(store, "elsewhere", (kim.traces[0], other.traces[0], kim.traces[1]))
            save_judge_name(store, "mode", kim.words, kim.traces[:1], int(time.time()))
            store.execute("DELETE FROM feedback_rows WHERE name = 'thumbs'")  # Only a mask.
            spent = collector.get("/api/usage")
            everything = (kim.user, kim.session, kim.words, *kim.traces)
            personal = tables_of(store) - IMPERSONAL - {"erasures"}
            personal.remove("suspect_score_rows")  # It has past days only: see test_rollups.py.
            assert tables_on_disk_with(store, *everything) == personal

            counted = erase(collector, confirm=False, users=[kim.user])
            assert counted.pop("traces_in_part") == 1  # The one whose root span has not come.
            assert counted == {"traces": 4, "runs": {"support": 2}, "confirmed": False}
            assert collector.run(kim.traces[0])["user_id"] == kim.user
            assert erase(collector, users=[kim.user])["traces"] == 4

            assert tables_on_disk_with(store, kim.user, kim.session, kim.words) == set()
            end_the_watch(store)
            wait_until_gone(store, *everything)
            assert erase(collector, users=[kim.user])["traces"] == 0

            summary = collector.settle()
            assert (summary["runs"], summary["spans"]) == (1, 2)
            assert other.words in collector.score("hallucination", other.traces[0])["reason"]
            (alert,) = collector.get("/api/alerts")
            assert alert["examples"] == other.traces
            assert store.tuples("SELECT examples FROM alerts") == [(other.traces,)]
            replies = [collector.http.get(f"/api/evaluations/{key}") for key in evaluations]
            assert [reply.status_code for reply in replies] == [410, 200]
            assert spent["evaluator"]["cost_usd"] > 0
            paid = collector.get("/api/usage")["evaluator"]["cost_usd"]
            assert paid == pytest.approx(spent["evaluator"]["cost_usd"])


def test_a_verdict_or_a_span_that_comes_after_the_erasure_goes_too(monkeypatch):
    kim, erased = Person(), threading.Event()

    def slow(request):
        erased.wait(60)
        return quoting(request)

    with AnthropicServer(otherwise=slow) as judge:
        judge.install(monkeypatch)
        with running(sampling={"rate": 1}, judge={"concurrency": 1}, limits=QUICK) as collector:
            spans = kim.turn()
            collector.send(
                *spans,
                otlp.agent(
                    "And now?",
                    "Soon.",
                    trace_id=kim.new_trace(),
                    attributes={"session.id": kim.session},
                ),
                otlp.tool("find_order", {}, "soon", trace_id=kim.traces[1]),
            )
            eventually(lambda: judge.requests)
            erase(collector, conversations=[kim.session])

            erased.set()
            spend = "SELECT trace_id FROM spend WHERE trace_id LIKE 'erased-%'"
            eventually(lambda: collector.store.query(spend))
            collector.send(*spans)

            private = (kim.user, kim.session, kim.words)
            wait_until_gone(collector.store, *private)
            assert collector.settle()["runs"] == 0
            assert len(judge.requests) == 1  # The other run was held, and never sent.


def test_who_is_meant_is_read_from_spans_and_logs_that_no_worker_has_seen():
    people = {name: Person() for name in "abcdefghi"}

    def one(name, attributes, **options):
        root = otlp.span("x", attributes, trace_id=people[name].new_trace())
        return otlp.records(root, **options)

    logged = otlp.span(trace_id=people["e"].new_trace())
    address = "kim@example.com"
    with new_store() as store:
        hiding = redactor_of(store, Redaction(emails=True))
        records.write(
            store,
            [
                *one("a", {"user.id": 7, "session.id": "shared"}),
                *one("b", {"metadata.user_id": '"7"'}),
                *one("c", {}, resource={"enduser.id": "7", "service.name": "billing"}),
                *one("d", {"order": 7, "text": "7", "user.id": "77", "session.id": "shared"}),
                *otlp.records(otlp.log("note", "hello", {"user.id": "7"}, parent=logged)),
                *map(hiding.record, one("f", {"user.id": address})),
                *one("g", {"session.id": "shared"}),  # It may be either user's.
                *one("h", {"user.id": "x" * 300}),
                *one("i", {"user.id": "o'neil \\ é"}),
            ],
        )

        def meant(**subjects):
            found = find(store, **subjects).trace_ids
            return "".join(name for name, each in people.items() if each.traces[0] in found)

        assert meant(users=["7"]) == "abce"
        assert meant(users=["7"], service="billing") == "c"
        assert meant(users=[address, "x" * 300, "o'neil \\ é"]) == "fhi"
        assert meant(conversations=["shared"]) == "adg"
        assert meant(traces=[people["b"].traces[0].upper(), "f" * 32]) == "b"


@pytest.mark.slow
def test_an_erasure_that_dies_at_any_write_is_finished_later(monkeypatch):
    """Through the HTTP client. Each attempt gets one write further than the last."""
    kim = Person()
    with ClickHouseServer() as server:
        store = open_server(server.dsn)
        with running(store, limits=QUICK) as collector:
            collector.send(*kim.turn())
            collector.drain()
        store.execute(f"INSERT INTO spend_rows VALUES (now(), '{kim.traces[0]}', 'judge', 0.25)")
        erasure.request(store, find(store, users=[kim.user]))
        alter, deaths = store.alter, []

        def dying(table, action, **parameters):
            if (table.name, "before") not in deaths:
                deaths.append((table.name, "before"))
            else:
                alter(table, action, **parameters)
            raise StoreError("the process died")

        monkeypatch.setattr(store, "alter", dying)

        def finished():
            try:
                erasure.process_requests(store, QUICK.erasure_watch_seconds)
            except StoreError:
                return False
            return set(stored.by_stage(store)) == {"watching"}

        eventually(finished)
        assert len(deaths) >= 7
        assert tables_on_disk_with(store, kim.user, kim.words, *kim.traces) == {"erasures"}
        assert store.tuples("SELECT sum(cost_usd) FROM spend") == [(0.25,)]
        store.close()


def test_the_command_counts_first_and_names_what_it_cannot_reach(monkeypatch, capsys):
    kim = Person()
    with running(key="the key", limits=QUICK) as collector:
        records.write(collector.store, otlp.records(*Person().turn()))
        collector.drain()
        for (partition,) in collector.store.tuples("SELECT DISTINCT _partition_id FROM records"):
            collector.store.alter(RECORDS, f"DETACH PARTITION ID '{partition}'")
        collector.send(*kim.turn())
        collector.drain()
        monkeypatch.setenv("GOLDSPAN_API_KEY", "the key")

        def command(typed):
            keyboard = io.StringIO(typed)
            keyboard.isatty = lambda: bool(typed)
            monkeypatch.setattr("sys.stdin", keyboard)
            arguments = ["--user", kim.user, "--collector", collector.url]
            return erase_command(arguments, standalone_mode=False)

        with pytest.raises(InputError, match="pass --yes"):
            command("")
        assert capsys.readouterr().out == "Found 1 trace: 1 run of 'support'.\n"
        with pytest.raises(typer.Abort):
            command("n\n")
        assert not stored.listed(collector.store)

        assert command("y\n") == 1
        assert re.search(r"Erased 1 trace\..*/detached/", capsys.readouterr().out, re.DOTALL)
        assert tables_on_disk_with(collector.store, kim.user, kim.words) == set()

        for body in ({}, {"users": [""]}, {"traces": ["7"]}, {"user": "kim"}, {"users": "kim"}):
            assert collector.http.post("/api/erasure?confirm=1", json=body).status_code == 400
        assert collector.settle()["runs"] == 1


@pytest.mark.slow
def test_a_users_runs_go_and_those_of_others_in_the_trace_stay(monkeypatch):
    kim, other, socket = Person(), Person(), b"a socket"

    def turn(person, start):
        own = {"user.id": person.user}
        root = otlp.agent(person.words, "Yes.", parent=socket, attributes=own, start=start)
        return [root, otlp.tool("ask", {}, person.words, parent=root, start=start)]

    hers, his, unfinished = turn(kim, 0), turn(other, 1), turn(kim, 2)
    unfinished[0].ClearField("attributes")
    unfinished[0].attributes.extend(otlp.agent(kim.words).attributes)
    ids = [f"{spans[0].span_id.hex()}-{otlp.TRACE_ID}" for spans in (hers, his)]
    with running(limits=QUICK) as collector:
        store = collector.store
        collector.send(*hers, *his)
        collector.send(otlp.agent(kim.words, parent=hers[1]), resource={"service.name": "back"})
        collector.drain()
        label = {"scorer": "grounding", "passed": False, "comment": kim.words}
        collector.http.post(f"/api/runs/{ids[0]}/labels", json=label).raise_for_status()
        raise_alert(store, "elsewhere", tuple(ids))
        own = {"user.id": kim.user}
        collector.send(otlp.chat(kim.words, parent=unfinished[0], attributes=own, start=2))
        collector.collector.run_stages(60)

        found = erase(collector, users=[kim.user], service="support")
        assert (found["runs"], found["traces_in_part"]) == ({"support": 1, "back": 1}, 1)
        assert tables_on_disk_with(store, kim.user, kim.words) == set()

        collector.send(
            *unfinished, otlp.tool("late", {}, kim.words, parent=hers[0]), *turn(other, 3)
        )
        collector.drain()
        wait_until_gone(store, kim.words)
        end_the_watch(store)
        wait_until_gone(store, ids[0])

        summary = collector.settle()
        assert (summary["runs"], summary["spans"]) == (2, 4)
        assert collector.run()["input"] == other.words
        assert collector.get("/api/alerts")[0]["examples"] == ids[1:]

        assert erase(collector, runs=[ids[1]])["runs"] == {"support": 1}
        assert collector.settle()["runs"] == 1
