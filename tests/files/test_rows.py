import csv
import datetime
import gzip
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_files.rows.numbers import number_column
from goldspan_files.rows.read import read_rows
from goldspan_traces import InputError

CLEAN = [
    {"input": "Où, et quand?", "golden_output": "no"},
    {"input": "b", "golden_output": "007"},
]
TABLE = 'input,golden_output\n"Où, et quand?",no\nb,007\n'
LINES = "\n".join(map(json.dumps, CLEAN))


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(tmp_path / name, required=["input"], **options)


def workbook(*rows, change=lambda book: None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(saved)
    return saved.getvalue()


SHEET = (["Input", "Golden Output"], *(list(row.values()) for row in CLEAN))


def with_other_sheets(book):
    book.create_sheet("Read me", 0).append(["Ask Sam before you edit this."])
    (old := book.create_sheet("Old")).append(["input"])
    old.sheet_state = "hidden"


SAVED = {
    "bom.csv": TABLE.encode("utf-8-sig"),
    "windows.csv": TABLE.replace("\n", "\r\n"),
    "unicode.txt": "Input\tGolden Output\nOù, et quand?\tno\nb\t007",
    "book.xlsx": workbook(*SHEET),
    "titled.xlsx": workbook(["Golden cases"], [], *([None, *row] for row in SHEET), [""]),
    "sheets.xlsx": workbook(*SHEET, change=with_other_sheets),
    "semicolons.csv": "sep=;\nINPUT ; goldenOutput;\nOù, et quand?;no;\n;;\nb;007;\n",
    "titled.csv": "Golden cases, March\n\n" + TABLE + "\n,\n",
    "indexed.csv": ',input,golden_output\n0,"Où, et quand?",no\n1,b,007\n',
    "zipped.csv.gz": gzip.compress(TABLE.encode()),
    "lines.jsonl": LINES + "\n\n",
    "lines.json": LINES,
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
    "header.csv": (
        "prompt;reply\na;b",
        "header.csv:1: There is no 'input'; found 'prompt'",
    ),
    "twice.csv": ("input,Input\na,b", "twice.csv:1: 'input' is given twice"),
    "comma.csv": ('input,id\n"a\nb",1\nc,d,2', "comma.csv:4: '2' is under no heading"),
    "quote.csv": ('input,id\na,1\n"b,2\nc,3', "quote.csv:3: A quotation mark"),
    "empty.csv": ("input\n", "no rows"),
    "cut.jsonl": (
        '{"input": "a"}\n{"input": "b"\n{"input": "c"}',
        "cut.jsonl:2: This is not",
    ),
    "twice.jsonl": ('{"input": "a", "input": "b"}', "twice.jsonl:1: 'input' is given twice"),
    "open.json": ('[{"input": "a"},\n', "open.json:1: This is not valid JSON"),
    "number.json": ('[{"input": "a"},\n 3]', "number.json, row 2: A row must be an object"),
    "deep.json": ('{"input": ' + "[" * 200_000, "nested too deeply"),
    "key.yaml": ("cases:\n- input: a\n- text: b", "key.yaml:3: There is no 'input'; found 'text'"),
    "tab.yaml": ("- input: a\n\t- b", "tab.yaml:2: This is not valid YAML"),
    "bomb.yaml": (BOMB, "aliases expand too far"),
    "cut.csv.gz": (gzip.compress(TABLE.encode())[:-12], "cut.csv.gz: Compressed file ended"),
    "cut.xlsx": (workbook(*SHEET)[:-40], "not an Excel workbook that can be read"),
    "old.xls": (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
    "formula.xlsx": (workbook(["input"], ["=1+1"]), "row 2: The formula in A2 has no saved result"),
    "error.xlsx": (workbook(["input"], ["#REF!"]), "The cell A2 holds the error #REF!"),
    "copy.xlsx": (
        workbook(*SHEET, change=lambda book: book.copy_worksheet(book.active)),
        "The sheets 'Sheet' and 'Sheet Copy' each hold such a table",
    ),
    "western.csv": (TABLE.encode("cp1252"), "western.csv:2: The text is not UTF-8. Save"),
    "byte.csv": (TABLE.encode("utf-8-sig") + b"\xff,x", "byte.csv:4: The text is not UTF-8"),
    "russian.csv": ("input\rГде заказ?".encode("cp1251"), "russian.csv:2: The text is not UTF-8"),
    "japanese.yaml": ("- input: 注文".encode("shift_jis"), "yaml:1: The text is not UTF-8"),
    "wide.jsonl": (LINES.encode("utf-16"), "wide.jsonl:1: The text is not UTF-8"),
    "unmarked.jsonl": (LINES.encode("utf-16-le"), "unmarked.jsonl:1: The text is not UTF-8"),
    "fenced.json": (f"```json\n{LINES}\n```", "fenced.json:1: .* Remove the Markdown fence"),
    "chat.csv": (f"Here:\n```csv\n{TABLE}```\n", "chat.csv:6: The table is inside a Markdown"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_its_name_line_and_cause(tmp_path, name):
    content, message = BROKEN[name]
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_the_size_limit_counts_decompressed_bytes(tmp_path):
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(tmp_path, "big.csv.gz", gzip.compress(b"input\n" * 400_000), max_bytes=1 << 20)
    large = workbook(["input"], *([f"{number:030000}"] for number in range(40)))
    with pytest.raises(InputError, match="unpacks to over 1 MiB"):
        read(tmp_path, "big.xlsx", large, max_bytes=1 << 20)


def test_a_long_cell_is_read_and_the_processes_csv_limit_stays(tmp_path):
    limit = csv.field_size_limit()
    [row] = read(tmp_path, "a.csv", f"input,id\n{'x' * (limit + 1)},1")
    assert (len(row.need("input")), csv.field_size_limit()) == (limit + 1, limit)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (30.0, "General", "30"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "000", "007"),
        (0.15, "0%", "15%"),
        (datetime.date(2026, 1, 2), "mm-dd-yy", "2026-01-02"),
        (datetime.time(12, 30), "h:mm", "12:30"),
        ("#N/A", "General", None),
    ],
)
def test_a_workbooks_cell_reads_as_it_was_typed(tmp_path, value, number_format, text):
    def set_format(book):
        book.active["B2"].number_format = number_format

    [row] = read(tmp_path, "a.xlsx", workbook(["input", "x"], ["a", value], change=set_format))
    assert row.text("x") == text


def numbers(tmp_path, delimiter, *cells):
    lines = [f"input{delimiter}n", *(f'a{delimiter}"{cell}"' for cell in cells)]
    return number_column(read(tmp_path, "a.csv", "\n".join(lines)), "n")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_numbers_are_read_as_spreadsheets_write_them(tmp_path, delimiter):
    same = ["1250.5", "1,250.5", "1250,5", "1.250,5", "1\u202f250,5", "1'250.5", "1.2505E+03"]
    assert numbers(tmp_path, delimiter, *same) == [1250.5] * len(same)
    assert numbers(tmp_path, delimiter, "NaN", "#N/A", "", "12,5 %") == [None, None, None, 0.125]
    assert numbers(tmp_path, delimiter, "1,250", "0,5") == [1.25, 0.5]
    assert numbers(tmp_path, delimiter, "1,250", "0.125") == [1250, 0.125]


def test_a_number_that_could_be_two_is_refused(tmp_path):
    assert numbers(tmp_path, ",", "1,250", "1.250") == [1250, 1.25]
    with pytest.raises(InputError, match=r"a.csv:2: 'n' is '1.250', which could be 1.25 or 1250"):
        numbers(tmp_path, ";", "1.250")
    with pytest.raises(InputError, match="'1,2,3', which is not a number"):
        numbers(tmp_path, ",", "1,2,3")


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
