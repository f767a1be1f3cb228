"""A reply that comes as server-sent events."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from goldspan_replay.config import TargetConfig
from goldspan_replay.targets.reply import at, find

_ANSWERS = ("answer", "output", "response")
_ASIDES = ("ping", "status", "progress", "thinking", "reasoning", "done", "end")


@dataclass
class Stream:
    text: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # Of all events; the last one wins.
    first_text_at: float | None = None  # By `time.monotonic`.
    error: str | None = None


def read_events(chunks: Iterable[str], config: TargetConfig) -> Stream:
    stream = Stream()
    deltas: list[str] = []
    answers: list[str] = []
    for name, text in _events(chunks):
        if text.strip() == "[DONE]":
            break
        data = _data(text)
        kind = str(at(data, "type") or name)
        if "error" in (name, kind) or at(data, "error"):
            stream.error = text
            break
        answer, delta = None, data
        if isinstance(data, dict):
            stream.fields |= {key: value for key, value in data.items() if value is not None}
            found = (
                at(data, path)
                for path in ([config.paths.answer] if config.paths.answer else _ANSWERS)
            )
            answer = next((value for value in found if isinstance(value, str)), None)
            delta = find(data, "delta", config)
        if answer:
            answers.append(answer)
        elif delta and isinstance(delta, str) and kind not in _ASIDES:
            deltas.append(delta)
        if (answers or deltas) and not stream.first_text_at:
            stream.first_text_at = time.monotonic()
    # Many streams end by giving the whole answer again.
    whole = answers and (deltas or (len(answers) > 2 and answers[-1] == "".join(answers[:-1])))
    stream.text = answers[-1] if whole else "".join(answers or deltas) or None
    return stream


def _data(text: str) -> Any:
    try:
        data = json.loads(text)
    except ValueError:
        return text
    return data if isinstance(data, dict | str) else text


def _events(chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The name and data of each event. Only CR and LF end a line, unlike in `str.splitlines`."""
    name, data, rest = "", list[str](), ""
    for chunk in chain(chunks, ["\n\n\n"]):
        # A CR at the very end may be the first half of a CRLF.
        *lines, rest = re.split(r"\r\n|\n|\r(?!\Z)", rest + chunk)
        for line in lines:
            key, _, value = line.removeprefix("\ufeff").partition(":")
            if key == "data":
                data.append(value.removeprefix(" "))
            elif key == "event":
                name = value.strip()
            elif not line:
                if data:
                    yield name, "\n".join(data)
                name, data = "", []
