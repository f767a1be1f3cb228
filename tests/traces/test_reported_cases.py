"""Inputs in the shape of public reports, each of which goldspan once read wrongly."""

import json

import pytest

from goldspan_traces.assembly.assemble import assemble_runs
from goldspan_traces.otlp import files
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support import SHARED

pytestmark = pytest.mark.shared
CASES = SHARED / "cases/traces"
NAMES = sorted(path.parent.name for path in CASES.glob("*/expected.json")) or ["missing"]


def run_of(name):
    records = [r for path in (CASES / name).glob("[0-9]*") for r in files.read_records(path)]
    (run,) = assemble_runs(read_trace(records), Prices())
    return run


@pytest.mark.parametrize("name", NAMES)
def test_a_case_gives_its_expected_values(name):
    expected = json.loads((CASES / name / "expected.json").read_text())
    expected = {key: expected[key] for key in expected.keys() - {"library", "not_in_spans"}}

    run = run_of(name)

    found = {field: getattr(run, field) for field in expected}
    if "tool_calls" in found:
        found["tool_calls"] = [call.name for call in run.tool_calls]
    if "cost_usd" in found:
        expected["cost_usd"] = pytest.approx(expected["cost_usd"], abs=1e-6)
    assert found == expected
    assert run.truncated == (name == "attributes-dropped")


def test_dropped_attributes_name_what_is_missing_and_the_variable_to_raise():
    run = run_of("attributes-dropped")

    assert run.input == "Yes, let's go with the economy class for this option, please."
    assert run.output.startswith("To proceed with updating your reservation")
    assert run.truncated_parts == ("system_prompt",)
    assert run.history[0].role == "user"  # The graph's node has the messages that the call lost.
    assert run.cost_usd > 0  # The span above the call has its reply, and the counts in it.
    assert run.truncated_by == ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",)


def test_calls_that_name_no_model_have_that_of_their_turn():
    run = run_of("usage-without-model")

    assert (run.model, run.cost_usd) == ("gpt-5", pytest.approx(0.01527))
