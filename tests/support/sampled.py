"""Simulated traffic with a known failure rate, sampled by the product's own code."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtri

from goldspan_stats.agreement import Pair, agreement
from goldspan_stats.clustered import GROUPS
from goldspan_stats.sampling import Guide
from support.reference_rates import Sample, estimate_rate


@dataclass(frozen=True)
class Traffic:
    failed: np.ndarray
    guide_values: np.ndarray
    conversation: np.ndarray


def traffic(rng, runs, truth, *, auroc=0.9, miscalibrated=False, turns=1):
    """A later turn shares the first one's fate, and the guide's error on it, or has its own.

    With five turns, that doubles the variance of the share that fail.
    """
    conversation = np.arange(runs) // turns
    source = np.where(rng.random(runs) < 0.4, conversation * turns, np.arange(runs))
    failed = (rng.random(runs) < truth)[source]
    distance = np.sqrt(2) * ndtri(auroc)
    signal = rng.standard_normal(runs)[source] + distance * (failed - 0.5)
    odds = distance * signal + np.log(truth / (1 - truth)) if distance else signal
    return Traffic(failed, expit(-(3 * odds + 5) if miscalibrated else -odds), conversation)


def sample(rng, traffic, rate, *, guided=True, judge_fails=0.0, guide=None):
    """Draws in batches, each guided by the verdicts before it. A new guide starts from none."""
    runs = len(traffic.failed)
    probability, prediction = np.full(runs, float(rate)), np.full(runs, np.nan)
    luck, answers = rng.random(runs), rng.random(runs) >= judge_fails
    learning, guide, start = guide is None, guide or Guide(), 0
    while guided and start < runs:
        if learning:
            known = np.flatnonzero((luck[:start] < probability[:start]) & answers[:start])[-3000:]
            guide.learn(traffic.guide_values[known], traffic.failed[known].astype(float))
        batch = slice(start, start + max(int(20 / rate), start // 3))
        prediction[batch], probability[batch] = guide.assign(traffic.guide_values[batch], rate)
        start = batch.stop
    drawn = luck < probability
    return Sample(
        probability=probability,
        drawn=drawn,
        failed=np.where(drawn & answers, traffic.failed, np.nan),
        skipped=np.zeros(runs, bool),
        prediction=prediction,
        group=rng.integers(GROUPS, size=runs)[traffic.conversation],
    )


def judge_conversations(rng, trials, conversations=2000, turns=4, truth=0.1, rate=0.1):
    """Only last turns are judged, and the guide rates the earlier ones as harmless."""
    results, ids = [], np.arange(conversations).repeat(turns)
    is_last, names = np.arange(len(ids)) % turns == turns - 1, ids.astype(str).tolist()
    for _ in range(trials):
        earlier, now, guide = traffic(rng, 500, truth), traffic(rng, conversations, truth), Guide()
        guide.learn(earlier.guide_values, earlier.failed.astype(float))
        _, guided = guide.assign(np.where(is_last, now.guide_values[ids], 1), rate, names)
        luck, found = rng.random(conversations)[ids], []
        for probability in (guided, np.full(len(ids), rate)):
            drawn = luck < probability
            verdicts = Sample(
                probability=probability,
                drawn=drawn,
                failed=np.where(drawn & is_last, now.failed[ids], np.nan),
                skipped=drawn & ~is_last,
                prediction=np.full(len(ids), np.nan),
                group=ids % GROUPS,
            )
            found.append(estimate_rate(verdicts))
        widths = [(each.high - each.low) ** 2 for each in found]
        covered = found[0].low <= truth <= found[0].high
        results.append((guided[is_last].mean(), found[0].estimate, covered, *widths))
    share, estimate, covered, ours, even = np.mean(results, axis=0)
    return {"share": share, "estimate": estimate, "covered": covered, "saving": even / ours}


def census(failed, group=None):
    """Every run judged; NaN is a missing verdict."""
    n = len(failed)
    return Sample(
        probability=np.ones(n),
        drawn=np.ones(n, bool),
        failed=np.array(failed, float),
        skipped=np.zeros(n, bool),
        prediction=np.linspace(0, 1, n),
        group=np.arange(n) % GROUPS if group is None else np.array(group),
    )


def check_judge(rng, labels, truth=0.1, sensitivity=0.8, specificity=0.9):
    """Labels some of a flawed judge's 1,000 verdicts. Gives whether each interval is right."""
    runs = traffic(rng, 10_000, truth)
    judge = rng.random(10_000) < np.where(runs.failed, sensitivity, 1 - specificity)
    drawn = sample(rng, replace(runs, failed=judge), 0.1)
    pairs = []
    for verdict in (False, True):
        held = np.flatnonzero(drawn.failed == verdict)
        weights = 1 / drawn.probability[held]
        chances = np.minimum(1, labels / 2 * weights / weights.sum())
        luck = rng.random(len(held)) < chances
        pairs += [
            Pair(judge_failed=verdict, person_failed=runs.failed[at], probability=p, group=at)
            for at, p in zip(held[luck], (chances / weights)[luck], strict=True)
        ]
    found = agreement(estimate_rate(drawn), pairs)
    rate = truth * sensitivity + (1 - truth) * (1 - specificity)
    disagreement = truth * (1 - sensitivity) + (1 - truth) * (1 - specificity)
    kappa = 1 - disagreement / (rate * (1 - truth) + (1 - rate) * truth)
    true = {
        "corrected": truth,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "kappa": kappa,
    }
    return {
        name: (each := getattr(found, name)) is not None and each.low <= value <= each.high
        for name, value in true.items()
    }
