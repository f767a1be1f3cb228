import asyncio
import enum
import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy
import pytest

import goldspan
from goldspan.calls.capture import capture
from support.sdk_spans import data, failed, words


@goldspan.tool
def lookup(key, limit=5):
    return {"key": key}


def test_a_run_is_one_tree_of_genai_spans(spans):
    @goldspan.retriever
    def search(query, k=3):
        return ["plain", {"id": 9, "text": "a record", "score": 0.5}, ("a pair", 0.25)]

    @goldspan.agent(name="support")
    def answer(question):
        goldspan.record(intent="orders", confidence=0.6, llm_fallback=True, tier="gold")
        lookup("7")
        search("shipping times")
        return "Monday."

    with goldspan.session("chat-81", user="u-7"):
        assert answer("Where is order 7?") == "Monday."

    tool, retrieval, agent = spans
    assert [span.name for span in spans] == [
        "execute_tool lookup",
        "retrieval search",
        "invoke_agent support",
    ]
    assert tool.parent == retrieval.parent == agent.context
    assert data(tool, "gen_ai.tool.call.arguments") == data(tool, "gen_ai.tool.call.result")
    assert retrieval.attributes["gen_ai.retrieval.query.text"] == "shipping times"
    assert data(retrieval, "gen_ai.retrieval.documents") == [
        {"id": "0", "content": "plain"},
        {"id": "9", "score": 0.5, "content": "a record"},
        {"id": "2", "score": 0.25, "content": "a pair"},
    ]
    assert (words(agent, "input"), words(agent, "output")) == ("Where is order 7?", "Monday.")
    assert dict(agent.attributes).items() >= {
        ("goldspan.intent", "orders"),
        ("goldspan.confidence", 0.6),
        ("goldspan.llm_fallback", True),
        ("goldspan.dimension.tier", "gold"),
        ("gen_ai.conversation.id", "chat-81"),
        ("user.id", "u-7"),
    }


def plain(a: int, *, b: str = "x") -> str:
    """Its own words."""


async def coroutine(a: int):
    return a


def generator(a: int):
    yield a


async def async_generator(a: int):
    yield a


@pytest.mark.parametrize("function", [plain, coroutine, generator, async_generator])
def test_a_decorated_function_passes_for_the_original(function):
    traced = goldspan.step(function)

    assert inspect.signature(traced) == inspect.signature(function)
    assert (traced.__name__, traced.__doc__) == (function.__name__, function.__doc__)
    for kind in ("isfunction", "iscoroutinefunction", "isgeneratorfunction", "isasyncgenfunction"):
        assert getattr(inspect, kind)(traced) == getattr(inspect, kind)(function)


def test_methods_are_recorded_without_self_and_ignored_arguments(spans):
    class Support:
        @goldspan.tool(ignore=["token"])
        def pay(self, amount, token, *notes, **extra):
            return amount

        @goldspan.step
        @classmethod
        def make(cls, size):
            return cls.__name__

        @goldspan.step
        def count(self, to):
            yield from range(to)

    assert Support().pay(3, "secret", "a", currency="EUR") == 3
    assert Support.make(2) == "Support"
    assert list(Support().count(2)) == [0, 1]

    arguments = {"amount": 3, "notes": ["a"], "currency": "EUR"}
    assert data(spans[0], "gen_ai.tool.call.arguments") == arguments
    assert [data(span, "goldspan.arguments") for span in spans[1:]] == [{"size": 2}, {"to": 2}]


@pytest.mark.parametrize("options", [{"ignore": "pasword"}, {"ignored": "password"}])
def test_a_misspelt_option_is_refused_before_it_can_leak(options):
    with pytest.raises(TypeError, match=r"pasword|ignored"):
        goldspan.tool(**options)(lambda password: None)


@dataclass
class Ticket:
    subject: str
    body: str


def test_options_find_the_text_in_structures(spans):
    @goldspan.agent(input=lambda ticket: ticket.subject, output=lambda reply: reply.body)
    def answer(tenant, ticket):
        return Ticket("Re", "Refunded.")

    answer("acme", Ticket("Refund?", "Long story"))

    assert (words(spans[0], "input"), words(spans[0], "output")) == ("Refund?", "Refunded.")
    assert data(spans[0], "goldspan.result") == {"subject": "Re", "body": "Refunded."}


HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
ASKED = {"role": "user", "content": "Where is it?"}


@pytest.mark.parametrize(
    ("arguments", "length"),
    [
        ({"user_id": "u-1", "asks": "Where is it?"}, 1),
        ({"db": object(), "request": {"id": "r 1", "question": "Where is it?"}}, 1),
        ({"message": "Where is it?", "history": HISTORY}, 3),
        ({"model": "big", "messages": [*HISTORY, ASKED]}, 3),
        ({"state": {"messages": [{"type": "human", "content": "Where is it?"}]}}, 1),
    ],
)
def test_the_users_words_and_history_are_found_without_options(spans, arguments, length):
    goldspan.agent(lambda **_: {"answer": "Here.", "sources": ["a"]})(**arguments)

    assert (words(spans[0], "input"), words(spans[0], "output")) == ("Where is it?", "Here.")
    assert len(data(spans[0], "gen_ai.input.messages")) == length


