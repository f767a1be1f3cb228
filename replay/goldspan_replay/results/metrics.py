"""Figures over results. The case is the unit: its repeats are averaged before anything else."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.special import bdtr

from goldspan_replay.results.result import Outcome, Result
from goldspan_replay.results.workflow import count_loops
from goldspan_scorers.score import Score
from goldspan_stats.intervals import mean_interval, wilson
from goldspan_text.intent_names import same_intent

SHARES = (
    *("pass_rate", "pass_all", "error_rate", "intent_accuracy", "confidence", "model_call_rate"),
    *("conversation_success", "cache_hit_rate", "hallucination_rate"),
)
PERCENTILES = {"latency_p50_ms": 0.5, "latency_p95_ms": 0.95, "latency_p99_ms": 0.99}
AMOUNTS = (
    *("latency_ms", *PERCENTILES, "warm_latency_ms", "input_tokens", "output_tokens", "cost_usd"),
    *("tool_calls", "loops", "throughput", "evaluation_usd", "scoring_usd"),
)
SLICES = ("category", "difficulty", "priority")


@dataclass(frozen=True, kw_only=True)
class Metric:
    estimate: float | None
    low: float | None = None  # The 95% interval. A bound is None where the cases are too few.
    high: float | None = None
    n: int  # The cases behind it.
    skipped: int = 0  # The runs in which a scorer had nothing to judge.
    errors: int = 0  # The runs on which a scorer failed.
    share: bool = False


@dataclass(frozen=True)
class Cause:
    name: str
    cases: tuple[str, ...]
    alone: int  # The cases that would pass if only this were fixed.


def measure(result: Result) -> dict[str, float]:
    """Every figure that is known of one case."""
    attempts = _ran([result])
    values = defaultdict(list)
    for attempt in attempts:
        for name, value in _figures(result, attempt).items():
            if value is not None:
                values[name].append(value)
    figures = {name: sum(found) / len(found) for name, found in values.items()}
    if len(attempts) > 1:
        figures["pass_all"] = float(result.passed)
    if warm := result.warm:
        figures.pop("cache_hit_rate", None)
        known = {"cache_hit_rate": warm.cache_hit, "warm_latency_ms": warm.latency_ms}
        figures |= {name: float(value) for name, value in known.items() if value is not None}
    return figures


def _figures(result: Result, run: Outcome) -> dict[str, float | None]:
    scores = defaultdict(list)
    for score in _scores([run]):
        if score.status == "ok":
            scores[score.name].append(score)
    grounded = scores.get("hallucination") or scores.get("grounding")
    intent = result.expected_intent
    figures: dict[str, float | None] = {
        "pass_rate": run.passed,
        "error_rate": run.status == "error",
        "intent_accuracy": same_intent(run.intent, intent) if intent else None,
        "confidence": run.confidence,
        "conversation_success": run.passed if result.turns else None,
        "hallucination_rate": not all(score.passed for score in grounded) if grounded else None,
        "cache_hit_rate": run.cache_hit,
        "model_call_rate": None if run.llm_calls is None else run.llm_calls > 0,
        "latency_ms": run.latency_ms,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "cost_usd": run.cost_usd,
        "tool_calls": None if run.tool_calls is None else len(run.tool_calls),
        "loops": count_loops(run.edges) if run.edges and not result.turns else None,
    }
    # The agent may know its loops or tokens better than we do, but not whether it passed.
    figures |= {name: value for name, value in run.numbers.items() if name not in SHARES}
    for name, found in scores.items():
        figures[metric_name(name)] = sum(score.value or 0.0 for score in found) / len(found)
    return figures


def metric_name(scorer: str) -> str:
    """The metric that holds a scorer's mean."""
    return f"{scorer}_score" if scorer in SHARES or scorer in AMOUNTS else scorer


def _ran(results: Iterable[Result]) -> list[Outcome]:
    return [run for result in results for run in result.attempts if run.status != "not_run"]


def _scores(runs: Iterable[Outcome]) -> list[Score]:
    return [score for run in runs for score in (*run.scores, *run.advisory)]


def share_names(results: Iterable[Result]) -> list[str]:
    """The metrics that run from 0 to 1, each scorer's among them, in the order of reports."""
    scorers = dict.fromkeys(score.name for score in _scores(_ran(results)))
    return [*SHARES[:2], *map(metric_name, scorers), *SHARES[2:]]


def summarise(results: Sequence[Result]) -> dict[str, Metric]:
    runs, shares = _ran(results), share_names(results)
    statuses = Counter((metric_name(score.name), score.status) for score in _scores(runs))
    # A scorer that scored nothing still gets its line.
    columns: dict[str, list[float]] = {name: [] for name in shares if name not in SHARES[1:]}
    for result in results:
        for name, value in measure(result).items():
            columns.setdefault(name, []).append(value)
    metrics = {
        name: replace(
            _mean(values, share=name in shares),
            skipped=statuses[name, "skipped"],
            errors=statuses[name, "error"],
        )
        for name, values in columns.items()
    }
    if latencies := sorted(run.latency_ms for run in runs if run.latency_ms is not None):
        metrics |= {name: _percentile(latencies, level) for name, level in PERCENTILES.items()}
    return {name: metrics[name] for name in (*shares, *AMOUNTS, *metrics) if name in metrics}


