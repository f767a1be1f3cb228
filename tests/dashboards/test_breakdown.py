"""The order of a breakdown, on simulated runs."""

import numpy as np

from goldspan_collector.store.breakdown import breakdown
from goldspan_collector.times import Period
from support.sampled import census
from support.stored import write_runs, write_scores


def test_a_truly_bad_tenant_comes_before_300_tiny_ones_that_fail_by_chance(store):
    """Each of three dimensions is a draw of its own: 10% of runs fail, but 30% of one tenant's."""
    random = np.random.default_rng(0)
    failed = np.arange(3000) < 300
    tenants = {}
    for draw in range(3):
        values = np.array([f"tiny{each}" for each in random.integers(300, size=3000)])
        values[random.random(3000) < 0.7] = "large"
        values[random.choice(300, 60, replace=False)] = "bad"
        values[300 + random.choice(2700, 140, replace=False)] = "bad"
        tenants[f"tenant{draw}"] = values.tolist()
    dimensions = [{name: held[run] for name, held in tenants.items()} for run in range(3000)]
    write_runs(store, 3000, dimensions=dimensions)
    write_scores(store, census(failed), dimensions=dimensions)

    def rate(row):
        return row["rates"]["hallucination"]["estimate"]

    for name in tenants:
        found = breakdown(store, name, Period(), {}, 1000)
        assert max(found, key=rate)["runs"] <= 3
        assert (found[0]["value"], rate(found[0])) == ("bad", 0.3)
        assert [row["value"] for row in found if row["worse_in"]] == ["bad"]
