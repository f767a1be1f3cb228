"""Compares the replayed run with the recorded one, to give it a status and a pass or a failure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from goldspan import attributes, settings
from goldspan.values import Export
from goldspan_replay.evaluation.fixes import RUN_ERROR, as_required
from goldspan_replay.playback.matching import differences, same
from goldspan_replay.playback.player import Player, label_of
from goldspan_replay.playback.recording import Recording, json_in
from goldspan_replay.results.played_calls import Miss, Playback, Status
from goldspan_replay.results.result import Outcome
from goldspan_replay.targets.reply import Reply
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Run
from goldspan_traces.values import parsed


def failure_of(recording: Recording) -> str | None:
    """The recorded run's exception, worded as the runner words a new one."""
    if raised := recording.entry.raised:
        return f"{raised.type.rpartition('.')[2]}: {raised.message}"
    return None


def whole_run(run: Run, recording: Recording, player: Player) -> Run:
    """The new run, with what happened inside the calls that the recording answered."""
    inner = {span for call in player.answered for span in call.inner}
    old = recording.run
    hidden = any(step.kind == "retriever" and step.span_id in inner for step in old.steps)
    return replace(
        run,
        service=run.service if run.service and "unknown" not in run.service else old.service,
        history=run.history or old.history,
        tool_calls=(*run.tool_calls, *(c for c in old.tool_calls if c.span_id in inner)),
        model_calls=(*(c for c in old.model_calls if _hidden(c, inner, player)), *run.model_calls),
        documents=tuple(dict.fromkeys((*run.documents, *(old.documents if hidden else ())))),
    )


def _hidden(call: Any, inner: Collection[str], player: Player) -> bool:
    return call.span_id in inner and all(each.model_call != call for each in player.answered)


def playback(
    recording: Recording, reply: Reply, player: Player, ignore: Collection[str]
) -> Playback:
    status: Status
    changes: tuple[str, ...] = ()
    if player.miss:
        status = "error" if player.miss.reason == "no_hook" else "diverged"
    elif reply.error and not _fails_as_before(recording, reply.error):
        status = "error"
    else:
        changes = tuple(_changes(recording, reply, player, ignore))
        status = "changed" if changes else "same"
    paid = any(call.kind == "llm" and call.source == "live" for call in player.played)
    unpaid = sum(c.model_call.cost_usd or 0.0 for c in player.answered if c.model_call)
    return Playback(
        status=status,
        calls=tuple(player.played),
        miss=player.miss,
        changes=changes,
        unpaid_usd=unpaid if paid else reply.run.cost_usd or 0.0,
    )


def stop_message(miss: Miss) -> str:
    return f"{'stopped' if miss.reason == 'no_hook' else 'diverged'}: {miss}"


def _fails_as_before(recording: Recording, error: str) -> bool:
    raised, run = recording.entry.raised, recording.run
    if _matches(failure_of(recording), error):
        return True
    if recording.entry.from_sdk or not run.error:
        return False
    # Other libraries may keep only the exception's class, or wrap its message in their own words.
    kind, _, message = error.partition(": ")
    recorded = f"{raised.type}: {raised.message}" if raised else ""
    recorded += f" {run.error_type}: {run.error_message}"
    was_replayed = any(c.raised and message == c.raised.message for c in recording.calls)
    return bool(message and message in recorded) or (kind in recorded and was_replayed)


def _redacted(value: Any) -> Any:
    return Export(settings.current.redact).of(value)


def _matches(recorded: Any, now: Any) -> bool:
    return same(recorded, now) or same(recorded, _redacted(now))


