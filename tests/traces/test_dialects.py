"""Shapes that the captures lack, written from each library's conventions."""

import contextlib
import dataclasses
import json
import random

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldspan_traces import Document
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.files import read_traces
from goldspan_traces.prices import Prices
from support import ROOT
from support.otlp import agent, chat, log, run_of, span

QUESTION, ANSWER = "Where is order 7?", "It is on its way."
ASKED = {"role": "user", "content": QUESTION}
ANSWERED = {"role": "assistant", "content": ANSWER}


def observed(kind, parent=None, **fields):
    own = {f"langfuse.observation.{key}": json.dumps(value) for key, value in fields.items()}
    return span(kind, {"langfuse.observation.type": kind} | own, parent=parent)


@pytest.mark.parametrize(
    "given_input",
    [
        QUESTION,
        {"args": ["u-7", QUESTION], "kwargs": {}},
        {"args": [], "kwargs": {"context": "Orders ship in a day.", "question": QUESTION}},
        {"args": [{"message": QUESTION, "locale": "en GB"}], "kwargs": {}},
        {"args": ["<app.Bot object at 0x7f>", [ASKED]], "kwargs": {}},
        {"user": "u-7", "utterance": QUESTION},
        {"messages": [["human", "Hi"], ["ai", "Hello"], ["human", QUESTION]]},
        {"input": QUESTION, "messages": [{"role": "user", "content": "Hi"}, ANSWERED]},
        [
            {
                "role": "user",
                "content": [{"type": "image"}, {"type": "input_text", "text": QUESTION}],
            }
        ],
        {"new_message": {"role": "user", "parts": [{"text": QUESTION}]}},
    ],
)
def test_the_input_is_the_users_words(given_input):
    assert run_of(observed("agent", input=given_input)).input == QUESTION


@pytest.mark.parametrize(
    "output",
    [
        json.dumps(ANSWER),
        {"answer": ANSWER, "sources": ["The page on shipping times."]},
        {"intent": "where", "said": ANSWER},
        {"choices": [{"message": ANSWERED}, {"message": {"role": "assistant", "content": "No"}}]},
        {"role": "assistant", "content": [{"type": "thinking"}, {"type": "text", "text": ANSWER}]},
        {"output": [{"type": "reasoning"}, {"type": "message", **ANSWERED}]},
        {
            "candidates": [
                {"content": {"parts": [{"text": "Hm", "thought": True}, {"text": ANSWER}]}}
            ]
        },
        ["It is ", "on its way."],
    ],
)
def test_the_output_is_the_answers_text(output):
    assert run_of(observed("agent", output=output)).output == ANSWER


@pytest.mark.parametrize("output", [None, "<StreamingResponse>", "Reply(text='It", {"ok": True}])
def test_the_model_speaks_for_an_agent_that_returns_no_words(output):
    root = observed("agent", output=output)
    assert run_of(root, chat(QUESTION, ANSWER, parent=root)).output == ANSWER


def test_the_question_is_not_the_template_around_it():
    root = observed("chain", input={"args": ["Be brief please", QUESTION], "kwargs": {}})
    call = chat(f"Context: none.\nQuestion: {QUESTION}", ANSWER, parent=root)
    assert run_of(root, call).input == QUESTION


def test_a_structured_answer_stays_json():
    reply = '{"city": "New York", "degrees": 3}'
    root = observed("agent", output=json.loads(reply))
    assert run_of(root, chat(QUESTION, reply, parent=root)).output == reply


def test_json_that_the_user_typed_stays_as_typed():
    typed = '{"query": "is this valid?"}'
    assert run_of(agent(typed, typed)).input == run_of(agent(typed, typed)).output == typed


def test_a_lone_surrogate_inside_json_is_replaced():
    assert run_of(agent("cut \ud83d")).input == "cut \ufffd"


