"""The sample, the judge, and custom scorers, in a running collector."""

import json
import secrets

import pytest

from goldspan_collector.config import Config
from goldspan_collector.judging.consent import with_consent
from goldspan_collector.queries.lookup import look_up
from goldspan_scorers.offline.batch import score_all
from goldspan_scorers.registry import models_of, online_scorers
from goldspan_traces.prices import Prices
from support.collector import eventually, new_store, running
from support.otlp import agent, span, tool
from support.scoring import scorer_named
from support.servers.anthropic_server import AnthropicServer, prompt_of, reject, reply, verdict
from support.servers.openai_server import OpenAIServer

EVERY_RUN = {"rate": 1}


def lookup_run(answer="Order 7 has shipped.", question="Where is order 7?", **options):
    root = agent(question, answer, **options)
    return [root, tool("find_order", {"id": 7}, {"order": 7, "status": "shipped"}, parent=root)]


@pytest.fixture
def judge(monkeypatch):
    with AnthropicServer() as server:
        server.install(monkeypatch)
        yield server


def test_without_a_key_the_judge_is_skipped_and_no_rate_is_claimed():
    with running(sampling=EVERY_RUN) as collector:
        collector.send(*lookup_run())
        rates = collector.settle()["rates"]

        score = collector.score("hallucination")
        assert (score["status"], score["value"]) == ("skipped", None)
        assert "ANTHROPIC_API_KEY" in score["reason"]
        assert (rates["hallucination"]["estimate"], rates["hallucination"]["n"]) == (None, 0)


def test_a_resend_or_feedback_causes_no_second_call_but_a_late_span_does(judge):
    root, lookup = lookup_run()
    said = ("gen_ai.evaluation.result", {"gen_ai.evaluation.name": "thumbs"})
    with running(sampling=EVERY_RUN) as collector:
        for spans in (
            [root, lookup],
            [lookup],
            [span("goldspan.feedback", parent=root, events=[said])],
        ):
            collector.send(*spans)
            collector.drain()
        paid = collector.score("hallucination")
        assert (len(judge.requests), paid["passed"], paid["cost_usd"] > 0) == (1, True, True)
        assert collector.store.query("SELECT name FROM feedback") == [{"name": "thumbs"}]

        judge.otherwise = reject
        collector.send(tool("track", result="Lost in transit.", parent=root))
        rate = collector.settle()["rates"]["hallucination"]

        assert "Lost in transit." in prompt_of(judge.requests[1])
        assert (rate["estimate"], rate["n"]) == (1, 1)


def test_the_sample_is_the_same_everywhere_and_every_run_says_why(judge):
    ids = [f"{number:032x}" for number in range(1, 61)]
    spans = [each for key in ids for each in lookup_run(f"Order 7 shipped. {key}", trace_id=key)]
    samples = []
    for order in (spans, spans[::-1]):
        with running(sampling={"rate": 0.3}) as collector:
            collector.send(*order)
            collector.drain()
            rows = collector.store.query("SELECT * FROM scores WHERE name = 'hallucination'")
            samples.append({row["trace_id"] for row in rows if row["status"] == "ok"})
            passed_over = collector.run(min(set(ids) - samples[-1]))["sampling"]["hallucination"]

    assert samples[0] == samples[1]
    assert 8 <= len(samples[0]) <= 30
    assert sum(row["probability"] for row in rows) / 60 == pytest.approx(0.3, abs=0.03)
    assert (passed_over["drawn"], "not drawn" in passed_over["reason"]) == (False, True)


def test_no_further_call_is_paid_for_while_verdicts_cannot_be_stored(judge, caplog):
    def failures():
        return caplog.text.count("Could not store paid verdicts")

    runs = [lookup_run(f"Order 7 shipped. {n}", trace_id=f"{n:032x}") for n in range(1, 9)]
    with running(sampling=EVERY_RUN, judge={"concurrency": 2}) as collector:
        rule = "CHECK name != 'hallucination' OR status != 'ok'"
        collector.store.execute(f"ALTER TABLE score_rows ADD CONSTRAINT broken {rule}")
        collector.send(*(each for run in runs for each in run))
        eventually(lambda: failures() >= 3, timeout=180)
        assert len(judge.requests) <= 2

        collector.store.execute("ALTER TABLE score_rows DROP CONSTRAINT broken")
        assert collector.settle()["rates"]["hallucination"]["n"] == len(judge.requests) == 8


def test_a_broken_verdict_enters_no_rate(judge):
    judge.script.append(reply('{"claims": ['))
    with running(sampling=EVERY_RUN) as collector:
        collector.send(*lookup_run())
        rate = collector.settle()["rates"]["hallucination"]

        assert collector.score("hallucination")["status"] == "error"
        assert (rate["n"], rate["missing_share"], len(judge.requests)) == (0, 1, 1)


def test_a_slow_judge_holds_up_nothing_and_its_verdict_survives_a_stop(judge):
    judge.otherwise = lambda request: verdict(request, True, delay=2)
    with new_store() as store:
        with running(store, sampling=EVERY_RUN) as collector:
            collector.send(*lookup_run())
            eventually(lambda: judge.requests)
            run = collector.run()
            assert (run["waiting"], run["scores"][0]["name"]) == (["hallucination"], "grounding")

        with running(store, sampling=EVERY_RUN) as collector:
            collector.drain()
            assert (collector.score("hallucination")["status"], len(judge.requests)) == ("ok", 1)


