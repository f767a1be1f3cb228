"""The two keys and the Host check, on every route and over gRPC; and what is redacted where."""

import base64
import json
import re

import httpx2
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from goldspan_collector.access import Access
from goldspan_collector.http.app import create_app
from goldspan_collector.ingest.http_receiver import PATHS
from goldspan_replay.results.evaluation import Evaluation, read_results
from goldspan_replay.results.result import Outcome, Result
from goldspan_scorers import Score
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.registry import online_scorers
from goldspan_scorers.scorer import apply
from goldspan_traces import InputError, ToolCall
from support import otlp
from support.collector import PROTOBUF, free_port, running
from support.disk import tables_on_disk_with
from support.servers.anthropic_server import AnthropicServer, prompt_of

KEY, INGEST_KEY = "reads-and-writes", "only:writes"
OPEN = {"/health", "/sign-in"}
FEEDBACK = {"/api/feedback", f"/api/runs/{otlp.TRACE_ID}/feedback"}


@pytest.fixture(scope="module")
def collector():
    port = free_port()
    with AnthropicServer() as judge, pytest.MonkeyPatch.context() as monkeypatch:
        judge.install(monkeypatch)
        tables = {"sampling": {"rate": 1}, "redaction": {"emails": True, "json_keys": ["name"]}}
        with running(key=KEY, ingest_key=INGEST_KEY, grpc_port=port, **tables) as collector:
            collector.grpc, collector.judge = f"127.0.0.1:{port}", judge
            yield collector


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def routes(collector):
    """Pages are left out of the OpenAPI document, so this goes through the routers."""

    def walk(found):
        for route in found:
            if inner := getattr(route, "original_router", None):
                yield from walk(inner.routes)
            else:
                yield from ((method, route.path) for method in route.methods)

    listed = set(walk(create_app(collector.collector, Access()).routes))
    assert {("GET", "/labels"), ("POST", "/api/erasure"), ("GET", "/openapi.json")} <= listed
    return sorted((method, re.sub(r"\{.*?\}", otlp.TRACE_ID, path)) for method, path in listed)


def finished_span(**attributes):
    span = TracerProvider().get_tracer("tests").start_span("turn", attributes=attributes)
    span.end()
    return span


def test_each_route_takes_only_the_keys_that_it_should(collector):
    every = routes(collector)

    def admitted(authorization):
        headers = {"authorization": authorization} if authorization else {}
        with httpx2.Client(base_url=collector.url, headers=headers) as client:
            return {
                path for method, path in every if client.request(method, path).status_code != 401
            }

    for wrong in (None, "Bearer", f"Bearer {KEY}x", KEY, basic(KEY, ""), "Basic ?", "Basic /w=="):
        assert admitted(wrong) == OPEN
    for writer in (f"bearer {INGEST_KEY}", basic("pk-lf-any", INGEST_KEY), basic("", KEY)):
        assert admitted(writer) == OPEN | set(PATHS) | FEEDBACK
    assert httpx2.post(f"{collector.url}/sign-in", data={"key": INGEST_KEY}).status_code == 401
    assert collector.http.get("/api/summary").status_code == 200


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_stock_exporters_write_with_either_key_and_no_other(collector, protocol):
    def export(key):
        headers = {"authorization": f"Bearer {key}"}
        if protocol == "grpc":
            exporter = GrpcExporter(collector.grpc, insecure=True, headers=headers)
        else:
            exporter = HttpExporter(f"{collector.url}/v1/traces", headers=headers)
        try:
            return exporter.export([finished_span()]) == SpanExportResult.SUCCESS
        finally:
            exporter.shutdown()

    before = collector.get("/api/summary")["spans"]
    assert [export(key) for key in (INGEST_KEY, KEY, "wrong")] == [True, True, False]
    assert collector.get("/api/summary")["spans"] == before + 2


