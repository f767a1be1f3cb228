"""Each model call and each tool call counts once."""

import pytest

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support.otlp import agent, chat, records, run_of, span, tool

TOTAL = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}


def figures(run):
    return run.llm_calls, run.input_tokens, run.output_tokens


def of_two_libraries(ours, theirs):
    return assemble(read_trace(records(*ours) + records(*theirs, scope="other")), Prices())


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def exchange(name, call_id, result, **arguments):
    request = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    response = {"type": "tool_call_response", "id": call_id, "response": result}
    return [{"role": "assistant", "parts": [request]}, {"role": "tool", "parts": [response]}]


@pytest.mark.parametrize("parent", [agent, chat, span])
def test_a_parents_total_is_not_added_to_its_children(parent):
    root = parent(attributes=TOTAL | {"gen_ai.request.model": "claude-haiku-4-5"}, end=3)
    calls = chat(parent=root, tokens=(40, 4)), chat(parent=root, tokens=(60, 6), start=1)
    assert figures(run_of(root, *calls)) == (2, 100, 10)


@pytest.mark.parametrize("spelling", ["cache_write", "cache_creation"])
def test_subsets_are_not_added_to_their_total(spelling):
    subsets = {
        "gen_ai.usage.cache_read.input_tokens": 700,
        f"gen_ai.usage.{spelling}.input_tokens": 200,
        "gen_ai.usage.reasoning.output_tokens": 30,
    }
    run = run_of(chat(tokens=(1000, 50), attributes=subsets))
    assert (*figures(run), run.cost_usd) == (1, 1000, 50, 0.00067)


@pytest.mark.parametrize(("given", "total"), [(100, None), (800, 1550)])
def test_an_input_that_plainly_leaves_out_the_cache_gets_it_added(given, total):
    usage = {"gen_ai.usage.cache_read_input_tokens": 700, "gen_ai.usage.total_tokens": total}
    assert run_of(chat(tokens=(given, 50), attributes=usage)).input_tokens == given + 700


def test_an_unknown_model_is_unpriced_and_the_total_says_so():
    root = agent()
    unknown = chat(model="claude-haiku-4-9", tokens=(1000, 0), parent=root)

    alone, mixed = run_of(root, unknown), run_of(root, unknown, chat(tokens=(1000, 0), parent=root))

    assert (alone.cost_usd, alone.unpriced_calls) == (None, 1)
    assert (mixed.cost_usd, mixed.unpriced_calls) == (0.001, 1)


def test_long_context_tiers_apply_call_by_call():
    root = agent()
    calls = [chat(model="claude-haiku-5-5", tokens=(100_000, 0), parent=root) for _ in range(2)]
    assert run_of(root, *calls).cost_usd == pytest.approx(0.02)


def test_parallel_calls_with_equal_usage_are_distinct():
    root = agent()
    calls = [chat("Hi", "Hello", parent=root, tokens=(40, 4)) for _ in range(3)]
    assert figures(run_of(root, *calls)) == (3, 120, 12)


def test_nested_spans_of_one_call_are_joined():
    outer = chat("Hi", "Hello")
    http = span("POST", parent=outer)
    inner = chat(parent=http, tokens=(40, 4), attributes={"gen_ai.response.model": "gpt-4o"})

    run = run_of(outer, http, inner)

    assert (*figures(run), run.model, run.output) == (1, 40, 4, "gpt-4o", "Hello")
    assert [step.kind for step in run.steps] == ["llm", "step", "step"]


def test_a_call_by_a_tool_under_a_model_span_is_its_own():
    outer = chat(tokens=(40, 4))
    lookup = tool("lookup", parent=outer)
    assert figures(run_of(outer, lookup, chat(parent=lookup, tokens=(40, 4)))) == (2, 80, 8)


@pytest.mark.parametrize(("ids", "start", "calls"), [("aa", 0.1, 1), ("ab", 0.1, 2), ("aa", 2, 2)])
def test_siblings_are_one_call_if_they_overlap_and_share_a_response_id(ids, start, calls):
    root = agent()
    siblings = [
        chat(parent=root, tokens=(40, 4), start=at, attributes={"gen_ai.response.id": reply})
        for reply, at in zip(ids, (0, start), strict=True)
    ]
    assert figures(run_of(root, *siblings)) == (calls, 40 * calls, 4 * calls)


def test_parallel_calls_with_other_prompts_are_not_one_call_whatever_their_ids():
    root, same_id = agent(), {"gen_ai.response.id": "scripted"}
    calls = [chat(asked, parent=root, tokens=(40, 4), attributes=same_id) for asked in "AB"]
    assert figures(run_of(root, *calls)) == (2, 80, 8)


def test_two_libraries_side_by_side_record_each_of_two_parallel_calls():
    root = agent()
    ours = [chat(parent=root, tokens=(40, 4), end=2) for _ in range(2)]
    theirs = [chat(parent=root, tokens=(40, 4), start=0.1) for _ in range(2)]
    assert figures(of_two_libraries([root, *ours], theirs)) == (2, 80, 8)


