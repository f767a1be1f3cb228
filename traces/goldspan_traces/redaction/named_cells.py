"""Finds values whose name stands apart from them: in a table's header, or in another field."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from goldspan_traces.redaction.credential_names import kind_of_name


class Cell(NamedTuple):
    name: str  # It means a credential.
    start: int
    value: str


_HEADING = r"""["*`]{0,2}\w[\w.-]{0,39}(?: \w{1,20}){0,2}["*`]{0,2}"""
_CREDENTIAL_HEADING = re.compile(
    r"(?i)(?:(?:api|access|secret|private|auth|security|social security) )?[\w.-]+"
)
_BARRED = rf"{_HEADING}(?: *+[|│] *+{_HEADING})+"
_CELL = r" *+`?([^|│]*[^|│ `]|)"
_RULE = re.compile(r"[\s|+:=─┼╪═├┤-]+")


def _delimited(delimiter: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return (
        re.compile(rf"(?:{_HEADING})?(?:{delimiter}{_HEADING})+"),
        re.compile(rf'(?<![^{delimiter}\n\r])(?:"((?:[^"]|"")*+)"|([^{delimiter}]*+))'),
    )


# For each way to print a table, the pattern of its header, and that of one cell.
_LAYOUTS = (
    *map(_delimited, ",;\t"),
    (re.compile(rf" *+[|│] *+{_BARRED} *+[|│] *+"), re.compile(rf"(?<=[|│])(?! *+$){_CELL}")),
    (re.compile(rf" *+{_BARRED} *+"), re.compile(rf"(?<![^|│\n\r]){_CELL}")),
    (re.compile(rf" *+{_HEADING}(?:  ++{_HEADING})+ *+"), re.compile(r"(\S++(?: \S++)*+)")),
)
_ALIGNED = _LAYOUTS[-1][1]
_LINE = re.compile(r"[^\r\n]+")

_STRING = r"""(?:"((?:[^"\\\n]|\\.)*+)"|'((?:[^'"\\\n]|'')*+)')"""
_COLUMN = r"""["'`]?\w{1,64}["'`]?"""
_COLUMNS = re.compile(
    rf"""[\[(]\s*+(?P<names>{_COLUMN}(?:,\s*+{_COLUMN})++)\s*+[\])]
    (?:\s*+(?i:values)|,\s*+["'](?:rows|data|values|results?|records)["']:\s*+\[|(?P<comma>,))""",
    re.VERBOSE,
)
_ROW_START = re.compile(r"\s*+,?\s*+[\[(]")
_ITEM = re.compile(rf"""\s*+(?:{_STRING}|[\w.+-]++(?:\([^()]{{0,200}}\))?)\s*+[,\])]""")

_RECORD = re.compile(r"\{[^{}]{10,2000}+\}|<\w[^<>]{10,2000}+>(?:([^<>\n]{1,500}+)</)?")
_FIELD = re.compile(rf"""(?:(?<=[{{,])\s*+["']|(?<=\s))(\w++)(?:["']\s*+:\s*+|=){_STRING}""")
_INPUTS = ("field", "selector", "element")  # As in a tool that fills in a form.
# The fields that may hold a value, each with those that may name it.
_NAMED_BY = {
    "value": ("name", "key", "id", "type", "label", *_INPUTS),
    "parametervalue": ("parameterkey",),
    "text": _INPUTS,
}


def in_tables(text: str) -> Iterator[Cell]:
    """In CSV, in Markdown, and in what databases and pandas print."""
    cell: re.Pattern[str] | None = None
    headings, secret = list[str](), list[int]()
    for line in _LINE.finditer(text) if "\n" in text else ():
        if _RULE.fullmatch(line[0]):
            continue
        cells = list(cell.finditer(text, *line.span())) if cell else []
        if cell is _ALIGNED and len(cells) == len(headings) + 1:
            del cells[0]  # An index, which has no heading.
        if cells and len(cells) == len(headings):
            yield from (cell_of(headings[column], cells[column]) for column in secret)
        elif cell := next((c for header, c in _LAYOUTS if header.fullmatch(line[0])), None):
            headings = [cell_of("", found).value.strip("*") for found in cell.finditer(line[0])]
            secret = _secret_columns(headings)


def in_records(text: str) -> Iterator[Cell]:
    """In lists of rows, SQL's too, and in objects and tags."""
    for header in _COLUMNS.finditer(text):
        is_first_row = text[max(header.start() - 20, 0) : header.start()].rstrip().endswith("[")
        headings = re.findall(r"\w+", header["names"])
        if (is_first_row or not header["comma"]) and (secret := _secret_columns(headings)):
            for row in _rows(text, header.end(), len(headings)):
                yield from (cell_of(headings[n], row[n]) for n in secret if row[n].lastindex)
    for record in _RECORD.finditer(text):
        fields = {found[1].lower(): found for found in _FIELD.finditer(text, *record.span())}
        for holder in fields.keys() & _NAMED_BY.keys():
            if name := _name_among(fields, _NAMED_BY[holder]):
                yield cell_of(name, fields[holder])
        name = record[1] and _name_among(fields, ("name", "key"))
        if name and name.lower() != record[1].lower():  # Or it is a caption.
            yield cell_of(name, record)


def cell_of(name: str, found: re.Match[str]) -> Cell:
    """The value is the last group that matched."""
    return Cell(name, found.start(found.lastindex or 0), found[found.lastindex or 0])


def _secret_columns(headings: list[str]) -> list[int]:
    columns = [
        column
        for column, heading in enumerate(headings)
        if _CREDENTIAL_HEADING.fullmatch(heading) and kind_of_name(heading)
    ]
    is_name_and_value = len(headings) == 2 and columns == [0]
    return [] if is_name_and_value else columns


def _rows(text: str, at: int, width: int) -> Iterator[list[re.Match[str]]]:
    while start := _ROW_START.match(text, at):
        row, at = list[re.Match[str]](), start.end()
        while len(row) < width and (item := _ITEM.match(text, at)):
            row.append(item)
            at = item.end()
        if len(row) < width or text[at - 1] == ",":
            return
        yield row


def _name_among(fields: dict[str, re.Match[str]], keys: tuple[str, ...]) -> str | None:
    for key in fields.keys() & keys:
        label = cell_of("", fields[key]).value[-64:]
        label = re.sub(r"(?i)([ _-](input|field|text ?box|box))*\W*$", "", label)
        if " " not in label and kind_of_name(label):
            return label
    return None
