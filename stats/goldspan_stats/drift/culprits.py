"""Which slice of the traffic accounts for a change, and which runs show it."""

from dataclasses import replace

import numpy as np

from goldspan_stats.drift.changes import MIN_BASELINE_RUNS, RECOVERY
from goldspan_stats.drift.series import Series, contrast, dispersion, pooled_evidence
from goldspan_stats.drift.traffic import RELEASES, Mask, Slice

MAX_CULPRITS = 5
MAX_EXAMPLES = 5

_MAX_CANDIDATES = 40
_MIN_SHARE_OF_EXCESS = 0.25
_CLEARLY_BETTER = 1.5  # In log likelihood.
_AS_GOOD = 5.0  # The start was fitted to the data, so even the true cause falls a little short.
# A release is cleared if a start before its first run is this much likelier, in log likelihood.
# Less would clear more of the releases that are at fault. benchmarks/drift.py measures both errors.
_BEGAN_EARLIER = 1.5
_JUST_BEFORE_RUNS, _BEGAN_JUST_BEFORE = 10, 3.0  # A failure or two there is often chance.
_SOON_AFTER_RUNS = 200


def blame(
    series: Series, start: int, subject: Slice | None = None
) -> tuple[int, tuple[Slice, ...]]:
    """Returns the start of a rise, and the slices that explain it, likeliest first.

    A release is never blamed for a change that began before its first run. If the runs before
    that one suggest an earlier start, the release is cleared, with all that came with it or after
    it. Otherwise the start moves to the release. `subject` is the slice within which the rise was
    found, if any.
    """
    suspects = _suspects(series, start) if start >= MIN_BASELINE_RUNS else stand_out(series, start)
    if subject:
        releases = (part for part in suspects if part.dimension in RELEASES)
        suspects = tuple(dict.fromkeys([*releases, subject, *suspects]))
    culprits: list[Slice] = []
    cleared = len(series)
    for part in suspects:
        first = _first_run(series, part)
        if first >= cleared:
            continue
        if first > start and part.dimension in RELEASES:
            # Only the likeliest culprit may move the start.
            if culprits or _began_earlier(series, start, part):
                cleared = first
                continue
            start = first
        culprits.append(part)
    return start, tuple(culprits[:MAX_CULPRITS])


def note_on_later_release(series: Series, start: int, culprits: tuple[Slice, ...]) -> str:
    """Mentions a release that is not blamed, but came so soon that the reader will wonder."""
    delays = series.traffic.releases(series.rows) - start
    soon = ((delays > 0) & (delays <= _SOON_AFTER_RUNS)).any()
    blamed = any(part.dimension in RELEASES for part in culprits)
    return "it seems to have begun shortly before a release" if soon and not blamed else ""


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


def _began_earlier(series: Series, start: int, release: Slice) -> bool:
    """Whether a rise of all runs from before a release fits better than one that came with it."""
    first, place = _first_run(series, release), np.arange(len(series))
    if series.metric.kind != "rate":  # As a rate of high values, so that one of them counts once.
        residuals = series.residuals(slice(start))
        between = (np.median(residuals[:start]) + np.median(residuals[first:])) / 2
        high = residuals > max(np.quantile(residuals[:start], 0.8), between)
        metric = replace(series.metric, kind="rate")
        series = replace(series, x=high.astype(np.float64), metric=metric)
    series = series.pooled()
    inside = series.traffic.inside(release)[series.rows]
    fits = (contrast(series, ~bad, bad, spread=1.0).evidence for bad in (place >= first, inside))
    starts = np.arange(max(min(start, first - _SOON_AFTER_RUNS), MIN_BASELINE_RUNS // 2), first)
    if not len(starts):
        return True
    found = pooled_evidence(series, starts)[1] - max(fits)
    # Failures that share a conversation are worth less than as many separate ones.
    conversation = series.traffic.conversation[series.rows]
    failed = conversation[start:first][series.x[start:first] > 0]
    repeats = len(failed) / max(len(np.unique(failed)), 1)
    found /= np.clip(repeats, 1, dispersion(series, place < start, place >= first))
    needed = np.where(first - starts < _JUST_BEFORE_RUNS, _BEGAN_JUST_BEFORE, _BEGAN_EARLIER)
    return bool((found >= needed).any())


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
