"""YAML as JSON values. `no`, `007`, `12:30` and `2026-01-02` stay the text that was typed."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from goldspan_traces import InputError

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class _Mapping(dict[str, Any]):
    line: int


def yaml_items(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """The documents of a file, or their items where they are lists, each with its line."""
    # Aliases can make a small file expand without bound.
    allowance = iter(range(1, 100_000 + 20 * len(text)))
    try:
        for document in yaml.compose_all(text, yaml.SafeLoader):
            for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
                if (item := _convert(path, node, allowance)) is not None:
                    yield node.start_mark.line + 1, item
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: This is not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: This is not valid YAML: {error}") from error


def _convert(path: Path, node: yaml.Node, allowance: Iterator[int]) -> Any:
    if not next(allowance, 0):
        raise InputError(f"{path}: The YAML aliases expand too far. Write the rows out in full.")
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_convert(path, item, allowance) for item in node.value]
    own, merged = _Mapping(), {}
    own.line = node.start_mark.line + 1
    for key, child in node.value:
        value = _convert(path, child, allowance)
        if key.value == "<<":
            for parent in reversed(value) if isinstance(value, list) else [value]:
                merged.update(parent if isinstance(parent, dict) else {})
        elif key.id != "scalar" or key.value in own:
            problem = f"{key.value!r} is given twice" if key.id == "scalar" else "A key is not text"
            raise InputError(f"{path}:{key.start_mark.line + 1}: {problem}.")
        else:
            own[key.value] = value
    own.update(merged | own)
    return own


class _Decimal(float):
    """A number that remembers its spelling: as text, 3.10 is not 3.1."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


def _scalar(text: str) -> Any:
    if not _NUMBER.fullmatch(text):
        return _WORDS.get(text.lower(), text)
    if "." not in text:
        return json.loads(text)
    number = _Decimal(text)
    number.spelling = text
    return number
