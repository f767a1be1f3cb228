"""What the reports say of a replay."""

from collections import Counter
from collections.abc import Iterator

from goldspan_replay.playback.result import Replay, playback_of
from goldspan_replay.reports.table import ReportTable, cut_short, gate_table, shorten
from goldspan_replay.results.metrics import show
from goldspan_replay.results.played_calls import Playback
from goldspan_replay.results.result import Outcome, Result
from goldspan_scorers.score import Score

_IN_FULL = 3  # Traces that are set side by side; the HTML report has them all.
_FAILED_IN_FULL = 10
_LISTED = 50


def headline(replay: Replay) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in replay.statuses.most_common())
    return f"Replay {'passed' if replay.ok else 'failed'}: {counts}"


def by_interest(replay: Replay) -> list[Result]:
    return sorted(replay.results, key=lambda r: (r.passed, playback_of(r).status == "same"))


def tables(replay: Replay) -> Iterator[ReportTable]:
    results = by_interest(replay)
    failed = min(sum(not result.passed for result in results), _FAILED_IN_FULL)
    for result in results[: max(failed, _IN_FULL)]:
        title = f"{result.id}: {playback_of(result).status}"
        asked = ("input", shorten(result.input, 400), "")
        yield ReportTable(title, ("", "recorded", "replayed"), [asked, *sides(result, 600)])
    if len(results) > 1:
        rows = [
            (r.id, playback_of(r).status, "passed" if r.passed else "failed", shorten(r.input, 50))
            for r in results
        ]
        yield cut_short("Traces", ("trace", "status", "result", "input"), rows, _LISTED)
    yield gate_table(replay.checks)


def sides(result: Result, length: int) -> Iterator[tuple[str, str, str]]:
    """Rows of a name, what was recorded and what the replay gave."""
    playback, old, new = playback_of(result), result.before, result.outcome
    if old:
        before, after = _facts(old, length), _facts(new, length)
        for name in before | after:
            if before.get(name) or after.get(name):
                yield name, before.get(name, ""), after.get(name, "")
    for source, calls in _by_source(playback).items():
        yield "from the recording" if source == "recording" else source, "", calls
    if playback.changes:
        yield "changes", "", shorten("; ".join(playback.changes), length)
    if miss := playback.miss:
        yield f"step {miss.step}", miss.nearest or "", miss.call
        yield from ((each.path, each.recorded, each.now) for each in miss.differences)
        yield "why", "", f"{miss.problem[0].upper()}{miss.problem[1:]}. {miss.advice}."
    elif not result.passed:
        yield "why", "", shorten(new.explanation, length)


def _facts(run: Outcome, length: int) -> dict[str, str]:
    tokens = f"{show('', run.input_tokens)} in, {show('', run.output_tokens)} out"
    cost = "" if run.cost_usd is None else show("cost_usd", run.cost_usd)
    if cost and run.playback and run.playback.unpaid_usd:
        spent = (run.cost_usd or 0.0) - run.playback.unpaid_usd
        cost += f" ({show('cost_usd', spent) if spent > 1e-9 else 'nothing'} spent)"
    return {
        "output": shorten(run.output or "", length),
        "raised": shorten(run.raised or "", length),
        "tools": " → ".join(call.name for call in run.tool_calls or ()),
        "tokens": tokens if run.input_tokens is not None else "",
        "cost": cost,
    } | {f"score {score.name}": _verdict(score) for score in (*run.scores, *run.advisory)}


def _verdict(score: Score) -> str:
    if score.status != "ok":
        return f"{score.status}: {shorten(score.reason, 80)}"
    value = "" if score.value in (0, 1) else f" ({score.value:.2f})"
    return ("passed" if score.passed else "failed") + value


def _by_source(playback: Playback) -> dict[str, str]:
    names: dict[str, Counter[str]] = {}
    for call in playback.calls:
        if call.source != "refused":
            names.setdefault(call.source, Counter())[call.name] += 1
    return {
        source: ", ".join(name + f" × {n}" * (n > 1) for name, n in counts.items())
        for source, counts in names.items()
    }
