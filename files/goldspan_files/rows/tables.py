"""Tables with a header row: finding the header and the delimiter, and reading CSV and TSV."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from goldspan_files.rows.row import Row, column_keys, missing_columns, require_columns
from goldspan_traces import InputError

TITLE_ROWS = 30  # The header is looked for among this many rows.
# What a spreadsheet would run. An apostrophe before it makes it text, and is no part of the cell.
FORMULA = re.compile(r"'*[=+@\uff1d\uff0b\uff20\uff0d-]")


def csv_rows(path: Path, text: str, required: Sequence[str]) -> list[Row]:
    lines = io.StringIO(text).readlines()
    delimiter, start, header = find_header(lines, required)
    with _field_size_limit(len(text)):
        cells = _csv_cells(path, lines, start, delimiter)
        return list(table_rows(f"{path}:", start, header, cells, required, delimiter))


def find_header(lines: list[str], required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the line number and the cells of the header of a CSV or TSV file."""
    candidates = []
    with _field_size_limit(max(map(len, lines[:TITLE_ROWS]), default=0)):
        for number, line in enumerate(lines[:TITLE_ROWS], 1):
            for delimiter in ",;\t|":
                reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
                cells = [cell.strip() for cell in next(reader, [])]
                candidates.append((header_rank(number, cells, required), delimiter, number, cells))
    _, delimiter, number, cells = max(candidates, key=lambda candidate: candidate[0])
    # A lone heading cannot show its delimiter, and the commas under it are text.
    return delimiter if len(cells) > 1 else "\t", number, cells


def header_rank(number: int, cells: Sequence[str], required: Sequence[str]) -> tuple[int, ...]:
    """The header ranks highest: it is the first row with the most required names."""
    filled = sum(map(bool, cells))
    missing = missing_columns((cell for cell in cells if len(cell) < 200), required)
    return -len(missing), min(filled, 2), -number, filled, len(cells)


def table_rows(
    source: str,
    start: int,
    header: list[str],
    body: Iterable[tuple[int, list[Any]]],
    required: Sequence[str],
    delimiter: str | None = None,
) -> Iterator[Row]:
    """The rows under a header, without blank rows and repeats of the header."""
    keys = column_keys(f"{source}{start}", filter(None, header))
    require_columns(f"{source}{start}", keys, required)
    for number, cells in body:
        if all(cell == "" for cell in cells) or cells == header:
            continue
        pairs = list(itertools.zip_longest(header, cells, fillvalue=""))
        # A first column without a name is an index that pandas or R wrote.
        if stray := [cell for name, cell in pairs[1:] if cell != "" and not name]:
            quote = f", or put quotation marks around text that contains {delimiter!r}"
            raise InputError(
                f"{source}{number}: {str(stray[0])[:40]!r} is under no heading. "
                f"Give its column a name{quote if delimiter else ''}."
            )
        values = (None if cell == "" else cell for name, cell in pairs if name)
        yield Row(dict(zip(keys, values, strict=True)), f"{source}{number}", delimiter)


def _csv_cells(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for row in reader:
            cells = [cell.strip().lstrip("\ufeff") for cell in row]
            if cells == ["```"]:
                raise InputError(
                    f"{path}:{number}: The table is inside a Markdown code block. "
                    "Remove the ``` lines and the text around them."
                )
            yield number, [c.removeprefix("'") if FORMULA.match(c) else c for c in cells]
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{number}: A quotation mark is out of place: {error}.") from error


@contextmanager
def _field_size_limit(size: int) -> Iterator[None]:
    """The limit is the whole process's, which may be a user's pytest run, so it is put back."""
    before = csv.field_size_limit(max(size, csv.field_size_limit()))
    try:
        yield
    finally:
        csv.field_size_limit(before)
