"""Failure modes in seeded simulations: their rank, their intervals, and false alarms of new ones.

python benchmarks/failure_modes.py [SERVICES] [RUNS]
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from goldspan_stats.drift.traffic import LATEST_RUNS
from goldspan_stats.failure_modes import is_new
from support.collector import new_store
from support.planted_failures import MODES, TOP_FIVE, covers, measure, plant

BATCH = 25


def shares(count, runs):
    services = []
    for seed in range(count // BATCH):
        with new_store() as store:
            plant(store, BATCH, runs, seed)
            services += measure(store)
    right = np.mean([{row["id"] for row in rows[:5]} == TOP_FIVE for rows in services])
    raw = [sorted(rows, key=lambda row: -row["runs"])[:5] for rows in services]
    print(f"{len(services)} services of {runs:,} runs. The top five are right in {right:.1%};")
    print(f"by raw counts, in {np.mean([{r['id'] for r in top} == TOP_FIVE for top in raw]):.1%}.")
    for name, (share, judged) in MODES.items():
        own = [row for rows in services for row in rows if row["id"] == name]
        print(
            f"{share:6.1%} {'judge' if judged else 'every run':<9}  "
            f"mean {np.mean([row['estimate'] for row in own]):.2%}  "
            f"covered {sum(map(covers, own)) / len(services):.1%}"
        )
    listed = [row for rows in services for row in rows[:5]]
    print(f"The intervals of the listed top five cover {np.mean(list(map(covers, listed))):.1%}.")


def false_alarms(modes=200_000, sightings=40):
    """Steady modes at rates from 0.01% to 10%, each tested at each of its first sightings."""
    chance = np.random.default_rng(0)
    rates = 10 ** chance.uniform(-4, -1, (modes, 1))
    places = chance.geometric(rates, (modes, sightings)).cumsum(axis=1)
    since = places - places[:, :1] + 1
    before = np.minimum(places[:, :1] - 1, LATEST_RUNS - since)
    seen = np.arange(1, sightings + 1)
    tested = np.argwhere((seen / since >= 0.01) & (3 * before > since)).tolist()
    alarms = {m for m, k in tested if is_new(k + 1, k + 1, before[m, k], since[m, k])}
    print(f"{len(alarms)} of {modes:,} steady modes were called new.")


if __name__ == "__main__":
    shares(*map(int, sys.argv[1:3] or (300, 20_000)))
    false_alarms()