def test_without_a_key_only_names_that_nobody_can_register_are_answered(collector):
    with running(collector.store) as unlocked:

        def statuses(host):
            read = unlocked.http.get("/api/backlog", headers={"host": host})
            sent = unlocked.http.post("/v1/traces", headers=PROTOBUF | {"host": host})
            return {read.status_code, sent.status_code}

        for host in ("localhost:4318", "LOCALHOST.", "[::1]:4318", "host.docker.internal:4318"):
            assert statuses(host) == {200}
        for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test", "["):
            assert statuses(host) <= {400, 403}
        assert unlocked.http.get("/health", headers={"host": "example.test"}).status_code == 200
    assert collector.http.get("/api/backlog", headers={"host": "example.test"}).status_code == 200
    assert Access(any_host=True).answers_to("example.test")


@pytest.mark.parametrize(
    ("host", "key", "ingest_key", "message"),
    [
        ("0.0.0.0", " ", "", "other machines could read"),
        ("", "", "", "other machines could read"),
        ("127.0.0.1", "", "writer-7", "only limits who may send"),
        ("127.0.0.1", "writer-7", "writer-7", "only limits who may send"),
        ("127.0.0.1", "writer-7\nmore", "", "one line of ASCII"),
        ("127.0.0.1", "key", "writer-7é", "one line of ASCII"),
    ],
)
def test_keys_that_would_protect_nothing_are_refused(monkeypatch, host, key, ingest_key, message):
    monkeypatch.setenv("GOLDSPAN_API_KEY", key)
    monkeypatch.setenv("GOLDSPAN_INGEST_KEY", ingest_key)
    with pytest.raises(InputError, match=message) as refusal:
        Access.from_environment(host)
    assert "writer-7" not in str(refusal.value)


def test_a_run_that_never_met_a_collector_is_redacted_for_the_judge(collector):
    root = otlp.agent("Which card?", "Your card is 5555 5555 5555 4444.")
    run = otlp.run_of(root, otlp.tool("payment", {}, {"card": 5555555555554444}, parent=root))
    (scorer,) = (s for s in online_scorers(ScoringConfig()) if s.name == "hallucination")

    assert apply(scorer, run).passed

    shown = prompt_of(collector.judge.requests[-1])
    in_tool, in_answer = re.findall(r"CARD_\w+", shown)
    assert (in_tool, "5555" in shown) == (in_answer, False)


def test_every_way_in_is_redacted_before_the_disk_and_the_judge(collector, tmp_path):
    card, address, name = "6011 0009 9013 9424", "robin.vale@example.com", "Robin Vale"
    said = f"{card} of {address}"
    root = otlp.agent(f"Is it {said}?", f"It is {said}.")
    collector.send(root, otlp.tool("payment", {"name": name}, {"card": said}, parent=root))
    line = otlp.json_lines(otlp.log("note", said, parent=root))  # As `goldspan import` sends it.
    collector.post(line, "/v1/logs", content_type="application/json").raise_for_status()
    exporter = GrpcExporter(
        collector.grpc, insecure=True, headers={"authorization": f"Bearer {KEY}"}
    )
    assert exporter.export([finished_span(said=said)]) == SpanExportResult.SUCCESS
    exporter.shutdown()
    collector.drain()
    label = {"passed": True, "comment": said}
    (labelled,) = collector.http.post(f"/api/runs/{otlp.TRACE_ID}/labels", json=label).json()
    attempt = Outcome(
        status="failed",
        output=said,
        scores=(Score(name="polite", value=0, passed=False, reason=said),),
        tool_calls=(ToolCall(name="payment", arguments={"name": name, "n": 6011000990139424}),),
    )
    sent = Evaluation(
        agent="http://shop:hunter2222@agent.test/",
        results=(Result(id="case-1", input=said, attempts=(attempt,)),),
        metrics={},
        checks=(),
    )
    collector.http.post("/api/evaluations", json=sent.to_json()).raise_for_status()

    secrets = (card, card.replace(" ", ""), address, name, "hunter2222")
    assert tables_on_disk_with(collector.store, *secrets) == set()
    judged = json.dumps(collector.judge.requests)
    assert labelled["comment"] in judged
    assert not any(secret in judged for secret in secrets)
    assert collector.score("grounding")["passed"]
    (tmp_path / "baseline.json").write_text(
        json.dumps(collector.get(f"/api/evaluations/{sent.id}"))
    )
    (result,) = read_results(tmp_path / "baseline.json")
    assert (result.id, result.outcome.output) == ("case-1", labelled["comment"])
    assert (result.outcome.scores[0].name, result.outcome.tool_calls[0].name) == (
        "polite",
        "payment",
    )