def test_only_production_runs_reach_the_judge(judge):
    with running(sampling=EVERY_RUN) as collector:
        collector.send(*lookup_run(attributes={"goldspan.origin": "goldspan"}))
        collector.drain()

        assert {score["status"] for score in collector.run()["scores"]} == {"skipped"}
        assert judge.requests == []


def test_a_conversation_is_judged_once_whole_when_it_has_gone_quiet(judge):
    session = {"gen_ai.conversation.id": "chat-81"}
    first, last = secrets.token_hex(16), secrets.token_hex(16)
    scorers = {"conversation_success": {}, "hallucination": {"enabled": False}}
    runs = {"conversation_quiet_seconds": 2}
    with running(sampling=EVERY_RUN, scorers=scorers, runs=runs) as collector:
        collector.send(
            agent("Cancel order 7.", "Are you sure?", trace_id=first, attributes=session)
        )
        collector.send(agent("Yes.", "Cancelled.", trace_id=last, attributes=session, start=9))
        collector.drain()

        assert collector.score("conversation_success", first)["cause"] == "not_last_turn"
        assert collector.score("conversation_success", last)["passed"] is True
    (request,) = judge.requests
    assert "Cancel order 7." in prompt_of(request)


def test_custom_scorers_come_from_the_configuration(tmp_path, monkeypatch):
    (tmp_path / "shop_checks.py").write_text(
        "def is_grounded(run): return 'shipped' in run.output\n"
    )
    monkeypatch.chdir(tmp_path)
    scorers = {
        "hallucination": {"use": "shop_checks:is_grounded", "sampled": True},
        "billing_only": {"use": "shop_checks:is_grounded", "service": "billing"},
    }
    with running(sampling=EVERY_RUN, scorers=scorers) as collector:
        collector.send(*lookup_run(), *lookup_run("It is lost.", trace_id=secrets.token_hex(16)))
        rates = collector.settle(timeout=20)["rates"]

        assert (rates["hallucination"]["estimate"], rates["hallucination"]["n"]) == (0.5, 2)
        assert "billing_only" not in rates

        verdicts = map(json.loads, collector.http.get("/api/verdicts").text.splitlines())
        (wrong,) = [row for row in verdicts if row["hallucinated"]]
        assert (wrong["output"], "shipped" in wrong["context"]) == ("It is lost.", True)


def test_a_judge_without_a_price_is_refused_at_the_start(judge):
    with pytest.raises(ValueError, match="no known price"), running(judge={"model": "our-judge"}):
        pass


def test_a_key_in_the_shell_does_not_turn_the_judge_on(judge):
    with running() as collector:
        collector.send(*(each for n in range(1, 61) for each in lookup_run(trace_id=f"{n:032x}")))
        collector.drain()

        assert judge.requests == []
        said = [
            collector.collector.judge_notice(),
            collector.http.get("/").text,
            collector.get("/api/doctor")["checks"]["judge"]["detail"],
            collector.score("hallucination", f"{1:032x}")["reason"],
        ]
        assert all("goldspan serve --judge" in text for text in said)


@pytest.mark.parametrize(
    ("tables", "is_on"),
    [
        ({"judge": {}}, True),
        ({"sampling": {}}, True),
        ({"scorers": {"tone": {"rubric": "Is kind."}}}, True),
        ({"scorers": {"latency": {"max_ms": 9}, "safety": {"enabled": False}}}, False),
    ],
)
def test_the_configuration_can_ask_for_the_judge(judge, tables, is_on):
    config = Config.model_validate(tables)
    assert bool(models_of(with_consent(online_scorers(config), config))) == is_on


def test_a_local_model_has_a_daily_limit_in_calls_that_a_restart_keeps(store):
    with OpenAIServer() as server:
        local = {"provider": "openai", "model": "house-model", "base_url": server.url}
        sampling = {"rate": 1, "daily_local_calls": 2, "daily_budget_usd": 0}
        tables = {"judge": local | {"concurrency": 1}, "sampling": sampling}
        tables["scorers"] = {"hallucination": {"sampled": False}}
        for numbers in ([1, 2, 3], [4]):
            with running(store, **tables) as collector:
                for n in numbers:
                    collector.send(*lookup_run(f"Order 7 shipped. {n}", trace_id=f"{n:032x}"))
                rate = collector.settle()["rates"]["hallucination"]
                notice = collector.collector.judge_notice()

    assert (len(server.requests), rate["n"]) == (2, 2)
    assert "a limit of 2 calls a day" in notice


def test_a_missing_history_is_the_same_online_and_offline(judge):
    session, ids = {"gen_ai.conversation.id": "chat-81"}, [f"{n:032x}" for n in (1, 2)]
    long_answer = "Order 7 has shipped. " * 300 + "That is all."
    scorers = {"conversation_success": {}, "hallucination": {"enabled": False}}
    tables = {"sampling": EVERY_RUN, "scorers": scorers, "runs": {"conversation_quiet_seconds": 0}}
    with running(**tables) as collector:
        first = lookup_run(long_answer, trace_id=ids[0], attributes=session)
        collector.send(
            *first, agent("Thanks.", "Bye.", trace_id=ids[1], attributes=session, start=9)
        )
        collector.drain()
        runs = [found.run for found in look_up(collector.store, Prices(), ids).values()]

    list(score_all([scorer_named("conversation_success")], runs, [None, None], workers=1))

    online, offline = map(prompt_of, judge.requests)
    assert online == offline
    assert all(text in online for text in ('"status": "shipped"', "That is all."))