def test_messages_that_were_cut_short_are_not_passed_off_as_words():
    cut = {"gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text", "content": "Wh'}
    root = agent(attributes=cut)

    run = run_of(root, chat(QUESTION, ANSWER, parent=root))

    assert run.input == QUESTION
    assert run_of(chat(attributes=cut)).input is None


@pytest.mark.parametrize(
    ("output", "document"),
    [
        (["Text."], Document(text="Text.")),
        ("Text.", Document(text="Text.")),
        ([[{"page_content": "Text."}, 0.5]], Document(text="Text.", score=0.5)),
        ({"documents": [["Text."]], "ids": [["a"]]}, Document(text="Text.")),
        (
            [{"node": {"id_": "a", "text": "Text."}, "score": 1}],
            Document(text="Text.", id="a", score=1),
        ),
        ({"matches": [{"id": 7, "metadata": {"text": "Text."}}]}, Document(text="Text.", id="7")),
        ([{"id": "a", "score": 0.5}], Document(id="a", score=0.5)),
        ([{"sku": "A", "units": 3}], Document(text='{"sku":"A","units":3}')),
    ],
)
def test_documents_come_in_any_shape(output, document):
    root = agent()
    assert run_of(root, observed("retriever", root, output=output)).documents == (document,)


@pytest.mark.parametrize(
    "details",
    [
        {
            "input": 300,
            "input_cache_read": 700,
            "output": 20,
            "output_reasoning": 30,
            "total": 1050,
        },
        {"input": 300, "input_cached_tokens": 700, "output": 50},
        {"input": 1000, "cache_read_input_tokens": 700, "output": 50, "total": 1050},
        {"input_tokens": 300, "cache_read_input_tokens": 700, "output_tokens": 50},
        {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 700}, "output_tokens": 50},
    ],
)
def test_langfuse_usage_in_each_of_its_shapes(details):
    run = run_of(observed("generation", usage_details=details))
    assert (run.input_tokens, run.cache_read_tokens, run.output_tokens) == (1000, 700, 50)


def test_older_vercel_leaves_anthropics_cache_out_of_the_input():
    attributes = {
        "ai.operationId": "ai.streamText.doStream",
        "ai.usage.inputTokens": 800,
        "ai.usage.cachedInputTokens": 100,
        "ai.response.providerMetadata": '{"anthropic": {"cacheCreationInputTokens": 100}}',
    }
    assert run_of(span(attributes=attributes)).input_tokens == 1000


@pytest.mark.parametrize(
    "events",
    [
        [("gen_ai.user.message", {"content": QUESTION}), ("gen_ai.choice", {"message": ANSWER})],
        [
            ("gen_ai.user.message", {"gen_ai.event.content": json.dumps({"content": QUESTION})}),
            ("gen_ai.choice", {"gen_ai.event.content": json.dumps({"message": ANSWERED})}),
        ],
        [
            ("gen_ai.content.prompt", {"gen_ai.prompt": QUESTION}),
            ("gen_ai.content.completion", {"gen_ai.completion": json.dumps([ANSWERED])}),
        ],
    ],
)
def test_content_in_span_events_of_a_span_that_names_no_operation(events):
    run = run_of(span("openai", {"gen_ai.request.model": "gpt-4o"}, events=events))
    assert (run.input, run.output, run.llm_calls) == (QUESTION, ANSWER, 1)


def test_calls_that_have_log_records_but_no_spans():
    root = span("POST /chat", end=3)
    details = {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": 40,
        "gen_ai.input.messages": [ASKED],
        "gen_ai.output.messages": [ANSWERED],
    }
    name = "gen_ai.client.inference.operation.details"

    run = run_of(root, *(log(name, attributes=details, parent=root, at=at) for at in (1, 2)))

    assert (run.llm_calls, run.input_tokens, run.output, run.span_count) == (2, 80, ANSWER, 1)


