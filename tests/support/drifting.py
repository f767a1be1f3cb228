"""Simulated traffic, and the loop that shows it to the drift monitors a little at a time."""

import functools
import random
from dataclasses import dataclass, replace

import numpy as np

from goldspan_stats.drift.changes import ALARM
from goldspan_stats.drift.incidents import Incidents
from goldspan_stats.drift.metrics import MIXES, TOPICS, Sensitivity
from goldspan_stats.drift.mix import watch_topics
from goldspan_stats.drift.monitoring import ServiceCheck
from goldspan_stats.drift.traffic import DAY_NS, EARLIER_RUNS, LATEST_RUNS, Profiles, Slice, Traffic

SETTINGS = Sensitivity()
METRICS = {metric.name: metric for metric in SETTINGS.run_metrics()}
_SAMPLED = ("hallucination", "thumbs")  # The judge, and feedback that a tenth of the runs get.
for _scorer in ("grounding", "no_answer", "model_errors", "tool_errors", "loops", *_SAMPLED):
    METRICS |= {metric.name: metric for metric in SETTINGS.scorer_metrics(_scorer)}
RATES = {"errors": 0.01, "tool_errors": 0.03, "llm_fallback": 0.25, "failover": 0.002}
RATES |= {"grounding": 0.05}
_FIRST_RATES = tuple(RATES)
RATES |= {"model_errors": 0.02, "no_answer": 0.02, "loops": 0.003, "cancelled": 0.01}
RATES |= {"repeated_answers": 0.02, "empty_results": 0.1, "tool_errors_skipped": 0.3}
RATES |= {f"{name}_skipped": 0.2 for name in ("grounding", "hallucination")}
RATES |= {f"{name}_skipped": 0.02 for name in ("no_answer", "model_errors", "loops")}
DIMENSIONS = {
    "version": ("1.0", "1.1"),
    "prompt_version": ("a", "b"),
    "model": ("small", "large"),
    "intent": ("orders", "refunds", "billing", "account", "shipping", "other"),
    "tool": ("search", "lookup", "calculate"),
    "agent": ("triage", "specialist"),
    "region": ("eu", "us", "asia"),
}
_SHAPE = [len(values) for values in DIMENSIONS.values()]
_PROFILES = Profiles(
    [
        [
            Slice(name, values[code])
            for (name, values), code in zip(DIMENSIONS.items(), codes, strict=True)
        ]
        for codes in np.ndindex(*_SHAPE)
    ]
)
_DIFFICULTY = np.array([0.4, 0.6, 0.8, 1.0, 1.4, 1.8])  # By intent, as a factor on each figure.
START_NS = 20_000 * DAY_NS


@dataclass(frozen=True)
class Fault:
    """From run `at` to run `until`, a figure is `factor` times as high in a slice, or everywhere.

    For a version or a prompt version, the second value is released to `share` of the traffic.
    """

    at: int
    factor: float
    where: Slice | None = None
    monitor: str = "grounding"
    until: int | None = None
    share: float = 1.0


