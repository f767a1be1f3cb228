from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from goldspan_stats.learning import Features, Verdicts, choose_guide, fit, is_due
from goldspan_stats.sampling import probabilities
from support import drifting


def simulated(seed, count=400, *, word=0.0, guide=0.0):
    """Runs that fail more often with the first of ten words, and with a low guide's value."""
    rng = np.random.default_rng(seed)
    words, values = rng.random((count, 10)) < 0.3, rng.standard_normal(count)
    failed = rng.random(count) < expit(word * words[:, 0] - guide * values - 1.5)
    features = Features(expit(values), rng.random((count, 3)), sparse.csr_array(words * 0.7))
    names = [str(at) for at in range(count)]
    return Verdicts(features, failed * 1.0, np.full(count, 0.1), names, np.arange(count))


def test_a_guide_learns_what_the_configured_one_misses():
    choice = choose_guide(simulated(0, word=3, guide=1))
    later = simulated(1, 2000, word=3, guide=1)

    before = roc_auc_score(later.failed, -later.features.guide_values)
    assert roc_auc_score(later.failed, -choice.guide.values(later.features)) > before + 0.1
    assert (choice.guide.verdicts, choice.guide.seen_until) == (340, 339)


@pytest.mark.parametrize("slope", [2, -2])
def test_a_guide_with_nothing_to_add_is_rarely_adopted(slope):
    adopted = [choose_guide(simulated(seed, guide=slope)) is not None for seed in range(20)]

    assert sum(adopted) <= 2


def test_a_guide_that_loses_on_the_latest_verdicts_is_not_adopted_or_kept():
    verdicts = simulated(0, word=5)
    current = choose_guide(verdicts).guide
    turned = replace(verdicts, failed=np.append(verdicts.failed[:340], 1 - verdicts.failed[340:]))

    assert choose_guide(turned) is None
    assert choose_guide(turned, current) is None


def test_the_guide_in_use_stays_until_a_new_one_beats_it():
    better = replace(fit(simulated(1, 4000, word=3, guide=1), np.arange(4000)), seen_until=-1)
    verdicts = simulated(0, word=3, guide=1)
    worse = replace(better, term_weights=0 * better.term_weights)
    same = choose_guide(verdicts).guide

    assert choose_guide(verdicts, worse).guide is not worse
    assert choose_guide(verdicts, same).guide is same


def test_later_turns_of_a_conversation_that_was_trained_on_are_no_test():
    verdicts = simulated(0, word=5)

    assert choose_guide(replace(verdicts, conversation=list("abcd") * 100)) is None


def test_a_verdict_counts_for_the_runs_that_it_stands_for():
    verdicts = simulated(0, 2000)
    weighted = replace(verdicts, probability=np.where(verdicts.failed, 0.4, 0.1))
    share = verdicts.failed.sum() / 4 / (verdicts.failed.sum() / 4 + (1 - verdicts.failed).sum())

    risks = 1 - fit(weighted, np.arange(2000)).values(verdicts.features)
    assert risks.mean() == pytest.approx(share, abs=0.01)


def test_it_needs_no_configured_guide_and_no_numbers():
    verdicts = simulated(0, word=4)
    bare = Features(np.full(400, np.nan), np.full((400, 3), np.nan), verdicts.features.terms)

    values = choose_guide(replace(verdicts, features=bare)).guide.values(verdicts.features)
    assert roc_auc_score(verdicts.failed, -values) > 0.8


def test_too_few_verdicts_or_failures_teach_nothing():
    assert choose_guide(simulated(0, 99, word=5)) is None
    assert choose_guide(replace(simulated(0), failed=np.zeros(400))) is None
    assert [is_due(99, 99), is_due(800, 99), is_due(800, 100)] == [False, False, True]


def alerts_across_an_adoption(seed, *, weighted=True):
    """A steady 5% fail. After 12,000 runs, an even sample gives way to a sharply guided one."""
    rng, traffic = np.random.default_rng(seed), drifting.simulate(seed, 24_000)
    failed = rng.random(24_000) < 0.05
    risks = expit(2.5 * (rng.standard_normal(24_000) + 2.5 * (failed - 0.5)) - 3)
    chances = np.append(np.full(12_000, 0.1), probabilities(risks, risks, 0.1)[12_000:])
    traffic.values["hallucination"] = np.where(rng.random(24_000) < chances, failed, np.nan)
    traffic.values["probability"] = chances if weighted else np.full(24_000, 0.1)
    checks = drifting.follow(traffic, every=2_000, first=10_000, monitors=["hallucination"])
    return list(checks)[-1][1].alerts


def test_adopting_a_guide_opens_no_alert_though_far_more_verdicts_fail():
    assert not any(alerts_across_an_adoption(seed) for seed in range(3))
    assert alerts_across_an_adoption(0, weighted=False)
