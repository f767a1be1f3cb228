"""Reading values that may be of any type: what does not fit is None, and nothing raises."""

import ast
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import orjson

MAX_COUNT = 10**10  # No call has more tokens, and a sum of many such counts still fits 64 bits.
MAX_DEPTH = 64  # Deeper JSON stays text, so that whoever walks or writes a Run cannot overflow.
_MAX_LITERAL = 1 << 20
_ESCAPE = re.compile(
    r"\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w)|.)", re.DOTALL
)


def loads(source: str | bytes) -> Any:
    """Parses JSON, replacing broken characters. NaN and infinities come as text."""
    try:
        return orjson.loads(source)
    except orjson.JSONDecodeError:
        pass
    if isinstance(source, bytes):
        source = source.decode("utf-8-sig", "replace")
    if "\\ud" in source or "\\uD" in source:
        source = _ESCAPE.sub(lambda match: r"\ufffd" if match[1] else match[0], source)
    try:
        return json.loads(
            source, strict=False, parse_constant=str, parse_float=_float, parse_int=_int
        )
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def _float(digits: str) -> float | str:
    return value if math.isfinite(value := float(digits)) else digits


def _int(digits: str) -> int | float | str:
    return value if len(digits) <= 20 and -(2**63) <= (value := int(digits)) < 2**64 else digits


def parsed(value: Any) -> Any:
    """The object or list that a string holds as JSON, through any layers of quoting."""
    while isinstance(value, str) and value[:40].lstrip()[:1] in ("{", "[", '"'):
        try:
            inner = loads(value)
        except ValueError:
            break
        if value.count("{") + value.count("[") > MAX_DEPTH and _too_deep(inner):
            break
        value = inner
    return value


def python_literal(value: Any) -> Any:
    """The list or dictionary in a string that Python printed, or None if it is not one."""
    if not isinstance(value, str) or len(value) > _MAX_LITERAL or not value.startswith(("[", "{")):
        return value
    try:
        return parsed(json.dumps(ast.literal_eval(value)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return None


def is_cut_json(value: Any) -> bool:
    """For what `parsed` gave back: JSON that an attribute limit cut short is nobody's words."""
    return isinstance(value, str) and value.startswith(('[{"', '{"'))


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def first(source: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    for key in keys:
        value = source.get(key)
        if value is not None and value != "":
            return value
    return None


def mapping(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def text(value: Any) -> str | None:
    """A string as it is, anything else as JSON."""
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()


def label(value: Any) -> str | None:
    """A name or an id."""
    if isinstance(value, str):
        return value or None
    return text(value) if isinstance(value, (int, float)) else None


def number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        return result if math.isfinite(result := float(value)) else None
    except ValueError:
        return None


def count(value: Any) -> int | None:
    if value is not None and type(value) is not int:
        value = number(value)
    return int(value) if value is not None and 0 <= value <= MAX_COUNT else None


def flag(value: Any) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def unflatten(attributes: Mapping[str, Any], prefix: str) -> list[Any] | None:
    """The list that `prefix.0.role`, `prefix.1.content` and so on spell out."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, leaf = key[len(prefix) :].split(".", 12)
            node = tree
            for part in path:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            node.setdefault(leaf, value)
    items = _with_lists({key: item for key, item in tree.items() if key.isdecimal()})
    return items or None


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {
        k: _with_lists(value) if isinstance(value, dict) else value for k, value in node.items()
    }
