"""The earlier turns of a conversation, for agents whose traces hold only the current one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from goldspan_collector.store import Store
from goldspan_collector.store.rows import label
from goldspan_collector.store.runs import turns
from goldspan_traces import Message, Run, ToolCall

# Turns further apart than this are not looked for.
SPAN_NS = 6 * 3600 * 10**9
MAX_TURNS = 100

_Key = tuple[str | None, ...]


def with_earlier_turns(store: Store, timed: Sequence[tuple[int, Run]]) -> list[Run]:
    """The runs, each with a history: its own, else one made of the turns before its time."""
    lacking = [(time, run) for time, run in timed if run.session_id and not run.history]
    if not lacking:
        return [run for _, run in timed]
    times = [time for time, _ in lacking]
    sessions = {label(run.session_id) or "" for _, run in lacking}
    known: dict[_Key, dict[tuple[int, str], tuple[Message, ...]]] = defaultdict(dict)
    for row in turns(store, sessions, min(times) - SPAN_NS, max(times)):
        key = row["session_id"], row["service"], row["origin"]
        messages = _messages(row["input"], row["tools"], row["output"])
        known[key][row["time_ns"], row["trace_id"]] = messages
    for time, run in timed:  # Turns that arrive together are not stored yet.
        tools = [tool.name for tool in run.tool_calls]
        known[_key(run)][time, run.trace_id] = _messages(run.input, tools, run.output)

    def completed(time: int, run: Run) -> Run:
        if run.history or not run.session_id:
            return run
        conversation = known[_key(run)]
        earlier = sorted(turn for turn in conversation if time - SPAN_NS <= turn[0] < time)
        history = (message for turn in earlier[-MAX_TURNS:] for message in conversation[turn])
        return replace(run, history=tuple(history))

    return [completed(time, run) for time, run in timed]


def went_on(store: Store, time_ns: int, run: Run) -> bool:
    """Whether a later turn of the run's conversation is stored."""
    if not (session := label(run.session_id)):
        return False
    later = turns(store, [session], time_ns + 1, time_ns + SPAN_NS)
    return any((session, row["service"], row["origin"]) == _key(run) for row in later)


def _key(run: Run) -> _Key:
    return label(run.session_id), label(run.service), label(run.origin)


def _messages(asked: str | None, tools: Sequence[str], answer: str | None) -> tuple[Message, ...]:
    calls = tuple(ToolCall(name=name) for name in tools)
    return Message(role="user", text=asked), Message(
        role="assistant", text=answer, tool_calls=calls
    )
