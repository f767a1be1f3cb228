"""A run becomes a case, whose tools then answer from its recording."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import goldspan
from goldspan.otel import provider
from goldspan_replay import evaluate, load_cases, replay
from goldspan_replay.playback.promotion import promote
from goldspan_traces import InputError
from goldspan_traces.otlp.files import read_records
from support.golden import config
from support.recorded import UNSCORED, record

LIVE = []


@goldspan.tool
def find(order_id):
    LIVE.append(order_id)
    return {"status": "shipped", "total": 49.95}


@goldspan.agent
def answer(question, history=()):
    goldspan.record(intent="track")
    order = find(history[0]["content"] if history else question.split()[-1])
    return f"It has {order['status']}, for ${order['total']}. Have a $15 voucher."


@pytest.fixture
def trace(tmp_path):
    def records(*args):
        (tmp_path / "trace.jsonl").unlink(missing_ok=True)
        found = list(read_records(record(tmp_path / "trace.jsonl", lambda: answer(*args))))
        LIVE.clear()
        return found

    return records


def run(path, agent=answer, **settings):
    return evaluate(path, agent, config=config(scorers=UNSCORED), **settings)


def test_the_draft_expects_only_what_the_tools_bear_out_and_passes_from_the_recording(
    trace, tmp_path
):
    path = tmp_path / "new" / "golden.jsonl"
    promote(trace("Yes, that one", [{"role": "user", "content": "7"}]), path)

    [case] = load_cases(path).cases
    assert (case.expected_intent, case.expected_keywords) == ("track", ("49.95", "shipped"))
    assert ([tool.name for tool in case.expected_tools], case.golden_output) == (["find"], None)
    assert (run(path).ok, LIVE) == (True, [])


def test_a_run_is_added_once_and_other_circumstances_are_another_case(trace, tmp_path):
    path, first = tmp_path / "golden.jsonl", trace("Where is 7")

    added = [
        promote(records, path).row is not None
        for records in (
            first,
            first,
            trace("where  is 7"),
            trace("Where is 7", [{"role": "user", "content": "8"}]),
        )
    ]

    assert added == [True, False, False, True]


FILES = {
    "a.jsonl": b'{"input": "Hi", "rubric": "Greets."}',
    "a.jsonl.gz": gzip.compress(b'{"input": "Hi", "rubric": "Greets."}\n'),
    "list.json": b'\xef\xbb\xbf[\r\n{"input": "Hi", "expected_tools": [{"name": "x"}]}\r\n]\r\n',
    "wrapped.json": b'{"cases": [{"input": "Hi", "rubric": "Greets."}]}',
    "a.yaml": b"# Ours\ncases:\n  - input: Hi\n    rubric: Greets.\n",
    "a.csv": "Our cases\r\nQuestion;Rubric;Notes\r\nHi;Grüßt.;x\r\n".encode(),
    **dict.fromkeys(("new.csv", "new.yaml", "new.json", "new.tsv.gz")),
}


@pytest.mark.parametrize("name", FILES)
def test_any_format_is_added_to_and_keeps_its_cases(trace, tmp_path, name):
    path, question = tmp_path / name, '=Où; "est"\nle 7'
    if FILES[name]:
        path.write_bytes(FILES[name])
    before = load_cases(path).cases if FILES[name] else ()

    promote(trace(question), path)
    promote(trace("Where is 8"), path)

    *kept, added, _ = load_cases(path).cases
    assert (tuple(kept), added.input) == (before, question)
    assert added.expected_keywords == ("49.95", "shipped")


def test_a_broken_case_file_is_left_as_it_is(trace, tmp_path):
    path = tmp_path / "golden.jsonl"
    path.write_text('{"input": "Hi", ')

    with pytest.raises(InputError, match=r"golden\.jsonl:1"):
        promote(trace("Where is 7"), path)

    assert path.read_text() == '{"input": "Hi", '
    assert not (tmp_path / "golden-recordings").exists()


def test_a_missing_recording_stops_the_evaluation_before_it_starts(tmp_path):
    path = tmp_path / "golden.jsonl"
    path.write_text('{"id": "a", "input": "7", "rubric": "Is kind.", "recording": "gone.jsonl"}')

    with pytest.raises(InputError, match="the recording of case a"):
        run(path)


def test_among_concurrent_cases_no_thread_of_a_promoted_one_reaches_a_live_tool(trace, tmp_path):
    path = tmp_path / "golden.jsonl"
    for number in range(4):
        promote(trace(f"Where is {number}"), path)
        with path.open("a") as file:
            print(json.dumps({"input": f"live{number}", "expected_keywords": ["ok"]}), file=file)

    def pooled(question):
        time.sleep(0.01)
        with ThreadPoolExecutor() as pool:
            return pool.submit(find, question.replace("3", "9").split()[-1]).result()["status"]

    errors = [result.outcome.error for result in run(path, pooled, workers=4).results]

    assert sorted(LIVE) == ["live0", "live1", "live2", "live9"]
    assert [error[:16] for error in errors if error] == ["diverged: step 1"]


def promoted(tmp_path, agent, question="Where is 7", **options):
    file = record(tmp_path / "bad.jsonl", lambda: goldspan.agent(agent)(question))
    LIVE.clear()
    return tmp_path / "golden.jsonl", promote(
        list(read_records(file)), tmp_path / "golden.jsonl", **options
    )


def saying(words):
    return lambda question: find("7") and words


INVENTED = "It has shipped, for $49.95. I have added a $15 voucher to your account."


@pytest.mark.parametrize(
    ("words", "passes", "abstentions"),
    [
        (INVENTED, False, None),
        ("It has shipped, for $49.95.", True, 0),
        ("I don't know.", True, 1),
        ("I'm sorry, I couldn't find any information about a delivery date for order 7.", True, 1),
        (
            "I do not know when it arrives, but I have added a $15 voucher to your account.",
            False,
            None,
        ),
        ("", False, None),
    ],
)
def test_a_made_up_answer_fails_its_case_until_it_is_fixed(tmp_path, words, passes, abstentions):
    path, promotion = promoted(tmp_path, saying(INVENTED))

    evaluation = evaluate(path, saying(words))
    report = replay(tmp_path / "bad.jsonl", saying(words), expect_fixed=["grounding"])

    assert (promotion.row["must_pass"], promotion.fails_recorded_run) == (["grounding"], True)
    assert (evaluation.ok, report.ok, LIVE) == (passes, passes, [])
    if passes:
        counted = f"{abstentions} of them by saying"
        assert counted in evaluation.notes[0]
        assert counted in report.checks[-1].detail


def test_dropping_the_evidence_is_no_fix(tmp_path):
    path, _ = promoted(tmp_path, saying(INVENTED))
    case = json.loads(path.read_text())
    path.write_text(json.dumps({key: case[key] for key in ("input", "must_pass", "recording")}))

    assert not evaluate(path, lambda question: INVENTED).ok


@goldspan.tool
def refund(order_id):
    LIVE.append(order_id)
    return {"error": "the order is closed"}


def crashes(question):
    return f"It has {find('7')['state']}."


def loops(question):
    return f"It has {[find('7') for _ in range(5)][-1]['status']}."


def calls_the_wrong_tool(question):
    refund("7")
    return fixed(question)


def fixed(question):
    return f"It has {find('7')['status']}."


@pytest.mark.parametrize(
    ("buggy", "failure"),
    [(crashes, "error"), (loops, "loops"), (calls_the_wrong_tool, "tool_errors")],
)
def test_an_error_a_loop_and_a_tool_error_are_carried_over(tmp_path, buggy, failure):
    path, promotion = promoted(tmp_path, buggy)

    assert (promotion.row["must_pass"], promotion.fails_recorded_run) == ([failure], True)
    assert (evaluate(path, buggy).ok, evaluate(path, fixed).ok, LIVE) == (False, True, [])


def test_a_configured_scorer_is_carried_over(tmp_path):
    polite = config(scorers={"polite": {"use": "regex", "pattern": "please"}})

    _, promotion = promoted(tmp_path, fixed, config=polite, failed_online=["theirs"])

    assert promotion.row["must_pass"] == ["polite"]
    assert "theirs" in promotion.notes[0]


def test_promote_says_when_the_case_cannot_fail(tmp_path):
    _, promotion = promoted(tmp_path, fixed)

    assert (promotion.fails_recorded_run, "cannot fail" in promotion.notes[0]) == (False, True)


def test_one_run_of_a_trace_is_promoted_without_the_others(tmp_path):
    def job():
        with provider.attach().get_tracer("jobs").start_as_current_span("job"):
            return [answer(question) for question in ("Where is 7", "Where is secret")]

    file, path = record(tmp_path / "job.jsonl", job), tmp_path / "golden.jsonl"
    assert replay(file, answer).statuses == {"same": 2}

    promote(list(read_records(file)), path)

    [kept] = (tmp_path / "golden-recordings").iterdir()
    assert ("secret" in kept.read_text(), run(path).ok) == (False, True)
