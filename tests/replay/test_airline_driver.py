"""The driver of real traffic tells the truth about what it played."""

import json

import pytest

from goldspan_traces.otlp.files import read_traces
from support import airline

pytestmark = [pytest.mark.slow, pytest.mark.shared]


@pytest.mark.parametrize("framework", airline.FRAMEWORKS)
def test_an_agent_makes_the_calls_of_the_data_set_in_one_trace_a_turn(framework, tmp_path):
    messages = [message for each in airline.conversations()[:5] for message in each["messages"]]
    calls = [call["function"] for message in messages for call in message.get("tool_calls") or []]

    turns = airline.record(framework, range(5))

    made = [(call.name, call.arguments) for turn in turns for call in turn.tool_calls]
    assert made == [(call["name"], json.loads(call["arguments"])) for call in calls]
    assert sum(turn.tool_errors for turn in turns) == 6
    traces = read_traces(airline.write_traces(tmp_path / "traces.pb", turns))
    assert [trace.trace_id for trace in traces] == [turn.trace_id for turn in turns]
