"""Counts that a sender reports in its own way, and replies that it records in pieces."""

import json

import pytest

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support.otlp import agent, chat, log, records, run_of, span

USAGE = "gen_ai.usage."


@pytest.mark.parametrize(
    ("model", "attributes", "output"),
    [
        ("gemini-2.5-flash", {f"{USAGE}total_tokens": 1300}, 900),
        ("gpt-5", {f"{USAGE}total_tokens": 1300}, 300),
        ("gpt-5", {f"{USAGE}total_tokens": 700, f"{USAGE}reasoning.output_tokens": 200}, 300),
        ("own", {f"{USAGE}total_tokens": 900, f"{USAGE}reasoning.output_tokens": 200}, 500),
        ("own", {f"{USAGE}reasoning.output_tokens": 1000}, 1300),
    ],
)
def test_thinking_is_added_to_the_output_only_where_it_was_left_out(model, attributes, output):
    assert (
        run_of(chat(model=model, tokens=(400, 300), attributes=attributes)).output_tokens == output
    )


@pytest.mark.parametrize(
    ("scope", "tokens"), [("opentelemetry.instrumentation.bedrock", 1400), ("pydantic-ai", 1000)]
)
def test_bedrocks_cache_is_added_where_the_library_leaves_it_out(scope, tokens):
    attributes = {f"{USAGE}cache_read.input_tokens": 400, "gen_ai.provider.name": "aws.bedrock"}

    assert run_of(chat(tokens=(1000, 5), attributes=attributes), scope=scope).input_tokens == tokens


@pytest.mark.parametrize("attributes", [{}, {"gen_ai.response.id": "msg_1"}])
def test_two_libraries_that_differ_by_a_token_record_one_call(attributes):
    root = agent()
    one, other = (chat(tokens=(500, n), parent=root, attributes=attributes) for n in (118, 117))

    run = assemble(read_trace(records(root, one) + records(other, scope="other")), Prices())

    assert (run.llm_calls, run.input_tokens, run.output_tokens) == (1, 500, 117)


def test_an_unknown_operation_is_a_call_unless_calls_are_below_it():
    attributes = {"gen_ai.operation.name": "ask", "gen_ai.request.model": "gpt-5"}
    total = {f"{USAGE}input_tokens": 30, f"{USAGE}output_tokens": 3}
    outer = span("ask", attributes | total)
    inner = [chat(tokens=(n * 10, n), parent=outer, start=n) for n in (1, 2)]

    assert (run_of(outer).llm_calls, run_of(span("ask", total)).input_tokens) == (1, 30)
    assert run_of(span("ask", attributes, error=True)).error
    assert (run_of(outer, *inner).llm_calls, run_of(outer, *inner).input_tokens) == (2, 30)
    assert run_of(span("make", attributes | {"gen_ai.operation.name": "create_agent"})) is None


@pytest.mark.parametrize(
    ("choices", "answer"),
    [
        ([(0, "Ref", None), (0, "unds", ""), (0, " take days.", "stop")], "Refunds take days."),
        ([(0, "Ref", None), (1, "unds", None), (2, "", "stop")], "Refunds"),
        ([(0, "Yes.", "stop"), (1, "No.", "stop")], "Yes."),
        ([(0, "Y", None), (1, "N", None), (0, "es.", "stop"), (1, "o.", "stop")], "Yes."),
        ([(0, "Y", None), (0, "es.", None), (0, "Yes.", "stop")], "Yes."),
    ],
)
def test_chunks_are_joined_and_alternatives_are_not(choices, answer):
    call = chat("Well?")
    bodies = [{"index": i, "message": {"content": c}, "finish_reason": r} for i, c, r in choices]
    logs = [log("gen_ai.choice", body, parent=call, at=n / 10) for n, body in enumerate(bodies)]

    assert run_of(call, *logs).output == answer


def test_chunks_among_the_output_messages_are_joined():
    chunks = [
        {"role": "assistant", "parts": [{"type": "text", "content": text}], "finish_reason": reason}
        for text, reason in (("Ref", ""), ("unds.", "stop"))
    ]

    assert run_of(chat("Well?", chunks)).output == "Refunds."


@pytest.mark.parametrize("key", ["llm.prompts.0.prompt.text", "gen_ai.prompt.0.user"])
def test_a_completions_prompt_and_text_are_the_question_and_the_answer(key):
    response = json.dumps({"choices": [{"text": "Ten euros.", "index": 0}]})
    attributes = {"openinference.span.kind": "LLM", key: "Price?", "output.value": response}

    run = run_of(span("Completion", attributes))

    assert (run.input, run.output) == ("Price?", "Ten euros.")


def test_the_tools_that_a_model_was_offered_are_kept():
    offered = json.dumps([{"type": "function", "name": "find", "parameters": {"type": "object"}}])

    (tool,) = run_of(chat("Hi", attributes={"gen_ai.tool.definitions": offered})).offered_tools

    assert (tool.name, tool.parameters) == ("find", {"type": "object"})
