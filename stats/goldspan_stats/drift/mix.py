"""Changes in what the traffic is made of: intents, tools, models and the topics of the input.

The mix follows the clock, so the latest runs are compared with the same hours of earlier days.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from goldspan_stats.drift.changes import ALARM, RECOVERY, has_risen, locate
from goldspan_stats.drift.culprits import blame, examples
from goldspan_stats.drift.incidents import Finding, History
from goldspan_stats.drift.series import MonitoredMetric, Series, contrast, divergence
from goldspan_stats.drift.traffic import DAY_NS, MINUTE_NS, Floats, Ints, Slice, Traffic
from goldspan_stats.drift.watch import MonitorReading
from goldspan_text.tokens import words
from goldspan_text.turns import stem, topic_words

Texts = Callable[[Ints], Sequence[str | None]]  # The inputs of the runs in these rows.

_WINDOWS = (128, 320, 800, 2_000)
_TOPIC_WINDOWS = (128, 512)
_TOPIC_REFERENCE_RUNS = 2_000
_RECOVERY_RUNS = 256
_SLOTS = 12
_ENOUGH_REFERENCE = 200
_MIN_REFERENCE = 50
_MAX_WIDENING_NS = 60 * MINUTE_NS
_FEW_USERS = 20
_NEW_TOPIC = Slice("topic", "new")
_UNSEEN_SHARE = 0.5  # Of a question's topic words, for it to be of a new kind.


@dataclass(frozen=True)
class _Comparison:
    """The reference runs, followed by the window."""

    rows: Ints
    split: int
    slot: Ints  # The time of day, so that gaps on either side do not skew the comparison.


# The slices worth a test, each with 1 for the runs of a comparison that are in it, else 0 or NaN.
_Shares = Callable[[_Comparison, Slice | None], Iterator[tuple[Slice, Floats]]]


def watch_mix(
    traffic: Traffic, metric: MonitoredMetric, dimension: str, history: History
) -> MonitorReading:
    """Finds the value of a dimension whose share of the runs has moved most clearly."""

    def shares(pair: _Comparison, known: Slice | None) -> Iterator[tuple[Slice, Floats]]:
        before, after = (
            traffic.totals(rows, traffic.weight[rows] / traffic.weight[rows].sum())
            for rows in np.split(pair.rows, [pair.split])
        )
        shifts = {
            part: shift
            for part, shift in zip(traffic.profiles.slices, after - before, strict=True)
            if part.dimension == dimension
        }
        moved = sorted(shifts, key=lambda part: -abs(shifts[part]))[:3]
        moved[1:] = [part for part in moved[1:] if abs(shifts[part]) >= 2 * metric.min_change]
        for part in [known] if known else moved:
            yield part, traffic.inside(part)[pair.rows].astype(np.float64)

    return _watch(traffic, metric, history, shares, _WINDOWS, len(traffic))


def watch_topics(
    traffic: Traffic, metric: MonitoredMetric, texts: Texts, history: History
) -> MonitorReading:
    """Finds a rise in the share of questions that are made of words which nobody used before."""
    unseen: Counter[str] = Counter()

    def shares(pair: _Comparison, _: Slice | None) -> Iterator[tuple[Slice, Floats]]:
        user = traffic.user[pair.rows]
        if len(np.unique(user)) < _FEW_USERS:  # Accounts that many people share.
            user = traffic.conversation[pair.rows]
        novel, new_words = novelty(texts(pair.rows), user, pair.split)
        unseen.update(new_words - unseen)
        yield _NEW_TOPIC, novel

    reading = _watch(traffic, metric, history, shares, _TOPIC_WINDOWS, _TOPIC_REFERENCE_RUNS)
    if reading.finding is None or history.open:
        return reading
    # Only words of several users, since the alert leaves the collector.
    common = ", ".join(word for word, users in unseen.most_common(6) if users >= 3)
    detail = f"new kinds of question, about: {common}" if common else "new kinds of question"
    return replace(reading, finding=replace(reading.finding, detail=detail))


def topic_rows(traffic: Traffic, history: History) -> Ints:
    """The rows whose inputs `watch_topics` will ask for."""
    pairs = _comparisons(traffic, history, _TOPIC_WINDOWS, _TOPIC_REFERENCE_RUNS)
    return np.unique(np.concatenate([np.empty(0, np.int64), *(p.rows for p in pairs.values())]))


def novelty(texts: Sequence[str | None], user: Ints, split: int) -> tuple[Floats, Counter[str]]:
    """Which texts are of a new kind, and how many users wrote each new word after `split`.

    A word is new if no other user wrote it before `split`, so earlier texts are judged as
    strictly as later ones and give the baseline.
    """
    topics = {text: topic_words(words(text or "")) for text in set(texts)}
    stems = {word: stem(word) for word in set().union(*topics.values()) if word.isalpha()}
    bags = [{stems[word]: word for word in topics[text] if word in stems} for text in texts]
    owners = user.tolist()
    writer: dict[str, int] = {}  # -1 once a second user has written the word.
    for bag, owner in zip(bags[:split], owners, strict=False):
        for root in bag:
            writer[root] = owner if writer.get(root, owner) == owner else -1
    novel = np.full(len(bags), np.nan)
    written: set[tuple[str, int]] = set()
    for row, (bag, owner) in enumerate(zip(bags, owners, strict=True)):
        new = [word for root, word in bag.items() if writer.get(root, owner) == owner]
        if bag:
            novel[row] = len(new) >= _UNSEEN_SHARE * len(bag)
        if row >= split:
            written.update((word, owner) for word in new)
    return novel, Counter(word for word, _ in sorted(written))


def _watch(
    traffic: Traffic,
    metric: MonitoredMetric,
    history: History,
    shares: _Shares,
    windows: Sequence[int],
    max_reference: int,
) -> MonitorReading:
    reading, most = MonitorReading(monitor=metric.name), 0.0
    for window, pair in _comparisons(traffic, history, windows, max_reference).items():
        if known := history.open:
            _, inside = next(shares(pair, known.subject))
            return _follow(traffic, metric, pair, inside, known)
        for part, inside in shares(pair, None):
            found = _test(traffic, metric, pair, part, inside)
            if found.finding and found.finding.evidence > most:
                reading, most = found, found.finding.evidence
            elif reading.baseline is None and window > windows[0]:  # The shortest is too noisy.
                reading = found
    return reading


def _comparisons(
    traffic: Traffic, history: History, windows: Sequence[int], max_reference: int
) -> dict[int, _Comparison]:
    """By the length of the window. An open finding has one, with the runs from before it."""
    usable = np.flatnonzero(history.usable(traffic.time_ns))
    if not len(usable) or np.ptp(traffic.time_ns[usable]) < DAY_NS:
        return {}
    parts = {window: (usable[:-window], usable[-window:]) for window in windows}
    if history.open:
        earlier = traffic.time_ns[usable] < history.open.start_ns
        parts = {_RECOVERY_RUNS: (usable[earlier], usable[~earlier][-_RECOVERY_RUNS:])}
    pairs = {window: _pair(traffic, *rows, max_reference) for window, rows in parts.items()}
    return {window: pair for window, pair in pairs.items() if pair}


def _pair(traffic: Traffic, earlier: Ints, window: Ints, max_reference: int) -> _Comparison | None:
    """The window, after those of the earlier runs that share its hours of the day."""
    if not len(window):
        return None
    first = traffic.time_ns[window[0]]
    span = min(int(traffic.time_ns[window[-1]] - first) + 1, DAY_NS)
    if span < DAY_NS // 2:
        earlier = earlier[traffic.time_ns[earlier] < first - DAY_NS // 4]
    phase = (traffic.time_ns[earlier] - first) % DAY_NS
    distance = np.minimum(phase - span, DAY_NS - phase)
    chosen, slots = distance < 0, _SLOTS
    if chosen.sum() < _ENOUGH_REFERENCE <= len(earlier):  # Quiet then: take nearby minutes too.
        reach = np.partition(distance, _ENOUGH_REFERENCE - 1)[_ENOUGH_REFERENCE - 1]
        chosen, slots = distance <= min(reach, _MAX_WIDENING_NS), 1
    reference = earlier[chosen][-max_reference:]
    if len(reference) < _MIN_REFERENCE:
        return None
    rows = np.concatenate([reference, window])
    slot = ((traffic.time_ns[rows] - first) % DAY_NS * slots // span).clip(max=slots - 1)
    return _Comparison(rows, len(reference), slot)


def _series(
    traffic: Traffic, metric: MonitoredMetric, pair: _Comparison, x: Floats
) -> tuple[Series, int]:
    known = np.isfinite(x)
    rows = pair.rows[known]
    series = Series(
        metric=metric,
        traffic=traffic,
        rows=rows,
        x=x[known],
        weight=traffic.weight[rows],
        stratum=pair.slot[known],
    )
    return series, int(known[: pair.split].sum())


def _test(
    traffic: Traffic, metric: MonitoredMetric, pair: _Comparison, part: Slice, inside: Floats
) -> MonitorReading:
    series, split = _series(traffic, metric, pair, inside)
    found = contrast(series, slice(split), slice(split, None), spread=1.0)
    if not found.before_size:
        return MonitorReading(monitor=metric.name)
    fell = found.after < found.before and part != _NEW_TOPIC
    series = replace(series, x=1 - series.x) if fell else series
    # Several values are tested, in both directions, so each needs a little more evidence.
    large = abs(found.after - found.before) >= metric.min_change
    if not (large and has_risen(series, slice(split), slice(split, None), ALARM + 2)):
        return MonitorReading(monitor=metric.name, baseline=found.before, current=found.after)
    start = locate(series, split, earliest=split, latest=len(series) - 1)
    start, culprits = blame(series.pooled(), start)
    rise = contrast(series, slice(split), slice(start, None))
    if part != _NEW_TOPIC:
        culprits = tuple(dict.fromkeys([*culprits, part]))
    finding = Finding(
        monitor=metric.name,
        baseline=1 - rise.before if fell else rise.before,
        current=1 - rise.after if fell else rise.after,
        start_ns=series.time_ns(start),
        culprits=culprits,
        examples=examples(series, start, culprits),
        detail=f"the share of runs with {part.dimension} {part.value}",
        rank=metric.rank,
        evidence=rise.evidence,
        found_ns=series.time_ns(-1),
        subject=part,
    )
    return MonitorReading.of(finding)


def _follow(
    traffic: Traffic, metric: MonitoredMetric, pair: _Comparison, inside: Floats, known: Finding
) -> MonitorReading:
    fell = known.current < known.baseline
    series, split = _series(traffic, metric, pair, 1 - inside if fell else inside)
    found = contrast(series, slice(split), slice(split, None))
    boundary = float(series.boundary(found.before))
    incident = min(max(boundary, found.before + abs(known.current - known.baseline)), 0.99)
    baseline, current = (1 - x if fell else x for x in (found.before, found.after))
    if not found.before_size:
        return MonitorReading(monitor=metric.name)
    if found.after >= boundary:
        return MonitorReading.of(replace(known, baseline=baseline, current=current))
    if found.after_size * divergence(found.after, incident) >= RECOVERY / 2:
        known = replace(known, end_ns=series.time_ns(split))
    return MonitorReading(monitor=metric.name, baseline=baseline, current=current, finding=known)
