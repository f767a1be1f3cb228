import pytest

from goldspan_stats.intervals import Estimate
from goldspan_stats.noninferiority import (
    PairedDifference,
    RunPair,
    growth_to_settle,
    overall,
    verdict_of,
)
from support.simulated_backtests import MARGIN, backtest, cost, verdicts, versions

PASS, FAIL, UNKNOWN = (0, 0), (1, 1), (0, 1)


@pytest.mark.parametrize(
    ("trial", "size", "arguments"),
    [
        (backtest, 200, ["single turns"]),
        (backtest, 100, ["scattered runs"]),
        (backtest, 100, ["whole conversations"]),
        (backtest, 100, ["long conversations"]),
        (backtest, 100, ["runs that diverge"]),
        (cost, 200, []),
        (versions, 500, ["long conversations"]),
    ],
)
def test_a_candidate_that_is_worse_by_the_margin_passes_at_most_one_time_in_twenty(
    trial, size, arguments
):
    shares = verdicts(trial, 250, size, MARGIN, *arguments)

    assert shares["no_worse"] + shares["better"] <= 0.05


def test_the_default_sample_tells_an_equal_candidate_from_a_worse_one():
    assert verdicts(backtest, 50, 200, 0.0, "scattered runs", noise=0.02)["no_worse"] > 0.8
    assert verdicts(backtest, 50, 200, 0.1, "scattered runs", noise=0.02)["worse"] > 0.8


def test_a_small_sample_shows_a_broken_candidate_and_seldom_blames_an_equal_one():
    assert verdicts(backtest, 100, 15, 0.3, "scattered runs")["worse"] > 0.8
    assert verdicts(backtest, 400, 15, 0.0, "scattered runs", noise=0.08)["worse"] <= 0.05


def test_many_runs_of_few_conversations_are_little_evidence():
    apart, together = (
        PairedDifference([RunPair(run % count, PASS, PASS) for run in range(1000)]).interval()
        for count in (1000, 10)
    )

    assert (verdict_of(apart, MARGIN), verdict_of(together, MARGIN)) == ("no_worse", "unclear")


def test_unknown_runs_widen_the_interval_and_no_sample_makes_up_for_too_many():
    runs = [RunPair(run, PASS, UNKNOWN if run % 10 == 0 else PASS) for run in range(1000)]
    difference = PairedDifference(runs)

    assert difference.interval().estimate == 0
    assert difference.interval().high > 0.1
    assert growth_to_settle(difference.interval, MARGIN) is None


def test_the_sample_that_is_named_is_twice_the_one_that_would_just_do():
    def sample(copies):
        sides = [(PASS, FAIL), (FAIL, PASS), *[(PASS, PASS)] * 18] * copies
        return PairedDifference([RunPair(run, *each) for run, each in enumerate(sides)])

    copies = int(growth_to_settle(sample(1).interval, MARGIN) / 2)

    assert verdict_of(sample(copies + 1).interval(), MARGIN) == "no_worse"
    assert verdict_of(sample(copies - 1).interval(), MARGIN) == "unclear"


@pytest.mark.parametrize(
    ("difference", "verdict"),
    [
        ((-0.03, -0.05, -0.01), "better"),
        ((0.02, 0.01, 0.04), "no_worse"),
        ((0.04, 0.01, 0.07), "unclear"),
        ((0.2, -0.01, 0.4), "unclear"),
        ((0.08, 0.01, 0.15), "worse"),
    ],
)
def test_verdicts(difference, verdict):
    assert verdict_of(Estimate(*difference), MARGIN) == verdict


def test_a_gain_in_one_figure_hides_no_doubt_about_another():
    assert overall(["better", "unclear"]) == overall([]) == "unclear"
    assert overall(["better", "unclear", "worse"]) == "worse"
    assert overall(["better", "no_worse"]) == "better"
