"""Backtests of runs that are not a plain tool loop, and of the figures that they give."""

import json

import pytest

from goldspan_replay.backtest.agent_player import with_system_prompt
from goldspan_replay.backtest.backtester import Backtester
from goldspan_replay.backtest.candidate import Candidate
from goldspan_replay.backtest.result import compare_rates
from goldspan_replay.backtest.tool_definitions import schema_of
from goldspan_replay.playback.recording import traces_of
from goldspan_replay.results.result import Outcome, Result
from goldspan_scorers import Score
from support import otlp
from support.golden import config
from support.recorded import UNSCORED
from support.servers.tool_model import ToolModel


@pytest.fixture
def model():
    with ToolModel() as model:
        model.answer_text = "It has shipped."
        yield model


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def call(root, start, prompt, reply, **more):
    facts = {
        "gen_ai.input.messages": json.dumps([said("system", prompt), said("user", "Where is 7")]),
        "gen_ai.output.messages": json.dumps([reply]),
    }
    times = {"start": start, "end": start + 1}
    return otlp.chat(tokens=(100, 10), attributes=facts | more, parent=root, **times)


def backtest(model, *spans):
    candidate = Candidate(model="gpt-4o-mini", base_url=f"{model.url}/v1", system_prompt="New.")
    traces = traces_of(otlp.records(*spans))
    return Backtester(traces, candidate, config(scorers=UNSCORED)).run(0.05)


def test_a_router_and_a_guardrail_keep_their_prompts_and_their_cost(model):
    root = otlp.agent("Where is 7", "It has shipped.", end=9)
    steps = [("Route.", "orders"), ("Answer.", "It has shipped."), ("Check.", "safe")]
    calls = [call(root, n, prompt, said("assistant", t)) for n, (prompt, t) in enumerate(steps)]

    report = backtest(model, root, *calls)

    assert (report.statuses, len(model.requests)) == ({"same": 1}, 1)
    assert report.amounts["input_tokens"].after == 300
    assert report.spent_usd == pytest.approx(100 * 0.15e-6 + 10 * 0.6e-6)


def test_a_crash_in_the_agents_own_code_is_no_gain_for_a_model_that_runs_without_it(model):
    root = otlp.agent("Where is 7", end=9, attributes={"error.type": "KeyError"}, error="KeyError")

    report = backtest(model, root, call(root, 1, "Answer.", said("assistant", "It has shipped.")))

    assert (report.rates["error"].before, report.rates["error"].after) == (0, 0)


@pytest.mark.parametrize(("suffix", "status"), [("", "same"), ("0", "diverged")])
def test_a_bare_call_that_asked_for_a_tool_is_compared_by_that_request(model, suffix, status):
    model.suffix = suffix
    request = {"type": "tool_call", "id": "a", "name": "find", "arguments": {"order_id": "7"}}
    tools = {"gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "find"}])}

    report = backtest(
        model, call(None, 1, "Answer.", {"role": "assistant", "parts": [request]}, **tools)
    )

    assert report.statuses == {status: 1}


def test_a_run_without_content_is_unknown_and_not_left_out(model):
    root = otlp.agent("Where is 7", "It has shipped.", end=9)
    blank = otlp.chat(tokens=(100, 10), trace_id="7" * 32)

    report = backtest(model, root, call(root, 1, "Answer.", said("assistant", "Soon.")), blank)

    assert report.statuses == {"changed": 1, "error": 1}
    assert (report.rates["error"].runs, report.rates["error"].unknown) == (2, 1)


def test_scorers_that_are_each_within_the_margin_can_be_beyond_it_together():
    def side(failing):
        return Outcome(
            status="passed", scores=(*(Score(name=n, passed=n != failing) for n in "abc"),)
        )

    results = [
        Result(id=str(n), before=side(None), attempts=(side(dict(enumerate("abc")).get(n % 33)),))
        for n in range(2000)
    ]

    rates = compare_rates(results, {each.id: int(each.id) for each in results}, 0.05)

    assert {name: each.verdict for name, each in rates.items()} == {
        "any_failure": "worse",
        **dict.fromkeys("abc", "no_worse"),
    }


def test_a_system_prompt_that_the_trace_lacks_is_no_saving(model):
    facts = {
        "gen_ai.input.messages": json.dumps([said("user", "Where is 7")]),
        "gen_ai.output.messages": json.dumps([said("assistant", "It has shipped.")]),
    }
    spans = [
        otlp.chat(model="gpt-4o", tokens=(2000, 10), attributes=facts, trace_id=f"{n:032x}")
        for n in range(1, 21)
    ]
    candidate = Candidate(model="gpt-4o", base_url=f"{model.url}/v1")

    report = Backtester(traces_of(otlp.records(*spans)), candidate, config(scorers=UNSCORED)).run(
        0.05
    )

    assert report.amounts["input_tokens"].difference.high < 0
    assert {report.amounts[name].verdict for name in ("input_tokens", "cost_usd")} == {"unclear"}
    assert "20 runs hold no system prompt" in " ".join(report.notes)


def test_a_schema_is_inferred_from_arguments():
    calls = [{"bags": 1, "flights": [{"fare": 9}]}, {"flights": [{"fare": 9.5}], "note": None}]
    flight = {"type": "object", "properties": {"fare": {"type": "number"}}, "required": ["fare"]}

    assert schema_of(calls) == {
        "type": "object",
        "properties": {
            "bags": {"type": "integer"},
            "flights": {"type": "array", "items": flight},
            "note": {},
        },
        "required": ["flights"],
    }


def test_the_system_prompt_is_replaced_in_each_api():
    user, cached = {"role": "user", "content": "Hi"}, {"cache_control": {"type": "ephemeral"}}
    old, new = ({"role": "developer", "content": text} for text in ("Old.", "New."))
    blocks = [[{"type": "text", "text": text, **cached}] for text in ("Old.", "New.")]

    for api, before, after in [
        ("openai.chat", {"messages": [old, user, old]}, {"messages": [new, user, old]}),
        ("openai.responses", {"input": [old, user]}, {"input": [user], "instructions": "New."}),
        ("openai.responses", {"input": "Hi"}, {"input": "Hi", "instructions": "New."}),
        ("anthropic.messages", {"system": blocks[0]}, {"system": blocks[1]}),
        ("anthropic.messages", {}, {"system": "New."}),
    ]:
        assert with_system_prompt(api, before, "New.") == after
