"""Which slice of the traffic accounts for a change, and which runs show it."""

from dataclasses import replace

import numpy as np

from goldspan_stats.drift.changes import MIN_BASELINE_RUNS, RECOVERY
from goldspan_stats.drift.series import Series, contrast, dispersion
from goldspan_stats.drift.traffic import RELEASES, Mask, Slice

MAX_CULPRITS = 5
MAX_EXAMPLES = 5

_MAX_CANDIDATES = 40
_MIN_SHARE_OF_EXCESS = 0.25
_CLEARLY_BETTER = 1.5  # In log likelihood.
_AS_GOOD = 5.0  # The start was fitted to the data, so even the true cause falls a little short.
_BEGAN_EARLIER = 5.0  # The evidence that runs were already worse before a release's first run.


def blame(
    series: Series, start: int, subject: Slice | None = None
) -> tuple[int, tuple[Slice, ...]]:
    """Returns the start of a rise, and the slices that explain it, likeliest first.

    A release is never blamed for a change that began before its first run. If the runs between
    the estimated start and that run are clearly worse already, the release is cleared. If they
    are not, the estimate was early, and the start moves to the release. `subject` is the slice
    within which the rise was found, if any.
    """
    suspects = _suspects(series, start) if start >= MIN_BASELINE_RUNS else stand_out(series, start)
    if subject:
        releases = (part for part in suspects if part.dimension in RELEASES)
        suspects = tuple(dict.fromkeys([*releases, subject, *suspects]))
    culprits: list[Slice] = []
    for part in suspects:
        first = _first_run(series, part) if part.dimension in RELEASES else 0
        if first > start:
            # Only the likeliest culprit may move the start.
            if culprits or _was_worse(series, start, first):
                continue
            start = first
        culprits.append(part)
    return start, tuple(culprits[:MAX_CULPRITS])


def stand_out(series: Series, start: int) -> tuple[Slice, ...]:
    """The slices whose runs are clearly worse than the others, for want of a baseline."""
    later = series.pooled().take(slice(start, None))
    excess = later.traffic.totals(later.rows, later.weight * later.residuals(slice(None)))
    ranked = []
    for index in np.argsort(-excess, kind="stable")[:MAX_CULPRITS]:
        part = later.traffic.profiles.slices[index]
        inside = later.traffic.inside(part)[later.rows]
        if part.dimension in RELEASES and _first_run(series, part) > start:
            continue
        if (apart := contrast(later, ~inside, inside).evidence) >= RECOVERY:
            ranked.append((-apart, part))
    return tuple(part for _, part in sorted(ranked))


def _was_worse(series: Series, start: int, end: int) -> bool:
    """Whether the few runs from `start` to `end` are clearly worse than those before them."""
    if series.metric.kind != "rate":  # By rank, so that one slow run cannot clear a release.
        residuals = series.residuals(slice(start))
        high = (residuals > np.quantile(residuals[:start], 0.9)).astype(np.float64)
        series = replace(series, x=high, metric=replace(series.metric, kind="rate")).pooled()
    usual = dispersion(series.take(slice(start)), slice(None))
    return contrast(series, slice(start), slice(start, end), usual).evidence >= _BEGAN_EARLIER


def _first_run(series: Series, part: Slice) -> int:
    """How many runs of the series are earlier than the first run in a slice."""
    return int(np.searchsorted(series.rows, series.traffic.inside(part).argmax()))


def _suspects(series: Series, start: int) -> tuple[Slice, ...]:
    """The slices that explain the rise after `start`, likeliest first.

    A slice that is new or has grown is a suspect if its runs differ from the others about as
    clearly as later runs do from earlier ones. Any other slice is a suspect if the rise is
    clearer within it than overall. So what all runs have always had in common is never one.
    """
    after = np.arange(len(series)) >= start
    spread = dispersion(series, ~after, after)
    overall = contrast(series, ~after, after, spread).evidence
    ranked = []
    for part in _candidates(series, start):
        inside = series.traffic.inside(part)[series.rows]
        within = contrast(series, inside & ~after, inside & after, spread).evidence
        if within >= overall + _CLEARLY_BETTER and (after & ~inside).any():
            ranked.append((1, -within, 0, part))
        if part.dimension != "intent" and _has_grown(inside, after):
            apart = contrast(series, ~inside, inside, spread).evidence
            order = (*RELEASES, part.dimension).index(part.dimension)
            is_release = part.dimension in RELEASES
            if apart >= 0.9 * overall - _AS_GOOD:
                # What else came with a release, such as a model or a tool, is its symptom.
                ranked.append((0 if is_release else 1, -apart, order, part))
            elif is_release and apart >= overall / 2:
                ranked.append((2, -apart, order, part))
    return tuple(dict.fromkeys(part for *_, part in sorted(ranked)))


def examples(series: Series, start: int, culprits: tuple[Slice, ...]) -> tuple[str, ...]:
    """The ids of the worst runs after `start`, from the culprits' slices and different users."""
    x, rows = series.x[start:], series.rows[start:]
    fit = np.zeros(len(x))
    for place, part in enumerate(culprits):
        fit += series.traffic.inside(part)[rows] / 3**place
    bad = np.flatnonzero(x >= max(series.mean(slice(start, None)) - 1e-9, 1e-9))
    if culprits and (fit[bad] >= 1).any():
        bad = bad[fit[bad] >= 1]  # Only the first culprit gives that much.
    worst = rows[bad[np.lexsort((-bad, -x[bad], -fit[bad]))]]
    _, first_of_user = np.unique(series.traffic.user[worst], return_index=True)
    chosen = dict.fromkeys([*worst[np.sort(first_of_user)[:MAX_EXAMPLES]], *worst[:MAX_EXAMPLES]])
    return tuple(str(series.traffic.run_id[row]) for row in chosen)[:MAX_EXAMPLES]


def _candidates(series: Series, start: int) -> list[Slice]:
    """The slices that hold much of what the later runs have in excess of the baseline."""
    excess = (series.weight * series.residuals(slice(start)))[start:]
    totals = series.traffic.totals(series.rows[start:], excess)
    enough = max(_MIN_SHARE_OF_EXCESS * excess.sum(), 1e-9)
    largest = np.argsort(-totals, kind="stable")[:_MAX_CANDIDATES]
    return [series.traffic.profiles.slices[i] for i in largest if totals[i] >= enough]


def _has_grown(inside: Mask, after: Mask) -> bool:
    return bool(inside[after].mean() >= 2 * inside[~after].mean() + 0.01)
