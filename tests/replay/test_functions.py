import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import goldspan
from goldspan_replay import evaluate
from goldspan_scorers.cases.case import Case, ExpectedTool
from goldspan_traces import InputError
from support.golden import cases, config, scripted_model


@goldspan.tool
def find_order(order):
    return {"status": "shipped"}


def plain(question):
    find_order(7)
    goldspan.record(intent="track", confidence=0.9, quality=0.8)
    return scripted_model(question)


async def asynchronous(question):
    await asyncio.sleep(0)
    return plain(question)


def streaming(question):
    yield from plain(question)


async def streaming_async(question):
    for letter in plain(question):
        yield letter


@pytest.mark.parametrize("decorate", [lambda function: function, goldspan.agent])
@pytest.mark.parametrize("function", [plain, asynchronous, streaming, streaming_async])
def test_any_kind_of_function_is_scored_from_its_trace(function, decorate):
    tools = (ExpectedTool(name="find_order", arguments={"order": 7}),)
    evaluation = evaluate(
        cases(1, expected_tools=tools, expected_intent="track"), decorate(function)
    )

    run = evaluation.results[0].outcome
    assert (run.status, run.output, run.input_tokens) == ("passed", "yes", 1000)
    assert run.cost_usd == pytest.approx(0.0015)
    assert evaluation.metrics["quality"].estimate == 0.8
    path = [f"agent {function.__name__}", "tool find_order", "llm claude-haiku-4-5", "end"]
    assert [node for _, node in run.edges] == path


def test_the_decorators_own_output_function_names_the_answer():
    agent = goldspan.agent(
        lambda question: {"said": "yes", "text": "no"}, output=lambda r: r["said"]
    )
    assert evaluate(cases(1), agent).results[0].outcome.output == "yes"


def test_an_object_gives_its_answer_and_intent_or_else_its_fields():
    @dataclass
    class Answer:
        answer: str = "yes"
        intent: str = "track"
        total: float = 12.5

    by_fields = Case(input="a", expected_fields={"total": 12.5})
    evaluation = evaluate([*cases(1, expected_intent="track"), by_fields], lambda text: Answer())
    assert evaluation.passed == 2
    assert evaluation.results[0].outcome.output == "yes"


@pytest.mark.parametrize(
    ("agent", "with_context", "without"),
    [
        (lambda question: question, "q", "q"),
        (lambda context: context, "q", "q"),
        (lambda question, context: str(context), "c", "None"),
        (lambda question, *, context="own": context, "c", "own"),
        (lambda question, **options: str(options), "{'context': 'c'}", "{}"),
    ],
)
def test_context_goes_to_an_agent_that_takes_it(agent, with_context, without):
    both = [Case(input="q", context=text, expected_keywords=("x",)) for text in ("c", None)]
    assert [r.outcome.output for r in evaluate(both, agent).results] == [with_context, without]


def test_a_function_that_cannot_take_a_case_is_refused_at_once():
    with pytest.raises(InputError, match=r"cannot be called as agent.*'database'"):
        evaluate(cases(1), lambda question, database: "yes")


def test_a_document_goes_to_the_function_as_a_path(tmp_path):
    (tmp_path / "a.txt").write_text("yes")
    case = Case(input="", file=str(tmp_path / "a.txt"), expected_keywords=("yes",))
    assert evaluate([case], lambda path: path.read_text()).ok
    assert evaluate([case], lambda prompt, file: file.read_text()).ok


def test_a_crash_an_exit_a_hang_and_silence_each_fail_alone():
    release = threading.Event()
    troubles = {"0": lambda: 1 / 0, "1": sys.exit, "2": release.wait, "3": lambda: None}
    evaluation = evaluate(cases(5), lambda text: troubles.get(text, lambda: "yes")(), timeout=1)
    release.set()

    faults = [list(result.outcome.faults) for result in evaluation.results]
    assert faults == [["ZeroDivisionError"], ["SystemExit"], ["timeout"], ["keyword_precision"], []]


