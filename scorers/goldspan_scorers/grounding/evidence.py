"""What an answer may rest on, cut into passages."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import orjson

from goldspan_scorers.grounding.text import normalise
from goldspan_traces import Run

_PASSAGE_END = re.compile(r"\n+|[.!?] +(?=[^a-z])|[。！？]")
_LONGEST_PASSAGE = 600
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_KEYED = re.compile(r"""["']: |\w=\w""")


def evidence_of(run: Run) -> list[str]:
    """All that a run's answer may rest on besides `run.input`; empty if that is only the user."""
    sources = sources_of(run)
    return [*sources, *earlier_requests(run)] if sources else []


def sources_of(run: Run) -> list[str]:
    """Documents, tool results and system prompts. A tool's arguments are the agent's own words."""
    found: list[Any] = [document.text for document in run.documents]
    found += [call.result for call in run.tool_calls]
    found += [message.text for message in run.history if message.role in ("tool", "system")]
    found.append(run.system_prompt)
    texts = (
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str)
        for each in found
        if each is not None
    )
    return list(dict.fromkeys(text for text in texts if text and not text.isspace()))


def earlier_requests(run: Run) -> list[str]:
    return [message.text for message in run.history if message.role == "user" and message.text]


@dataclass
class Evidence:
    """A passage is a sentence of prose, or one JSON object as `key: value` pairs."""

    passages: list[str] = field(default_factory=list)  # Normalised.
    has_records: bool = False
    denied: list[str] = field(default_factory=list)  # Keys whose value is false or "no".
    unknown: list[str] = field(default_factory=list)  # Keys whose value is null.
    lengths: set[int] = field(default_factory=set)  # Of lists: "your 3 orders" counts one.

    @classmethod
    def read(cls, sources: Iterable[str]) -> "Evidence":
        evidence = cls()
        for source in sources:
            evidence._add_text(source)
        return evidence

    def _add_text(self, text: str, depth: int = 0) -> None:
        if text.lstrip()[:1] in ("{", "["):
            self.has_records = self.has_records or bool(_KEYED.search(text, 0, 200))
            try:
                parsed = orjson.loads(text)
            except orjson.JSONDecodeError:
                pass  # Cut short, or a Python repr: it reads well enough as prose.
            else:
                self.has_records = True
                self._add_record("", parsed, depth)
                return
        for passage in _PASSAGE_END.split(normalise(text)):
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
        pairs = record.items() if isinstance(record, dict) else ((name, each) for each in record)
        for raw_key, value in pairs:
            key = raw_key if raw_key.islower() else _HUMP.sub(" ", raw_key)
            if isinstance(value, (dict, list)) and depth < 40:
                self._add_record(key, value, depth + 1)
            elif isinstance(value, str) and (len(value) > 200 or value[:2] in ('{"', "[{")):
                parts.append(key)
                self._add_text(value, depth + 1)
            else:
                if value is None:
                    self.unknown.append(key)
                elif value is False or value == "no":
                    self.denied.append(key)
                parts.append(f"{key}: {value}")
        self._add_passage(normalise(", ".join(parts)))
