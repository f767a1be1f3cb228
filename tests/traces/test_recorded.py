"""Real output of more libraries, each file named for one and its version.

Each ran the same agent against a scripted stand-in for OpenAI's API: one tool call, then the
answer, in two model calls of 1,000 input tokens (400 cached) and 20 and 30 output tokens. Most had
an earlier turn. Resources were emptied and file paths replaced; the rest is as it was sent.
"""

from dataclasses import replace
from pathlib import Path

import pytest

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.split import split_trace
from goldspan_traces.otlp.files import read_traces
from goldspan_traces.prices import Prices

RECORDED = sorted((Path(__file__).parent / "recorded").glob("*.jsonl.gz"))
WITHOUT_CACHE_COUNTS = ("google-adk-1.14", "semantic-kernel", "strands-0.2")
FIRST_TURNS = ("openinference-llamaindex", "semantic-kernel")
WITH_SESSIONS = ("google-adk", "langsmith", "openllmetry", "strands")


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.name)
def test_a_librarys_trace_gives_what_the_script_did(path):
    (trace,) = read_traces(path)

    (only,) = split_trace(trace).runs
    run = assemble(only.trace, Prices())

    assert only.complete
    assert run.input == "Where is my order A-7?"
    assert run.output == "Order A-7 has shipped and arrives on Friday."
    assert (run.llm_calls, run.input_tokens, run.output_tokens) == (2, 2000, 50)
    cached = (None, 0.00033) if path.name.startswith(WITHOUT_CACHE_COUNTS) else (800, 0.00027)
    assert (run.cache_read_tokens, round(run.cost_usd, 9)) == cached
    (call,) = run.tool_calls
    assert call.name.endswith("lookup_order")
    assert call.arguments == {"order_id": "A-7"}
    assert str(call.result) == "{'status': 'shipped', 'eta': 'Friday'}"
    earlier = [] if path.name.startswith(FIRST_TURNS) else ["Hello there"]
    assert [message.text for message in run.history if message.role == "user"] == earlier
    assert run.session_id == ("s-1" if path.name.startswith(WITH_SESSIONS) else None)
    assert not run.error


@pytest.mark.parametrize(
    "path",
    [p for p in RECORDED if "agents" in p.name or "llamaindex" in p.name],
    ids=lambda p: p.name,
)
def test_a_frameworks_inner_steps_wait_for_its_outer_span_but_that_does_not_wait_for_a_job(path):
    (trace,) = read_traces(path)
    (root,) = (span for span in trace.spans if span.parent_id is None)
    inner = tuple(span for span in trace.spans if span is not root)
    in_a_job = (replace(root, parent_id="a job"), *inner)

    assert not any(run.complete for run in split_trace(replace(trace, spans=inner)).runs)
    assert [run.complete for run in split_trace(replace(trace, spans=in_a_job)).runs] == [True]