def _changes(
    recording: Recording, reply: Reply, player: Player, ignore: Collection[str]
) -> Iterator[str]:
    """Only the result and the tools count: the order of calls is often a matter of timing."""
    entry, old, new = recording.entry, recording.run, reply.run
    result = json_in(new.attributes.get(attributes.RESULT))
    if (failure_of(recording) or (old.error and not entry.from_sdk)) and not reply.error:
        yield "it no longer raises"
    elif reply.error:
        pass  # It raised as it did before.
    elif isinstance(entry.result, dict | list) and not entry.stream and result is not None:
        names = [name for name in ignore if "." not in name]
        if not same(entry.result, result, names):
            found = next(differences(entry.result, _redacted(result), names), None)
            yield from [f"the result differs: {found}"] if found else []
    elif old.output is None and not entry.from_sdk and _went_as_recorded(old, player):
        pass  # The library recorded no output, and the model said what it said before.
    elif not _same_output(old.output, new.output):
        yield "the output differs"
    skipped = {span_id for call in player.answered for span_id in call.concurrent}
    for call in player.unused:
        # A framework rejects invalid arguments by itself, before replay sees the call.
        rejected = call.failed and call.name in player.requested and call.name in player.intercepted
        handed_off = call.name in player.control_flow
        # Or it is the outer or the inner of two records of one call, and the other has answered.
        twice = call.span_id in skipped or any(
            c.span_id in call.concurrent for c in player.answered
        )
        if call.kind != "llm" and not (rejected or handed_off or twice):
            yield f"{label_of(call)} is no longer called"
    yield from (f"{call.call} is new" for call in player.unmatched if call.kind != "llm")


def _went_as_recorded(old: Run, player: Player) -> bool:
    if player.unused or player.unmatched:
        return False
    # A run that ends with a tool's result has no words in which a live model could differ.
    ends_in_tool = any(reply.tool_calls for call in old.model_calls[-1:] for reply in call.output)
    return ends_in_tool or all(call.source == "recording" for call in player.played)


def _same_output(old: str | None, new: str | None) -> bool:
    old, new = (old or "").strip(), (new or "").strip()
    return _matches(old, new) or (old[:1] in "{[" and _matches(parsed(old), parsed(new)))


def score(
    scorers: Sequence[Scorer], old: Run, new: Run | None, *, unchanged: bool, fixed: Collection[str]
) -> tuple[list[Score], list[Score]]:
    """The scores before and after."""
    before = [apply(scorer, old) for scorer in scorers]
    if new is None:
        return before, []
    after = [
        # Asking the judge twice about one answer would cost twice, and could only add noise.
        replace(earlier, cost_usd=None) if unchanged and scorer.paid else apply(scorer, new)
        for scorer, earlier in zip(scorers, before, strict=True)
    ]
    return before, [
        as_required(now, scorer, new) if scorer.name in fixed and old.passed is False else now
        for scorer, old, now in zip(scorers, before, after, strict=True)
    ]


def decide(
    outcome: Outcome, before: Sequence[Score], after: Sequence[Score], fixed: Collection[str]
) -> Outcome:
    """The scores that fail the replay go in `scores`, and the others are advisory."""
    deciding, advisory = [], []
    for old, new in zip(before, after, strict=False):
        if old.passed and (new.passed is False or new.status == "error"):
            deciding.append(replace(new, reason=f"it passed before. {new.reason}"))
        elif new.name in fixed and not new.passed and (old.passed is False or new.status == "ok"):
            deciding.append(replace(new, passed=False, reason=f"not fixed. {new.reason}"))
        else:
            advisory.append(new)
    outcome = replace(outcome, scores=tuple(deciding), advisory=tuple(advisory))
    if outcome.raised and RUN_ERROR in fixed:
        outcome = replace(outcome, error=f"not fixed: {outcome.raised}")
    if outcome.raised and not outcome.error:
        # A run that raises has no answer that could pass.
        broken = [old.name for old in before if old.name in fixed and old.passed is False]
        outcome = replace(outcome, error=f"not fixed: {broken[0]}" if broken else None)
    if outcome.error:
        return replace(outcome, status="error")
    return replace(outcome, status="failed" if deciding else "passed")
