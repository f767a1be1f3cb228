"""Adding a row to a file in the form that it has, leaving the rest as its owner wrote it."""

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

from goldspan_files.rows.read import FORMULA, decode, find_header, snake_case


def with_row(path: Path, old: bytes, row: dict[str, Any], aliases: Mapping[str, str]) -> bytes:
    """The file's new content, in UTF-8. The row's first key after `id` finds a table's header."""
    text = decode(old).lstrip("\ufeff")
    ending = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n").rstrip("\n\x1a")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    marked = old.startswith(codecs.BOM_UTF8)
    if suffix in (".yaml", ".yml"):
        text = _yaml(text, row)
    elif suffix in (".csv", ".tsv"):
        text = _table(text, row, aliases, "\t" if suffix == ".tsv" else ",")
        marked = marked or not text.isascii()  # Or Excel misreads it.
    else:
        text = _json(text, row, array=suffix == ".json")
    return text.replace("\n", ending).encode("utf-8-sig" if marked else "utf-8", "replace")


def _yaml(text: str, row: dict[str, Any]) -> str:
    indents = re.findall(r"^( *)- ", text, re.MULTILINE)
    item = yaml.safe_dump([row], sort_keys=False, allow_unicode=True)
    return f"{text}\n{textwrap.indent(item, indents[0] if indents else '')}".lstrip("\n")


def _json(text: str, row: dict[str, Any], *, array: bool) -> str:
    line = json.dumps(row, ensure_ascii=False)
    if not text.strip():
        return f"[\n  {line}\n]\n" if array else f"{line}\n"
    try:
        whole = json.loads(text)
    except ValueError:
        whole = None
    wrapper = isinstance(whole, dict) and (array or "\n" in text or len(whole) == 1)
    if (isinstance(whole, list) or wrapper) and (ends := list(re.finditer(r"\}(?=\s*\])", text))):
        return f"{text[: ends[-1].end()]},\n  {line}{text[ends[-1].end() :]}\n"
    return f"{text}\n{line}\n"


def _table(text: str, row: dict[str, Any], aliases: Mapping[str, str], usual: str) -> str:
    lines = io.StringIO(f"{text}\n").readlines()
    delimiter, start, header = find_header(lines, list(row)[1:2], aliases)
    if not text.strip():
        delimiter, start, header = usual, 1, []
    keys = [aliases.get(snake_case(name), snake_case(name)) for name in header]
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
