"""The real Anthropic and OpenAI clients, wrapped, against a scripted server."""

import asyncio
import gc
import inspect

import anthropic
import openai
import pydantic
import pytest

import goldspan
from goldspan.calls.capture import capture
from goldspan.calls.intercept import Answer, intercept
from support.sdk_spans import data, failed, words

ASK = [{"role": "user", "content": "Where is order 7?"}]
CLAUDE = {"model": "claude-haiku-5-5", "max_tokens": 99, "messages": ASK}
FUNCTION = {"name": "find_order", "parameters": {"type": "object"}, "strict": True}
ANTHROPIC_TOOLS = [{"name": "find_order", "input_schema": {"type": "object"}}]
APIS = {
    "messages": (lambda c: c.messages, CLAUDE, ANTHROPIC_TOOLS),
    "beta": (lambda c: c.with_options(timeout=9).beta.messages, CLAUDE, ANTHROPIC_TOOLS),
    "chat": (
        lambda c: c.chat.completions,
        {"model": "gpt", "messages": ASK},
        [{"type": "function", "function": FUNCTION}],
    ),
    "responses": (
        lambda c: c.copy().responses,
        {"model": "gpt", "input": "Where is order 7?"},
        [{"type": "function", **FUNCTION}],
    ),
}


def connect(models, api="messages", asynchronous=False):
    library, name = (anthropic, "Anthropic") if api in ("messages", "beta") else (openai, "OpenAI")
    http = library.DefaultAsyncHttpxClient if asynchronous else library.DefaultHttpxClient
    return getattr(library, "Async" * asynchronous + name)(
        api_key="scripted",
        base_url=models.url,
        max_retries=0,
        http_client=http(verify=False),  # Plain HTTP; loading certificates would take longest.
    )


async def settled(value):
    return await value if inspect.isawaitable(value) else value


async def drained(stream):
    return [item async for item in stream] if hasattr(stream, "__aiter__") else list(stream)


async def call(client, api, how):
    """Makes one call, and gives what the application ends up with."""
    find, request, tools = APIS[api]
    resource, request = find(client), {**request, "tools": tools}
    if how == "events":
        stream = await settled(resource.create(**request, stream=True))
        return type(stream), type((await drained(stream))[-1])
    if how == "raw":
        return await settled((await settled(resource.with_raw_response.create(**request))).parse())
    if how != "stream":
        return await settled(getattr(resource, how)(**request))
    manager = resource.stream(**request)
    final = {"chat": "completion", "responses": "response"}.get(api, "message")
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            return await getattr(stream, f"get_final_{final}")()
    with manager as stream:
        return getattr(stream, f"get_final_{final}")()


def replay(span):
    result = data(span, "goldspan.result")
    if "goldspan.stream" in span.attributes:
        return lambda _: Answer(items=result)
    status = span.attributes.get("http.response.status_code", 200)
    return lambda _: Answer(value=result, status=status)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("how", ["create", "parse", "raw", "events", "stream"])
@pytest.mark.parametrize("api", APIS)
def test_a_call_is_unchanged_recorded_once_and_replayable(models, api, how, asynchronous):
    def run(wrap):
        return asyncio.run(call(wrap(connect(models, api, asynchronous)), api, how))

    with capture():
        expected = run(lambda client: client)
    with capture() as live:
        assert run(goldspan.wrap) == expected
    (span,) = live.spans
    with capture() as again, intercept(replay(span)):
        replayed = run(goldspan.wrap)

    assert (type(replayed), replayed) == (type(expected), expected)
    (path, headers, body), wrapped = models.requests
    assert (wrapped[0], wrapped[1].keys(), wrapped[2]) == (path, headers.keys(), body)
    for each in (span, *again.spans):
        usage = ("input_tokens", "cache_read.input_tokens", "output_tokens")
        assert [each.attributes[f"gen_ai.usage.{name}"] for name in usage] == [1000, 700, 50]
        assert each.attributes["gen_ai.response.model"] == APIS[api][1]["model"]
        assert each.attributes["gen_ai.response.finish_reasons"][0] in ("tool_use", "tool_calls")
        assert words(each, "input") == "Where is order 7?"
        assert data(each, "gen_ai.output.messages")[0]["parts"] == [
            {"type": "text", "content": "It ships on Monday."},
            {"type": "tool_call", "id": "c1", "name": "find_order", "arguments": {"order_id": "7"}},
        ]
        timed = "gen_ai.response.time_to_first_chunk" in each.attributes
        assert timed == (how in ("events", "stream"))
        assert "goldspan.cancelled" not in each.attributes


def test_wrapping_twice_gives_the_same_client_and_one_span(models, spans):
    client = connect(models)

    assert goldspan.wrap(goldspan.wrap(client)) is client
    client.messages.create(**CLAUDE)

    assert type(client) is anthropic.Anthropic
    assert [span.name for span in spans] == ["chat claude-haiku-5-5"]
    assert spans[0].attributes["gen_ai.usage.cache_write.input_tokens"] == 200
    assert spans[0].attributes["goldspan.usage.cache_write_1h.input_tokens"] == 150


