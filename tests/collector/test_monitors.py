import threading
import time
import tomllib
from dataclasses import replace
from functools import partial

import pytest
from pydantic import ValidationError

from goldspan_collector.monitor import (
    AlertsConfig,
    Monitor,
    MonitorsConfig,
    clear,
    report,
    webhooks,
)
from goldspan_collector.monitor.evaluator import clear_evaluator_alert, raise_evaluator_alert
from goldspan_collector.monitor.stage import MonitorStage
from goldspan_collector.store import alerts, monitors, queue
from goldspan_collector.store.schema.trace_tables import RECEIPTS
from goldspan_stats.drift.incidents import Finding
from goldspan_stats.drift.traffic import Slice
from goldspan_traces import InputError
from goldspan_traces.run import ModelCall, Step, ToolCall
from support import ROOT, alerting
from support.alerting import check, store_runs, webhook
from support.collector import eventually, new_store, running
from support.otlp import EPOCH_NS

RELEASE = {"dimension": "version", "value": "1.1"}
CANARY = Finding(monitor="canary", baseline=0.02, current=0.2, start_ns=EPOCH_NS)


@pytest.fixture
def store():
    with new_store() as store:
        yield store


def states(found):
    return [(alert["monitor"], alert["state"]) for alert in found]


def test_a_bad_release_fires_once_across_restarts_and_resolves_after_the_rollback(store):
    store_runs(store, range(700))
    assert check(store) == []
    store_runs(store, range(700, 1_000), errors=0.3, version="1.1")
    (alert,) = check(store)
    assert (alert["monitor"], alert["state"], alert["culprits"]) == ("errors", "firing", [RELEASE])
    assert (alert["baseline"], alert["current"]) == pytest.approx((0.02, 0.3), abs=0.05)
    assert check(store) == [alert]
    (reading,) = store.query("SELECT * FROM monitor_readings WHERE firing")
    assert (reading["monitor"], reading["baseline"]) == ("errors", alert["baseline"])

    store_runs(store, range(1_000, 1_300))
    assert [(each["id"], each["state"]) for each in check(store)] == [(alert["id"], "resolved")]
    assert store.query("SELECT state, culprits.value AS who FROM alerts") == [
        {"state": "resolved", "who": ["1.1"]}
    ]


def test_runs_with_one_time_stamp_are_taken_in_the_order_of_their_arrival(store):
    same = {"seconds": 0, "fields": lambda _, rng: {"trace_id": rng.randbytes(16).hex()}}
    store_runs(store, range(500), **same)
    store_runs(store, range(500, 700), errors=0.3, version="1.1", **same)
    (alert,) = check(store)
    assert (alert["state"], alert["culprits"]) == ("firing", [RELEASE])
    store_runs(store, range(700, 1_000), **same)
    assert states(check(store)) == [("errors", "resolved")]


def test_a_regression_longer_than_the_runs_that_are_read_keeps_its_baseline(store):
    check = partial(alerting.check, latest_runs=800)
    store_runs(store, range(600))
    store_runs(store, range(600, 800), errors=0.3, version="1.1")
    (first,) = check(store)
    store_runs(store, range(800, 2_500), errors=0.3, version="1.2")
    (alert,) = check(store)
    assert (alert["state"], alert["culprits"]) == ("firing", [RELEASE])
    assert alert["baseline"] == pytest.approx(first["baseline"])
    store_runs(store, range(2_500, 2_800))
    assert states(check(store)) == states(check(store)) == [("errors", "resolved")]


def test_only_the_streams_own_production_runs_count(store):
    store_runs(store, range(700))
    store_runs(store, range(700, 800), errors=1, origin="eval")
    store_runs(store, range(800, 900), errors=1, environment="staging")
    store_runs(store, range(900, 1_000), errors=1, service=None)
    found = check(store, changed=[("shop", None), ("shop", "staging"), (None, None)])
    streams = {(alert["service"], alert["environment"]) for alert in found}
    assert streams == {("shop", "staging"), (None, None)}


def test_a_broken_tool_and_a_failover_are_read_from_the_calls(store):
    def calls(n, rng):
        tool = rng.choice(["search", "refund", "lookup"])
        broken = n >= 700 and tool == "refund"
        tried = [ModelCall(requested_model="a", model="a", error=broken or n % 10 == 0)]
        if tried[0].error:  # A retry of the same model is no failover.
            tried.append(ModelCall(requested_model="b" if broken else "a"))
        return {"tool_calls": (ToolCall(name=tool, error=broken),), "model_calls": tuple(tried)}

    store_runs(store, range(1_000), fields=calls)
    (alert,) = check(store)
    assert {f["monitor"]: f["baseline"] for f in alert["findings"]} == {
        "failover": 0,
        "model_errors": 0.1,
        "tool_errors": 0,
    }
    assert alert["culprits"][0] == {"dimension": "tool", "value": "refund"}


