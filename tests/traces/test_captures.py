"""Real libraries' output gives the values that the recorded script knows to be right."""

import json
import random
from dataclasses import replace

import pytest

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.split import split_trace
from goldspan_traces.otlp import codec, files
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support import SHARED

pytestmark = pytest.mark.shared
CAPTURES = SHARED / "otlp"
NAMES = sorted(path.parent.name for path in CAPTURES.glob("*/expected.json")) or ["missing"]


def records_of(name):
    return [
        r for path in sorted((CAPTURES / name).glob("[0-9]*")) for r in files.read_records(path)
    ]


def run_of(name):
    return assemble(read_trace(records_of(name)), Prices())


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_gives_its_expected_values(name):
    expected = json.loads((CAPTURES / name / "expected.json").read_text())
    for field in ("library", *expected.pop("not_in_spans")):
        del expected[field]

    run = run_of(name)

    found = {field: getattr(run, field) for field in expected}
    if "tool_calls" in found:
        found["tool_calls"] = [call.name for call in run.tool_calls]
    assert found == expected
    (only,) = split_trace(read_trace(records_of(name))).runs
    assert only.complete
    assert replace(assemble(only.trace, Prices()), id=run.id) == run
    assert run.cost_usd > 0
    assert run.unpriced_calls == 0
    assert run.history == ()
    if run.input:
        assert run.system_prompt.startswith("You ")
        assert all(isinstance(call.arguments, dict) for call in run.tool_calls)
        assert all(isinstance(call.result, dict) or call.error for call in run.tool_calls)


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_reads_the_same_as_part_of_a_large_trace(name, monkeypatch):
    run = run_of(name)
    monkeypatch.setattr("goldspan_traces.otlp.span.UNSHARED_BYTES", 0)
    monkeypatch.setattr("goldspan_traces.otlp.attributes._PARSED_CHARACTERS", 1)

    assert replace(run_of(name), attributes={}) == replace(run, attributes={})


@pytest.mark.parametrize("name", NAMES)
def test_order_resending_and_a_trip_through_json_change_nothing(name):
    records = records_of(name) * 2
    random.Random(0).shuffle(records)
    again = [
        record
        for line in codec.encode_json(records)
        for kind in ["logs" if line.startswith('{"resourceLogs"') else "traces"]
        for record in codec.decode(line.encode(), kind=kind, json=True).records
    ]

    assert again == records
    assert assemble(read_trace(again), Prices()) == run_of(name)


@pytest.mark.parametrize(
    ("name", "documents"),
    [
        ("langfuse", [("warranty-2", 0.88), ("warranty-7", 0.57)]),
        ("openinference-langgraph", [("returns-1", 0.91), ("returns-4", 0.62)]),
    ],
)
def test_retrieved_documents_keep_their_ids_and_scores(name, documents):
    assert [(doc.id, doc.score) for doc in run_of(name).documents if doc.text] == documents
