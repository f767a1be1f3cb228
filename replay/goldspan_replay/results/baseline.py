"""Two sets of results on the same cases: what changed, and whether it is more than noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from goldspan_replay.results.metrics import AMOUNTS, SHARES, measure, share_names
from goldspan_replay.results.result import Result
from goldspan_stats.paired import detectable_drop, mean_difference, p_values

# Together they let an unchanged agent fail at most 5% of the time.
PASS_RATE_ALPHA = 0.04
OTHERS_ALPHA = 0.01
FEWEST_CASES = 5  # Four cases all flip by chance more often than PASS_RATE_ALPHA.

# The least rise that matters, as a factor and as an amount. A slow machine or provider delays
# every case at once, which no test can tell from a slower agent, so latency's margin is widest.
_COSTS = {
    "latency_ms": (1.5, 250.0),
    "cost_usd": (1.2, 0.0),
    "input_tokens": (1.2, 0.0),
    "output_tokens": (1.2, 0.0),
}
_LEAST_SHARE = 0.02
_RATES = {*SHARES} - {"confidence"}
_LOWER_IS_BETTER = (*_COSTS, "error_rate", "hallucination_rate")
_NO_DIRECTION = ("confidence", "model_call_rate", "pass_all")


@dataclass(frozen=True, kw_only=True)
class MetricDifference:
    before: float
    after: float
    low: float | None  # The 95% interval of `after` minus `before`.
    high: float | None
    n: int
    share: bool
    p_worse: float | None = None  # None for a metric that is neither good nor bad.
    p_better: float | None = None
    regressed: bool = False


@dataclass(frozen=True, kw_only=True)
class Change:
    cases: int  # Those that both sides ran and scored, unedited.
    unpaired: tuple[str, ...]
    broke: tuple[str, ...]
    fixed: tuple[str, ...]
    detectable_drop: float | None  # In pass rate, found four times in five.
    metrics: Mapping[str, MetricDifference]


def pair(before: Sequence[Result], after: Sequence[Result]) -> list[tuple[Result, Result]]:
    """The cases with a verdict on both sides, cut to the same number of attempts."""
    earlier = {result.id: result for result in before}
    pairs = []
    for new in after:
        old = earlier.get(new.id)
        if old is None or old.fingerprint != new.fingerprint:
            continue
        olds, news = (
            tuple(run for run in side.attempts if run.status not in ("unscored", "not_run"))
            for side in (old, new)
        )
        if count := min(len(olds), len(news)):
            pairs.append((replace(old, attempts=olds[:count]), replace(new, attempts=news[:count])))
    return pairs


def changed_scorers(before: Sequence[Result], after: Sequence[Result]) -> list[str]:
    """The scorers that only one side has, or whose version differs."""
    changed = set()
    for old, new in pair(before, after):
        ours, theirs = ({(s.name, s.version) for s in side.outcome.scores} for side in (new, old))
        if ours and theirs:
            changed |= {name for name, _ in ours ^ theirs}
    return sorted(changed)


def compare_results(before: Sequence[Result], after: Sequence[Result]) -> Change:
    pairs = pair(before, after)
    figures = {new.id: (measure(old), measure(new)) for old, new in pairs}
    metrics = {}
    shares = share_names(after)
    own = (name for result in after for name in result.outcome.numbers)
    for name in dict.fromkeys([*shares, *AMOUNTS, *own]):
        both = [
            (old[name], new[name]) for old, new in figures.values() if name in old and name in new
        ]
        if both:
            metrics[name] = _difference(name, both, share=name in shares)
    others = sum(d.p_worse is not None for name, d in metrics.items() if name != "pass_rate")
    moves = {id_: new["pass_rate"] - old["pass_rate"] for id_, (old, new) in figures.items()}
    broke = tuple(id_ for id_, move in moves.items() if move < 0)
    fixed = tuple(id_ for id_, move in moves.items() if move > 0)
    noise = min(len(broke), len(fixed)) / max(len(pairs), 1)
    return Change(
        cases=len(pairs),
        unpaired=tuple(result.id for result in after if result.id not in figures),
        broke=broke,
        fixed=fixed,
        detectable_drop=detectable_drop(len(pairs), min(noise, 0.25), PASS_RATE_ALPHA),
        metrics={
            name: replace(difference, regressed=_regressed(name, difference, others))
            for name, difference in metrics.items()
        },
    )


def _difference(name: str, both: list[tuple[float, float]], *, share: bool) -> MetricDifference:
    changes = [new - old for old, new in both]
    # A graded score has its own spread, which an interval made for verdicts would drown.
    verdicts = name in _RATES or all(value in (0, 1) for pair in both for value in pair)
    interval = mean_difference(changes, share=share and verdicts)
    gains = [-change for change in changes] if name in _LOWER_IS_BETTER else changes
    tested = name in _COSTS or (share and name not in _NO_DIRECTION)
    p_worse, p_better = p_values(gains) if tested else (None, None)
    return MetricDifference(
        before=fmean(old for old, _ in both),
        after=fmean(new for _, new in both),
        low=interval.low if interval else None,
        high=interval.high if interval else None,
        n=len(both),
        share=share,
        p_worse=p_worse,
        p_better=p_better,
    )


def _regressed(name: str, difference: MetricDifference, others: int) -> bool:
    before, after, p_worse = difference.before, difference.after, difference.p_worse
    if p_worse is None:
        return False
    if name == "pass_rate":
        # With too few cases the test could never fail, so any drop counts.
        return p_worse <= PASS_RATE_ALPHA or (difference.n < FEWEST_CASES and after < before)
    return matters(name, difference) and p_worse <= OTHERS_ALPHA / others


def matters(name: str, difference: MetricDifference) -> bool:
    """Whether a change, either way, is large enough to act on."""
    low, high = sorted((difference.before, difference.after))
    if name not in _COSTS:
        return high - low >= _LEAST_SHARE
    factor, amount = _COSTS[name]
    return high > max(low * factor, low + amount)