def simulate(
    seed,
    runs,
    *,
    per_day=4_320_000,
    cycle=False,
    correlated=False,
    releases=False,
    fault=None,
    overlap=30,
    rates=None,
):
    """Conversations of three turns on average, whose turns mix over `overlap` runs.

    With `cycle`, easy intents prevail by day and hard ones by night. With `correlated`, the turns
    of a conversation share their luck often enough to double the variance of a rate. With
    `releases`, a harmless one comes as soon as the monitors have forgotten the one before last.
    """
    rng = np.random.default_rng(seed)
    conversation = np.cumsum(rng.random(runs) < 1 / 3)
    conversation = conversation[np.argsort(np.arange(runs) + rng.uniform(0, overlap, runs))]
    count = conversation.max() + 1
    time_ns = START_NS + np.cumsum(rng.exponential(DAY_NS / per_day, runs)).astype(np.int64)
    codes = {name: rng.integers(len(v), size=count)[conversation] for name, v in DIMENSIONS.items()}
    codes["version"], codes["prompt_version"] = np.zeros((2, runs), np.int64)
    if releases:
        codes["version"] = np.arange(runs) // (LATEST_RUNS + 500) % 2
    if cycle:
        hard = rng.random(count)[conversation] < 0.5 + 0.4 * np.cos(2 * np.pi * time_ns / DAY_NS)
        codes["intent"] = codes["intent"] % 3 + 3 * hard
    factor = dict.fromkeys(METRICS, _DIFFICULTY[codes["intent"]])
    if fault:
        hit = (np.arange(runs) >= fault.at) & (np.arange(runs) < (fault.until or runs))
        if fault.where:
            name, code = fault.where.dimension, DIMENSIONS[fault.where[0]].index(fault.where[1])
            if name.endswith("version"):
                codes[name][hit & (rng.random(count)[conversation] < fault.share)] = code
            hit &= codes[name] == code
        factor[fault.monitor] = factor[fault.monitor] * np.where(hit, fault.factor, 1)

    def draw(distribution):
        shared = rng.random(runs) < (0.5 if correlated else 0)
        return np.where(shared, distribution(size=count)[conversation], distribution(size=runs))

    rates = RATES | {"hallucination": 0.05, "thumbs": 0.2} | (rates or {})

    def failures(names):
        return {name: 1.0 * (draw(rng.random) < rates[name] * factor[name]) for name in names}

    values = failures(_FIRST_RATES)
    values["confidence"] = np.clip(1 - 0.12 * factor["confidence"] * draw(rng.exponential), 0, 1)
    for name, median in (("latency", 900), ("tokens", 1200), ("cost", 0.002)):
        values[name] = median * factor[name] * np.exp(0.9 * draw(rng.normal))
    # The judge's truth, and a draw that favours doubtful runs and averages a tenth.
    failed = draw(rng.random) < rates["hallucination"] * factor["hallucination"]
    doubtful = rng.random(runs) < np.where(failed, 0.8, 0.15)
    values["probability"] = np.where(doubtful, 0.28, 0.06)
    values["hallucination"] = np.where(rng.random(runs) < values["probability"], failed, np.nan)
    values |= failures([name for name in RATES if name not in values])
    values["hallucination_skipped"][np.isnan(values["hallucination"])] = np.nan
    user = rng.integers(3_000, size=count)[conversation]
    # Some users rate half of their answers, and the others none.
    rated = (user % 5 == 0) & (rng.random(runs) < 0.5)
    values["thumbs"] = np.where(rated, failures(["thumbs"])["thumbs"], np.nan)
    values["thumbs_skipped"] = np.where(rated, rng.random(runs) < 0.02, np.nan)
    return Traffic(
        time_ns=time_ns,
        run_id=np.arange(runs).astype(object),
        conversation=conversation,
        user=user,
        intent=codes["intent"],
        profile=np.ravel_multi_index(list(codes.values()), _SHAPE),
        profiles=_PROFILES,
        values=values,
    )


@functools.lru_cache(maxsize=50_000)
def question(number):
    """Two to six words of a vocabulary with a long tail, so that new words are always arriving."""
    rng = random.Random(number)
    ranks = (int(20_000 ** rng.random() ** 2) for _ in range(rng.randint(2, 6)))
    return " ".join("".join("bcdfgkmptv"[int(d)] + "o" for d in f"{rank:02}") for rank in ranks)


def look(traffic, incidents, monitors=None, threshold=ALARM):
    """One check, with the time of the latest run for the wall clock."""
    runs = _read(traffic, np.arange(len(traffic)), incidents)
    check = ServiceCheck(runs, incidents, int(traffic.time_ns[-1]), threshold)
    monitors = monitors or (*METRICS, *MIXES)

    def questions(rows):  # The turns of a conversation repeat its words.
        first = int(traffic.time_ns[0])  # Another for each seed.
        return [question(number) for number in (first + runs.conversation[rows]).tolist()]

    def seen_by(name):
        if not name.startswith(_SAMPLED):
            return runs
        verdicts = _read(traffic, np.flatnonzero(traffic.values[name] >= 0), incidents)
        drawn = verdicts.values["probability"]
        return replace(verdicts, probability=np.ones_like(drawn) if "thumbs" in name else drawn)

    watched = [name for name in monitors if name in METRICS and name in traffic.values]
    check.watch([(METRICS[name], seen_by(name)) for name in watched])
    for name in monitors:
        metric, history = SETTINGS.mix_metric(name), check.incidents.history(name)
        if name in MIXES:
            check.watch_mix(metric, MIXES[name])
        elif name == TOPICS:
            check.add([watch_topics(runs, metric, questions, history)])
    return check.incidents


def follow(traffic, *, every, first=0, **options):
    """The number of runs so far and the alerts, after each check."""
    incidents = Incidents("simulated", "")
    for seen in range(first + every, len(traffic) + 1, every):
        incidents = look(traffic.take(slice(seen)), incidents, **options)
        yield seen, incidents


def _read(traffic, rows, incidents):
    """The rows that the collector would read from its store."""
    if len(rows) <= LATEST_RUNS:
        return traffic.take(rows)
    times = traffic.time_ns[rows]
    since, day_earlier = times[-LATEST_RUNS], times[-1] - DAY_NS
    recent = [a.start_ns for a in incidents.alerts if (a.end_ns or times[-1]) > since]
    ends = np.searchsorted(times, [day_earlier, *recent])
    earlier = [
        rows[: min(end, len(rows) - LATEST_RUNS)][max(end - EARLIER_RUNS, 0) :] for end in ends
    ]
    chosen = np.concatenate([np.unique(np.concatenate(earlier)), rows[-LATEST_RUNS:]])
    return replace(traffic.take(chosen), complete_since_ns=int(since))
