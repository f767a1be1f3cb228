"""Which recording answers a call, and what happens when none does."""

import asyncio
import functools
import runpy
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import goldspan
from goldspan import settings
from goldspan.values import Export, Snapshot
from goldspan_replay import replay
from goldspan_replay.playback.matching import same
from goldspan_traces import InputError
from goldspan_traces.redaction.redactor import Redaction, Redactor
from support import ROOT, SHARED
from support.golden import config
from support.recorded import UNSCORED, record, replayed

LIVE = []


@pytest.fixture
def file(tmp_path):
    return tmp_path / "traces.jsonl"


@pytest.fixture
def recorded(file):
    """Records a call, and forgets what ran live for it."""
    LIVE.clear()

    def run(agent, *args, redactor=None, **kwargs):
        record(file, lambda: agent(*args, **kwargs), redactor)
        LIVE.clear()
        return file

    return run


@goldspan.tool
def find(order_id, limit=5, **notes):
    LIVE.append(order_id)
    return f"order {order_id}, look {len(LIVE)}"


@goldspan.agent
def answer(question):
    return find(question)


def test_an_unchanged_agent_is_the_same_with_nothing_live(recorded):
    result = replayed(recorded(answer, "7"), answer)

    assert (result["status"], result["passed"], LIVE) == ("same", True, [])
    assert result["output"] == result["before"]["output"] == "order 7, look 1"
    assert [(c["call"], c["source"]) for c in result["calls"]] == [
        ('find(order_id="7")', "recording")
    ]


def test_other_words_or_a_dropped_call_are_a_change_that_passes(recorded):
    file = recorded(answer, "7")

    louder = replayed(file, lambda question: find(question).upper())
    lazier = replayed(file, lambda question: "order 7, look 1")

    assert (louder["status"], louder["passed"]) == ("changed", True)
    assert lazier["changes"] == ['find(order_id="7") is no longer called']


def test_identical_calls_are_answered_in_order_until_they_are_used_up(recorded):
    def poll(times):
        return goldspan.agent(lambda job: " / ".join(find(job) for _ in range(times)))

    file = recorded(poll(2), "job1")

    assert replayed(file, poll(2))["output"] == "order job1, look 1 / order job1, look 2"
    miss = replayed(file, poll(3))["divergence"]
    assert (miss["step"], miss["problem"]) == (3, "both of its recordings are used up")


def test_a_miss_shows_the_nearest_call_and_stands_even_if_it_is_caught(recorded):
    file = recorded(goldspan.agent(lambda q: find("1", limit=9) + find("2", note="x")), "hi")

    def stubborn(q):
        for _ in range(3):
            with suppress(BaseException):
                find("3", note="x")
        return "fine"

    result = replayed(file, stubborn, live=["other"])

    assert (result["status"], result["passed"], LIVE) == ("diverged", False, [])
    assert result["divergence"]["nearest"] == 'find(order_id="2", note="x")'
    assert result["divergence"]["differences"] == [
        {"path": "order_id", "recorded": '"2"', "now": '"3"'}
    ]


def test_the_spelling_of_a_call_does_not_matter(recorded):
    result = replayed(recorded(answer, "7"), lambda q: find(limit=5.0, order_id=q))

    assert result["status"] == "same"


@pytest.mark.parametrize(
    ("ignore", "status"), [("at", "same"), ("find.at", "same"), ("other.at", "diverged")]
)
def test_arguments_can_be_ignored(recorded, ignore, status):
    agent = goldspan.agent(lambda q: find(q, meta={"at": time.time_ns()}))

    assert replayed(recorded(agent, "7"), agent, ignore=[ignore])["status"] == status


def test_concurrent_calls_get_their_own_results(recorded):
    @goldspan.tool
    async def slow(number):
        await asyncio.sleep(0.01 * (3 - number))
        return find(number)

    def agent_for(numbers):
        async def gather(question):
            return dict(zip(numbers, await asyncio.gather(*map(slow, numbers)), strict=True))

        return goldspan.agent(gather)

    file = recorded(lambda: asyncio.run(agent_for([1, 2, 3])("hi")))
    result = replayed(file, agent_for([3, 1, 2]))

    assert (result["status"], LIVE) == ("same", [])
    assert [call["name"] for call in result["tool_calls"]].count("find") == 3


