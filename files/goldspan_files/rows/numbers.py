"""Numbers as spreadsheets write them: 1,250.5, 1.250,5, 1 250,5, 85% and NaN."""

import math
import re
from collections.abc import Sequence
from unicodedata import normalize

from goldspan_files.rows.row import Row
from goldspan_traces import InputError

_MISSING = {"nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "–", "—"}
_FORMS = {  # By decimal mark.
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}\s'’]\d{{2,3}})*[{group}\s'’]\d{{3}})"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d{{1,3}})?"
    )
    for mark, group in (".,", ",.")
}


def number_column(rows: Sequence[Row], key: str, unit: str = "") -> list[float | None]:
    """The column's numbers, with None for a missing one. A cell may end in `unit` or in %.

    Whether 1,250 and 1.250 are over a thousand is settled by the column's other cells, else by
    the file's delimiter. Where neither tells, it is an error.
    """
    readings = [_readings(row, key, unit) for row in rows]
    marks = {next(iter(each)) for each in readings if len(each) == 1}
    numbers = []
    for row, each in zip(rows, readings, strict=True):
        if len(set(each.values())) <= 1:
            numbers.append(next(iter(each.values()), None))
        elif len(marks) == 1:
            numbers.append(each[next(iter(marks))])
        elif row.delimiter == "," or (row.delimiter != ";" and "," not in row.need(key)):
            numbers.append(each["."])
        else:
            raise InputError(
                f"{row.where}: {key!r} is {row.need(key)!r}, which could be {each['.']:g} or "
                f"{each[',']:g}. Write it without a thousands separator, or with one more decimal."
            )
    return numbers


def _readings(row: Row, key: str, unit: str) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it."""
    given = normalize("NFKC", row.text(key) or "").strip()
    if not given or given.lower() in _MISSING:
        return {}
    is_share = not unit and given.endswith("%")
    text = given.lower().removesuffix("%" if is_share else unit).strip()
    # A number of JSON, YAML or a workbook is never ambiguous.
    marks = ".," if isinstance(row.values[key], str) else "."
    readings = {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", ".")) / (1, 100)[is_share]
        for mark in marks
        if len(text) < 100 and _FORMS[mark].fullmatch(text)
    }
    if not readings or not all(map(math.isfinite, readings.values())):
        raise InputError(
            f"{row.where}: {key!r} is {given[:40]!r}, which is not a number such as 1250.5."
        )
    return readings if marks == ".," else dict.fromkeys(".,", readings["."])