def test_broken_option_functions_do_not_reach_the_caller(spans):
    def broken(value):
        raise KeyError(value)

    assert goldspan.agent(input=broken, output=broken, failed=broken)(str.upper)("hi") == "HI"
    assert not failed(spans[0])


def test_a_returned_value_can_mean_failure(spans):
    book = goldspan.tool(failed=lambda text: text.startswith("Error"))(lambda text: text)

    assert book("Error: no seats") == "Error: no seats"
    book("Booked")

    assert [failed(span) for span in spans] == [True, False]
    assert "goldspan.exception.type" not in spans[0].attributes


def test_an_exception_is_recorded_and_passed_on(spans):
    error = asyncio.InvalidStateError("half a pair \ud83d")

    @goldspan.tool
    def explode():
        raise error

    with pytest.raises(asyncio.InvalidStateError) as raised:
        explode()

    assert raised.value is error
    assert failed(spans[0])
    assert spans[0].attributes["error.type"] == "asyncio.exceptions.InvalidStateError"
    assert spans[0].attributes["goldspan.exception.message"] == "half a pair \ufffd"
    assert "explode" in spans[0].events[0].attributes["exception.stacktrace"]


class PauseError(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "options"),
    [(PauseError, {"not_errors": [PauseError]}), (type("GraphInterrupt", (Exception,), {}), {})],
)
def test_control_flow_is_no_error_in_the_tool_or_its_agent(spans, error, options):
    @goldspan.tool(**options)
    def approve():
        raise error("needs approval")

    with pytest.raises(error):
        goldspan.agent(lambda: approve())()

    assert [failed(span) for span in spans] == [False, False]
    assert spans[0].attributes["goldspan.exception.type"].endswith(error.__name__)


def test_the_outermost_agents_record_wins(spans):
    @goldspan.agent
    def specialist():
        goldspan.record(intent="inner", cache_hit=True)

    @goldspan.agent
    def router():
        goldspan.record(intent="first guess")
        goldspan.step(lambda: goldspan.record(intent="outer"))()
        specialist()

    router()

    assert spans[-1].attributes["goldspan.intent"] == "outer"
    assert spans[-1].attributes["goldspan.cache_hit"] is True
    assert spans[-2].attributes["goldspan.intent"] == "inner"


def test_record_takes_what_classifiers_give(spans):
    @goldspan.agent
    def answer():
        confidence = numpy.float32(0.5)
        plan = enum.Enum("Plan", {"PRO": "pro"}).PRO
        intent = numpy.str_("refund")
        goldspan.record(intent=intent, confidence=confidence, llm_fallback=confidence < 0.7, p=plan)

    answer()

    names = ("intent", "confidence", "llm_fallback", "dimension.p")
    values = [spans[0].attributes[f"goldspan.{name}"] for name in names]
    assert values == ["refund", 0.5, True, "pro"]
    assert [type(value) for value in values] == [str, float, bool, str]


def test_an_llm_function_gives_usage_by_its_response_or_by_hand(spans):
    @goldspan.llm(model="local-7b")
    def by_hand(prompt):
        goldspan.record_usage(input_tokens=12, output_tokens=3)
        return "Yes."

    @goldspan.llm
    def by_response(prompt):
        choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 12, "completion_tokens": 3}}

    by_hand("Well?")
    by_response("Well?")

    assert spans[0].name == "chat local-7b"
    for span in spans:
        assert (span.attributes["gen_ai.usage.input_tokens"], words(span, "output")) == (12, "Yes.")


def test_carry_keeps_a_thread_pool_in_the_trace(spans):
    @goldspan.agent
    def answer():
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(goldspan.carry(lookup), ["x", "y"]))

    with goldspan.session("s"):
        assert answer() == [{"key": "x"}, {"key": "y"}]

    assert [span.parent for span in spans[:2]] == [spans[2].context] * 2
    assert {span.attributes["gen_ai.conversation.id"] for span in spans} == {"s"}


def test_a_coroutine_behind_a_plain_function_is_traced_to_its_end(spans):
    async def later():
        return lookup("x")

    assert asyncio.run(goldspan.step(lambda: later())()) == {"key": "x"}
    assert spans[0].parent == spans[1].context
    assert data(spans[1], "goldspan.result") == {"key": "x"}


def test_concurrent_captures_and_sessions_do_not_mix():
    @goldspan.agent
    async def answer(question):
        await asyncio.sleep(0)
        await asyncio.to_thread(lookup, question)

    async def one(name):
        with capture() as captured, goldspan.session(name):
            await answer(name)
        return [span.attributes["gen_ai.conversation.id"] for span in captured.spans]

    async def many():
        return await asyncio.gather(*map(one, "abcdef"))

    assert asyncio.run(many()) == [[name, name] for name in "abcdef"]


def test_with_nothing_set_up_the_decorators_do_nothing():
    assert goldspan.agent(lambda: goldspan.record(intent="x") or goldspan.trace_id())() is None
    assert goldspan.flush()
