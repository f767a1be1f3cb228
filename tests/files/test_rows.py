import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_files.rows import read as rows
from goldspan_files.rows.read import read_rows
from goldspan_traces import InputError

CLEAN = [
    {"input": "Où, et quand?", "golden_output": "no"},
    {"input": "b", "golden_output": "007"},
]
TABLE = 'input,golden_output\n"Où, et quand?",no\nb,007\n'
LINES = "\n".join(map(json.dumps, CLEAN))


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(tmp_path / name, required=["input"], aliases={"question": "input"})


SAVED = {
    "bom.csv": TABLE.encode("utf-8-sig"),
    "windows.csv": TABLE.replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": "Question\tGolden Output\nOù, et quand?\tno\nb\t007".encode("utf-16"),
    "semicolons.csv": "sep=;\nINPUT ; goldenOutput;\nOù, et quand?;no;\n;;\nb;007;\n",
    "titled.csv": "Golden cases, March\n\n" + TABLE + "\n,\n",
    "indexed.csv": ',input,golden_output\n0,"Où, et quand?",no\n1,b,007\n',
    "zipped.csv.gz": gzip.compress(TABLE.encode()),
    "lines.jsonl": LINES + "\n\n",
    "lines.json": LINES,
    "fenced.jsonl": f"```json\n{LINES}\n```\n",
    "chat.csv": f"Here they are:\n\n```csv\n{TABLE}```\n\nAnything else?",
    "no-suffix": LINES,
    "array.json": json.dumps(CLEAN, indent=2),
    "wrapped.json": json.dumps({"tags": [], "cases": CLEAN}),
    "plain.yaml": "- input: Où, et quand?\n  golden_output: no\n- {input: b, golden_output: 007}",
    "merged.yml": "cases:\n- &a {input: 'Où, et quand?', golden_output: no}\n"
    "- {<<: *a, input: b, golden_output: 007}",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    assert [row.values for row in read(tmp_path, name, SAVED[name])] == CLEAN


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BROKEN = {
    "header.csv": ("prompt;reply\na;b", "header.csv:1: no 'input'; found 'prompt', 'reply'"),
    "twice.csv": ("input,Input\na,b", "twice.csv:1: 'input' is given twice"),
    "comma.csv": ('input,id\n"a\nb",1\nc,d,2', "comma.csv:4: '2' is under no heading"),
    "quote.csv": ('input,id\na,1\n"b,2\nc,3', "quote.csv:3: a quotation mark"),
    "empty.csv": ("input\n", "no rows"),
    "cut.jsonl": ('{"input": "a"}\n{"input": "b"\n{"input": "c"}', "cut.jsonl:2: not valid JSON"),
    "twice.jsonl": ('{"input": "a", "input": "b"}', "twice.jsonl:1: 'input' is given twice"),
    "open.json": ('[{"input": "a"},\n', "never closed"),
    "number.json": ('[{"input": "a"},\n 3]', "number.json:2: expected an object"),
    "deep.json": ('{"input": ' + "[" * 200_000, "nested too deeply"),
    "key.yaml": ("cases:\n- input: a\n- text: b", "key.yaml:3: no 'input'; found 'text'"),
    "tab.yaml": ("- input: a\n\t- b", "tab.yaml:2: not valid YAML"),
    "bomb.yaml": (BOMB, "aliases expand too far"),
    "cut.csv.gz": (gzip.compress(TABLE.encode())[:-12], "cut.csv.gz: Compressed file ended"),
    "book.xlsx": (b"PK\x03\x04", "save it as CSV"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_its_name_line_and_cause(tmp_path, name):
    content, message = BROKEN[name]
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_the_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(tmp_path, "big.csv.gz", gzip.compress(b"input\n" * 400_000))


def test_values_are_given_as_text_on_request(tmp_path):
    [row] = read(tmp_path, "a.yaml", "input: 3.10\nfields: {a: 1}\nblank: ' '")
    assert (row.need("input"), row.text("fields"), row.text("blank")) == ("3.10", '{"a": 1}', None)
    with pytest.raises(InputError, match=r"a\.yaml:1: 'blank' is empty"):
        row.need("blank")


@given(
    st.lists(st.text('ab ,;|"\n\té').map(lambda text: f"x{text}x"), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_any_cell_survives_a_spreadsheet(tmp_path_factory, texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("input", "id"), *((t, 1) for t in texts)])
    found = read(tmp_path_factory.mktemp("rows"), "a.csv", table.getvalue())
    assert [row.values["input"] for row in found] == texts


def test_a_code_block_in_a_cell_stays_in_it(tmp_path):
    [row] = read(tmp_path, "a.csv", 'input,id\n"Run\n```\nls\n```\nnow",1\n')
    assert row.values["input"] == "Run\n```\nls\n```\nnow"
