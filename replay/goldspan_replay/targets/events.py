"""A reply that comes as server-sent events."""

import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import httpx2

from goldspan_replay.config import TargetConfig
from goldspan_replay.targets.reply import at, find

_ANSWERS = ("answer", "output", "response")
_ASIDES = ("ping", "status", "progress", "thinking", "reasoning", "done", "end")


@dataclass
class StreamedReply:
    text: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # Of all events; the last one wins.
    first_text_at: float | None = None  # By `time.monotonic`.
    error: str | None = None


def read_events(chunks: Iterable[str], config: TargetConfig) -> StreamedReply:
    stream = StreamedReply()
    deltas: list[str] = []
    answers: list[str] = []
    for event in _events(chunks):
        name, text = event.event, event.data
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


def _events(chunks: Iterable[str]) -> Iterator[httpx2.ServerSentEvent]:
    """The chunks are bounded already. A blank line is added, since some servers omit the last."""
    response = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream; charset=utf-8-sig"},
        content=(chunk.encode() for chunk in chain(chunks, ["\n\n"])),
        request=httpx2.Request("POST", "/"),
    )
    return iter(httpx2.EventSource(response, max_event_size=None))
