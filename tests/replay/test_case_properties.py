"""What holds for every case file."""

import csv
import io
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from goldspan_scorers.cases.load import load_cases
from goldspan_traces import InputError

TEXT = st.text("ab 7,;|:#\"'\\\n\t[{é中😀").map(lambda text: f"x{text}x")
CASES = st.fixed_dictionaries(
    {"input": TEXT, "golden_output": TEXT | st.sampled_from(["no", "007", "3.10", "null"])},
    optional={
        "context": TEXT,
        "priority": st.sampled_from(["critical", "low"]),
        "expected_keywords": st.lists(TEXT, min_size=1, max_size=2),
        "expected_fields": st.dictionaries(TEXT, TEXT | st.integers(), min_size=1, max_size=2),
    },
)
FIELDS = """input id golden_output context priority split expected expected_keywords expected_tools
    forbidden_tools expected_fields expected_documents rubric turns metadata file recording
    assert __expected vars inputs outputs item user_input ideal retrieval_context"""
ODD = [None, True, -1, 0.5, 10**400, "", " ", "\0", "\ud83d", "[", "{}", [], {}, [None], [[]], [{}]]
ODD += [[{"type": "regex", "value": "("}], [{"type": "is-json", "value": 1}], [{"role": "user"}]]
ODD += [{"name": 1}, [{"name": "a", "arguments": 1}], [{"input": None}], [{"turns": []}]]


def as_csv(cases):
    table = io.StringIO()
    writer = csv.DictWriter(table, sorted({key for case in cases for key in case}))
    writer.writeheader()
    for case in cases:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in case.items()})
    return table.getvalue()


WRITERS = {
    "json": lambda cases: json.dumps({"cases": cases}, indent=1, ensure_ascii=False),
    "jsonl": lambda cases: "\n".join(map(json.dumps, cases)),
    "yaml": lambda cases: yaml.safe_dump(cases, allow_unicode=True),
    "csv": as_csv,
}


@settings(max_examples=25)
@given(st.lists(CASES, min_size=1, max_size=3), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_cases_read_the_same_from_every_format(tmp_path_factory, cases, encoding):
    versions = set()
    for suffix, write in WRITERS.items():
        path = tmp_path_factory.getbasetemp() / f"cases.{suffix}"
        path.write_bytes(write(cases).encode(encoding))

        found = load_cases(path)

        assert [(each.input, each.golden_output) for each in found.cases] == [
            (case["input"], case["golden_output"]) for case in cases
        ]
        versions.add(found.version)
    assert len(versions) == 1


@pytest.mark.parametrize("field", FIELDS.split())
def test_any_value_in_any_field_loads_or_is_refused_with_its_line(tmp_path, field):
    path = tmp_path / "cases.jsonl"
    for value in ODD:
        row = {} if field in ("vars", "inputs", "item", "user_input") else {"input": "Hi"}
        path.write_text("\n" + json.dumps(row | {"rubric": "Polite", field: value}))
        try:
            outcome = len(load_cases(path).version)
        except InputError as error:
            outcome = str(error)[: len(f"{path}:2")]
        assert outcome in (12, f"{path}:2")
