"""Excel workbooks (.xlsx), read through openpyxl."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from goldspan_files.rows.row import Row, missing_columns
from goldspan_files.rows.tables import TITLE_ROWS, header_rank, table_rows
from goldspan_traces import InputError

_Sheet = list[tuple[int, list[Any]]]  # The rows that are not blank, each with its number.


def workbook_rows(path: Path, data: bytes, required: Sequence[str], max_bytes: int) -> list[Row]:
    """The rows of the one visible sheet that has the required columns."""
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > max_bytes:
            raise InputError(f"{path}: The workbook unpacks to over {max_bytes >> 20} MiB.")
        with warnings.catch_warnings(action="ignore"):  # About styles and validation rules.
            sheets = _read_sheets(data)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of its XML and zip readers through.
        raise InputError(
            f"{path}: This is not an Excel workbook that can be read ({error}). "
            "Save it again as .xlsx or as CSV."
        ) from error
    headers = {name: _header(rows, required) for name, rows in sheets.items() if rows}
    tables = [name for name, (_, cells) in headers.items() if not missing_columns(cells, required)]
    if len(tables) > 1:
        raise InputError(
            f"{path}: The sheets {' and '.join(map(repr, tables))} each hold such a table. "
            "Hide all but one of them, or save each as a file of its own."
        )
    if not (name := next(iter(tables or headers), None)):
        return []
    start, header = headers[name]
    source = f"{path}, sheet {name!r}, row "
    body = [(number, cells) for number, cells in sheets[name] if number > start]
    for number, cells in body:
        if unusable := next((cell for cell in cells if isinstance(cell, InputError)), None):
            raise InputError(f"{source}{number}: {unusable}")
    return list(table_rows(source, start, header, body, required))


def _read_sheets(data: bytes) -> dict[str, _Sheet]:
    """Reads both the saved values and the formulas, to tell a missing result from a blank."""
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only).worksheets
        for data_only in (True, False)
    )
    sheets: dict[str, _Sheet] = {}
    for sheet, twin in zip(values, formulas, strict=True):
        if sheet.sheet_state == "visible":
            for each in (sheet, twin):
                each.reset_dimensions()  # Some writers get it wrong.
            rows = zip(sheet.iter_rows(), twin.iter_rows(), strict=True)
            cells = (list(map(_value, *row)) for row in rows)
            sheets[sheet.title] = [
                (number, row) for number, row in enumerate(cells, 1) if row.count("") < len(row)
            ]
    return sheets


def _header(rows: _Sheet, required: Sequence[str]) -> tuple[int, list[str]]:
    candidates = [(number, list(map(str, cells))) for number, cells in rows[:TITLE_ROWS]]
    return max(candidates, key=lambda row: header_rank(row[0], row[1], required))


def _value(cell: Any, formula: Any) -> Any:
    """The cell as the person who typed it sees it, or the error for one that has no value."""
    value = cell.value
    if value is None and formula.data_type == "f" and cell.data_type == "n":
        return InputError(
            f"The formula in {formula.coordinate} has no saved result. "
            "Open the workbook in Excel and save it."
        )
    if cell.data_type == "e" and value != "#N/A":
        return InputError(f"The cell {cell.coordinate} holds the error {value}.")
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if isinstance(value, datetime.datetime | datetime.time) and "s" not in cell.number_format:
        return str(value).removesuffix(":00")
    return str(value)


def _number(value: float, number_format: str) -> int | float | str:
    if number_format.endswith("%"):
        return f"{100 * value:.15g}%"
    if value != int(value):
        return float(f"{value:.15g}")  # Excel shows 15 digits, so 0.1 + 0.2 is 0.3.
    if set(number_format) == {"0"} and len(number_format) > len(str(int(value))):
        return f"{int(value):0{len(number_format)}}"  # A postal code or an id, such as 007.
    return int(value)
