"""Results, responses and exceptions come back as what they were."""

import asyncio
import datetime
import enum
import functools
import json
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Generic, Literal, NamedTuple, TypedDict, TypeVar

import anthropic
import openai
import pytest
from pydantic import BaseModel, Field, field_validator

import goldspan
from goldspan_replay import replay
from goldspan_replay.playback.recording import Recording, read_paths, traces_of
from goldspan_traces.prices import Prices
from support import SHARED
from support.golden import config, scripted_model
from support.recorded import UNSCORED, record, replayed
from support.servers.model_server import ModelServer

T = TypeVar("T")


class State(enum.Enum):
    SENT = "sent"


@dataclass(frozen=True)
class Line:
    price: Decimal
    due: "datetime.date | None" = None
    doubled: Decimal = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "doubled", self.price * 2)


class Order(BaseModel):
    order_id: str = Field(alias="orderId")
    state: State
    lines: list[Line] = []

    @field_validator("order_id")
    @classmethod
    def prefixed(cls, value):
        return f"#{value}"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Point(NamedTuple):
    x: int
    when: datetime.timedelta


class Row(TypedDict):
    at: datetime.datetime


@dataclass
class Page(Generic[T]):
    items: list[T]


LINE = Line(Decimal("4.90"), datetime.date(2026, 3, 1))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "traces.jsonl"


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Order | None, Order(orderId="7", state="sent", lines=[LINE])),
        (list[Cat | Dog], [Dog(), Cat()]),
        (dict[int, Point], {3: Point(1, datetime.timedelta(seconds=90))}),
        (tuple[str, set[int], bytes], ("7", {1, 2}, b"raw")),
        (Row, {"at": datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC), "extra": 1}),
        (Page[Line], Page([LINE])),
        (Line | dict[str, str], {"error": "gone"}),
        (float, 3),
        (str, '{"json": "as text"}'),
        ("NotImportedHere", [None, "7"]),
    ],
)
def test_a_result_is_rebuilt_by_its_annotation(file, hint, value):
    def fetch():
        return value

    fetch.__annotations__["return"] = hint
    tool, seen = goldspan.tool(fetch), []
    agent = goldspan.agent(lambda question: seen.append(tool()))

    replayed(record(file, lambda: agent("hi")), agent)

    assert seen[1] is not value or isinstance(value, int)
    assert repr(seen[1]) == repr(value)


def test_streams_and_the_agents_arguments_are_rebuilt_too(file):
    @goldspan.tool
    def lines() -> Iterator[Line]:
        yield LINE
        raise TimeoutError("slow")

    @goldspan.retriever
    def more() -> AsyncIterator[Line]:
        async def inner():
            yield LINE

        return inner()

    @goldspan.agent
    async def agent(order: Order, /, *notes):
        yield f"{order.state.name} {notes} {[line.due.year async for line in more()]}"
        try:
            for line in lines():
                yield f" {line.doubled}"
        except TimeoutError as error:
            yield f" {error}"

    async def consume():
        return [piece async for piece in agent(Order(orderId="7", state="sent"), "a", "b")]

    result = replayed(record(file, lambda: asyncio.run(consume())), agent)

    assert (result["status"], result["output"]) == ("same", "SENT ('a', 'b') [2026] 9.80 slow")


class RefusedError(Exception):
    def __init__(self, code, reasons):
        self.code, self.reasons = code, reasons

    def __str__(self):
        return f"{self.code}: {', '.join(self.reasons)}"


@pytest.mark.parametrize(
    "error", [KeyError("7"), OSError(2, "gone"), RefusedError(402, ["a", "b"]), ValueError()]
)
def test_an_exception_is_raised_again_as_its_own_class(file, error):
    @goldspan.tool
    def fails():
        raise error

    @goldspan.agent
    def agent(question):
        try:
            fails()
        except type(error) as caught:
            return f"{type(caught).__name__} {caught} {getattr(caught, 'code', '')}"

    assert replayed(record(file, lambda: agent("hi")), agent)["status"] == "same"


