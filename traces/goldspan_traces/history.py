"""Rebuilds a conversation's history from its earlier runs, for traces that hold only one turn."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from goldspan_traces.run import Message, Run

WINDOW_NS = 6 * 3600 * 10**9  # Turns further apart than this are not of one conversation.
MAX_TURNS = 100


def with_history(run: Run, earlier: Sequence[Run]) -> Run:
    """Returns the run with a history: its own, or else one made of these turns, oldest first."""
    if run.history:
        return run
    recent = [turn for turn in earlier[-MAX_TURNS:] if run.start_ns - turn.start_ns <= WINDOW_NS]
    return replace(run, history=as_history(recent))


def as_history(turns: Iterable[Run]) -> tuple[Message, ...]:
    """Returns what was said, with the tool results and documents that later turns may rest on."""
    return tuple(message for run in turns for message in _messages(run))


def _messages(run: Run) -> Iterator[Message]:
    yield Message(role="user", text=run.input)
    for call in run.tool_calls:
        yield Message(role="assistant", tool_calls=(replace(call, result=None),))
        result = call.error_message if call.result is None else call.result
        if result is not None:
            text = (
                result
                if isinstance(result, str)
                else json.dumps(result, ensure_ascii=False, default=str)
            )
            yield Message(role="tool", text=text, call_id=call.call_id, error=call.error)
    yield from (Message(role="tool", text=document.text) for document in run.documents)
    yield Message(role="assistant", text=run.output)
