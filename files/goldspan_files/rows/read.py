"""The one reader of row files: JSON, JSON Lines, CSV, TSV and YAML, gzipped or not."""

import ast
import codecs
import csv
import gzip
import io
import itertools
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from goldspan_traces import InputError

MAX_BYTES = 1 << 30  # After decompression. HotpotQA's training file is half of this.
_TITLE_ROWS = 30
_WRAPPERS = ("cases", "test_cases", "rows", "examples", "data", "items", "tests")
_SPACE = re.compile(r"\s*")
# Prose and then a fence. A fence inside a cell or a string would come after a quotation mark.
_FENCE = re.compile(r'(?:[^"\n]{0,500}\n){0,10}?```\w*[ \t]*(?=\n)')
# What a spreadsheet would run. An apostrophe before it makes it text, and is no part of the cell.
FORMULA = re.compile(r"'*[=+@\uff1d\uff0b\uff20\uff0d-]")
_Items = Iterator[tuple[int, Any]]  # Each with its line.


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]  # Keys are in snake_case. An empty cell is None.
    where: str  # "file:line"

    def text(self, key: str) -> str | None:
        """The value as text (JSON, if it is anything else), or None where it is absent or blank."""
        value = self.values.get(key)
        if value is None or isinstance(value, str):
            return value if value and value.strip() else None
        return str(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)

    def need(self, key: str) -> str:
        """The value as text, which must not be blank."""
        text = self.text(key)
        if text is None:
            raise InputError(f"{self.where}: {key!r} is empty")
        return text


