"""How often a backtest and `versions compare` give each verdict, where the truth is known.

    PYTHONPATH=tests python benchmarks/backtest.py [TRIALS]

The traffic is simulated; the intervals and the verdicts are the product's own.
"""

import sys

import numpy as np

from goldspan_stats.noninferiority import growth_to_settle, rounded_up
from support.simulated_backtests import MARGIN, backtest, cost, paired, verdicts, versions

SIZES = (50, 200, 500)  # Conversations.
KINDS = ("single turns", "scattered runs", "whole conversations", "long conversations")
PASSES = ("better", "no_worse")


def row(name, counted, trial, trials, *arguments, **options):
    found = (verdicts(trial, trials, size, *arguments, **options) for size in SIZES)
    cells = (f"{100 * sum(shares[each] for each in counted):.1f}" for shares in found)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def settled_at_the_named_size(trials):
    rng, settled = np.random.default_rng(0), []
    for _ in range(trials):
        first = paired(rng, 50, 0.0, "scattered runs", noise=0.03)
        if growth := growth_to_settle(first.interval, MARGIN):
            size = min(rounded_up(50 * growth), 2000)
            settled.append(backtest(rng, size, 0.0, "scattered runs", noise=0.03) != "unclear")
    return np.mean(settled)


def main(trials):
    print(f"Worse by the margin, and passed (%), with {SIZES} conversations")
    for how in (*KINDS, "runs that diverge"):
        row(how, PASSES, backtest, trials, MARGIN, how)
    row("single turns, 5% flip", PASSES, backtest, trials, MARGIN, "single turns", noise=0.05)
    row("scattered runs, 5% flip", PASSES, backtest, trials, MARGIN, "scattered runs", noise=0.05)
    row("cost", PASSES, cost, trials, MARGIN)
    for how in KINDS:
        row(f"versions: {how}", PASSES, versions, trials, MARGIN, how)
    print("Other candidates, of whose runs 3% flip each way")
    usual, few = {"how": "scattered runs", "noise": 0.03}, trials // 4
    row("as good: passed", PASSES, backtest, few, 0.0, **usual)
    row("as good, 2% diverge: passed", PASSES, backtest, few, 0.0, diverged=0.02, **usual)
    row("as good: better or worse", ("better", "worse"), backtest, few, 0.0, **usual)
    row("twice the margin: worse", ("worse",), backtest, few, 2 * MARGIN, **usual)
    print(f"Settled by a new sample of the size named: {settled_at_the_named_size(few):.0%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
