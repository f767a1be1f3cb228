"""Adding a row to a file, in the format that the file already has."""

import codecs
import csv
import io
import json
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from goldspan_files.rows.read import rows_key, suffix_of
from goldspan_files.rows.row import snake_case
from goldspan_files.rows.tables import FORMULA, find_header
from goldspan_traces import InputError
from goldspan_traces.text_files import decode_utf8


def with_row(path: Path, old: bytes, row: dict[str, Any], aliases: Mapping[str, str]) -> bytes:
    """The file's new content. `aliases` maps the file's column names to the row's keys.

    The row's first key after `id` finds a table's header.
    """
    suffix = suffix_of(path)
    if suffix in (".xlsx", ".xlsm"):
        raise InputError(
            f"{path}: Rows cannot be added to a workbook without losing its formatting and "
            "formulas. Name a .csv, .jsonl or .yaml file."
        )
    key = list(row)[1]
    required = ["|".join([key, *(name for name in aliases if aliases[name] == key)])]
    text = decode_utf8(old, path)
    ending = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n").rstrip("\n\x1a")
    marked = old.startswith(codecs.BOM_UTF8)
    if suffix in (".yaml", ".yml"):
        text = _yaml(text, row)
    elif suffix in (".csv", ".tsv"):
        text = _table(text, row, required, aliases, "\t" if suffix == ".tsv" else ",")
        marked = marked or not text.isascii()  # Or Excel misreads it.
    else:
        text = _json(text.strip(), row, required, array=suffix == ".json")
    return text.replace("\n", ending).encode("utf-8-sig" if marked else "utf-8", "replace")


def _yaml(text: str, row: dict[str, Any]) -> str:
    indents = re.findall(r"^( *)- ", text, re.MULTILINE)
    item = yaml.safe_dump([row], sort_keys=False, allow_unicode=True)
    return f"{text}\n{textwrap.indent(item, indents[0] if indents else '')}".lstrip("\n")


def _json(text: str, row: dict[str, Any], required: list[str], *, array: bool) -> str:
    try:
        whole = json.loads(text or ("[]" if array else ""))
    except ValueError:  # JSON Lines.
        whole = None
    key = isinstance(whole, dict) and rows_key(whole, required)
    if not isinstance(rows := whole[key] if key else whole, list):
        return f"{text}\n{json.dumps(row, ensure_ascii=False)}\n".lstrip("\n")
    rows.append(row)
    return json.dumps(whole, ensure_ascii=False, indent=2) + "\n"


def _table(
    text: str, row: dict[str, Any], required: list[str], aliases: Mapping[str, str], usual: str
) -> str:
    lines = io.StringIO(f"{text}\n").readlines()
    delimiter, start, header = find_header(lines, required)
    if not text.strip():
        delimiter, start, header = usual, 1, []
    keys = [snake_case(name) for name in header]
    for index, key in enumerate(keys):
        if aliases.get(key, key) not in keys:
            keys[index] = aliases[key]
    added = [key for key in row if key not in keys]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
    out.writelines(lines[: start - 1])
    writer.writerow([*header, *added])
    out.writelines(lines[start:])
    values = (row.get(key, "") for key in (*keys, *added))
    writer.writerow(_cell(value) for value in values)
    return out.getvalue()


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    # As the reader would make it. A bare carriage return would not be quoted, and start a row.
    text = re.sub(r"\r\n?", "\n", value).strip()
    return f"'{text}" if FORMULA.match(text) else text
