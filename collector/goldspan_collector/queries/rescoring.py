"""Scoring stored runs with a scorer that was added or changed since they arrived."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean

from goldspan_collector.collector import Collector
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.store import queue, retention, scores, selection
from goldspan_collector.store.client import in_chunks
from goldspan_collector.store.rows import SLICED, PendingRun
from goldspan_collector.store.selection import Key, Selection
from goldspan_files.config import unknown
from goldspan_scorers.grounding import evidence_of
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.scorer import Scorer
from goldspan_traces import InputError, Run, Usage

# For the estimate: the judge's instructions, and its thinking and verdict.
_PROMPT_TOKENS = 700
_VERDICT_TOKENS = 600
_PRICED_RUNS = 50
_EXAMINED_RUNS = 1000  # Of more, a sample tells how many have a scorer's attributes or a case.


@dataclass(frozen=True)
class RescoreEstimate:
    runs: int  # Those that the scorer applies to, and that have no outcome from its version.
    judged: int  # How many of them it is expected to see.
    cost_usd: float


def find_scorer(collector: Collector, name: str) -> Scorer:
    scorers = {scorer.name: scorer for scorer in collector.scorers}
    if name not in scorers:
        hint = "A new one goes into the collector's --config first"
        raise InputError(f"{unknown('scorer', name, list(scorers))}. {hint}")
    if scorers[name].unavailable:
        raise InputError(f"{name} cannot run: {scorers[name].unavailable}.")
    return scorers[name]


def estimate(collector: Collector, scorer: Scorer, chosen: Selection) -> RescoreEstimate:
    chosen = _scorable(collector, scorer, chosen)
    runs = selection.count(collector.store, chosen)["runs"]
    is_limited = bool(scorer.attributes or scorer.needs_case)  # By what only the spans tell.
    size = _EXAMINED_RUNS if is_limited else _PRICED_RUNS if scorer.model else 0
    examined, costs = 0, []
    if runs and size:
        sample = replace(chosen, one_in=math.ceil(runs / size))
        ids = [run_id for _, run_id in selection.keys(collector.store, sample, 2 * size)]
        for chunk in in_chunks(ids, collector.limits.page_runs):
            examined += len(chunk)
            applying = _applying(collector, scorer, chunk)
            costs += [_verdict_cost(scorer.model, run) if scorer.model else 0 for run in applying]
    if is_limited and examined:
        # A sample that holds no such run does not show that there is none.
        runs = max(round(runs * len(costs) / examined), int(examined < runs))
    judged = round(runs * (collector.config.sampling.rate if scorer.sampled else 1))
    return RescoreEstimate(runs, judged, judged * fmean(costs or [0]))


def _applying(collector: Collector, scorer: Scorer, ids: Collection[str]) -> list[Run]:
    found = look_up(collector.store, collector.prices, ids).values()
    stored = (replace(each.run, intent=each.row["intent"]) for each in found if each.run)
    runs = [run for run in stored if scorer.applies_to(run)]
    if scorer.needs_case:
        matches = collector.golden.match(runs) if collector.golden else [None] * len(runs)
        runs = [run for run, match in zip(runs, matches, strict=True) if match]
    return runs


def rescore_page(
    collector: Collector, scorer: Scorer, chosen: Selection, before: Key | None
) -> list[Key]:
    """Scores the next runs, or queues them for the judge. Returns their keys; none at the end."""
    store = collector.store
    keys = selection.keys(
        store, _scorable(collector, scorer, chosen), collector.limits.page_runs, before
    )
    found = look_up(store, collector.prices, [run_id for _, run_id in keys])
    batch = [
        PendingRun(
            run=replace(
                each.run, intent=each.row["intent"], intent_predicted=each.row["intent_predicted"]
            ),
            time_ns=each.row["time"],
            arrived_ns=each.row["arrived"],
            # Only just later than what was read, so that a late span's scores still replace these.
            written=max([each.row["written"], *(score.written for score in each.scores)]) + 1,
            revision=each.row["revision"],
            upstream_rate=each.row["upstream_rate"],
            slices={column: each.row[column] for column in (*SLICED, "dimensions")},
        )
        for each in found.values()
        if each.run
    ]
    earlier = {key: {score.name: score for score in each.scores} for key, each in found.items()}
    scored = collector.scoring.score_again(scorer, batch, earlier)
    # Queued first, but held back: if the process dies here, no score is left waiting for ever.
    waiting = [score.run for score in scored if score.status == "waiting"]
    receipts = queue.add_for_judge(store, waiting, delay=collector.limits.rescore_hold_seconds)
    scores.insert(store, scored)
    queue.move(store, [receipt.at("judging") for receipt in receipts])
    return keys


def _scorable(collector: Collector, scorer: Scorer, chosen: Selection) -> Selection:
    """Without the runs of other services and intents, and those whose content has expired."""
    limits = {"service": scorer.services, "intent": scorer.intents}
    return replace(
        chosen,
        period=retention.with_content(collector.store, chosen.period),
        among={column: values for column, values in limits.items() if values},
    )


def _verdict_cost(model: ModelClient, run: Run) -> float:
    characters = sum(map(len, [*evidence_of(run), run.output or ""]))
    tokens = _PROMPT_TOKENS + min(characters, model.config.max_characters) // 4
    usage = Usage(input_tokens=tokens, output_tokens=_VERDICT_TOKENS)
    return model.cost(usage) or 0.0
