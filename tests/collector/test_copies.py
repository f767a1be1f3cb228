"""A model call that LangChain and the model's client record in separate traces counts once."""

import itertools

import pytest

from support.collector import running
from support.otlp import TRACE_ID, agent, chat

LANGCHAIN, CLIENT = "openinference.instrumentation.langchain", "com.anthropic.sdk.python"
COPY, OTHER = "c" * 32, "d" * 32


def graph(**call):
    root = agent("Hi", "Hello", end=5)
    return [root, chat("Hi", "Hello", parent=root, start=1, end=2, **call)]


def client_call(trace_id=COPY, start=1.01, end=1.99, **call):
    return chat(trace_id=trace_id, start=start, end=end, **call)


@pytest.mark.parametrize("call", [{"tokens": (100, 10)}, {"error": True}])
@pytest.mark.parametrize("order", [(0, 1, 0), (1, 0)])
def test_the_call_counts_once_whichever_trace_comes_first(order, call):
    requests = [([client_call(**call)], CLIENT), (graph(**call), LANGCHAIN)]
    with running() as collector:
        for spans, scope in (requests[place] for place in order):
            collector.send(*spans, scope=scope)
            collector.drain()

        assert [run["id"] for run in collector.get("/api/runs")["runs"]] == [TRACE_ID]
        assert collector.store.tuples("SELECT DISTINCT run_id FROM scores") == [(TRACE_ID,)]


def test_other_calls_at_the_same_time_stay():
    ids = (f"{number:032x}" for number in itertools.count(1))
    same = {"tokens": (100, 10)}
    with running() as collector:
        collector.send(
            client_call(next(ids), **same),  # The copy.
            client_call(next(ids), start=1.5, **same),  # The framework made only one call.
            client_call(next(ids), tokens=(100, 90)),
            client_call(next(ids), end=3, **same),
            scope=CLIENT,
        )
        collector.send(client_call(OTHER, **same), scope="other", resource={"process.pid": 7})
        collector.send(*graph(**same), scope=LANGCHAIN)

        assert collector.settle()["runs"] == 5