def test_a_sampled_scorer_is_weighted_and_can_blame_a_sub_agent(store):
    def verdict(n, rng):
        failed = rng.random() < (0.7 if n >= 2_000 and n % 3 == 0 else 0.05)
        chance = 1.0 if failed else 0.25
        return rng.random() < chance and {"passed": not failed, "probability": chance}

    def agents(n, _):
        return {"steps": (Step(span_id="1", kind="agent", name=f"helper-{n % 3}"),)}

    store_runs(store, range(3_000), verdict=verdict, fields=agents)
    (alert,) = check(store)
    assert (alert["monitor"], alert["culprits"][0]["value"]) == ("polite", "helper-0")
    assert (alert["baseline"], alert["current"]) == pytest.approx((0.05, 0.27), abs=0.04)


@pytest.mark.parametrize(("version", "expected"), [("1", [("polite", "firing")]), ("2", [])])
def test_a_stricter_version_of_a_scorer_is_not_a_worse_agent(store, version, expected):
    store_runs(store, range(600), verdict=lambda n, _: {"passed": n % 20 > 0})
    stricter = {"scorer_version": version}
    store_runs(store, range(600, 1_200), verdict=lambda n, _: {"passed": n % 2 > 0} | stricter)
    assert states(check(store)) == expected


def test_new_topics_and_intents_after_a_day_are_one_alert(store):
    def asked(n, _):
        new = n >= 1_300 and n % 2
        text = "Is the battery recall dangerous?" if new else f"Where is order {n}?"
        return {"input": text, "intent": "recall" if new else "orders"}

    store_runs(store, range(1_500), seconds=90, fields=asked)
    (alert,) = check(store)
    mix, topics = alert["findings"]
    assert (mix["monitor"], topics["monitor"]) == ("intent_mix", "topics")
    assert "battery" in topics["summary"]
    assert all(int(trace_id, 16) % 2 for trace_id in topics["examples"])


def test_a_monitor_that_is_turned_off_ends_its_alert(store):
    store_runs(store, range(800), fields=lambda n, _: {"error": n >= 700})
    assert states(check(store)) == [("errors", "firing")]
    assert states(check(store, ignore=["errors"])) == [("errors", "resolved")]


@pytest.mark.parametrize(
    ("limits", "bad", "monitor", "current"),
    [
        ({"rates": {"errors": 0.1}}, {"error": True}, "errors_limit", 1),
        ({"p95_latency_ms": 3_000}, {"latency_ms": 5_000}, "p95_latency_limit", 5_000),
        (
            {"daily_cost_usd": 10},
            {"model_calls": (ModelCall(cost_usd=0.5),)},
            "daily_cost_limit",
            25,
        ),
    ],
)
def test_a_fixed_limit_needs_no_history_and_clears(store, limits, bad, monitor, current):
    store_runs(store, range(50), **bad)
    (alert,) = check(store, limits=limits, ignore=["errors"])
    assert (alert["monitor"], alert["state"], alert["current"]) == (monitor, "firing", current)
    assert alert["examples"]
    store_runs(store, range(100_000, 100_500))
    assert states(check(store, limits=limits, ignore=["errors"])) == [(monitor, "resolved")]


def test_silence_is_an_alert_only_on_request(store, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: EPOCH_NS + 3_600 * 10**9)
    store_runs(store, range(5))
    assert check(store) == check(store, silence_minutes=90) == []
    assert states(check(store, changed=[], silence_minutes=30)) == [("silence", "firing")]
    monkeypatch.setattr(time, "time_ns", lambda: EPOCH_NS + 3_601 * 10**9)
    store_runs(store, [3_600])
    assert states(check(store, silence_minutes=30)) == [("silence", "resolved")]


def test_a_finding_from_elsewhere_opens_and_resolves_an_alert_and_outlives_checks(store):
    store_runs(store, range(5))
    report(store, ("shop", None), CANARY)
    report(store, ("shop", None), replace(CANARY, current=0.3))
    assert [(alert["state"], alert["current"]) for alert in check(store)] == [("firing", 0.3)]
    clear(store, ("shop", None), "canary")
    assert states(check(store)) == [("canary", "resolved")]


def test_an_accepted_breach_stays_quiet_until_it_has_cleared(store):
    report(store, ("shop", None), CANARY)
    alerts.accept(store, alerts.listed(store, limit=1)[0], EPOCH_NS)
    report(store, ("shop", None), replace(CANARY, current=0.3))
    assert states(check(store)) == [("canary", "resolved")]
    clear(store, ("shop", None), "canary")
    report(store, ("shop", None), CANARY)
    assert states(check(store)) == [("canary", "firing"), ("canary", "resolved")]


