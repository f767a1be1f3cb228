import asyncio
import gc
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

import goldspan
from support.sdk_spans import data, failed, words


@goldspan.tool
def lookup():
    return "found"


def letters():
    yield "a"
    lookup()
    time.sleep(0.02)
    yield "b"


@goldspan.agent
def is_a_generator():
    yield from letters()


@goldspan.agent
def returns_a_generator():
    return letters()


@goldspan.agent
async def async_letters():
    try:
        for letter in letters():
            yield letter
    finally:
        await asyncio.sleep(0)


@pytest.mark.parametrize("agent", [is_a_generator, returns_a_generator])
def test_a_span_covers_the_whole_iteration(spans, agent):
    assert list(agent()) == ["a", "b"]

    tool, run = spans
    assert tool.parent == run.context
    assert run.end_time - run.start_time >= 20_000_000
    assert (words(run, "output"), data(run, "goldspan.result")) == ("ab", ["a", "b"])
    assert "goldspan.cancelled" not in run.attributes


@pytest.mark.parametrize(
    "respond",
    [
        lambda: StreamingResponse(is_a_generator()),
        lambda: StreamingResponse(async_letters()),
        goldspan.agent(lambda: StreamingResponse(letters())),
    ],
)
def test_a_streaming_response_keeps_its_trace_and_conversation(spans, respond):
    app = FastAPI()

    @app.get("/")
    def chat():
        with goldspan.session("chat-1"):
            return respond()

    async def get():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
            return (await client.get("http://app.test/")).text

    assert asyncio.run(get()) == "ab"
    tool, run = (span for span in spans if "goldspan.kind" in span.attributes)  # Not FastAPI's.
    assert (tool.parent, words(run, "output")) == (run.context, "ab")
    assert {span.attributes["gen_ai.conversation.id"] for span in (tool, run)} == {"chat-1"}


def test_a_generator_left_early_and_closed_in_another_task(spans, caplog):
    async def main():
        stream = async_letters()
        async for _ in stream:
            break
        lookup()
        await asyncio.create_task(stream.aclose())

    asyncio.run(main())

    tool, run = spans
    assert tool.parent is None
    assert (words(run, "output"), failed(run)) == ("a", False)
    assert run.attributes["goldspan.cancelled"]
    assert not caplog.records


def test_a_generator_still_open_when_its_loop_ends_is_closed_quietly(spans, caplog):
    streams = [async_letters() for _ in range(10)]

    async def main():
        for stream in streams:
            await anext(stream)

    asyncio.run(main())

    assert [words(span, "output") for span in spans] == ["a"] * 10
    assert not caplog.records


def test_a_session_inside_a_generator_stays_inside_across_threads(spans, caplog):
    @goldspan.agent
    def answer():
        with goldspan.session("inner"):
            yield "a"
            yield lookup()

    stream = answer()
    next(stream)
    lookup()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(list, stream).result() == ["found"]

    assert [span.attributes.get("gen_ai.conversation.id") for span in spans] == [
        None,
        "inner",
        None,
    ]
    assert not caplog.records


def test_a_suspended_generators_session_ends_with_the_one_around_it(spans):
    def untraced():
        with goldspan.session("inner"):
            yield

    with goldspan.session("outer"):
        next(stream := untraced())
    stream.close()
    lookup()

    assert "gen_ai.conversation.id" not in spans[0].attributes


def test_a_timeout_is_a_cancellation_and_no_error(spans):
    @goldspan.agent
    async def slow():
        await asyncio.sleep(60)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(slow(), 0.01))

    assert spans[0].attributes["goldspan.cancelled"]
    assert not failed(spans[0])


def test_send_throw_and_the_return_value_pass_through(spans):
    @goldspan.step
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "done"

    stream = echo()
    assert [next(stream), stream.send("x"), stream.throw(KeyError())] == ["ready", "x", "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert not failed(spans[0])


def test_a_failure_midway_keeps_the_partial_output(spans):
    @goldspan.agent(output=lambda event: event.get("token"))
    def answer():
        yield {"status": "thinking"}
        yield {"token": "Half"}
        raise ValueError("lost")

    with pytest.raises(ValueError, match="lost"):
        list(answer())

    assert (words(spans[0], "output"), failed(spans[0])) == ("Half", True)


def test_abandoned_generators_end_their_spans(spans):
    next(is_a_generator())
    returns_a_generator()
    gc.collect()

    assert [span.attributes["goldspan.cancelled"] for span in spans] == [True, True]


def test_an_endless_stream_is_recorded_up_to_a_limit(spans):
    stream = goldspan.agent(lambda: ("x" * 400 for _ in range(5000)))()

    assert sum(1 for _ in stream) == 5000
    assert len(spans[0].attributes["goldspan.result"]) < 450_000
    assert set(spans[0].attributes["goldspan.truncated"]) == {
        "goldspan.result",
        "gen_ai.output.messages",
    }


def test_a_generator_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(is_a_generator)) is is_a_generator