def snake_case(name: str) -> str:
    """`Golden Output`, `golden-output` and `goldenOutput` are all `golden_output`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[\W_]+", "_", words).strip("_")


def unpacked(value: Any) -> Any:
    """The list or object that a spreadsheet's cell spells in JSON or Python, else the value."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, lambda text: json.loads(json.dumps(ast.literal_eval(text)))):
            try:
                return parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def read_rows(
    path: Path | str, *, required: Sequence[str], aliases: Mapping[str, str] = {}
) -> list[Row]:
    """At least one row, each with the `required` keys. `aliases` maps other spellings to keys.

    A required key of the form "a|b" asks for either.
    """
    path = Path(path)
    text = decode(_read(path)).lstrip("\ufeff").rstrip("\x1a")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = _unfenced(text)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".yaml", ".yml"):
        from goldspan_files.rows.yaml_values import yaml_items

        items = yaml_items(path, text)
    elif suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\{\s*"|\[\s*\{)', text):
        items = _json_items(path, text)
    else:
        items = _table_items(path, text, required, aliases)
    rows = []
    try:
        for where, item in _unwrap(path, list(items), required, aliases):
            if not isinstance(item, dict):
                raise InputError(f"{where}: expected an object, found {json.dumps(item)[:40]}")
            keys = _keys(where, item, aliases)
            _require(where, keys, required)
            rows.append(Row(dict(zip(keys, item.values(), strict=True)), where))
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    if not rows:
        raise InputError(f"{path}: the file has no rows")
    return rows


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            stream = gzip.GzipFile(fileobj=file) if zipped else file
            data = io.BytesIO()
            while chunk := stream.read(1 << 20):
                data.write(chunk)
                if data.tell() > MAX_BYTES:
                    raise InputError(
                        f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB; split it"
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if data.getvalue().startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise InputError(f"{path}: a workbook or another binary file; save it as CSV")
    return data.getvalue()


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if data[:4].count(0) == 2:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")  # Excel's plain "CSV" on Western Windows.


def _unfenced(text: str) -> str:
    """The code block of an answer that was pasted from a chat, on its own lines."""
    opening = _FENCE.match(text)
    if not opening or "\n```" not in text[opening.end() :]:
        return text
    return "\n" * opening[0].count("\n") + text[opening.end() : text.rindex("\n```")]


def _keys(where: str, names: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    keys = [snake_case(name) or name for name in names]
    seen: set[str] = set()
    for index, key in enumerate(keys):
        if key in seen:
            raise InputError(f"{where}: {key!r} is given twice")
        if key in aliases and aliases[key] not in keys:
            keys[index] = aliases[key]
        seen.add(keys[index])
    return keys


def _require(where: str, keys: Sequence[str], required: Sequence[str]) -> None:
    if missing := [key.split("|")[0] for key in required if set(keys).isdisjoint(key.split("|"))]:
        found = ", ".join(map(repr, keys))[:200] or "nothing"
        raise InputError(f"{where}: no {' or '.join(map(repr, missing))}; found {found}")


def _has(names: Iterable[str], required: Sequence[str], aliases: Mapping[str, str]) -> int:
    keys = {snake_case(name) for name in names}
    keys |= {aliases[key] for key in keys if key in aliases}
    return sum(not keys.isdisjoint(key.split("|")) for key in required)


def _unwrap(
    path: Path, items: list[tuple[int, Any]], required: Sequence[str], aliases: Mapping[str, str]
) -> Iterator[tuple[str, Any]]:
    """Looks inside `{"cases": [...]}`, and tells rows that share a line apart."""
    line, only = items[0] if len(items) == 1 else (0, None)
    if isinstance(only, dict) and not _has(only, required, aliases):
        lists = [key for key, value in only.items() if isinstance(value, list)]
        named = [key for key in lists if snake_case(key) in _WRAPPERS] or lists
        if len(named) == 1:
            items = [(getattr(item, "line", line), item) for item in only[named[0]]]
    crowded = len({line for line, _ in items}) < len(items)
    for number, (line, item) in enumerate(items, 1):
        yield f"{path}:{line}" + (f" (row {number})" if crowded else ""), item


def _json_items(path: Path, text: str) -> _Items:
    """The values of a file, or of its arrays, however they are spread over lines."""
    line, counted, in_array, position = 1, 0, False, 0

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(value := dict(pairs)) < len(pairs):
            [(repeated, _)] = Counter(name for name, _ in pairs).most_common(1)
            raise InputError(f"{path}:{line}: {repeated!r} is given twice")
        return value

    # pandas writes NaN for a missing value.
    decoder = json.JSONDecoder(object_pairs_hook=unique, parse_constant=lambda _: None)
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        if text[position] in (",]" if in_array else "[\ufeff"):
            in_array = text[position] in "[,"
            position += 1
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            # A line that is cut short is only noticed on the next one.
            at = text.count("\n", 0, len(text[: error.pos].rstrip())) + 1
            raise InputError(f"{path}:{max(at, line)}: not valid JSON: {error.msg}") from error
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{path}:{line}: not valid JSON: a number is too long") from error
        yield line, value
    if in_array:
        raise InputError(f"{path}:{line}: not valid JSON: the array is never closed")


def _table_items(
    path: Path, text: str, required: Sequence[str], aliases: Mapping[str, str]
) -> _Items:
    if not text.strip():
        return
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text).readlines()
    delimiter, start, header = find_header(lines, required, aliases)
    names = [name for name in header if name]
    _require(f"{path}:{start}", _keys(f"{path}:{start}", names, aliases), required)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = start + reader.line_num + 1
        try:
            cells = [_unescaped(cell.strip()) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{path}:{line}: a quotation mark is out of place: {error}") from error
        if not any(cells) or [cell.lstrip("\ufeff") for cell in cells] == header:
            continue
        pairs = list(itertools.zip_longest(header, cells, fillvalue=""))
        # A first column without a name is an index that pandas or R wrote.
        if stray := [cell for name, cell in pairs[1:] if cell and not name]:
            raise InputError(
                f"{path}:{line}: {stray[0][:40]!r} is under no heading; "
                f"put quotation marks around text that contains {delimiter!r}"
            )
        yield line, {name: cell or None for name, cell in pairs if name}


def _unescaped(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def find_header(
    lines: list[str], required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[str, int, list[str]]:
    """The delimiter, the line and the cells of the first row with the most required names."""
    candidates = []
    for number, line in enumerate(lines[:_TITLE_ROWS], 1):
        for delimiter in ",;\t|":
            reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
            found, filled = _has(cells, required, aliases), sum(map(bool, cells))
            rank = (found, min(filled, 2), -number, filled, len(cells))
            candidates.append((rank, delimiter, number, cells))
    _, delimiter, number, cells = max(candidates, key=lambda candidate: candidate[0])
    # A lone heading cannot show its delimiter, and the commas under it are text.
    return delimiter if len(cells) > 1 else "\t", number, cells