def test_a_webhook_hears_once_of_an_alert_that_lasts_and_once_of_its_end(store):
    with webhook() as (url, bodies):
        patient, prompt = ({"min_minutes": m, "webhooks": [{"url": url}]} for m in (5, 0))
        report(store, ("shop", None), CANARY)
        check(store, delivery=patient)
        clear(store, ("shop", None), "canary")
        check(store, delivery=prompt)
        assert bodies == []

        report(store, ("shop", None), CANARY)
        firing, _ = check(store, delivery=prompt)
        check(store, delivery=prompt)
        assert bodies == [firing]
        clear(store, ("shop", None), "canary")
        check(store, delivery=prompt)
        check(store, delivery=prompt)
        assert [body["state"] for body in bodies] == ["firing", "resolved"]


def test_a_cost_limit_that_joins_a_silence_alert_is_announced(store):
    silence = Finding(monitor="silence", baseline=15, current=20, start_ns=EPOCH_NS, unit="minutes")
    cost = Finding(monitor="daily_cost_limit", baseline=5, current=9, start_ns=EPOCH_NS, unit="usd")
    with webhook() as (url, bodies):
        config = AlertsConfig(min_minutes=0, webhooks=[{"url": url, "format": "slack"}])
        for finding in (silence, replace(silence, current=21), replace(cost, rank=3)):
            report(store, ("shop", None), finding)
            webhooks.deliver(store, config)
    first, second = (body["text"] for body in bodies)
    assert first.startswith("*Firing* in shop: Silence")
    assert second.startswith("*Updated* in shop: Silence")
    assert "New: Daily cost is at $9.00, against $5.00" in second


def test_any_number_of_services_takes_the_same_queries(store, monkeypatch):
    names = [f"shöp:{n}'" for n in range(12)]
    for number, name in enumerate(names):
        runs, asks = range(400 * number, 400 * number + 400), {"input": "Where is my parcel?"}
        store_runs(store, runs, seconds=600, service=name, errors=number % 2, **asks)
    check(store, changed=[(names[1], None)])  # The first insert into a table asks for its types.
    asked, client = [], store._client
    monkeypatch.setattr(store, "_client", lambda: asked.append(1) or client())
    check(store, changed=[(names[3], None)])
    for_one = len(asked)
    found = check(store, changed=[(name, None) for name in names])
    assert {alert["service"] for alert in found} == set(names[1::2])
    assert len(asked) == 2 * for_one


def test_a_stream_waits_for_enough_new_runs_only_while_more_are_coming(store):
    def waiting_after_a_step(**options):
        MonitorStage(store, Monitor(MonitorsConfig(), store), lambda: None, **options).step()
        return sorted(stream.service for stream in monitors.unchecked(store)[0])

    rows = [{"trace_id": str(n), "service": "busy" if n else "calm"} for n in range(150)]
    store.insert(RECEIPTS, [row | {"stage": "monitoring"} for row in rows])
    store.insert(RECEIPTS, [{"trace_id": "on its way", "stage": "received"}])
    assert waiting_after_a_step() == ["calm"]
    assert waiting_after_a_step(max_wait_seconds=0) == []


def test_where_a_step_cannot_take_all_streams_the_start_of_an_outage_goes_first(store):
    names = ["a", "b", "broken", "c"]
    monitor = Monitor(MonitorsConfig(), store)
    stage = MonitorStage(store, monitor, lambda: None, runs_in_a_step=1)
    for number, name in enumerate(names):
        store_runs(store, range(1000 * number, 1000 * number + 200), service=name)
    monitor.check([monitors.ServiceStream(name, "") for name in names])
    for number, name in enumerate(names):
        new = range(1000 * number + 200, 1000 * number + (210 if name == "broken" else 250))
        store_runs(store, new, service=name, errors=name == "broken")
        waiting = [{"trace_id": str(n), "service": name, "stage": "monitoring"} for n in new]
        store.insert(RECEIPTS, waiting)
    stage.step()
    assert [alert.service for alert in alerts.listed(store, limit=9)] == ["broken"]
    for left in (3, 2, 1):
        assert len(monitors.unchecked(store)[0]) == left
        stage.step()
    assert not queue.backlog(store).pending


def test_a_check_that_hangs_delays_no_webhook(store, monkeypatch):
    began, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(Monitor, "check", lambda *_: began.set() or may_end.wait(60))
    monkeypatch.setattr(webhooks, "_IDLE_SECONDS", 0.05)
    with (
        webhook() as (url, bodies),
        running(store, alerts={"min_minutes": 0, "webhooks": [{"url": url}]}),
    ):
        assert began.wait(60)
        report(store, ("shop", None), CANARY)
        try:
            assert eventually(lambda: bodies, timeout=30)[0]["monitor"] == "canary"
        finally:
            may_end.set()