def test_threads_without_carry_do_not_reach_the_live_tool(recorded):
    def pooled(question):
        with ThreadPoolExecutor() as pool:
            return pool.submit(find, question).result()

    def later():
        time.sleep(0.05)
        with suppress(BaseException):
            find("8")

    def forgetful(question):
        threading.Thread(target=later).start()
        return find(question)

    file = recorded(answer, "7")

    assert replayed(file, pooled)["status"] == "same"
    assert replayed(file, forgetful)["status"] == "diverged"
    assert LIVE == []


def test_a_tool_that_holds_a_sub_agent_runs_again(recorded):
    def team(style):
        clerk = goldspan.agent(lambda task: style(find(task)), name="clerk")
        delegate = goldspan.tool(lambda task: clerk(task), name="delegate")
        return goldspan.agent(lambda question: delegate(question), name="boss")

    result = replayed(recorded(team(str), "7"), team(str.upper))

    assert (result["output"], LIVE) == ("ORDER 7, LOOK 1", [])
    assert [call["source"] for call in result["calls"]] == ["run again", "recording"]


def test_one_tool_can_be_opened_but_side_effects_need_their_own_flag(recorded):
    refund = goldspan.tool(lambda order: LIVE.append("paid"), name="refund", side_effects=True)
    file = recorded(answer, "7")

    opened = replayed(file, lambda q: find("8"), live=["find"])
    refused = replayed(file, lambda q: refund(q), live=["refund"])

    assert (opened["status"], opened["output"]) == ("changed", "order 8, look 1")
    assert (refused["divergence"]["reason"], LIVE) == ("side_effects", ["8"])
    replayed(file, lambda q: refund(q), live=["refund"], allow_side_effects=True)
    assert LIVE == ["8", "paid"]


def test_the_advice_after_a_miss_is_true(recorded):
    refund = goldspan.tool(lambda order: "paid", name="refund", side_effects=True)
    model = goldspan.llm(lambda prompt: "Sorry.", name="model")
    file = recorded(answer, "7")

    def stubborn(question):
        with suppress(BaseException):
            refund(question)
        return model(question)

    closed, opened = (
        replay(file, stubborn, live=live, config=config(scorers=UNSCORED))
        for live in ([], ["refund", "fnid"])
    )

    assert "--live refund needs --allow-side-effects" in closed.results[0].outcome.error
    assert closed.notes == ()  # The refused model is not taken for an unwrapped client.
    assert opened.notes == ("--live fnid had no effect: no call by that name ran.",)


def test_a_cut_result_is_never_replayed_as_whole(recorded):
    seen = []
    dump = goldspan.tool(lambda: "x" * 5_000_000, name="dump")
    agent = goldspan.agent(lambda question: seen.append(len(dump())))

    result = replayed(recorded(agent, "hi"), agent)

    assert (result["status"], seen) == ("diverged", [5_000_000])
    assert "truncated" in result["error"]


def test_a_cut_argument_matches_by_its_start_and_length_but_cannot_start_the_agent(recorded, file):
    def sends(length):
        return goldspan.agent(lambda question: find("7", body="x" * length))

    recorded(sends(300_000), "hi")
    assert replayed(file, sends(300_000))["status"] == "same"
    assert replayed(file, sends(300_001))["status"] == "diverged"

    file.unlink()
    result = replayed(recorded(sends(1), "y" * 300_000), sends(1))
    assert (result["status"], "truncated" in result["error"]) == ("error", True)


def test_a_stream_that_was_left_early_is_not_passed_off_as_finished(recorded):
    @goldspan.tool
    def lines():
        yield from "abc"

    first = goldspan.agent(lambda question: next(iter(lines())))
    file = recorded(first, "hi")

    assert replayed(file, first)["status"] == "same"
    assert replayed(file, lambda q: "".join(lines()))["divergence"]["reason"] == "incomplete"


