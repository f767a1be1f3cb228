"""Model calls that have no span above them, and so arrive as traces of their own."""

from collections.abc import Sequence
from dataclasses import replace

from goldspan_replay.playback.recording import Recording
from goldspan_traces.assembly.copies import copies_among
from goldspan_traces.prices import Prices


def without_copies(recordings: Sequence[Recording]) -> list[Recording]:
    """Drops each bare model call that a framework has also recorded within an agent's run."""
    copies = copies_among((each.trace, each.run) for each in recordings)
    return [each for each in recordings if each.run.id not in copies]


def with_loops_joined(recordings: Sequence[Recording], prices: Prices) -> list[Recording]:
    """Joins each bare call that sends tool results to the call whose reply asked for them."""
    joined = {each.run.id: each for each in recordings}
    waiting: dict[tuple[str | None, str | None], str] = {}  # By the question and the call's id.
    for each in sorted(recordings, key=lambda each: each.run.start_ns):
        run = each.run
        if each.entry.span or not run.model_calls:
            continue
        results = [m.call_id for m in run.model_calls[0].input[-1:] if m.role == "tool"]
        first = waiting.pop((run.input, results[0]), run.id) if results else run.id
        if first != run.id:
            start = joined[first].trace
            spans, logs = (*start.spans, *each.trace.spans), (*start.logs, *each.trace.logs)
            if whole := Recording.of(replace(start, spans=spans, logs=logs), prices):
                joined[first] = whole
                del joined[run.id]
        for reply in run.model_calls[-1].output:
            waiting |= {(run.input, call.call_id): first for call in reply.tool_calls}
    return list(joined.values())