def test_a_busy_services_sample_reaches_back_beyond_its_latest_runs(store):
    def verdict(n, _):
        return n % 10 == 0 and {"passed": n < 1_500 or n % 30 == 0, "probability": 0.1}

    store_runs(store, range(2_000), verdict=verdict)
    (alert,) = check(store, latest_runs=300)
    assert (alert["monitor"], alert["baseline"]) == ("polite", 0)


@pytest.mark.parametrize(
    ("cause", "expected"), [("cut_reply", ["polite_skipped"]), ("rejected", [])]
)
def test_verdicts_that_the_runs_make_a_scorer_lose_are_an_alert(store, cause, expected):
    def verdict(n, _):
        lost = n >= 100 and n % 3 > 0
        return {"status": "error" if lost else "ok", "cause": cause if lost else None} | {
            "passed": None if lost else True
        }

    store_runs(store, range(160), verdict=verdict)
    assert [alert["monitor"] for alert in check(store)] == expected


def test_an_agent_whose_tools_fail_now_and_then_in_every_run_alerts_only_when_one_never_works(
    store,
):
    def calls(n, _):
        return {
            "tool_calls": tuple(ToolCall(name="bash", error=k == 0 or n >= 60) for k in range(9))
        }

    store_runs(store, range(60), fields=calls)
    assert check(store) == []
    store_runs(store, range(60, 75), fields=calls)
    (alert,) = check(store)
    assert "no retry worked" in alert["summary"]


def test_the_evaluator_can_raise_and_clear_an_alert_about_itself(store):
    for _ in range(2):
        raise_evaluator_alert(store, "judge", "The judge has no credit.")
    (alert,) = check(store)
    assert (alert["service"], alert["summary"]) == ("goldspan", "The judge has no credit.")
    clear_evaluator_alert(store, "judge")
    assert states(check(store)) == [("evaluator:judge", "resolved")]


def test_a_failing_webhook_is_tried_again_later_and_holds_up_no_other(store, caplog):
    with webhook(500, 429) as (flaky, tries), webhook() as (sound, bodies):
        delivery = {"min_minutes": 0, "webhooks": [{"url": flaky}, {"url": sound}]}
        report(store, ("shop", None), CANARY)
        config, now_ns = AlertsConfig(**delivery), time.time_ns()
        for _ in range(2):
            webhooks.deliver(store, config, now_ns)
        assert (len(tries), len(bodies)) == (1, 1)
        for _ in range(3):
            webhooks.deliver(store, config, now_ns + 3_600 * 10**9)
        assert (len(tries), len(bodies)) == (3, 1)
    assert "HTTP 500" in caplog.text
    assert "secret-path" not in caplog.text + str(store.query("SELECT * FROM alert_deliveries"))


def test_a_slack_message_keeps_names_from_traces_as_text(store, monkeypatch):
    culprits = (Slice("version", "<!channel>\nx"),)
    report(store, ("shop", None), replace(CANARY, culprits=culprits, examples=("ab12",)))
    with webhook() as (url, bodies):
        monkeypatch.setenv("HOOK", url)
        hooks = [{"url_env": "HOOK", "format": "slack"}]
        check(store, delivery={"min_minutes": 0, "webhooks": hooks, "public_url": url})
    text = bodies[0]["text"]
    assert text.startswith("*Firing* in shop: Failure rate of canary is at 20.0%, against 2.0%")
    assert f"Alert <{url}/alerts/" in text
    assert "version &lt;!channel&gt; x" in text
    assert "/runs/ab12|ab12>" in text


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        ({}, "either url or url_env"),
        ({"url": "hooks"}, "http://"),
        ({"url_env": "NO_SUCH"}, "not set"),
    ],
)
def test_a_webhook_that_could_never_work_is_refused_at_the_start(hook, cause):
    with pytest.raises(ValidationError, match=cause):
        AlertsConfig(webhooks=[hook])


def test_a_limit_on_a_misspelt_scorer_is_refused():
    config = MonitorsConfig(limits={"rates": {"groundng": 0.1}})
    with pytest.raises(InputError, match="did you mean 'grounding'"):
        config.check_names(["grounding"])


def test_the_configuration_in_the_docs_is_valid():
    page = (ROOT / "docs/alerts.md").read_text()
    tables = tomllib.loads(page.split("```toml")[1].split("```")[0])
    MonitorsConfig(**tables["monitors"]).check_names(["hallucination"])
    assert AlertsConfig(**tables["alerts"]).webhooks