def test_a_coroutine_that_blocks_the_loop_fails_alone():
    release = threading.Event()

    async def agent(question):
        await asyncio.sleep(0.1 if question == "0" else 0.4)
        return release.wait() if question == "0" else "yes"

    evaluation = evaluate(cases(3), agent, timeout=1.5, workers=3)
    release.set()
    assert [result.outcome.status for result in evaluation.results] == ["error", "passed", "passed"]


def test_a_late_coroutine_is_cancelled_and_its_spending_counted():
    async def agent(question):
        scripted_model(question)
        await asyncio.sleep(60)

    run = evaluate(cases(1), agent, timeout=0.5).results[0].outcome
    assert (run.error, run.llm_calls) == ("timeout: no answer within 0.5 s", 1)


def test_workers_share_one_loop_but_not_their_traces():
    together = asyncio.Barrier(4)

    async def agent(question):
        await together.wait()
        find_order(int(question))
        return "yes"

    results = evaluate(cases(4), agent, workers=4).results
    assert [[call.arguments for call in r.outcome.tool_calls] for r in results] == [
        [{"order": n}] for n in range(4)
    ]


@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize("threaded", [False, True])
def test_a_tool_with_side_effects_runs_only_if_allowed(allowed, threaded):
    refunds = []
    refund = goldspan.tool(lambda: refunds.append(1) or "yes", name="refund", side_effects=True)

    def agent(question):
        with ThreadPoolExecutor() as pool:
            return pool.submit(refund).result() if threaded else refund()

    evaluation = evaluate(cases(1), agent, allow_side_effects=allowed)
    assert evaluation.ok == bool(refunds) == allowed
    assert any("called refund in a thread" in note for note in evaluation.notes) == threaded
    assert refund() == "yes"  # Afterwards the process is itself again.


def test_a_conversation_is_checked_by_turn_and_as_a_whole():
    def agent(text, history, session_id):
        sessions.add(session_id)
        if not history:
            find_order(7)
        return f"{len(history)} before"

    def conversation(second):
        turns = (Case(input="hi"), Case(input="and?", expected_keywords=(second,)))
        return Case(input="hi", turns=turns, expected_tools=(ExpectedTool(name="find_order"),))

    sessions = set()
    evaluation = evaluate([conversation("2 before"), conversation("never")], agent)

    good, bad = (result.outcome for result in evaluation.results)
    assert (good.status, good.replies) == ("passed", ("0 before", "2 before"))
    assert bad.explanation.startswith("keyword_precision: turn 2:")
    assert (evaluation.metrics["conversation_success"].estimate, len(sessions)) == (0.5, 2)


@pytest.mark.parametrize("wrap", [str, lambda text: {"answer": text}])
def test_an_answer_too_long_for_a_span_is_scored_whole(wrap):
    quick = config(scorers={"grounding": {"enabled": False}})
    evaluation = evaluate(cases(1), lambda question: wrap("-" * 2_000_000 + "yes"), config=quick)
    assert (evaluation.ok, evaluation.service) == (True, None)


def test_a_configured_path_picks_the_answer():
    paths = config(target={"paths": {"answer": "data.0"}})
    evaluation = evaluate(cases(2), lambda n: {"data": ["yes"] * int(n)}, config=paths)
    assert [list(r.outcome.faults) for r in evaluation.results] == [["no answer"], []]


@pytest.mark.parametrize("decorate", [lambda function: function, goldspan.agent])
@pytest.mark.parametrize("nothing", [None, ""])
def test_an_agent_that_returns_nothing_is_not_given_its_models_words(nothing, decorate):
    [result] = evaluate(cases(1), decorate(lambda text: scripted_model(text) and nothing)).results
    assert (result.outcome.output, result.outcome.status) == (nothing, "failed")


def test_an_object_gives_its_usage_where_no_model_call_was_traced():
    usage = {"answer": "yes", "model": "claude-haiku-4-5", "usage": {"input_tokens": 2000}}
    plain = evaluate(cases(1), lambda text: usage)
    traced = evaluate(cases(1), lambda text: scripted_model(text) and usage)
    costs = [each.metrics["cost_usd"].estimate for each in (plain, traced)]
    assert costs == pytest.approx([0.002, 0.0015])
