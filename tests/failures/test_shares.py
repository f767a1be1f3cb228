"""Shares of planted failure modes, some of which only a sampled judge sees."""

import numpy as np
import pytest

from support.planted_failures import MODES, TOP_FIVE, covers, measure, plant


def test_sampled_modes_rank_fairly_and_intervals_cover_the_truth(store):
    plant(store, services=12, runs=15_000)
    services = measure(store)
    rows = [row for each in services for row in each]
    assert sum({row["id"] for row in each[:5]} == TOP_FIVE for each in services) >= 11
    assert np.mean(list(map(covers, rows))) >= 0.93
    for name in TOP_FIVE:
        own = [row for row in rows if row["id"] == name]
        assert np.mean([row["estimate"] for row in own]) == pytest.approx(MODES[name][0], rel=0.12)
        assert all(row["high"] < 3 * row["low"] for row in own)
        assert {bool(row["sampled"]) for row in own} == {MODES[name][1]}