def test_an_unwrapped_clients_own_span_is_captured(models, spans):
    with goldspan.session("s"):
        goldspan.agent(lambda: connect(models).messages.create(**CLAUDE))()

    assert (spans[0].name, spans[0].parent) == ("anthropic.messages.create", spans[1].context)
    assert spans[0].attributes["gen_ai.conversation.id"] == "s"
    assert words(spans[1], "output") == "It ships on Monday."


def test_other_requests_are_not_model_calls(models, spans):
    counted = goldspan.wrap(connect(models)).messages.count_tokens(model="m", messages=ASK)

    assert counted.input_tokens == 9
    assert not any("goldspan.kind" in span.attributes for span in spans)


def test_a_tool_loops_history_is_recorded_and_a_one_shot_one_still_sent(models, spans):
    client = goldspan.wrap(connect(models))
    first = client.messages.create(**CLAUDE, tools=ANTHROPIC_TOOLS)
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "shipped"}
    turns = [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]

    client.messages.create(**{**CLAUDE, "messages": ASK + turns}, system="Be brief.")
    client.messages.create(**{**CLAUDE, "messages": iter(ASK)})

    history = data(spans[1], "gen_ai.input.messages")
    assert [message["role"] for message in history] == ["user", "assistant", "tool"]
    assert history[2]["parts"] == [
        {"type": "tool_call_response", "id": "c1", "response": "shipped"}
    ]
    assert data(spans[1], "gen_ai.system_instructions")[0]["content"] == "Be brief."
    assert b"Where is order 7?" in models.requests[2][2]


def test_usage_survives_an_answer_that_parse_rejects(models, spans):
    class Reply(pydantic.BaseModel):
        day: str

    with pytest.raises(pydantic.ValidationError):
        goldspan.wrap(connect(models)).messages.parse(**CLAUDE, output_format=Reply)

    assert spans[0].attributes["gen_ai.usage.output_tokens"] == 50


@pytest.mark.parametrize("api", ["messages", "chat"])
def test_a_refusal_is_an_error_and_replays_as_the_clients_own(models, spans, api):
    models.status = 429
    refused = pytest.raises((anthropic.RateLimitError, openai.RateLimitError), match="Slow down")
    client = goldspan.wrap(connect(models, api))

    with refused:
        asyncio.run(call(client, api, "create"))
    with intercept(replay(spans[0])), refused:
        asyncio.run(call(client, api, "create"))

    assert [failed(span) for span in spans] == [True, True]
    assert spans[0].attributes["error.type"].endswith("RateLimitError")
    assert len(models.requests) == 1


@pytest.mark.parametrize("api", ["messages", "chat"])
def test_an_error_in_mid_stream_fails_the_call(models, spans, api):
    models.fail_after = 4

    with pytest.raises((anthropic.APIError, openai.APIError), match="Busy"):
        asyncio.run(call(goldspan.wrap(connect(models, api)), api, "events"))

    assert spans[0].attributes["error.type"] == "overloaded_error"
    assert words(spans[0], "output").startswith("It ships ")


def test_a_stream_cancelled_midway_keeps_the_usage_seen_so_far(models, spans):
    models.stall_after = 4
    client = goldspan.wrap(connect(models, asynchronous=True))

    @goldspan.agent
    async def answer(question):
        async with asyncio.timeout(None) as limit, client.messages.stream(**CLAUDE) as stream:
            async for _ in stream.text_stream:
                limit.reschedule(0)

    with pytest.raises(TimeoutError):
        asyncio.run(answer("hi"))

    assert spans[0].attributes["goldspan.cancelled"]
    assert spans[0].attributes["gen_ai.usage.input_tokens"] == 1000
    assert (words(spans[0], "output"), failed(spans[0])) == ("It ships ", False)


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_a_stream_closed_early_ends_its_span_at_once(models, spans, api):
    models.stall_after = 4
    find, request, _ = APIS[api]

    with find(goldspan.wrap(connect(models, api))).stream(**request) as stream:
        next(stream)

    assert (spans[0].attributes["goldspan.cancelled"], failed(spans[0])) == (True, False)


def test_a_stream_that_is_dropped_unread_ends_its_span(models, spans):
    goldspan.wrap(connect(models)).messages.create(**CLAUDE, stream=True)
    gc.collect()

    assert spans[0].attributes["goldspan.cancelled"]


def test_a_body_read_later_is_recorded(models, spans):
    client = goldspan.wrap(connect(models))

    with client.messages.with_streaming_response.create(**CLAUDE) as response:
        response.parse()

    assert words(spans[0], "output") == "It ships on Monday."


def test_an_unknown_client_comes_back_untouched(caplog):
    client = object()

    assert goldspan.wrap(client) is client
    assert "Anthropic and OpenAI" in caplog.text
