"""A run whose model calls each repeat a long history is exact, and holds each message once."""

import pickle

import pytest

from goldspan_collector.limits import Limits
from goldspan_collector.store import records
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp import codec, span
from goldspan_traces.otlp.shared_bytes import PayloadPool
from goldspan_traces.prices import Prices
from support import coding_agent, otlp
from support.collector import running

CALLS, HISTORY_BYTES = 40, 120_000  # 2.4 MB are sent.


@pytest.fixture(autouse=True)
def sharing_from_the_start(monkeypatch):
    for module in (span, records):
        monkeypatch.setattr(module, "UNSHARED_BYTES", 0)


def sent(dialect):
    return [item for items in coding_agent.turns(CALLS, HISTORY_BYTES, dialect) for item in items]


@pytest.mark.parametrize("root_is_late", [False, True])
def test_a_coding_agent_that_sends_more_than_a_trace_may_hold_makes_an_exact_run(root_is_late):
    *calls, root = sent("genai")

    with running(limits=Limits(trace_bytes=2**20)) as collector:
        collector.send(*calls)
        if root_is_late:
            collector.collector.run_stages(60)
        collector.send(root)
        summary, run = collector.settle(), collector.run()
        exported = collector.http.get("/api/export", params={"trace_id": otlp.TRACE_ID}).content

    assert (summary["runs"], summary["left_out_traces"]) == (1, 0)
    assert (run["span_count"], run["llm_calls"], run["truncated"]) == (2 * CALLS, CALLS, False)
    assert run["input_tokens"] == sum(map(coding_agent.input_tokens, range(CALLS)))
    assert (run["input"], run["output"]) == (coding_agent.QUESTION, coding_agent.ANSWER)
    assert len(run["tool_calls"]) == CALLS - 1
    assert coding_agent.KEY.encode() not in exported
    batches = [codec.decode(line, kind="traces", json=True) for line in exported.splitlines()]
    redact = collector.collector.ingest.redactor.record
    assert {each for batch in batches for each in batch.records} == set(
        map(redact, otlp.records(*calls, root))
    )


@pytest.mark.parametrize("dialect", coding_agent.DIALECTS)
def test_a_repeated_message_is_held_once_and_reads_the_same(monkeypatch, dialect):
    plain, pool = otlp.records(*sent(dialect)), PayloadPool(0)
    pooled = [each._replace(payload=pool.add(each.payload)) for each in plain]

    run = assemble(span.read_trace(pickle.loads(pickle.dumps(pooled))), Prices())

    assert pool.size < sum(len(each.payload) for each in plain) / 4
    assert len({id(message) for call in run.model_calls for message in call.input}) == 2 * CALLS
    monkeypatch.setattr(span, "UNSHARED_BYTES", 2**30)
    assert run == assemble(span.read_trace(plain), Prices())


def test_text_that_cannot_be_shared_is_refused_past_the_limit():
    prompts = ["Thought: " + '{"role": "user"} step. ' * 2000 * n for n in range(1, 9)]
    calls = [otlp.chat(attributes={"gen_ai.prompt": prompt}) for prompt in prompts]

    with pytest.raises(span.TraceTooLargeError):
        span.read_trace(otlp.records(*calls), max_bytes=500_000)


@pytest.mark.parametrize("text", ['[{"role": "us', "[" * 500 + "]" * 500, '[{"a": NaN}]'])
def test_long_text_that_is_not_plain_json_stays_text(text):
    padded = text[0] + " " * 40_000 + text[1:]

    (read,) = span.read_trace(otlp.records(otlp.span(attributes={"input.value": padded}))).spans

    assert read.attributes["input.value"] == padded
