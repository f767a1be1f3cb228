import numpy as np
import pytest
from scipy import stats

from goldspan_stats.paired import detectable_drop, mean_difference, p_values


def flips(random, cases, down, up):
    return random.choice([-1, 1, 0], cases, p=[down, up, 1 - down - up]).tolist()


def test_passes_and_failures_get_the_exact_binomial_test():
    low, high = p_values([-1] * 8 + [1] * 2 + [0] * 90)
    assert low == pytest.approx(stats.binomtest(2, 10, alternative="less").pvalue)
    assert high == pytest.approx(stats.binomtest(2, 10, alternative="greater").pvalue)
    assert p_values([0, 0]) == (1, 1)


def test_other_values_agree_with_a_full_permutation_test():
    """With the shipped stopping rule, also for p-values that are near a verdict."""
    random, errors = np.random.default_rng(3), {"near a verdict": [], "others": []}
    for shift in np.linspace(-1, 0.3, 40):
        values = random.normal(shift, 1, 11)
        exact = stats.permutation_test(
            [values], np.sum, permutation_type="samples", alternative="less", vectorized=True
        ).pvalue
        found = p_values(values.tolist())[0]
        errors["near a verdict" if 0.005 < exact < 0.1 else "others"].append(found / exact - 1)
        assert exact > 0.025 or found <= 0.05
        assert exact < 0.1 or found > 0.05

    assert len(errors["near a verdict"]) >= 10
    assert np.sqrt(np.mean(np.square(errors["near a verdict"]))) < 0.12
    assert abs(np.mean(errors["others"])) < 0.1


def test_the_detectable_drop_is_found_four_times_in_five():
    random, drop = np.random.default_rng(1), detectable_drop(100, 0.03, 0.04)
    found = [p_values(flips(random, 100, 0.03 + drop, 0.03))[0] <= 0.04 for _ in range(1000)]
    assert np.mean(found) == pytest.approx(0.8, abs=0.04)
    assert detectable_drop(4, 0, 0.04) is None


@pytest.mark.parametrize(("down", "up"), [(0.02, 0.0), (0.2, 0.05)])
def test_the_interval_of_a_difference_covers_the_truth(down, up):
    random = np.random.default_rng(2)
    found = [mean_difference(flips(random, 30, down, up), share=True) for _ in range(600)]
    assert np.mean([each.low <= up - down <= each.high for each in found]) >= 0.93
