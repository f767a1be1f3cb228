import sys
import threading

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from goldspan_collector.store import StoreError, processes, queue
from support.alerting import check, store_runs
from support.collector import eventually, running
from support.otlp import agent, retrieval, span
from support.servers.anthropic_server import AnthropicServer


def scrape(collector):
    """Values by name and label values."""
    reply = collector.http.get("/metrics").raise_for_status()
    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    return {
        (sample.name.removeprefix("goldspan_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }


def of_store(collector):
    return eventually(lambda: (found := scrape(collector))["store_up",] and found)


@pytest.fixture(scope="module")
def waiting():
    """A collector in which a trace stays pending."""
    with running(runs={"settle_seconds": 3600}) as collector:
        yield collector


def test_metrics_count_what_came_in_what_was_spent_and_what_fires(monkeypatch):
    with AnthropicServer() as judge:
        judge.install(monkeypatch)
        with running(key="a-test-key", sampling={"rate": 1, "daily_budget_usd": 3}) as collector:
            before = of_store(collector)
            sound = agent("Hi", "It costs $5.")
            collector.send(sound, retrieval("It costs $5.", parent=sound), span(trace_id="0" * 32))
            collector.post(b"not protobuf")
            httpx2.post(f"{collector.url}/v1/traces")
            assert httpx2.get(f"{collector.url}/metrics").status_code == 401
            collector.drain()
            store_runs(collector.store, range(1, 601), errors=0.02)
            store_runs(collector.store, range(601, 801), errors=0.5)
            check(collector.store)
            after, usage = of_store(collector), collector.get("/api/usage")

    expected = {
        ("accepted_records_total",): 2,
        ("rejected_records_total", "invalid"): 1,
        ("refused_requests_total", "undecodable"): 1,
        ("refused_requests_total", "unauthorized"): 1,
        ("refused_requests_total", "too_large"): 0,
        ("ingest_in_flight_bytes",): 0,
        ("store_pending_traces",): 0,
        ("store_unworked_shards",): 0,
        ("stalled_loops",): 0,
        ("store_firing_alerts",): 1,
        ("store_judge_spent_today_usd",): pytest.approx(usage["evaluator"]["today_usd"]),
    }
    assert {key: before[key] for key in expected} == dict.fromkeys(expected, 0)
    assert {key: after[key] for key in expected} == expected
    assert 0 < after["store_judge_spent_today_usd",] < after["judge_daily_budget_usd",] == 3
    assert ("store_oldest_pending_seconds",) not in after
    assert after["config_in_use",] == 1
    assert (("process_resident_memory_bytes",) in after) == (sys.platform == "linux")


def test_the_backlog_has_a_size_and_an_age(waiting):
    waiting.send(agent("Hi", "Hello"))

    eventually(lambda: of_store(waiting)["store_oldest_pending_seconds",] > 0)
    assert of_store(waiting)["store_pending_traces",] == 1


def test_shards_that_nobody_works_are_counted(waiting, monkeypatch):
    monkeypatch.setattr(processes, "unworked_shards", lambda _: ["1/3", "2/3"])
    assert of_store(waiting)["store_unworked_shards",] == 2


def test_a_sender_cannot_make_up_a_label(waiting):
    for number in range(3):
        waiting.http.get(f"/api/runs/{number:032x}")
        waiting.http.request("PROPFIND", f"/nothing/{number}")

    def timed():
        name = "http_request_duration_seconds_count"
        return {key[1:]: count for key, count in scrape(waiting).items() if key[0] == name}

    eventually(lambda: timed().get(("other", "other", "404")) == 3)
    assert timed()["GET", "/api/runs/{id}", "404"] == 3
    assert not any("nothing" in route or "000" in route for _, route, _ in timed())


def test_a_scrape_is_answered_while_the_store_hangs_or_fails(waiting, monkeypatch):
    released, asked = threading.Event(), []

    def hang_then_fail(store):
        asked.append(store)
        released.wait()
        raise StoreError("scripted")

    with monkeypatch.context() as patch, waiting.limited(probe_seconds=0.05):
        patch.setattr(queue, "backlog", hang_then_fail)
        scrapes = [scrape(waiting) for _ in range(3)]
        assert len(eventually(lambda: asked)) == 1
        released.set()
        scrapes.append(scrape(waiting))

    for found in scrapes:
        assert {key: found[key] for key in found if "store" in key[0]} == {("store_up",): 0}
        assert ("accepted_records_total",) in found
    assert of_store(waiting)["store_deferred_traces",] == 0
