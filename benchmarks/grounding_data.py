"""The public data that the grounding classifier is trained and measured on."""

import gzip
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from goldspan_scorers.offline.labelled import read_labelled
from goldspan_traces.run import Message, Run


@dataclass(frozen=True, kw_only=True)
class Example:
    run: Run
    grounded: bool
    spans: Sequence[Sequence[int]] | None = None  # What is unsupported, where that is marked.
    task: str = ""
    source: str = ""  # The document that the answer is about.


def read_set(data: Path, name: str, part: str) -> list[Example]:
    return [
        Example(
            run=row.run,
            grounded=bool(row.passed),
            spans=row.values.get("spans"),
            task=row.values["task"],
            source=row.source_id or "",
        )
        for row in read_labelled(data / "grounding" / f"{name}.{part}.jsonl.gz")
    ]


def airline_turns(data: Path, part: str) -> Iterator[Run]:
    """The agent's replies to its customer. Even tasks are "train", and odd ones "dev"."""
    with gzip.open(data / "trajectories" / "tau_airline.jsonl.gz") as lines:
        for trajectory in map(json.loads, lines):
            if part != ("dev" if int(trajectory["task_id"][-1]) % 2 else "train"):
                continue
            history: list[Message] = []
            for message in trajectory["messages"]:
                role, text = message["role"], message.get("content")
                if role == "assistant" and text and not message.get("tool_calls"):
                    yield Run(output=text, history=tuple(history))
                history.append(Message(role=role, text=text))