def test_retries_under_a_wrapper_count_as_requests_but_cost_once():
    wrapper = chat("Hi", "Hello", tokens=(40, 4), end=3)
    tries = chat(parent=wrapper, error=True), chat(parent=wrapper, start=1.5)

    run = run_of(wrapper, *tries)

    assert (*figures(run), run.unpriced_calls) == (2, 40, 4, 0)
    assert (run.input, run.output, run.error) == ("Hi", "Hello", False)


@pytest.mark.parametrize("children", [[], [None, None], [(40, 4), None]])
def test_usage_that_only_a_parent_reports_is_kept(children):
    root = agent(attributes=TOTAL | {"gen_ai.request.model": "claude-haiku-4-5"})
    outer = agent(attributes=TOTAL)
    root.parent_span_id = outer.span_id

    run = run_of(outer, root, *(chat(parent=root, tokens=tokens) for tokens in children))

    assert figures(run) == (len(children) or 1, 100, 10)
    assert (run.cost_usd, run.unpriced_calls) == (pytest.approx(0.00015), 0)


def test_embeddings_cost_money_but_are_no_llm_calls():
    root = agent()
    operation = {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 10**6}
    embedding = chat(model="text-embedding-3-small", attributes=operation, parent=root, start=2)

    run = run_of(root, embedding, chat(parent=root, tokens=(1000, 0)))

    assert (*figures(run), run.model) == (1, 1000, 0, "claude-haiku-4-5")
    assert run.cost_usd == pytest.approx(0.021)


@pytest.mark.parametrize(
    ("sent", "read"),
    [("12", 12), (12.0, 12), (-5, None), (2**62, None), (float("nan"), None), (True, None)],
)
def test_a_count_that_cannot_be_true_is_unknown(sent, read):
    assert run_of(chat(tokens=(sent, 4))).input_tokens == read


def test_tools_of_earlier_turns_are_history():
    earlier = [said("user", "Order 6?"), *exchange("find", "c1", "lost", order=6)]
    asked = [*earlier, said("assistant", "Lost."), said("user", "And order 7?")]
    request, result = exchange("find", "c1", "shipped", order=7)
    root = span(end=4)
    calls = [
        chat(asked, [request], parent=root),
        chat([*asked, request, result], parent=root, start=1, error=True),
        chat([*asked, request, result], "Shipped.", parent=root, start=2),
    ]

    run = run_of(root, *calls)

    assert (run.input, run.output) == ("And order 7?", "Shipped.")
    assert [(call.arguments, call.result) for call in run.tool_calls] == [({"order": 7}, "shipped")]
    assert [message.text for message in run.history] == ["Order 6?", None, "lost", "Lost."]


def test_equal_tool_calls_without_ids_are_each_counted():
    polls = [*exchange("status", None, "running"), *exchange("status", None, "done")]
    root, question = span(), said("user", "Ready?")
    calls = [chat([question, *polls[: 2 * n]], parent=root, start=n) for n in range(3)]
    assert [call.result for call in run_of(root, *calls).tool_calls] == ["running", "done"]


def test_a_tool_that_was_asked_for_but_never_answered_did_not_run():
    assert run_of(chat("Refund me", exchange("refund", "c1", "")[:1])).tool_calls == ()


@pytest.mark.parametrize("span_name", ["find", "find_order_impl"])
def test_a_tool_in_both_a_span_and_the_messages_counts_once(span_name):
    root, (request, result) = agent(end=4), exchange("find", "c1", "shipped", order=7)
    spans = [
        chat("Order 7?", [request], parent=root),
        tool(span_name, {"order": 7}, "shipped", parent=root, start=1),
        chat([said("user", "Order 7?"), request, result], parent=root, start=2),
    ]
    assert [call.name for call in run_of(root, *spans).tool_calls] == [span_name]


def test_a_tool_recorded_twice_counts_once_but_one_that_calls_itself_does_not():
    root = agent()
    outer = tool("walk", {"depth": 2}, parent=root)
    copy = tool("walk", None, 3, parent=outer)
    again = tool("walk", {"depth": 1}, "2", parent=copy, start=0.5)

    run = of_two_libraries([root, outer, again], [copy])

    assert [(t.arguments["depth"], t.result) for t in run.tool_calls] == [(2, 3), (1, "2")]


def test_tools_that_start_together_are_in_the_order_asked_for():
    root = agent()
    asked = [exchange(name, None, "")[0] for name in ("second_made", "first_made")]
    tools = [tool(name, parent=root, start=1) for name in ("first_made", "second_made")]
    run = run_of(root, chat("Go", asked, parent=root), *tools)
    assert [call.name for call in run.tool_calls] == ["second_made", "first_made"]


def test_a_copy_of_a_call_lends_no_usage_to_a_call_by_its_tool():
    outer = chat(tokens=(40, 4))
    copy = chat(parent=outer, tokens=(40, 4))
    lookup = tool("lookup", parent=copy)
    assert figures(run_of(outer, copy, lookup, chat(parent=lookup))) == (2, 40, 4)
