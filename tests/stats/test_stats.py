import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score, recall_score

from goldspan_stats import clustered
from goldspan_stats.agreement import Agreement, Pair, agreement
from goldspan_stats.clustered import GROUPS
from goldspan_stats.intervals import Estimate, difference, mean_interval, wilson
from goldspan_stats.sampling import FLOOR, Guide, calibrate, draw, pace, probabilities
from support.reference_rates import estimate_rate
from support.sampled import census, check_judge, judge_conversations, sample, traffic


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 30), (3, 100), (50, 100), (7, 7)])
def test_wilson_is_scipys(k, n):
    expected = stats.binomtest(k, n).proportion_ci(method="wilson")
    assert wilson(k, n) == pytest.approx(tuple(expected), abs=1e-12)


def test_no_data_claims_nothing():
    assert wilson(0, 0) == (0, 1)
    assert mean_interval([3.0]) is None
    assert estimate_rate(census([math.nan] * 3)) is None


def test_a_means_interval_is_students():
    values = [1.0, 4.0, 2.5, 9.0]
    assert mean_interval(values) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )


def test_a_difference_of_shares_is_newcombes():
    before, after = Estimate(48 / 80, *wilson(48, 80)), Estimate(56 / 70, *wilson(56, 70))
    change = difference(before, after)
    assert (change.low, change.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_judging_every_run_gives_the_exact_share_whatever_was_predicted():
    rate = estimate_rate(census([1] * 30 + [0] * 70 + [math.nan] * 25))
    assert (rate.estimate, rate.n, rate.method) == (0.3, 100, "all_runs")
    assert (rate.low, rate.high) == pytest.approx(wilson(30, 100), abs=0.002)
    assert rate.missing_share == 0.2


def test_runs_that_had_no_chance_could_all_have_failed():
    starved = np.arange(1000) >= 400
    judged = census(np.where(starved, np.nan, np.arange(1000) % 20 == 0))
    rate = estimate_rate(replace(judged, probability=1.0 * ~starved, drawn=~starved))
    assert (rate.estimate, rate.runs, rate.method) == (0.05, 400, "weighted")
    assert rate.low < 0.02 < 0.62 < rate.high < 0.65


def test_a_few_passes_are_no_confident_zero():
    rate = estimate_rate(census([0] * 5))
    assert (rate.estimate, rate.low) == (0, 0)
    assert rate.high > 0.4


@pytest.mark.parametrize("failed", [[0] * 100, [0, 1] * 50])
def test_one_long_conversation_counts_as_one(failed):
    rate = estimate_rate(census(failed, group=[7] * 100))
    assert rate.high - rate.low > 0.75


def test_many_clean_runs_give_a_tight_bound():
    groups = np.random.default_rng(0).integers(GROUPS, size=200_000)
    assert estimate_rate(census(np.zeros(200_000), groups)).high < 3e-5


@given(
    st.lists(st.tuples(st.floats(1e-5, 1), st.sampled_from("pfsmn"), st.floats(0, 1)), min_size=1)
)
def test_any_sample_gives_an_ordered_interval_of_shares(rows):
    probability, outcome, prediction = map(np.array, zip(*rows, strict=True))
    failed = np.select([outcome == "p", outcome == "f"], [0, 1], np.nan)
    rate = estimate_rate(
        replace(
            census(failed),
            probability=probability,
            drawn=outcome != "n",
            skipped=outcome == "s",
            prediction=prediction,
        )
    )
    if np.isnan(failed).all():
        assert rate is None
    else:
        assert 0 <= rate.low <= rate.estimate <= rate.high <= 1


@pytest.mark.parametrize(
    ("truth", "kind", "judge_fails"),
    [
        (0.01, {}, 0),
        (0.05, {"auroc": 0.5}, 0),
        (0.05, {"miscalibrated": True}, 0),
        (0.2, {"turns": 5}, 0),
        (0.2, {}, 0.1),
    ],
)
def test_the_interval_covers_the_truth(truth, kind, judge_fails):
    rng = np.random.default_rng(1)
    samples = (
        sample(rng, traffic(rng, 1500, truth, **kind), 0.1, judge_fails=judge_fails)
        for _ in range(300)
    )
    rates = [estimate_rate(each) for each in samples]
    assert np.mean([rate.low <= truth <= rate.high for rate in rates]) >= 0.93
    estimates = [rate.estimate for rate in rates]
    assert np.mean(estimates) == pytest.approx(truth, abs=4 * stats.sem(estimates))


def test_ignoring_conversations_would_not_cover_it():
    rng = np.random.default_rng(2)
    together, naive = [], []
    for _ in range(400):
        runs = traffic(rng, 1000, 0.2, turns=10)
        for covered, groups in ((together, runs.conversation), (naive, None)):
            rate = estimate_rate(census(runs.failed, groups))
            covered.append(rate.low <= 0.2 <= rate.high)
    assert np.mean(together) >= 0.93
    assert np.mean(naive) < 0.85


@pytest.mark.parametrize(("auroc", "least"), [(0.9, 1.7), (0.5, 1 / 1.1)])
def test_a_good_guide_saves_calls_and_a_useless_one_costs_few(auroc, least):
    rng = np.random.default_rng(3)
    cost = {True: 0, False: 0}
    for _ in range(10):
        runs = traffic(rng, 30_000, 0.1, auroc=auroc)
        for guided in cost:
            rate = estimate_rate(sample(rng, runs, 0.1, guided=guided))
            cost[guided] += rate.n * (rate.high - rate.low) ** 2
    assert cost[False] / cost[True] >= least


def test_runs_with_nothing_to_judge_are_outside_the_rate():
    rng = np.random.default_rng(4)
    runs = traffic(rng, 200_000, 0.2)
    drawn = sample(rng, runs, 0.1, judge_fails=0.3)
    empty = (runs.guide_values > 0.9) & (rng.random(200_000) < 0.8)  # Mostly the safe ones.
    rate = estimate_rate(
        replace(drawn, skipped=drawn.drawn & empty, failed=np.where(empty, np.nan, drawn.failed))
    )
    truth = runs.failed[~empty].mean()
    assert truth > 0.3
    assert rate.low <= truth <= rate.high < rate.low + 0.03


@given(st.lists(st.floats(0, 1), min_size=1), st.floats(0, 1))
def test_probabilities_average_the_rate_and_keep_the_floor(predictions, rate):
    chances = probabilities(np.array(predictions), np.array(predictions), rate)
    assert chances.mean() == pytest.approx(rate, abs=1e-9)
    assert FLOOR * rate <= chances.min() <= chances.max() <= 1


def test_doubt_draws_the_judge():
    predictions = np.array([0.001, 0.1, 0.5, 0.999, np.nan])
    safe, unsure, coin, doomed, unknown = probabilities(predictions, predictions, 0.1)
    assert safe == pytest.approx(doomed)
    assert safe < unsure < coin
    assert unknown == 0.1


def test_calibration_ignores_the_guides_scale_and_direction():
    runs = traffic(np.random.default_rng(5), 3000, 0.1)
    for values in (runs.guide_values**8, 1 - runs.guide_values):
        predicted = calibrate(values, runs.failed.astype(float)).predict(values)
        assert np.abs(predicted - (1 - runs.guide_values)).mean() < 0.02


def test_a_guide_that_is_always_right_still_leaves_the_floor():
    failed = (np.arange(500) % 10 == 0).astype(float)
    guide = Guide()
    guide.learn(1 - failed, failed)
    predictions, chances = guide.assign(1 - failed, 0.1)
    assert np.abs(predictions - failed).max() < 0.1
    assert chances.min() >= FLOOR * 0.1


def test_draws_are_uniform_even_for_counted_ids():
    draws = [draw(f"{number:032x}") for number in range(5000)]
    assert stats.kstest(draws, "uniform").pvalue > 0.01


def test_pace_is_full_on_schedule_and_nil_without_money():
    assert pace(1, 1, demand=0.2) == pace(0.4, 0.5, demand=0) == 1
    assert 1 > pace(0.36, 0.5, 0) > pace(0.3, 0.5, 0) > pace(0.3, 0.5, 1) > pace(0, 0.5, 0) == 0
    assert pace(1, 1, demand=0, usual=0.02) == pytest.approx(0.02)


def test_a_long_tailed_mean_is_covered():
    rng = np.random.default_rng(6)
    means = [clustered.mean(rng.lognormal(size=200), np.ones(200)) for _ in range(1000)]
    assert np.mean([each.low <= math.exp(0.5) <= each.high for each in means]) >= 0.93


def test_with_every_run_labelled_agreement_is_the_plain_count():
    rng = np.random.default_rng(7)
    people = rng.random(400) < 0.2
    judge = people ^ (rng.random(400) < 0.1)
    pairs = [
        Pair(judge_failed=judge[at], person_failed=people[at], probability=1, group=at)
        for at in range(400)
    ]
    found = agreement(estimate_rate(census(judge)), pairs)
    assert found.corrected.estimate == pytest.approx(people.mean())
    assert found.sensitivity.estimate == pytest.approx(recall_score(people, judge))
    assert found.specificity.estimate == pytest.approx(recall_score(~people, ~judge))
    assert found.kappa.estimate == pytest.approx(cohen_kappa_score(people, judge))


def test_labels_on_the_judges_fails_alone_correct_nothing():
    pairs = [Pair(judge_failed=True, person_failed=True, probability=1, group=0)]
    assert agreement(Estimate(0.1, 0.05, 0.2), pairs) == Agreement()


def test_a_judge_that_fails_nothing_can_be_corrected():
    pairs = [
        Pair(judge_failed=False, person_failed=at < 10, probability=0.5, group=at)
        for at in range(100)
    ]
    found = agreement(Estimate(0, 0, 0.02), pairs)
    assert (found.corrected.estimate, found.sensitivity.estimate) == pytest.approx((0.1, 0))


def test_the_corrected_rate_and_the_judges_errors_are_covered():
    rng = np.random.default_rng(8)
    covered = [check_judge(rng, labels=100) for _ in range(120)]
    assert min(np.mean([each[name] for each in covered]) for name in covered[0]) >= 0.93


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_four_agreeing_labels_do_not_rule_out_chance(rate):
    pairs = [
        Pair(judge_failed=at < 2, person_failed=at < 2, probability=0.1, group=at)
        for at in range(4)
    ]
    kappa = agreement(Estimate(rate, rate - 0.02, rate + 0.02), pairs).kappa
    assert kappa.low < 0 < kappa.estimate == pytest.approx(1)


def test_guided_conversations_keep_their_share_and_give_a_true_rate():
    assert judge_conversations(np.random.default_rng(9), trials=200) == {
        "share": pytest.approx(0.1, abs=0.005),
        "estimate": pytest.approx(0.1, abs=0.004),
        "covered": pytest.approx(0.96, abs=0.03),
        "saving": pytest.approx(1.4, abs=0.25),
    }
