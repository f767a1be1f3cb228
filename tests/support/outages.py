"""Simulated outages, and small services that are checked after every run."""

from dataclasses import replace

import numpy as np

from goldspan_stats.drift.incidents import Incidents
from goldspan_stats.drift.metrics import MIXES
from goldspan_stats.drift.series import evidence
from goldspan_stats.drift.traffic import DAY_NS, LATEST_RUNS, Slice
from goldspan_stats.failure_modes import NEW_MODE_CONVERSATIONS, is_new
from support.drifting import METRICS, RATES, SETTINGS, Fault, look, simulate

_NO_TOOL = {"tool_errors": np.nan, "empty_results": np.nan, "tool_errors_skipped": 1}
_NO_CLAIM = {"grounding": np.nan, "grounding_skipped": 1, "hallucination": np.nan}
_FAST = {"latency": 50, "tokens": np.nan, "cost": np.nan}
# What every run's columns become in each kind of outage.
OUTAGES = {
    "every run raises": {"errors": 1, "no_answer": 1, **_NO_TOOL, **_NO_CLAIM, **_FAST},
    "model down, handled": {"model_errors": 1, "no_answer": 1, **_NO_TOOL, **_NO_CLAIM, **_FAST},
    "empty answers or refusals": {"no_answer": 1, **_NO_CLAIM},
    "every tool returns an error": {"tool_errors": 1},
    "loops": {"loops": 1},
    "one answer to everything": {"repeated_answers": 1},
    "every search is empty": {"empty_results": 1},
    "no tool is called": _NO_TOOL,
    "every caller gives up": {"cancelled": 1, "no_answer": np.nan, **_NO_CLAIM},
    "content no longer captured": {"no_answer": np.nan, "no_answer_skipped": 1, **_NO_CLAIM},
}
_WITH_MODES = ("errors", "model_errors", "tool_errors", "no_answer", "loops", "grounding")
_WITH_MODES += ("hallucination", "thumbs")
_SCREEN = 8.0  # Without a release, no threshold is under 10.5.
_SCREENED_WINDOWS = np.unique(np.round(6 * 1.15 ** np.arange(33))).astype(int)
_LONG_WINDOWS = np.unique(np.round(6 * 1.25 ** np.arange(35))).astype(int)


def broken(traffic, kind, at, until=None):
    values = dict(traffic.values)
    for name, value in OUTAGES[kind].items():
        values[name] = values[name].copy()
        values[name][at:until] = value
    return replace(traffic, values=values)


def in_conversations(traffic, at, count):
    """The runs from `at` on belong to `count` new conversations, one after another."""
    new = 10_000 + np.arange(len(traffic) - at) * count // 15
    conversation, user = (np.r_[old[:at], new] for old in (traffic.conversation, traffic.user))
    return replace(traffic, conversation=conversation, user=user)


def rise_before_release(seed, early, before, after, **options):
    """`errors` rises `early` runs before a release at run 1,000, which has 400 runs."""
    fault = Fault(1_000 - early, after / before, monitor="errors")
    traffic = simulate(seed, 1_400, fault=fault, rates={"errors": before}, **options)
    released = simulate(seed, 1_400, fault=Fault(1_000, 1, Slice("version", "1.1")), **options)
    return replace(traffic, profile=released.profile)


def runs_until_alert(traffic, at, monitors=None):
    """The number of runs after the first `at` at which a check opens an alert, and that alert."""
    for seen in range(at + 1, len(traffic) + 1):
        if alerts := look(traffic.take(slice(seen)), Incidents("simulated", ""), monitors).alerts:
            return seen - at, alerts[0]
    return np.inf, None


def small_service(seed, per_day):
    """20 to 500 runs, in which each kind of failure has its own steady rate of up to 20%."""
    rng = np.random.default_rng([seed, 1])
    failures = [name for name in RATES if name != "llm_fallback" and "skipped" not in name]
    return simulate(
        seed,
        int(rng.integers(20, 501)),
        per_day=per_day,
        correlated=seed % 2,
        overlap=rng.choice([1, 30]),
        rates={name: rng.uniform(0, 0.2) for name in (*failures, "hallucination", "thumbs")},
    )


def first_false_alarm(traffic):
    """The first alert of a small service that is checked after every run, or None.

    All monitors look every 50 runs and at the end. In between, a monitor looks after each run at
    which a plain test of its column, made for all runs at once, comes anywhere near an alarm.
    """
    looks = {seen: [] for seen in (*range(50, len(traffic), 50), len(traffic))}
    near = {name: _near_an_alarm(traffic.values[name], METRICS[name]) for name in METRICS}
    for seen in set(np.concatenate(list(near.values())).tolist()) - looks.keys():
        looks[seen] = [name for name, runs in near.items() if seen in runs]
    for seen, monitors in sorted(looks.items()):
        if alerts := look(traffic.take(slice(seen)), Incidents("simulated", ""), monitors).alerts:
            return alerts[0]
    return None


