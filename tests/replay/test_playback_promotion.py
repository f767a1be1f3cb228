"""A run becomes a case, whose tools then answer from its recording."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import goldspan
from goldspan_replay import evaluate, load_cases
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
