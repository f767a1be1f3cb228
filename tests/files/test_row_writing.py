import csv
import io

import pytest

from goldspan_files.rows.append import with_row
from goldspan_files.rows.read import read_rows

TEXTS = ("=1+1", "+44 20", "-5 off", "@all", "\t=1+1", " =1+1", "\uff1d1+1", "'=1", "'a'", "a\r=1")


@pytest.mark.parametrize(("name", "delimiter"), [("cases.csv", ","), ("cases.tsv", "\t")])
def test_no_cell_is_a_formula_and_each_reads_back(tmp_path, name, delimiter):
    path, data = tmp_path / name, b""
    for number, text in enumerate(TEXTS):
        data = with_row(path, data, {"id": f"case {number}", "input": text}, {})
    path.write_bytes(data)

    rows = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=delimiter)
    assert {cell[0] for row in rows for cell in row} == set("ica'")
    read = [row.values["input"] for row in read_rows(path, required=["input"])]
    assert read == [text.strip().replace("\r", "\n") for text in TEXTS]