def _mean(values: Sequence[float], *, share: bool) -> Metric:
    if not values:
        return Metric(estimate=None, n=0, share=share)
    low: float | None
    high: float | None
    if share and min(values) >= 0 and max(values) <= 1:
        # No values from 0 to 1 vary more than passes and failures, so this is on the safe side.
        low, high = wilson(math.fsum(values), len(values))
    else:
        low, high = mean_interval(values) or (None, None)
        low = max(low, 0.0) if low is not None and min(values) >= 0 else low
    return Metric(estimate=fmean(values), low=low, high=high, n=len(values), share=share)


def _percentile(ordered: Sequence[float], level: float) -> Metric:
    """The nearest rank, between the two ranks that hold the true percentile 95% of the time."""
    n = len(ordered)
    low, high = np.searchsorted(bdtr(np.arange(n + 1), n, level), [0.025, 0.975])
    return Metric(
        estimate=ordered[math.ceil(level * n) - 1],
        low=ordered[low - 1] if low else None,
        high=ordered[high] if high < n else None,
        n=n,
    )


def totals(results: Sequence[Result]) -> dict[str, Metric]:
    """The figures of the evaluation as a whole: its runs a second, and what it cost."""
    runs = _ran(results)
    paid = [*runs, *(result.warm for result in results if result.warm)]
    # Only the time in which the agent was at work counts, and not that spent scoring.
    busy_ms, until = 0.0, 0.0
    first = min((run.start_ns for run in runs), default=0)
    for start, latency in sorted(
        ((run.start_ns - first) / 1e6, run.latency_ms or 0) for run in runs
    ):
        busy_ms += max(0.0, start + latency - max(start, until))
        until = max(until, start + latency)
    figures = {"throughput": 1000 * len(runs) / busy_ms} if busy_ms else {}
    if any(run.cost_usd is not None or run.scoring_usd for run in paid):
        figures["evaluation_usd"] = math.fsum(run.spent_usd for run in paid)
        figures["scoring_usd"] = math.fsum(run.scoring_usd for run in paid)
    return {name: Metric(estimate=value, n=len(results)) for name, value in figures.items()}


def by_slice(results: Sequence[Result]) -> dict[str, dict[str, dict[str, Metric]]]:
    """The metrics for each category, difficulty and priority."""
    groups: dict[str, dict[str, list[Result]]] = {name: defaultdict(list) for name in SLICES}
    for result in results:
        for name in SLICES:
            if value := getattr(result, name):
                groups[name][value].append(result)
    return {
        name: {value: summarise(members) for value, members in sorted(values.items())}
        for name, values in groups.items()
        if values
    }


def confusion(results: Sequence[Result]) -> dict[str, dict[str, int]]:
    """For each expected intent, how many runs reported which."""
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        for run in _ran([result]):
            if expected := result.expected_intent:
                found = expected if same_intent(run.intent, expected) else run.intent
                matrix[expected][found or "(none)"] += 1
    return {expected: dict(row) for expected, row in sorted(matrix.items())}


def tool_usage(results: Sequence[Result]) -> dict[str, int]:
    calls = Counter(call.name for run in _ran(results) for call in run.tool_calls or ())
    return dict(calls.most_common())


def rank_causes(results: Sequence[Result]) -> list[Cause]:
    """Why cases did not pass, the cause that costs the most cases first."""
    cases, alone = defaultdict(list), Counter[str]()
    for result in results:
        names = {name for run in result.attempts if not run.passed for name in run.faults}
        for name in names:
            cases[name].append(result.id)
            alone[name] += len(names) == 1
    causes = [Cause(name, tuple(ids), alone[name]) for name, ids in cases.items()]
    return sorted(causes, key=lambda cause: (-len(cause.cases), -cause.alone, cause.name))


def show(name: str, value: float | None, *, share: bool = False, signed: bool = False) -> str:
    """A figure as every report writes it."""
    if value is None:
        return "–"
    sign, size = "-" if value < 0 else "+" if signed and value else "", abs(value)
    if share:
        return f"{sign * (size >= 0.0005)}{size:.1%}"
    digits = (
        f"{size:,.0f}"
        if size >= 100
        else np.format_float_positional(size, precision=3, fractional=False, trim="-")
    )
    if name.endswith("_usd"):
        return f"{sign}${digits}"
    return sign + digits + (" ms" if name.endswith("_ms") else "/s" if name == "throughput" else "")
