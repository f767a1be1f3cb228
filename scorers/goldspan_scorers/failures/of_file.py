"""The failure modes of runs that are all at hand, as those of a trace file are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from goldspan_scorers.failures.check import check_name
from goldspan_scorers.failures.examples import features_of, varied
from goldspan_scorers.failures.failure import Failure, title_of
from goldspan_scorers.failures.grouping import ModeIndex
from goldspan_scorers.failures.of_run import failures_of_run
from goldspan_scorers.failures.of_score import failures_of_score
from goldspan_scorers.score import Score
from goldspan_stats.failure_modes import share_of_runs
from goldspan_traces import Run


@dataclass
class _Occurrence:
    run: Run
    failure: Failure
    scorers: list[str] = field(default_factory=list)


def modes_of(
    scored: Iterable[tuple[Run, Sequence[Score], Sequence[Score]]], examples: int = 5
) -> list[dict[str, Any]]:
    """Takes each run with its scores and its feedback. Returns modes as the API does."""
    ordered = sorted(scored, key=lambda each: (each[0].start_ns, each[0].id))
    index = ModeIndex()
    modes: dict[str, dict[str, _Occurrence]] = defaultdict(dict)
    for run, scores, feedback in ordered:
        found = [("", failure) for failure in failures_of_run(run)]
        found += [(s.name, failure) for s in scores for failure in failures_of_score(s)]
        found += [(s.name, f) for s in feedback for f in failures_of_score(s, is_feedback=True)]
        for scorer, failure in found:
            mode_id, failure = index.assign(failure)
            seen = modes[mode_id].setdefault(run.id, _Occurrence(run, failure))
            seen.scorers += [scorer] if scorer and scorer not in seen.scorers else []
    described = [
        _describe(mode_id, list(seen.values()), len(ordered), examples)
        for mode_id, seen in modes.items()
    ]
    return sorted(described, key=lambda mode: (-mode["runs"], mode["id"]))


def _describe(mode_id: str, seen: list[_Occurrence], runs: int, examples: int) -> dict[str, Any]:
    first, last, failure = seen[0].run, seen[-1].run, seen[0].failure
    conversations = Counter(each.run.session_id or each.run.id for each in seen)
    text = Counter(each.failure.text for each in seen).most_common(1)[0][0]
    retried = [each.failure.recovered for each in seen if each.failure.recovered is not None]
    with_text = [each for each in seen if each.run.input] or seen  # Only these can become cases.
    features = {
        each.run.id: features_of(
            each.failure.text,
            each.run.input,
            *(each.run.session_id or each.run.id, each.run.user_id, each.run.version),
            *(each.run.intent, each.failure.recovered),
        )
        for each in with_text[::-1][: max(200, examples)]
    }
    picked = varied(features, examples)
    checks = {each.run.id: each.scorers or [check_name(mode_id)] for each in seen}
    return {
        "id": mode_id,
        "kind": failure.kind,
        "title": title_of(failure.kind, failure.label, failure.tool, text),
        "label": failure.label,
        "tool": failure.tool,
        "scorers": sorted({name for each in seen for name in each.scorers}),
        "state": "open",
        "runs": len(seen),
        "conversations": len(conversations),
        "users": len({each.run.user_id for each in seen} - {None}),
        "estimated_runs": len(seen),
        "share": vars(share_of_runs(list(conversations.values()), runs)),
        "sampled": False,
        "checked": 1.0,
        "recovered": sum(retried) / len(retried) if retried else None,
        "first_seen": _iso(first.start_ns),
        "first_version": first.version,
        "last_seen": _iso(last.start_ns),
        "last_version": last.version,
        "examples": picked,
        "checks": {run_id: checks[run_id] for run_id in features},
    }


def _iso(time_ns: int) -> str:
    moment = datetime.fromtimestamp(time_ns // 10**6 / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
