"""Simulated traffic on which a candidate's true change is known. The verdicts are the product's."""

from collections import Counter

import numpy as np

from goldspan_stats import clustered
from goldspan_stats.intervals import difference
from goldspan_stats.noninferiority import (
    COST_STEP,
    PairedDifference,
    RunPair,
    unpaired_limits,
    verdict_of,
)

MARGIN, BASE_RATE, MEAN_TURNS = 0.05, 0.1, 7
LONG = 15  # Turns.
_LENGTHS = np.arange(1, 1000)
_CHANCES = (1 - 1 / MEAN_TURNS) ** (_LENGTHS - 1) / MEAN_TURNS
_IN_LONG = float((_CHANCES * _LENGTHS)[_LENGTHS >= LONG].sum() / MEAN_TURNS)  # The share of runs.


def failures(rng, conversations, rise, how, noise=0.0):
    """Each run's conversation, and whether it fails before and after.

    `how` says which runs the candidate breaks. `noise` is the share that flip each way by chance.
    """
    turns = rng.geometric(1 if how == "single turns" else 1 / MEAN_TURNS, conversations)
    number = np.repeat(np.arange(conversations), turns)
    before = rng.random(len(number)) < BASE_RATE
    after = before ^ (rng.random(len(number)) < noise / np.where(before, BASE_RATE, 1 - BASE_RATE))
    chance = rise / (1 - BASE_RATE)
    if how == "whole conversations":
        broken = (rng.random(conversations) < chance)[number]
    elif how == "long conversations":
        broken = ((rng.random(conversations) < chance / _IN_LONG) & (turns >= LONG))[number]
    else:
        broken = rng.random(len(number)) < chance
    return number, before, after | broken


def paired(rng, conversations, rise, how, noise=0.0, diverged=0.0):
    number, before, after = failures(rng, conversations, rise, how, noise)
    unknown = rng.random(len(number)) < diverged
    if how == "runs that diverge":  # Every run that the candidate breaks is hidden.
        unknown |= after & ~before
    columns = (number.tolist(), before.tolist(), after.tolist(), unknown.tolist())
    return PairedDifference(
        [
            RunPair(conversation, (old, old), (0, 1) if hidden else (new, new))
            for conversation, old, new, hidden in zip(*columns, strict=True)
        ]
    )


def backtest(rng, conversations, rise, how, **options):
    return verdict_of(paired(rng, conversations, rise, how, **options).interval(), MARGIN)


def cost(rng, conversations, rise):
    """All of the rise comes from rare conversations that cost five times as much."""
    number = np.repeat(np.arange(conversations), rng.geometric(1 / MEAN_TURNS, conversations))
    before = rng.lognormal(0, 0.7, len(number))
    after = before * np.where(rng.random(conversations) < rise / 4, 5, 1)[number]
    after *= rng.lognormal(-0.02, 0.2, len(number))  # Its mean is 1.
    columns = zip(number.tolist(), before.tolist(), after.tolist(), strict=True)
    pairs = [RunPair(conversation, (old, old), (new, new)) for conversation, old, new in columns]
    step = COST_STEP * after.mean()
    return verdict_of(PairedDifference(pairs, step).interval(), MARGIN * before.mean())


def versions(rng, conversations, rise, how):
    """Two independent samples, as `versions compare` has them."""
    shares = []
    for change in (0.0, rise):
        number, _, failed = failures(rng, conversations, change, how)
        sums = np.bincount(number, failed), np.bincount(number).astype(float)
        shares.append(clustered.share(*sums, len(number)))
    return verdict_of(unpaired_limits(difference(*shares)), MARGIN)


def verdicts(trial, trials, *arguments, **options):
    """The share of the trials with each verdict."""
    rng = np.random.default_rng(1)
    counts = Counter(trial(rng, *arguments, **options) for _ in range(trials))
    return Counter({verdict: count / trials for verdict, count in counts.items()})
