"""Where the SDK has a key, only who holds that key can keep a run out of production."""

import time

import pytest
from opentelemetry import context, propagate, trace

import goldspan
from goldspan import origin
from goldspan.calls.capture import capture
from goldspan_replay.config import EvalConfig
from goldspan_replay.targets.endpoint import EndpointTarget
from goldspan_replay.targets.reply import Conversation
from goldspan_scorers.cases.case import Case
from support.servers.model_server import Loopback


@goldspan.tool(side_effects=True)
def refund():
    return "refunded"


@pytest.fixture
def served(receiver):
    """The origins that the spans of a request get, ours and another library's."""

    def serve(baggage, **settings):
        receiver.accepted.clear()
        goldspan.init(endpoint=receiver.url, **settings)
        with goldspan.from_headers({"baggage": baggage}):
            goldspan.agent(str)("hi")
            trace.get_tracer("theirs").start_span("chat", attributes={"gen_ai.system": "x"}).end()
            with pytest.raises(goldspan.SideEffectError):  # This needs no proof.
                refund()
        assert goldspan.flush()
        return {span.get("goldspan.origin") for span in receiver.spans}

    return serve


def baggage_of_eval():
    class Agent(Loopback):
        def answer(self, path, body):
            return 200, "application/json", ['{"answer": "Yes."}']

    with Agent() as agent:
        case = Case(input="hi")
        EndpointTarget(agent.url, EvalConfig()).ask(case, Conversation(case))
    return agent.requests[0][1]["baggage"]


@pytest.mark.parametrize("proof", ["", "x", "9999999999.00", "%C2%B2.%C3%A9", "9" * 999])
def test_a_mark_without_a_proof_counts_as_production(served, proof):
    baggage = f"goldspan.origin=eval,goldspan.origin_proof={proof}"

    assert served(baggage, api_key="k") == {None}
    assert served(baggage) == {"eval"}


def test_the_key_in_the_standard_variable_counts_too(served, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20k")

    assert served("goldspan.origin=eval") == {None}
    assert served(baggage_of_eval()) == {"evaluation"}


def test_eval_proves_its_mark_for_either_key_and_only_for_a_time(served, monkeypatch):
    monkeypatch.setenv("GOLDSPAN_API_KEY", "reads")
    monkeypatch.setenv("GOLDSPAN_INGEST_KEY", "sends")
    baggage = baggage_of_eval()

    assert "reads" not in baggage
    assert served(baggage, api_key="reads") == served(baggage, api_key="sends") == {"evaluation"}
    assert served(baggage, api_key="another") == {None}
    assert served(baggage.replace("=evaluation", "=replay"), api_key="sends") == {None}
    later = time.time() + origin.PROOF_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert served(baggage, api_key="sends") == {None}


def test_an_evaluation_in_process_proves_its_requests_to_other_services(served, monkeypatch):
    monkeypatch.setenv("GOLDSPAN_INGEST_KEY", "sends")
    headers = {}
    with capture(origin="eval"):
        propagate.inject(headers)

    assert served(headers["baggage"], api_key="sends") == {"eval"}


def test_a_mark_made_in_the_process_needs_no_proof(receiver):
    goldspan.init(endpoint=receiver.url, api_key="k")
    token = context.attach(origin.mark("goldspan"))
    goldspan.agent(str)("hi")
    context.detach(token)

    assert goldspan.flush()
    assert receiver.spans[0]["goldspan.origin"] == "goldspan"
