"""Turns that are recorded as several runs: bare model calls, or a pause for a tool's approval."""

from collections.abc import Sequence
from dataclasses import replace

from goldspan_replay.playback.player import Player
from goldspan_replay.playback.recording import Recording
from goldspan_traces.assembly.copies import copies_among
from goldspan_traces.prices import Prices


def without_copies(recordings: Sequence[Recording]) -> list[Recording]:
    """Drops each bare model call that a framework has also recorded within an agent's run."""
    copies = copies_among((each.trace, each.run) for each in recordings)
    return [each for each in recordings if each.run.id not in copies]


def with_turns_joined(recordings: Sequence[Recording], prices: Prices) -> list[Recording]:
    """Joins each run that starts with tool results to the one whose last reply asked for them."""
    joined = {each.run.id: each for each in recordings}
    waiting: dict[tuple[str | None, str | None], str] = {}  # By the question and the call's id.
    for each in sorted(recordings, key=lambda each: each.run.start_ns):
        run = each.run
        if each.entry.from_sdk or not run.model_calls:
            continue
        results = [m.call_id for m in run.model_calls[0].input[-1:] if m.role == "tool"]
        first = waiting.pop((run.input, results[0]), run.id) if results else run.id
        if first != run.id and (whole := _joined(joined[first], each, prices)):
            joined[first] = whole
            del joined[run.id]
        for reply in run.model_calls[-1].output:
            waiting |= {(run.input, call.call_id): first for call in reply.tool_calls}
    return list(joined.values())


def _joined(start: Recording, rest: Recording, prices: Prices) -> Recording | None:
    spans = {span.span_id: span for each in (start, rest) for span in each.trace.spans}
    logs = (*start.trace.logs, *rest.trace.logs)
    whole = Recording.of(replace(start.trace, spans=tuple(spans.values()), logs=logs), prices)
    if whole is None or start.entry.span is None:
        return whole
    ending = ("output", "error", "error_type", "error_message")
    run = replace(whole.run, **{name: getattr(rest.run, name) for name in ending})
    entry = replace(start.entry, raised=rest.entry.raised)
    return replace(whole, run=run, entry=entry, parts=(*(start.parts or [start]), rest))


def as_far_as_played(recording: Recording, player: Player) -> Recording:
    """Only its first part, if the agent paused for approval and left it to someone else."""
    first = next(iter(recording.parts), None)
    if first is None or player.miss or any(call.kind != "llm" for call in player.unmatched):
        return recording
    early = {call.span_id for call in first.calls}
    later = [call for call in recording.calls if call.span_id not in early]
    if not (player.requested and all(call in player.unused for call in later)):
        return recording
    player.unused = [call for call in player.unused if call not in later]
    return first