KINDS = [
    *(
        {"gen_ai.operation.name": kind}
        for kind in ("chat", "invoke_agent", "execute_tool", "retrieval")
    ),
    *({"openinference.span.kind": kind} for kind in ("LLM", "TOOL", "RETRIEVER", "CHAIN")),
    *({"langfuse.observation.type": kind} for kind in ("generation", "agent", "retriever")),
    *(
        {"traceloop.span.kind": "workflow"},
        {"ai.operationId": "doStream"},
        {"goldspan.kind": "llm"},
    ),
    *({"mlflow.spanType": '"LLM"'}, {"langsmith.span.kind": "llm"}, {}),
]
CONTENT_KEYS = """
    gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.prompt
    gen_ai.completion gen_ai.prompt.0.content gen_ai.completion.0.role gen_ai.tool.call.arguments
    gen_ai.tool.call.result gen_ai.tool.call.id gen_ai.response.id gen_ai.response.model
    gen_ai.usage.input_tokens gen_ai.usage.output_tokens gen_ai.usage.cache_read.input_tokens
    gen_ai.response.finish_reasons gen_ai.retrieval.documents input.value output.value
    llm.input_messages.0.message llm.output_messages.0.message.role retrieval.documents.0.document
    langfuse.observation.input langfuse.observation.output langfuse.observation.usage_details
    traceloop.entity.input traceloop.entity.output ai.prompt ai.response.toolCalls events
    mlflow.spanOutputs pydantic_ai.all_messages gcp.vertex.agent.llm_request request_data
    metadata.usage_object goldspan.confidence goldspan.dimension.a goldspan.kind session.id
""".split()  # noqa: SIM905
WORDS = """
    role type content parts text user assistant tool tool_call tool_result tool_calls function name
    id messages kwargs args data value constructor input output score system usage choices toolUse
""".split()  # noqa: SIM905


def junk(rng, depth=0):
    """Nonsense made of the words that the readers look for."""
    roll = rng.random() + depth * 0.15
    if roll < 0.45:
        return {rng.choice(WORDS[: rng.choice((5, 30))]): junk(rng, depth + 1) for _ in range(3)}
    if roll < 0.65:
        return [junk(rng, depth + 1) for _ in range(rng.randrange(3))]
    if roll < 0.72:
        return json.dumps([junk(rng, depth + 1), "\ud83d", 10**30, float("inf")][rng.randrange(4)])
    return rng.choice([*WORDS[:12], "", "[{", None, True, -1, 7, 2**62, 0.5, float("nan"), "a b"])


def junk_trace(rng):
    spans = [agent()]
    for _ in range(5):
        attributes = rng.choice(KINDS) | {key: junk(rng) for key in rng.sample(CONTENT_KEYS, 14)}
        events = [(rng.choice(["gen_ai.choice", "gen_ai.tool.message"]), {"message": junk(rng)})]
        spans.append(span("s", attributes, parent=rng.choice(spans), events=events))
    return spans


def assert_storable(run):
    fields = dataclasses.asdict(run)
    assert json.loads(json.dumps(fields, allow_nan=False)) == orjson.loads(orjson.dumps(fields))
    texts = (run.input, run.output, run.system_prompt, run.model, run.session_id)
    assert all(text is None or isinstance(text, str) for text in texts)
    assert 0 <= (run.input_tokens or 0) < 2**63


@settings(max_examples=120)
@given(st.randoms(use_true_random=True))
def test_any_attributes_give_a_run_that_can_be_stored(rng):
    run = run_of(*junk_trace(rng))

    assert_storable(run)
    assert run.span_count == 6


def spoilt(value, rng):
    """The value with junk in one place, also inside the JSON that a string holds."""
    if isinstance(value, str) and value[:1] in ("[", "{") and value[-1] in ("]", "}"):
        with contextlib.suppress(ValueError):
            return json.dumps(spoilt(json.loads(value), rng))
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.2:
        return json.loads(orjson.dumps(junk(rng)))
    key, copy = (
        rng.choice(list(value) if isinstance(value, dict) else range(len(value))),
        value.copy(),
    )
    copy[key] = spoilt(value[key], rng)
    return copy


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/traces/recorded/*.gz")), ids=lambda path: path.name
)
def test_junk_anywhere_in_a_real_librarys_spans_gives_a_run_that_can_be_stored(path):
    rng, traces, prices, runs = random.Random(path.name), read_traces(path), Prices(), 0
    for trace in rng.choices(traces, k=12):
        spans = [
            dataclasses.replace(
                each,
                attributes={
                    key: spoilt(value, rng) if rng.random() < 0.25 else value
                    for key, value in each.attributes.items()
                },
            )
            for each in trace.spans
        ]
        if run := assemble(dataclasses.replace(trace, spans=tuple(spans)), prices):
            assert_storable(run)
            runs += 1
    assert runs


def test_json_within_json_without_end_is_no_trouble():
    value = "Hi there"
    for _ in range(9):
        for _ in range(55):
            value = {"content": value}
        value = json.dumps(value)

    assert run_of(observed("agent", input=value, output=value)).span_count == 1
