"""From the old run and the new one to a status, and to a pass or a failure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from goldspan import attributes, settings
from goldspan.values import Export
from goldspan_replay.playback.matching import differences, same
from goldspan_replay.playback.player import Player, label_of
from goldspan_replay.playback.recording import Recording, json_in
from goldspan_replay.results.played_calls import Playback, Status
from goldspan_replay.results.result import Outcome
from goldspan_replay.targets.reply import Reply
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Run

RAN = "error"  # What --expect-fixed calls a run that failed.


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


def playback(recording: Recording, reply: Reply, player: Player, ignore: Sequence[str]) -> Playback:
    failed_before = failure_of(recording)
    status: Status
    changes: tuple[str, ...] = ()
    if player.miss:
        status = "diverged"
    elif reply.error and not _matches(failed_before, reply.error):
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


def _redacted(value: Any) -> Any:
    return Export(settings.current.redact).of(value)


def _matches(recorded: Any, now: Any) -> bool:
    return same(recorded, now) or same(recorded, _redacted(now))


def _changes(
    recording: Recording, reply: Reply, player: Player, ignore: Sequence[str]
) -> Iterator[str]:
    """Only the result and the tools count: the order of calls is often a matter of timing."""
    entry, old, new = recording.entry, recording.run, reply.run
    result = json_in(new.attributes.get(attributes.RESULT))
    if failure_of(recording) and not reply.error:
        yield "it no longer raises"
    elif reply.error:
        pass  # It raised as it did before.
    elif isinstance(entry.result, dict | list) and not entry.stream and result is not None:
        names = [name for name in ignore if "." not in name]
        if not same(entry.result, result, names):
            found = next(differences(entry.result, _redacted(result), names), None)
            yield from [f"the result differs: {found}"] if found else []
    elif not _matches((old.output or "").strip(), (new.output or "").strip()):
        yield "the output differs"
    for call in player.unused:
        if call.kind != "llm":
            yield f"{label_of(call)} is no longer called"
    yield from (f"{call.call} is new" for call in player.unmatched if call.kind != "llm")


def score(
    scorers: Sequence[Scorer], old: Run, new: Run | None, *, unchanged: bool
) -> tuple[list[Score], list[Score]]:
    """The scores before and after."""
    before = [apply(scorer, old) for scorer in scorers]
    if new is None:
        return before, []
    return before, [
        # Asking the judge twice about one answer would cost twice, and could only add noise.
        replace(earlier, cost_usd=None) if unchanged and scorer.paid else apply(scorer, new)
        for scorer, earlier in zip(scorers, before, strict=True)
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
    if outcome.raised and RAN in fixed:
        outcome = replace(outcome, error=f"not fixed: {outcome.raised}")
    if outcome.raised and not outcome.error:
        # A run that raises has no answer that could pass.
        broken = [old.name for old in before if old.name in fixed and old.passed is False]
        outcome = replace(outcome, error=f"not fixed: {broken[0]}" if broken else None)
    if outcome.error:
        return replace(outcome, status="error")
    return replace(outcome, status="failed" if deciding else "passed")
