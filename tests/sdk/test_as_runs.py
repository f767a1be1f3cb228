"""What the SDK writes is what the collector reads."""

import asyncio

import anthropic
import pytest

import goldspan
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.files import read_traces
from goldspan_traces.prices import Prices


def test_a_file_of_spans_assembles_into_the_run_that_happened(models, tmp_path):
    goldspan.init("support", "1.4", file=tmp_path / "traces.jsonl")
    client = goldspan.wrap(anthropic.Anthropic(api_key="scripted", base_url=models.url))

    @goldspan.tool
    def find_order(order_id):
        return "shipped"

    @goldspan.agent
    def answer(question):
        goldspan.record(intent="orders")
        find_order("7")
        ask = [{"role": "user", "content": question}]
        with client.messages.stream(model="claude-haiku-4-5", max_tokens=9, messages=ask) as stream:
            yield from stream.text_stream

    with goldspan.session("chat-81"):
        list(answer("Where is order 7?"))
    assert goldspan.flush()

    (trace,) = read_traces(tmp_path / "traces.jsonl")
    run = assemble(trace, Prices())
    assert (run.input, run.output) == ("Where is order 7?", "It ships on Monday.")
    assert (run.version, run.session_id, run.intent) == ("1.4", "chat-81", "orders")
    assert [(call.name, call.result) for call in run.tool_calls] == [("find_order", "shipped")]
    assert (run.input_tokens, run.output_tokens) == (1000, 50)


def run_of(agent, argument, file):
    goldspan.init(file=file)
    goldspan.agent(agent)(argument)
    assert goldspan.flush()
    (trace,) = read_traces(file)
    return assemble(trace, Prices())


ASK = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "?"}]}


def test_calls_at_the_same_time_count_though_a_server_gives_them_one_id(models, tmp_path):
    async def thrice():
        async with anthropic.AsyncAnthropic(api_key="scripted", base_url=models.url) as client:
            create = goldspan.wrap(client).messages.create
            await asyncio.gather(*(create(**ASK) for _ in range(3)))

    run = run_of(lambda question: asyncio.run(thrice()), "Hi", tmp_path / "traces.jsonl")

    assert (run.llm_calls, run.input_tokens) == (3, 3000)


def test_an_answer_that_the_agent_withheld_is_not_its_output(models, tmp_path):
    client = goldspan.wrap(anthropic.Anthropic(api_key="scripted", base_url=models.url))

    def blocked(question):
        client.messages.create(**ASK)
        return ""

    assert run_of(blocked, "Hi", tmp_path / "traces.jsonl").output == ""


@pytest.mark.parametrize(
    ("ticket", "words"),
    [
        ({"customer": "Ann Lee", "body": "Where is my order?"}, "Where is my order?"),
        ({"customer": "Ann Lee", "amount": 3}, '{"customer":"Ann Lee","amount":3}'),
    ],
)
def test_the_only_sentence_of_a_structured_input_is_the_users_words(ticket, words, tmp_path):
    assert run_of(lambda ticket: "Hello", ticket, tmp_path / "traces.jsonl").input == words
