"""Real frameworks' traces give the turns, tool calls and tool errors that really happened."""

import pytest

from goldspan_traces.assembly.assemble import assemble_runs
from goldspan_traces.otlp import codec
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support import airline

pytestmark = [pytest.mark.slow, pytest.mark.shared]


def with_tool_errors():
    """The positions of the conversations that hold the data set's 73 tool errors."""
    return [
        position
        for position, conversation in enumerate(airline.conversations())
        if any(
            message["role"] == "tool" and message["content"].startswith("Error")
            for message in conversation["messages"]
        )
    ]


@pytest.mark.parametrize("framework", airline.FRAMEWORKS)
def test_runs_are_the_true_turns_with_their_tool_calls_and_all_73_errors(framework):
    errors = 0
    for turn in airline.record(framework, with_tool_errors()):
        records = codec.decode(turn.request, kind="traces", json=False).records
        (run,) = assemble_runs(read_trace(records), Prices())

        assert (run.input, run.output, run.error) == (turn.input, turn.output, False)
        assert (run.session_id, run.llm_calls) == (turn.conversation, turn.model_requests)
        assert [(call.name, call.error) for call in run.tool_calls] == [
            (call.name, call.failed) for call in turn.tool_calls
        ]
        is_whole = (run.input_tokens, run.output_tokens) == (turn.input_tokens, turn.output_tokens)
        assert is_whole != run.lacks("usage")
        assert not run.lacks("input", "output", "history", "tool_results")
        assert all(call.output for call in run.model_calls)
        errors += sum(call.error for call in run.tool_calls)
    assert errors == 73
