"""What the SDK writes is what the collector reads."""

import anthropic

import goldspan
from goldspan_traces.assemble import assemble
from goldspan_traces.files import read_traces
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
