"""Scoring stored runs with a scorer that was added or changed since they arrived."""

from dataclasses import dataclass, replace
from statistics import fmean

from goldspan_collector.collector import Collector
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.store import queue, retention, scores, selection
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


@dataclass(frozen=True)
class RescoreEstimate:
    runs: int  # Those that have no outcome from this version of the scorer.
    judged: int  # How many of them it is expected to see.
    cost_usd: float


def find_scorer(collector: Collector, name: str) -> Scorer:
    scorers = {scorer.name: scorer for scorer in collector.scorers}
    if name not in scorers:
        hint = "A new one goes into the collector's --config first"
        raise InputError(f"{unknown('scorer', name, list(scorers))}. {hint}")
    if scorers[name].unavailable:
        raise InputError(f"{name} cannot run: {scorers[name].unavailable}")
    return scorers[name]


def estimate(collector: Collector, scorer: Scorer, chosen: Selection) -> RescoreEstimate:
    chosen = _readable(collector, chosen)
    runs = selection.count(collector.store, chosen)["runs"]
    judged = round(runs * (collector.config.sampling.rate if scorer.sampled else 1))
    if not scorer.model or not runs:
        return RescoreEstimate(runs, judged, 0.0)
    latest = [run_id for _, run_id in selection.keys(collector.store, chosen, 50)]
    found = look_up(collector.store, collector.prices, latest).values()
    costs = [_verdict_cost(scorer.model, each.run) for each in found if each.run]
    return RescoreEstimate(runs, judged, judged * fmean(costs or [0]))


def rescore_page(
    collector: Collector, scorer: Scorer, chosen: Selection, before: Key | None
) -> list[Key]:
    """Scores the next runs, or queues them for the judge. Returns their keys; none at the end."""
    store = collector.store
    keys = selection.keys(store, _readable(collector, chosen), collector.limits.page_runs, before)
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


def _readable(collector: Collector, chosen: Selection) -> Selection:
    """A run whose content has expired can get no new score."""
    return replace(chosen, period=retention.with_content(collector.store, chosen.period))


def _verdict_cost(model: ModelClient, run: Run) -> float:
    characters = sum(map(len, [*evidence_of(run), run.output or ""]))
    tokens = _PROMPT_TOKENS + min(characters, model.config.max_characters) // 4
    usage = Usage(input_tokens=tokens, output_tokens=_VERDICT_TOKENS)
    return model.cost(usage) or 0.0
