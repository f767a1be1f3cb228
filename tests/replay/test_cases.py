import json

import pytest

from goldspan_scorers.cases.case import ExpectedTool
from goldspan_scorers.cases.load import load_cases
from goldspan_traces import InputError


def load(tmp_path, *rows, **options):
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return load_cases(tmp_path / "cases.jsonl", **options)


@pytest.mark.parametrize("text", ["\ufeffinput,expected\nhi,hello", "input;expected\r\nhi;hello"])
def test_a_spreadsheet_export_loads(tmp_path, text):
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    [case] = load_cases(tmp_path / "cases.csv").cases
    assert (case.input, case.golden_output) == ("hi", "hello")


def test_an_unusable_header_is_an_error_that_names_what_it_found(tmp_path):
    (tmp_path / "cases.csv").write_text("Frage;Antwort\nhi;hello")
    with pytest.raises(InputError, match=r"cases\.csv:1: There is no 'input'; found 'frage'"):
        load_cases(tmp_path / "cases.csv")


def test_the_version_follows_the_content_and_not_the_format_or_order(tmp_path):
    first = {"query": "a", "expected_keywords": ["1,250", "EUR"], "priority": "critical"}
    second = {"question": "b", "expected": {"total": 3.5}, "expected_tools": []}
    (tmp_path / "cases.csv").write_text(
        "Input;Expected Keywords;Expected Fields;Expected Tools;Priority\n"
        "b;;{'total': 3.5};none;\na;1,250, EUR;;;Critical\n"
    )
    version = load_cases(tmp_path / "cases.csv").version

    assert load(tmp_path, first, second).version == version
    assert load(tmp_path, first, second | {"expected_tools": None}).version != version


def test_a_new_row_does_not_rename_the_others(tmp_path):
    rows = [{"input": text, "answer": "x"} for text in "abb"]
    before = [case.id for case in load(tmp_path, *rows[1:]).cases]
    assert [case.id for case in load(tmp_path, *rows).cases][1:] == before
    assert len(set(before)) == 2


def test_tools_turns_and_columns_of_the_users_own(tmp_path):
    tools = ["search", {"name": "refund", "arguments": {"order": 7}}]
    turns = ["hello", {"Input": "refund it", "expected_tools": tools}]
    [case] = load(tmp_path, {"id": 7, "turns": turns, "notes": "ticket 9", "split": "Dev"}).cases

    assert (case.id, case.input, case.split) == ("7", "hello", "dev")
    assert case.metadata == {"notes": "ticket 9"}
    assert case.turns[1].expected_tools[1] == ExpectedTool(name="refund", arguments={"order": 7})


def test_a_documents_bytes_are_part_of_the_version(tmp_path):
    versions = set()
    for content in ("one", "two"):
        (tmp_path / "invoice.txt").write_text(content)
        versions.add(load(tmp_path, {"file": "invoice.txt", "expected": {"a": 1}}).version)
    assert len(versions) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expected_keyword": ["a"]}, "did you mean 'expected_keywords'"),
        ({"exepcted_tools": ["a"]}, "did you mean 'expected_tools'"),
        ({"keywords": ["a"]}, "did you mean 'expected_keywords'"),
        ({"must_contain": ["a"]}, "unknown field 'must_contain'"),
        ({"priorty": "critical"}, "did you mean 'priority'"),
        ({"answer": " "}, "nothing to check"),
        ({"answer": None, "expected_keywords": []}, "nothing to check"),
        ({"expected_keywords": [""]}, "none of them empty"),
        ({"expected_keywords": '["a", '}, "not a valid JSON list"),
        ({"expected_fields": "total=3"}, "must be an object"),
        ({"expected_tools": [{"name": "a", "argumnts": {}}]}, "An expected tool must be"),
        ({"golden_output": "other"}, "given twice"),
        ({"split": "tset"}, "did you mean 'test'"),
        ({"input": ""}, "'input' is empty"),
        ({"id": "first"}, "An earlier case has the id"),
        ({"file": "gone.pdf"}, "There is no file"),
        ({"input": None, "turns": [{"input": "a", "rubrik": "b"}]}, "turn 1: unknown field"),
    ],
)
def test_a_faulty_case_is_refused_with_its_line(tmp_path, change, message):
    good = {"input": "a", "answer": "b"}
    with pytest.raises(InputError, match=rf"cases\.jsonl:2.*{message}"):
        load(tmp_path, good | {"id": "first"}, good | change)


def test_a_case_with_nothing_to_check_can_be_allowed(tmp_path):
    assert load(tmp_path, {"input": "a"}, allow_unchecked=True).cases[0].input == "a"


def test_a_column_named_critical_is_not_taken_for_a_note(tmp_path):
    with pytest.raises(InputError, match="set 'priority' to 'critical'"):
        load(tmp_path, {"input": "a", "expected": "b", "Critical": True})
