"""What `score` and `calibrate` share."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from goldspan_cli.terminal.console import progress_bar, say
from goldspan_scorers import Case, Run, Score
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.offline.batch import Tally, score_all
from goldspan_scorers.offline.labelled import Labelled, read_labelled
from goldspan_scorers.registry import build_scorers, judge_notice
from goldspan_scorers.scorer import Scorer
from goldspan_traces import InputError


def chosen_scorers(config: ScoringConfig, names: Sequence[str]) -> list[Scorer]:
    for name in names:
        if name in config.scorers and not config.scorers[name].enabled:
            raise InputError(
                f"The scorer {name} is turned off by `enabled = false` in the configuration."
            )
    return build_scorers(config, names)


def rows_for(scorers: Sequence[Scorer], path: Path, *, labels: bool) -> list[Labelled]:
    needs_case = any(scorer.needs_case for scorer in scorers)
    return read_labelled(path, labels=labels, expectations=needs_case, warn=say)


def scores_of(
    scorers: Sequence[Scorer],
    runs: Sequence[Run],
    cases: Sequence[Case | None],
    config: ScoringConfig,
    *,
    progress: bool,
) -> Iterator[Score]:
    if any(scorer.paid for scorer in scorers):
        print(judge_notice(scorers), file=sys.stderr)
    with progress_bar("Scoring", shown=progress) as advance:
        for done, score in enumerate(score_all(scorers, runs, cases, config.judge.concurrency), 1):
            advance(done, len(runs) * len(scorers))
            yield score


def beside_the_rate(counts: Tally) -> str:
    """What a rate leaves out, and what it cost: "; 1 skipped (no_claims 1); $0.0120"."""

    def by_cause(causes: Mapping[str, int], what: str) -> str:
        each = ", ".join(f"{cause} {count}" for cause, count in causes.items())
        return f"; {sum(causes.values())} {what} ({each})" if causes else ""

    cost = "" if counts.cost_usd is None else f"; ${counts.cost_usd:.4f}"
    return by_cause(counts.skipped, "skipped") + by_cause(counts.errors, "with an error") + cost