def false_alarms_of(traffic, every=250):
    """The alerts of a large, steady service that is checked every so many runs.

    All monitors look in the first 2,000 runs and in every 20th check, and the mixes always. In the
    other checks a monitor looks if it is firing, or if a plain test of all its runs or of any one
    slice comes near an alarm.
    """
    ends = np.arange(every, len(traffic) + 1, every)
    slices = [traffic.inside(part) for part in traffic.profiles.slices]
    near = {}
    for name, metric in METRICS.items():
        values, known = traffic.values[name], np.isfinite(traffic.values[name])
        sums, runs = (np.bincount(traffic.intent[known], w) for w in (values[known], None))
        x = values * values[known].mean() / (sums / runs)[traffic.intent]  # As if of one intent.
        near[name] = _rises(x, known, ends, metric) >= _SCREEN - 2
        for inside in slices if metric.kind == "rate" and metric.by_slice else ():
            near[name] |= _rises(x, known & inside, ends, metric) >= _SCREEN + 3
    incidents = Incidents("simulated", "")
    spans_a_day = np.ptp(traffic.time_ns) > DAY_NS
    for number, seen in enumerate(ends):
        firing = any(alert.state == "firing" for alert in incidents.alerts)
        all_look = number % 20 == 0 or seen <= 2_000
        monitors = [name for name in METRICS if near[name][number] or firing or all_look]
        if monitors := monitors + [*MIXES] * int(spans_a_day):
            incidents = look(traffic.take(slice(seen)), incidents, monitors)
    return incidents.alerts


def modes_taken_for_new(seed, traffic, modes=200):
    """The failure modes of steady traffic that pass for new, with a look after every run.

    Each kind of failure has `modes` modes, whose frequencies fall with their rank, and a
    conversation keeps to one. The collector also passes over a mode that another alert lists.
    """
    rng, found = np.random.default_rng([seed, 2]), []
    for kind in _WITH_MODES:
        judged = np.flatnonzero(np.isfinite(traffic.values[kind]))
        failed = np.flatnonzero(traffic.values[kind] == 1)
        of_conversation = (modes ** rng.random(traffic.conversation.max() + 1)).astype(int)
        mode = of_conversation[traffic.conversation[failed]]
        chance = traffic.values["probability"] if kind == "hallucination" else np.ones(len(traffic))
        for each in np.flatnonzero(np.bincount(mode) >= NEW_MODE_CONVERSATIONS):
            rows = failed[mode == each]
            rows = rows[rows < rows[0] + LATEST_RUNS]  # Later, its first run is no longer read.
            conversations, users = (
                np.cumsum(np.isin(np.arange(len(rows)), np.unique(ids[rows], return_index=True)[1]))
                for ids in (traffic.conversation, traffic.user)
            )
            first, ends = np.searchsorted(judged, rows[0]), np.searchsorted(judged, rows, "right")
            before = first - np.searchsorted(judged, rows + 1 - LATEST_RUNS)
            common = np.cumsum(1 / chance[rows]) >= SETTINGS.min_rate_rise * (rows - rows[0] + 1)
            looks = np.array([conversations, users, before, ends - first]).T[common]
            if any(is_new(*counts) for counts in looks.tolist()):
                found.append(f"new_failure:{kind}-{each}")
    return found


def _rises(values, counted, ends, metric):
    """At each end, the most evidence of a sizeable rise in any window against the runs before."""
    rows = np.flatnonzero(counted)
    if len(rows) < 2:
        return np.zeros(len(ends))
    x = 1 - values[rows] if metric.kind == "confidence" else values[rows]
    sums, last = np.r_[0, np.cumsum(x)], np.searchsorted(rows, ends)[:, None]
    first = np.searchsorted(rows, ends - LATEST_RUNS)[:, None]
    splits = (last - _LONG_WINDOWS).clip(first, last)
    earlier, later = (splits - first).clip(min=1), (last - splits).clip(min=1)
    before, after = (sums[splits] - sums[first]) / earlier, (sums[last] - sums[splits]) / later
    if metric.kind == "rate":
        found = evidence(before.clip(max=1), after.clip(max=1), earlier, later)
    else:
        found = (after - before) ** 2 / (2 * x.var() * (1 / earlier + 1 / later))
    sizeable = after > before * (1 + (max(metric.min_ratio, 1.2) - 1) / 2)
    return np.where(sizeable, found, 0).max(1)


def _near_an_alarm(values, metric):
    rows = np.flatnonzero(np.isfinite(values))
    x = -values[rows] if metric.kind == "confidence" else values[rows]
    sums, ends = np.r_[0, np.cumsum(x)], np.arange(1, len(x) + 1)[:, None]
    splits = (ends - _SCREENED_WINDOWS).clip(min=1)
    later = (ends - splits).clip(min=1)
    before, after = sums[splits] / splits, (sums[ends] - sums[splits]) / later
    if metric.kind == "rate":
        found = evidence(before, after, splits, later)
    else:
        found = (after - before).clip(min=0) ** 2 / (2 * x.var() * (1 / splits + 1 / later))
    rate = sums[1:] / ends[:, 0]
    failing = rate > (metric.intolerable_rate or np.inf)
    return rows[((found.max(1, initial=0) >= _SCREEN) | failing) & (ends[:, 0] >= 6)] + 1
