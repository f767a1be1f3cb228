"""Spans in the shapes that their emitters' source describes, where no recording has them."""

import json

import pytest

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support.otlp import agent, chat, log, records, run_of, span

DETAILS = "gen_ai.client.inference.operation.details"
CUT = '[{"role":"user","parts":[{"text":"<session_context>...[TRUNCATED: original length 12000]'


def gemini_turn(**attributes):
    turn = span("user_prompt", {"gen_ai.operation.name": "user_prompt"}, end=3)
    own = {"gen_ai.operation.name": "llm_call", "gen_ai.request.model": "gemini-2.5-flash"}
    return turn, span("llm_call", own | attributes, parent=turn, start=1, end=2)


def said(role, *texts):
    return {"role": role, "parts": [{"type": "text", "content": text} for text in texts]}


def test_gemini_clis_response_logs_complete_its_call_and_are_no_second_one():
    tokens = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 20}
    turn, call = gemini_turn(**tokens)
    counts = {"input": 1000, "output": 20, "cached_content": 400, "thoughts": 300, "tool": 0}
    response = {f"{name}_token_count": count for name, count in counts.items()}
    details = tokens | {"gen_ai.operation.name": "generate_content"}

    run = run_of(
        turn,
        call,
        log("gemini_cli.api_response", attributes=response, parent=turn, at=1.999),
        log(DETAILS, attributes=details, parent=turn, at=1.999),
        scope="gemini-cli",
    )

    assert (run.llm_calls, run.cache_read_tokens, run.output_tokens) == (1, 400, 320)


def test_what_gemini_cli_cut_is_read_from_its_logs_or_else_is_missing():
    turn, call = gemini_turn(**{"gen_ai.input.messages": CUT})
    sent = [said("user", "<session_context>", "Hi"), said("system", "Hello"), said("user", "Port?")]
    request = log(DETAILS, attributes={"gen_ai.input.messages": json.dumps(sent)}, parent=call)

    whole, cut = (run_of(turn, call, *logs, scope="gemini-cli") for logs in ([request], []))

    assert (whole.input, whole.truncated) == ("Port?", False)
    assert [(m.role, m.text) for m in whole.history] == [("user", "Hi"), ("assistant", "Hello")]
    assert (cut.input, cut.lacks("input")) == (None, True)


def test_codex_logs_its_answer_and_says_when_it_shortened_a_result():
    turn = span("session_task.turn")
    dispatch, item = span("dispatch", parent=turn), span("handle_output_item_done", parent=turn)
    result = {"event.name": "codex.tool_result", "tool_name": "exec", "output_truncated": True}
    answer = {"event.name": "codex.agent_response", "response": "Port 8080."}
    logs = log("", attributes=result, parent=dispatch), log("", attributes=answer, parent=item)

    run = run_of(turn, dispatch, item, *logs, scope="codex_exec")

    assert (run.output, run.truncated_parts) == ("Port 8080.", ("tool_results",))


def test_spring_ais_running_totals_count_once():
    conversation = {"spring.ai.kind": "chat_client", "spring.ai.chat.client.conversation.id": "c"}
    client = span("spring_ai chat_client", conversation, end=9)
    advisor = span("call", {"spring.ai.kind": "advisor"}, parent=client, end=9)
    totals = [(120, 18), (280, 30), (480, 35)]
    calls = [chat(tokens=total, parent=advisor, start=2 * n) for n, total in enumerate(totals)]

    run = run_of(client, advisor, *calls)

    assert [call.usage.input_tokens for call in run.model_calls] == [120, 160, 200]
    assert (run.output_tokens, run.session_id) == (35, "c")


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("work", {"llm.model_name": "m", "llm.token_count.prompt": 9}),
        ("work", {"llm.request.model": "m", "llm.usage.prompt_tokens": 9}),
        ("work", {"gen_ai.request.model": "m", "gen_ai.usage.total_tokens": 9}),
        ("openai.chat", {"gen_ai.request.model": "m"}),
    ],
)
def test_a_span_without_an_operation_can_be_a_model_call(name, attributes):
    run = run_of(span(name, attributes))

    assert (run.llm_calls, run.model) == (1, "m")


@pytest.mark.parametrize(
    "printed",
    [
        "{'messages': [HumanMessage(content='Hello there', id='1')]}",
        "(<Agent object at 0x7f01>, 'Hello there')",
        "namespace(user=7)",
        "System.Collections.Generic.List`1[Message]",
    ],
)
def test_a_printed_object_is_not_the_input(printed):
    root = span("run", {"openinference.span.kind": "AGENT", "input.value": printed})

    assert run_of(root, chat("Hello there", "Hi", parent=root)).input == "Hello there"


def test_a_span_that_dropped_its_counts_is_the_same_call_as_the_clients_within_it():
    root = agent("Hi", "Hello")
    framework = chat(parent=root, start=0.1, end=0.9, dropped_attributes_count=9)
    client = chat(tokens=(900, 9), parent=root, start=0.2, end=0.8)

    run = assemble(read_trace(records(root, framework) + records(client, scope="client")), Prices())

    assert (run.llm_calls, run.input_tokens) == (1, 900)


def asked(name, call_id):
    return {"type": "tool_call", "id": call_id, "name": name}


ANSWER = {"type": "text", "content": "It sails."}


@pytest.mark.parametrize(
    ("parts", "answer"),
    [
        ([asked("web_search", "ws_1"), ANSWER], "It sails."),
        ([ANSWER, asked("search", "7"), {"type": "tool_call_response", "id": "7"}], "It sails."),
        ([ANSWER, asked("web_search", "call_1")], None),  # The user's own function.
    ],
)
def test_text_beside_a_tool_is_the_answer_if_the_provider_ran_it(parts, answer):
    run = run_of(chat("Ferry?", [{"role": "assistant", "parts": parts}]))

    assert (run.output, len(run.tool_calls)) == (answer, 1 if answer else 0)


@pytest.mark.parametrize(
    "reply",
    [
        [said("assistant", piece) for piece in ("It", " sails", ".")],
        [json.dumps(said("assistant", "It sails."))],
        [{"role": "assistant", "content": {"role": "model", "parts": [{"text": "It sails."}]}}],
    ],
    ids=["chunks without a finish reason", "JSON strings", "Google's message as the content"],
)
def test_other_forms_of_a_reply(reply):
    assert run_of(chat("Ferry?", reply)).output == "It sails."


def with_response(response):
    attributes = {"openinference.span.kind": "LLM", "output.value": json.dumps(response)}
    counts = {"llm.token_count.prompt": 100, "llm.token_count.completion": 10}
    return run_of(span("call", attributes | counts))


def test_the_response_supplies_the_counts_that_the_attributes_leave_out():
    gemini = {"prompt_token_count": 100, "candidates_token_count": 10, "thoughts_token_count": 500}
    bedrock = {"inputTokens": 100, "outputTokens": 10, "cacheReadInputTokens": 5000}

    assert with_response({"usage_metadata": gemini}).output_tokens == 510
    assert with_response({"usage": bedrock}).input_tokens == 5100


def test_a_streamed_langchain_reply_has_its_service_tier():
    message = {"kwargs": {"response_metadata": {"service_tier": "flex"}}}

    run = with_response({"generations": [[{"message": message}]], "llm_output": None})

    assert run.model_calls[0].billing.service_tier == "flex"
