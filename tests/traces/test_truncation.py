"""What OpenTelemetry's own limits do to a span, and what a run then says that it lacks."""

import json

import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.codec import from_sdk
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support.otlp import agent, chat, run_of, span, tool
from support.scoring import score_with

KIND = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o"}
TOKENS = {"llm.token_count.prompt": 900, "llm.token_count.completion": 9}
REPLY = {
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "Done.",
}


def history(turns):
    """Each earlier turn called a tool. The last message is the question."""
    messages = []
    for turn in range(turns):
        call = {"id": f"c{turn}", "function.name": "find"}
        messages += [
            {"role": "user", "content": f"Question {turn}"},
            {"role": "assistant"} | {f"tool_calls.0.tool_call.{k}": v for k, v in call.items()},
            {"role": "tool", "content": "Error: none", "tool_call_id": f"c{turn}"},
        ]
    messages.append({"role": "user", "content": "And now?"})
    return {
        f"llm.input_messages.{place}.message.{key}": value
        for place, message in enumerate(messages)
        for key, value in message.items()
    }


def through_the_sdk(attributes, **limits):
    provider = TracerProvider(span_limits=SpanLimits(**limits), shutdown_on_exit=False)
    with provider.get_tracer("library").start_as_current_span("call") as call:
        call.set_attributes(attributes)
    return assemble(read_trace(from_sdk([call])), Prices())


def without_the_oldest(attributes):
    """Older versions of the SDK make room in a full span, where newer ones refuse new keys."""
    kept = dict(list(attributes.items())[-128:])
    return run_of(span("call", kept, dropped_attributes_count=len(attributes) - 128))


def test_a_short_conversation_is_whole():
    run = through_the_sdk(KIND | history(3) | REPLY | TOKENS)

    assert (run.input, len(run.history), run.truncated) == ("And now?", 9, False)


def test_a_call_that_lost_even_its_kind_is_a_truncated_run():
    run = without_the_oldest(KIND | TOKENS | history(30) | REPLY)

    assert (run.llm_calls, run.output, run.tool_calls, run.input_tokens) == (1, "Done.", (), None)
    assert run.lacks("history")
    assert run.lacks("usage")
    assert run.truncated_by == ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",)
    assert score_with("cost", run, max_usd=1).cause == "truncated"


def test_an_earlier_turn_is_not_taken_for_this_one_when_the_newest_attributes_are_dropped():
    run = through_the_sdk(KIND | history(30) | REPLY | TOKENS)

    assert (run.input, run.output, run.tool_calls) == (None, None, ())
    assert {"input", "output", "history", "usage"} <= set(run.truncated_parts)


def test_a_request_that_survived_whole_replaces_the_messages_that_did_not():
    request = {"messages": [{"role": "user", "content": text} for text in ("Hi", "And now?")]}

    run = through_the_sdk(
        KIND | {"input.value": json.dumps(request)} | REPLY | TOKENS | history(30)
    )

    assert (run.input, run.input_tokens) == ("And now?", 900)
    assert (run.truncated, run.truncated_parts) == (True, ())


@pytest.mark.parametrize(("first", "is_whole"), [("Question 0", True), ("Another prompt", False)])
def test_a_graphs_node_supplies_the_messages_that_its_model_span_lost(first, is_whole):
    def state(*pairs):
        return json.dumps({"messages": [{"role": role, "content": said} for role, said in pairs]})

    earlier = [("user", first), *(("user", f"Question {turn}") for turn in range(1, 30))]
    node = span(
        "model",
        {
            "openinference.span.kind": "CHAIN",
            "input.value": state(*earlier, ("user", "And now?")),
            "output.value": state(("assistant", "Done.")),
        },
    )
    kept = dict(list((KIND | TOKENS | history(30)).items())[:128])

    run = run_of(node, span("call", kept, parent=node, dropped_attributes_count=99))

    assert (run.truncated, run.model_calls[0].output[0].text) == (True, "Done.")
    assert run.lacks("history") != is_whole
    assert (run.model_calls[0].input[-1].text == "And now?") == is_whole


def test_a_length_limit_is_found_by_the_json_that_it_cut():
    messages = json.dumps([{"role": "user", "content": "Hello " * 99}])
    attributes = KIND | TOKENS | REPLY | {"gen_ai.input.messages": messages}
    attributes["llm.output_messages.0.message.content"] = "Long answer. " * 99

    run = through_the_sdk(attributes, max_attribute_length=250)

    assert run.truncated_by == ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",)
    assert {"input", "output"} <= set(run.truncated_parts)
    assert not run.lacks("usage")


@pytest.mark.parametrize(
    "other",
    [
        {"name": "GET /", "dropped_attributes_count": 5},
        {"attributes": {"openinference.span.kind": "CHAIN", "input.value": '{"a": 1, ' * 9}},
    ],
)
def test_a_loss_outside_the_agent_or_broken_json_from_a_user_is_no_truncation(other):
    root = span(**other)

    assert not run_of(root, chat("Hi", "Hello", tokens=(1, 1), parent=root)).truncated


def test_an_argument_that_the_sdk_could_not_record_leaves_the_rest_to_be_scored():
    root = agent("Hi", "Hello", attributes={"goldspan.truncated": ["goldspan.arguments"]})
    cut = {"goldspan.truncated": ["gen_ai.tool.call.arguments"]}

    run = run_of(root, tool("find", {}, "Error: gone", parent=root, attributes=cut))

    assert run.truncated_parts == ("tool_calls",)
    assert score_with("tool_errors", run).passed is False
