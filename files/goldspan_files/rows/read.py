"""The one reader of row files: JSON, JSON Lines, CSV, TSV, YAML and .xlsx, gzipped or not."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from goldspan_files.rows.row import Row, column_keys, missing_columns, require_columns
from goldspan_files.rows.tables import csv_rows
from goldspan_traces import InputError
from goldspan_traces.text_files import decode_utf8, json_values, open_unzipped

MAX_BYTES = 1 << 30  # After decompression. HotpotQA's training file is half of this.
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or a workbook with a password",
    b"PAR1": "a Parquet file",
}


def read_rows(
    path: Path | str, *, required: Sequence[str], max_bytes: int = MAX_BYTES
) -> list[Row]:
    """At least one row, each with the `required` columns.

    Each of those is a pattern for a name in snake_case, such as "input|question".
    """
    path = Path(path)
    data = _read(path, max_bytes)
    if data.startswith(b"PK\x03\x04"):
        from goldspan_files.rows.workbook import workbook_rows

        rows = workbook_rows(path, data, required, max_bytes)
    else:
        rows = _text_rows(path, decode_utf8(data, path), required)
    if not rows:
        raise InputError(f"{path}: The file has no rows.")
    return rows


def suffix_of(path: Path) -> str:
    """The suffix that names the format, which for cases.csv.gz is .csv."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def rows_key(document: dict[str, Any], required: Sequence[str]) -> str | None:
    """The key under which an object holds its rows, or None if the object is itself a row."""
    lists = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if not missing_columns(document, required):
        lists = [key for key in lists if key in ("cases", "tests")]
    elif len(lists) > 1:
        lists = [key for key in lists if not missing_columns(document[key][0], required)]
    return lists[0] if len(lists) == 1 else None


def _read(path: Path, max_bytes: int) -> bytes:
    data = io.BytesIO()
    with open_unzipped(path) as stream:
        while chunk := stream.read(1 << 20):
            data.write(chunk)
            if data.tell() > max_bytes:
                raise InputError(
                    f"{path}: The file is over the limit of {max_bytes >> 20} MiB. Split it."
                )
    if kind := _OTHER_FORMATS.get(data.getvalue()[:4]):
        raise InputError(f"{path}: This is {kind}. Save it as .xlsx, CSV or JSON Lines.")
    return data.getvalue()


def _text_rows(path: Path, text: str, required: Sequence[str]) -> list[Row]:
    text = text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    suffix = suffix_of(path)
    if suffix in (".yaml", ".yml"):
        from goldspan_files.rows.yaml_values import yaml_items

        documents = yaml_items(path, text)
    elif suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\{\s*"|\[\s*\{)', text):
        documents = json_values(text, path, decoder=_DECODER)
    else:
        return csv_rows(path, text, required) if text.strip() else []
    try:
        return list(_object_rows(path, list(documents), required))
    except RecursionError:
        raise InputError(f"{path}: The values are nested too deeply.") from None


def _object_rows(
    path: Path, documents: list[tuple[int, Any]], required: Sequence[str]
) -> Iterator[Row]:
    """Each document is a row or a list of rows. A lone one may also be `{"cases": [...]}`."""
    for line, document in documents:
        wrapper = {}
        key = len(documents) == 1 and isinstance(document, dict) and rows_key(document, required)
        if key:
            wrapper = {name: value for name, value in document.items() if name != key}
            document = document[key]
        is_list = isinstance(document, list)
        for number, item in enumerate(document if is_list else [document], 1):
            # YAML's objects know their lines. Those inside a JSON list do not.
            where = f"{path}:{getattr(item, 'line', line)}"
            if is_list and not hasattr(item, "line"):
                where = f"{where if len(documents) > 1 else path}, row {number}"
            if not isinstance(item, dict):
                raise InputError(f"{where}: A row must be an object, not {json.dumps(item)[:40]}.")
            keys = column_keys(where, item)
            require_columns(where, keys, required)
            yield Row(dict(zip(keys, item.values(), strict=True)), where, wrapper=wrapper)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        [(repeated, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"{repeated!r} is given twice.")
    return value


# pandas writes NaN for a missing value.
_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=lambda _: None)
