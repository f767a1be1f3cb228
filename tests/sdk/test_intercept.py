import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from opentelemetry import propagate

import goldspan
from goldspan.calls.capture import capture
from goldspan.calls.intercept import Answer, intercept
from goldspan.scope import everywhere, state
from support.sdk_spans import failed


def live():
    pytest.fail("The live function ran")


@goldspan.tool
def plain(key):
    live()


@goldspan.tool
async def coroutine(key):
    live()


@goldspan.tool
def generator(key):
    yield live()


@goldspan.tool
async def async_generator(key):
    yield live()


async def collect(stream, into):
    async for item in stream:
        into.append(item)


def test_an_interceptor_sees_each_call_and_may_let_it_run(spans, tmp_path):
    goldspan.init(file=tmp_path / "unused", redact=str.upper)
    calls = []

    @goldspan.tool(ignore="now", side_effects=True)
    def book(seats, now):
        return "booked"

    with intercept(calls.append):
        assert book(("a1",), now=3) == "booked"

    (call,) = calls
    assert (call.kind, call.name, call.function) == ("tool", "book", book.__wrapped__)
    assert call.arguments == {"seats": ("a1",)}
    assert (call.recorded, call.redacted) == ({"seats": ["a1"]}, {"seats": ["A1"]})
    assert (call.side_effects, call.stream) == (True, False)
    assert "goldspan.replayed" not in spans[0].attributes


@pytest.mark.parametrize("call", [lambda: plain("k"), lambda: asyncio.run(coroutine("k"))])
def test_a_value_or_an_exception_stands_in_for_the_call(spans, call):
    with intercept(lambda _: Answer(value=7)):
        assert call() == 7
    with intercept(lambda _: Answer(error=KeyError("gone"))), pytest.raises(KeyError):
        call()

    assert spans[0].attributes["gen_ai.tool.call.result"] == "7"
    assert [(s.attributes["goldspan.replayed"], failed(s)) for s in spans] == [
        (True, False),
        (True, True),
    ]


@pytest.mark.parametrize(
    "read",
    [
        lambda into: into.extend(generator("k")),
        lambda into: into.extend(plain("k")),
        lambda into: asyncio.run(collect(async_generator("k"), into)),
    ],
)
def test_items_and_then_an_exception_stand_in_for_a_stream(spans, read):
    seen = []

    with intercept(lambda _: Answer(items="ab", error=KeyError())), pytest.raises(KeyError):
        read(seen)

    assert seen == ["a", "b"]
    assert spans[0].attributes["goldspan.result"] == '["a","b"]'


def test_an_interceptor_that_raises_stops_the_call_even_with_no_tracing():
    def diverge(call):
        raise LookupError(call.recorded)

    with intercept(diverge), pytest.raises(LookupError, match="key"):
        plain("k")


@goldspan.tool(side_effects=True)
def refund():
    return "refunded"


@pytest.mark.parametrize(
    ("surrounding", "runs"),
    [
        (nullcontext, True),
        (lambda: capture(origin="production"), True),
        (lambda: capture(origin="eval"), False),
        (lambda: capture(origin="eval", allow_side_effects=True), True),
        (lambda: goldspan.from_headers({"Baggage": "goldspan.origin=eval"}), False),
        (
            lambda: goldspan.from_headers(
                {"baggage": "goldspan.origin=eval,goldspan.allow_side_effects=true"}
            ),
            True,
        ),
    ],
)
def test_evaluation_traffic_runs_no_side_effects_unless_allowed(surrounding, runs):
    with surrounding():
        if runs:
            assert refund() == "refunded"
        else:
            with pytest.raises(goldspan.SideEffectError, match="refund has side effects"):
                refund()


def test_a_tool_with_side_effects_may_be_answered_from_a_recording():
    with capture(origin="replay"), intercept(lambda _: Answer(value="recorded")):
        assert refund() == "recorded"


def test_everywhere_reaches_threads_that_nothing_was_carried_to():
    with ThreadPoolExecutor(1) as pool:
        with capture() as captured, intercept(lambda _: Answer(value="recorded")), everywhere():
            assert pool.submit(refund).result() == "recorded"
        assert pool.submit(refund).result() == "refunded"

    assert len(captured.spans) == 1


def test_origin_and_trace_travel_in_a_requests_headers(receiver):
    goldspan.init(endpoint=receiver.url)
    headers = {}
    with capture(origin="eval") as captured:
        goldspan.step(lambda: propagate.inject(headers))()

    with goldspan.from_headers(headers):
        served = goldspan.agent(goldspan.trace_id)()

    assert goldspan.flush()
    assert [span["goldspan.origin"] for span in receiver.spans] == ["eval"]
    assert int(served, 16) == captured.spans[0].context.trace_id


def test_two_evaluations_that_overlap_leave_the_process_as_they_found_it():
    before, first, second = state.get()[0], everywhere(), everywhere()
    with capture(origin="eval"):
        first.__enter__()
        second.__enter__()

    first.__exit__(None, None, None)
    assert state.get()[0].origin == "eval"
    second.__exit__(None, None, None)
    assert state.get()[0] == before
