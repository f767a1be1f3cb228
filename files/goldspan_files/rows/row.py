"""One row of a file, and the rules for its column names and cells."""

import ast
import functools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from goldspan_traces import InputError

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
# numpy prints an array without commas, and Python would read its texts as a single one.
_TEXT_ARRAY = re.compile(rf"\s*\[(?:\s*+(?:{_QUOTED.pattern})){{2,}}+\s*\]\s*")


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]  # Keys are in snake_case. An empty cell is None.
    where: str  # "file:line"
    delimiter: str | None = None  # Set for CSV and TSV, whose cells are all text.
    # The other keys of the object that holds the rows, as in {"version": 2, "cases": [...]}.
    wrapper: Mapping[str, Any] = field(default_factory=dict)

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
            raise InputError(f"{self.where}: {key!r} is empty.")
        return text


@functools.lru_cache(1024)
def snake_case(name: str) -> str:
    """`Golden Output`, `golden-output` and `goldenOutput` are all `golden_output`.

    Two leading underscores stay, since they mark promptfoo's own columns.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return "__" * name.startswith("__") + re.sub(r"[\W_]+", "_", words).strip("_")


def column_keys(where: str, names: Iterable[str]) -> list[str]:
    """The names in snake_case. Two that become the same are an error."""
    keys: dict[str, None] = {}
    for name in names:
        if (key := snake_case(name) or name) in keys:
            raise InputError(f"{where}: {key!r} is given twice.")
        keys[key] = None
    return list(keys)


def missing_columns(names: Iterable[str], required: Sequence[str]) -> list[str]:
    """The required columns that are absent. Each is a pattern such as "input|question"."""
    keys = [snake_case(name) for name in names]
    return [
        pattern.partition("|")[0]
        for pattern in required
        if not any(map(re.compile(pattern).fullmatch, keys))
    ]


def require_columns(where: str, keys: Sequence[str], required: Sequence[str]) -> None:
    if missing := missing_columns(keys, required):
        found = ", ".join(map(repr, keys))[:200] or "nothing"
        raise InputError(f"{where}: There is no {' or '.join(map(repr, missing))}; found {found}.")


def unpacked(value: Any) -> Any:
    """The list or object that a cell spells in JSON, or in Python as pandas saves it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        cell = f"[{','.join(_QUOTED.findall(value))}]" if _TEXT_ARRAY.fullmatch(value) else value
        for parse in (json.loads, lambda text: json.loads(json.dumps(ast.literal_eval(text)))):
            try:
                return parse(cell.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value
