"""The earlier turns of a conversation, for agents whose traces hold only the current one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from goldspan_collector.store import Store
from goldspan_collector.store.rows import label
from goldspan_collector.store.runs import turns
from goldspan_traces import Message, Run, ToolCall

# Turns further apart than this are not looked for.
SPAN_NS = 6 * 3600 * 10**9
MAX_TURNS = 100

_Key = tuple[str | None, ...]


@dataclass(frozen=True)
class Conversations:
    """Stored turns, by conversation and then by time and run id. One query serves a batch."""

    turns: dict[_Key, dict[tuple[int, str], tuple[Message, ...]]]

    @classmethod
    def read(
        cls, store: Store, timed: Collection[tuple[int, str]], *, later: bool = False
    ) -> "Conversations":
        """The turns before these times in these conversations and, if asked, those after."""
        known = cls({})
        if timed:
            times, sessions = zip(*timed, strict=True)
            until_ns = max(times) + (SPAN_NS if later else 0)
            for row in turns(store, set(sessions), min(times) - SPAN_NS, until_ns):
                key = row["session_id"], row["service"], row["origin"]
                messages = _messages(row["input"], row["tools"], row["output"])
                known.turns.setdefault(key, {})[row["time_ns"], row["run_id"]] = messages
        return known

    def completed(self, time_ns: int, run: Run) -> Run:
        """The run with a history: its own, else one made of the turns before its time."""
        if run.history or not run.session_id:
            return run
        conversation = self.turns.get(_key(run), {})
        earlier = sorted(turn for turn in conversation if time_ns - SPAN_NS <= turn[0] < time_ns)
        history = (message for turn in earlier[-MAX_TURNS:] for message in conversation[turn])
        return replace(run, history=tuple(history))

    def went_on(self, time_ns: int, run: Run) -> bool:
        return any(time_ns < at <= time_ns + SPAN_NS for at, _ in self.turns.get(_key(run), ()))


def with_earlier_turns(store: Store, timed: Sequence[tuple[int, Run]]) -> list[Run]:
    lacking = [(time, label(run.session_id)) for time, run in timed if not run.history]
    known = Conversations.read(store, [(time, session) for time, session in lacking if session])
    for time, run in timed:  # Turns that arrive together are not stored yet.
        messages = _messages(run.input, [tool.name for tool in run.tool_calls], run.output)
        known.turns.setdefault(_key(run), {})[time, run.id] = messages
    return [known.completed(time, run) for time, run in timed]


def _key(run: Run) -> _Key:
    return label(run.session_id), label(run.service), label(run.origin)


def _messages(asked: str | None, tools: Sequence[str], answer: str | None) -> tuple[Message, ...]:
    calls = tuple(ToolCall(name=name) for name in tools)
    return Message(role="user", text=asked), Message(
        role="assistant", text=answer, tool_calls=calls
    )