def test_a_recording_that_the_collector_redacted_replays(recorded):
    def billing(card):
        return goldspan.agent(lambda q: find(q, card=f"pay with {card} now", pin=1234))

    redactor = Redactor(Redaction(emails=True, json_keys=("pin",)), b"salt")
    file = recorded(billing("4111 1111 1111 1111"), "kim@example.com", redactor=redactor)

    assert "4111 1111" not in file.read_text()
    assert replayed(file, billing("4111 1111 1111 1111"))["status"] == "same"
    assert replayed(file, billing("cash"))["status"] == "diverged"


def test_a_recording_that_the_sdk_redacted_replays(recorded, monkeypatch):
    def agent_with(name):
        return goldspan.agent(lambda question: f"{find(name)} for {name}")

    file = recorded(agent_with("[name]"), "hi")
    hiding = settings.current._replace(redact=lambda text: text.replace("Kim", "[name]"))
    monkeypatch.setattr(settings, "current", hiding)

    assert replayed(file, agent_with("Kim"))["status"] == "same"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.text().map(lambda t: t * 300),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=8,
)


@given(JSON, JSON)
def test_a_value_matches_its_own_recording_however_short_and_no_other(value, other):
    assert same(Export().of(Snapshot(500).of(value)), value)
    assert not same(value, other) or value == other


def test_the_agent_gets_its_history_and_a_factory_gives_each_conversation_its_own(file):
    class Support:
        def __init__(self):
            self.turns = 0

        @goldspan.agent
        def reply(self, question, *, history, db=None):
            self.turns += 1
            return f"turn {self.turns} after {history[0]['content']}: {find(question)}"

    for chat in ("a", "b"):
        support, history = Support(), [{"role": "user", "content": chat}]
        with goldspan.session(chat):
            for _ in range(2):
                record(file, functools.partial(support.reply, "7", history=history, db=object()))

    report = replay(file, lambda: Support().reply, config=config(scorers=UNSCORED))

    assert report.statuses == {"same": 4}


def test_an_argument_that_could_not_be_recorded_is_asked_of_a_factory(recorded):
    agent = goldspan.agent(lambda question, db: find(question))
    file = recorded(agent, "7", threading.Event())

    assert "'db' holds a <Event>" in replayed(file, agent)["error"]
    assert replayed(file, lambda: functools.partial(agent, db=None))["status"] == "same"


def test_a_crash_is_an_error_unless_it_is_the_recorded_one(recorded, file):
    fragile = goldspan.agent(lambda question: int(find(question)))

    assert replayed(recorded(answer, "7"), fragile)["status"] == "error"
    file.unlink()
    recorded(fragile, "7")
    again = replayed(file, fragile)
    assert (again["status"], again["error"][:10]) == ("same", "ValueError")
    assert not replay(file, fragile, expect_fixed=["error"]).ok
    assert replay(file, answer, expect_fixed=["error"]).ok


def test_scores_decide_when_they_get_worse_or_were_to_be_fixed(recorded, file):
    polite = config(scorers=UNSCORED | {"polite": {"use": "regex", "pattern": "please"}})
    kind = goldspan.agent(lambda question: f"{find(question)}, please")

    def ok(agent, **options):
        return replay(file, agent, config=polite, **options).ok

    recorded(answer, "7")
    assert ok(answer)
    assert not ok(answer, expect_fixed=["polite"])
    assert ok(kind, expect_fixed=["polite"])
    file.unlink()
    recorded(kind, "7")
    assert not ok(answer)
    assert not ok(kind, expect_fixed=["polite"])  # It never failed.


def test_a_file_with_no_run_is_refused(recorded):
    with pytest.raises(InputError, match="no trace here holds a run"):
        replay(recorded(find, "7"), answer)


@pytest.mark.shared
def test_real_conversations_replay_and_an_altered_call_is_found_at_its_step():
    measure = runpy.run_path(str(ROOT / "benchmarks/replay_trajectories.py"))["measure"]

    counts = measure(SHARED / "data/trajectories/tau_airline.jsonl.gz", every=29)

    assert counts["same"] == counts["traces"] > 30
    assert counts["live calls"] == 0
    assert counts["found at the right step"] == counts["altered"] >= 5
