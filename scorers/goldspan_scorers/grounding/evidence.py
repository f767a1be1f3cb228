"""Cuts the evidence into passages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import orjson

from goldspan_scorers.grounding.flags import Field, field_of
from goldspan_scorers.grounding.text import normalise

_PASSAGE_END = re.compile(r"[\n。！？.!?](?:(?<![.!?])| +(?=[^a-z0-9]))")
_LONGEST_PASSAGE = 600
_DEEPEST = 40
_LONGEST_SUMMED = 8
_KEPT_CHARACTERS, _ENTRY_CHARACTERS = 4 * 2**20, 400
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass
class Evidence:
    """A passage is a sentence of prose, or one JSON record as `key: value` pairs."""

    passages: list[str] = field(default_factory=list)  # Normalised.
    has_records: bool = False
    fields: set[Field] = field(default_factory=set)
    lengths: set[int] = field(default_factory=set)  # Of lists: "your 3 orders" counts one.
    # For each short list of records, the sum of each numeric field: the legs of one itinerary.
    list_totals: set[tuple[str, float]] = field(default_factory=set)

    @classmethod
    def read(cls, sources: Iterable[str]) -> "Evidence":
        evidence = cls()
        for source in sources:
            part = _recent.read(source)
            evidence.passages += part.passages
            evidence.has_records |= part.has_records
            evidence.fields |= part.fields
            evidence.lengths |= part.lengths
            evidence.list_totals |= part.list_totals
        return evidence

    def _add_text(self, text: str, depth: int = 0) -> None:
        if text.lstrip()[:1] in ("{", "["):
            try:
                parsed = orjson.loads(text)
            except orjson.JSONDecodeError:
                pass  # Cut short, or a Python repr: it reads well enough as prose.
            else:
                self.has_records = True
                self._add_record("", parsed, depth)
                return
        self.has_records = self.has_records or '{"' in text or "{'" in text
        if ("\n{" in text or "\n[" in text or "}\n" in text or "]\n" in text) and depth < 2:
            # Several results in one text, or JSON Lines.
            for part in text.split("\n" if depth or "\n\n" not in text else "\n\n"):
                self._add_text(part, depth + 1)
            return
        passages = _PASSAGE_END.split(normalise(text))
        if max(map(len, passages)) <= _LONGEST_PASSAGE:
            self.passages += filter(None, passages)
        else:
            for passage in passages:
                self._add_passage(passage)

    def _add_passage(self, passage: str) -> None:
        start = 0
        while len(passage) - start > _LONGEST_PASSAGE:
            comma = passage.find(", ", start + _LONGEST_PASSAGE // 2, start + _LONGEST_PASSAGE)
            end = comma + 2 if comma > 0 else passage.find(" ", start + _LONGEST_PASSAGE) + 1
            if not end:
                break
            self.passages.append(passage[start:end])
            start = end
        if start < len(passage):
            self.passages.append(passage[start:])

    def _add_record(self, name: str, record: Any, depth: int) -> None:
        parts = [name] if name else []
        if isinstance(record, list) or all(isinstance(each, dict) for each in record.values()):
            self.lengths.add(len(record))
            if isinstance(record, list) and 1 < len(record) <= _LONGEST_SUMMED:
                self.list_totals.update(_totals(record))
            for key, value in _pairs(name, record):
                if isinstance(value, (dict, list)) and depth < _DEEPEST:
                    self._add_record(key, value, depth + 1)
                else:
                    self._add_field(parts, key, value, depth)
        else:
            for key, value in _pairs(name, record):
                self._add_field(parts, key, value, depth)
        self._add_passage(normalise(", ".join(parts)))

    def _add_field(self, parts: list[str], key: str, value: Any, depth: int) -> None:
        """What belongs to one record stays in one passage, however it is nested."""
        if depth >= _DEEPEST:
            parts.append(f"{key}: {value}")
        elif isinstance(value, str) and (len(value) > 200 or value[:2] in ('{"', "[{")):
            parts.append(key)
            self._add_text(value, depth + 1)
        elif not isinstance(value, (dict, list)):
            self.fields.add(field_of(key, value))
            parts.append(f"{key}: {value}")
        elif isinstance(value, list) and len(value) == 1:
            self._add_field(parts, key, value[0], depth + 1)
        elif isinstance(value, list) or not depth:
            self._add_record(key, value, depth + 1)
        else:
            for inner, each in _pairs(key, value):
                self._add_field(parts, f"{key[-40:]} {inner}", each, depth + 1)


class _RecentSources:
    """Every run repeats its system prompt, and every turn the results of the earlier ones.

    When it is full it starts anew. Threads may share it.
    """

    def __init__(self) -> None:
        self._read: dict[str, Evidence] = {}
        self._characters = 0

    def read(self, source: str) -> Evidence:
        if not (evidence := self._read.get(source)):
            evidence = Evidence()
            evidence._add_text(source)
            self._characters += len(source) + _ENTRY_CHARACTERS
            if self._characters > _KEPT_CHARACTERS:
                self._read, self._characters = {}, 0
            else:
                self._read[source] = evidence
        return evidence


_recent = _RecentSources()


def _totals(records: list[Any], name: str = "") -> Iterator[tuple[str, float]]:
    """The sum of each numeric field that all the records have, also one level down."""
    if not all(isinstance(each, dict) for each in records):
        return
    for key in records[0]:
        values = [each.get(key) for each in records]
        if all(type(value) in (int, float) for value in values):
            yield f"{name} {key}".lower(), sum(values)
        elif not name:
            yield from _totals(values, key)


def _pairs(name: str, record: Any) -> list[tuple[str, Any]]:
    if isinstance(record, list):
        return [(name, each) for each in record]
    return [(key if key.islower() else _spaced(key), each) for key, each in record.items()]


@lru_cache(maxsize=10_000)
def _spaced(key: str) -> str:
    return _HUMP.sub(" ", key)