@pytest.mark.parametrize("name", ["colorsys.Error", "os.system", "SystemExit"])
def test_a_recording_cannot_make_us_import_or_run_anything(file, name, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    fails = goldspan.tool(lambda: 1 / 0, name="fails")

    @goldspan.agent
    def agent(question):
        try:
            fails()
        except Exception as caught:
            return f"{type(caught).__name__} of {type(caught).__base__.__name__}"

    record(file, lambda: agent("hi"))
    file.write_text(file.read_text().replace('"ZeroDivisionError"', json.dumps(name)))

    assert replayed(file, agent)["output"] == f"{name.rpartition('.')[2]} of Exception"
    assert "colorsys" not in sys.modules


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


@functools.cache
def claude(url):
    return goldspan.wrap(anthropic.Anthropic(api_key="test", base_url=url, max_retries=0))


@functools.cache
def gpt(url):
    return goldspan.wrap(openai.OpenAI(api_key="test", base_url=url, max_retries=0))


def by_messages(url, system, question):
    asked = {"max_tokens": 9, "system": system, "messages": [{"role": "user", "content": question}]}
    reply = claude(url).messages.create(model="claude-haiku-4-5", **asked)
    assert type(reply) is anthropic.types.Message
    uses = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return "".join(block.text for block in reply.content if block.type == "text"), uses


def by_messages_stream(url, system, question):
    asked = {"max_tokens": 9, "system": system, "messages": [{"role": "user", "content": question}]}
    with claude(url).messages.stream(model="claude-haiku-4-5", **asked) as stream:
        words, blocks = "".join(stream.text_stream), stream.get_final_message().content
    return words, [(block.name, block.input) for block in blocks if block.type == "tool_use"]


def by_chat(url, system, question, stream=False):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    if stream:
        with gpt(url).chat.completions.stream(model="gpt-4o", messages=messages) as events:
            reply = events.get_final_completion()
    else:
        reply = gpt(url).chat.completions.create(model="gpt-4o", messages=messages)
    message = reply.choices[0].message
    uses = [call.function for call in message.tool_calls or ()]
    return message.content, [(use.name, json.loads(use.arguments)) for use in uses]


def by_chat_stream(url, system, question):
    return by_chat(url, system, question, stream=True)


def by_responses(url, system, question, stream=False):
    asked = {"model": "gpt-4o", "instructions": system, "input": question}
    if stream:
        with gpt(url).responses.stream(**asked) as events:
            reply = events.get_final_response()
    else:
        reply = gpt(url).responses.create(**asked)
    uses = [item for item in reply.output if item.type == "function_call"]
    return reply.output_text, [(use.name, json.loads(use.arguments)) for use in uses]


def by_responses_stream(url, system, question):
    return by_responses(url, system, question, stream=True)


WAYS = [by_messages, by_messages_stream, by_chat, by_chat_stream, by_responses]


@pytest.mark.parametrize("ask", WAYS)
def test_a_wrapped_client_answers_in_its_own_types_until_the_prompt_changes(file, server, ask):
    def agent_with(system):
        return goldspan.agent(lambda question: ask(server.url, system, question)[0])

    record(file, lambda: agent_with("Be brief.")("When?"))
    sent = len(server.requests)

    same, changed = replayed(file, agent_with("Be brief.")), replayed(file, agent_with("Be kind."))

    assert (same["status"], same["output"]) == ("same", "It ships on Monday.")
    assert (changed["status"], len(server.requests)) == ("diverged", sent)
    assert 'was "Be brief.", and is now "Be kind."' in changed["error"]
    assert "--live llm" in changed["error"]
    assert replayed(file, agent_with("Be kind."), live=["llm"])["status"] == "same"
    assert len(server.requests) == sent + 1


def test_a_refusal_is_the_clients_own_error_and_other_requests_do_not_get_out(
    file, server, monkeypatch
):
    @goldspan.agent
    def agent(question):
        try:
            by_chat(server.url, "Be brief.", question)
        except openai.RateLimitError as error:
            return f"busy: {error.response.status_code}"

    monkeypatch.setattr(server, "status", 429)
    record(file, lambda: agent("When?"))
    sent = len(server.requests)

    assert replayed(file, agent)["output"] == "busy: 429"
    embeds = replayed(file, lambda q: gpt(server.url).embeddings.create(model="small", input=q))
    assert (embeds["status"], len(server.requests)) == ("diverged", sent)


def test_recorded_calls_keep_their_tokens_and_cost_but_spend_nothing(file):
    agent = goldspan.agent(lambda question: scripted_model(question))
    for question in "abc":
        record(file, lambda: agent(question))  # noqa: B023

    report = replay(file, agent, config=config(scorers=UNSCORED), max_cost=0.001)

    assert report.statuses == {"same": 3}
    run = report.results[0].outcome
    assert (run.input_tokens, run.cost_usd, run.spent_usd) == (1000, pytest.approx(0.0015), 0)


def third_party(name):
    [trace] = traces_of(read_paths([SHARED / "otlp" / name]))
    return Recording.of(trace, Prices()).run


def loop(ask, url, system, run):
    """An agent of our own for another library's trace. Nothing in it can run live."""
    search = goldspan.retriever(lambda query: 1 / 0)
    tools = {c.name: goldspan.tool(lambda **_: 1 / 0, name=c.name) for c in run.tool_calls}

    @goldspan.agent
    def agent(question):
        if run.documents:
            assert search(question)
        while True:
            words, uses = ask(url, system, question)
            if not uses:
                return words
            for name, arguments in uses:
                try:
                    assert tools[name](**arguments)
                except TimeoutError:
                    continue

    return agent


CAPTURES = """anthropic-builtin double-anthropic-openinference langfuse langfuse-langchain
    openinference-langgraph openinference-openai openllmetry openllmetry-0.47 otel-genai-openai
    otel-openai-v2 pydantic-ai vercel-ai-6 vercel-ai-7""".split()  # noqa: SIM905


@pytest.mark.shared
@pytest.mark.parametrize("number", range(len(CAPTURES)), ids=CAPTURES)
def test_traces_of_other_libraries_replay_with_any_client(server, number):
    run, sent = third_party(CAPTURES[number]), len(server.requests)
    ask = [*WAYS, by_responses_stream][number % 6]

    result = replayed(
        SHARED / "otlp" / CAPTURES[number], loop(ask, server.url, run.system_prompt, run)
    )

    assert (result["status"], result["error"], len(server.requests)) == ("same", None, sent)
    assert (result["output"], result["output_tokens"]) == (run.output, run.output_tokens)


@pytest.mark.shared
def test_another_librarys_trace_says_what_it_lacks_and_notices_a_new_prompt(server):
    agent = loop(by_chat, server.url, "A new prompt.", third_party("openllmetry"))

    empty = replayed(SHARED / "otlp/anthropic-builtin-no-content", agent)
    changed = replayed(SHARED / "otlp/openllmetry", agent)

    assert (empty["status"], "content turned off" in empty["error"]) == ("error", True)
    assert changed["divergence"]["differences"][0]["path"] == "system"
