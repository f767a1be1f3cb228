"""Rates in seeded simulations: coverage, judge calls saved, the budget, and the query's speed.

python benchmarks/rates.py coverage | saving | labels | budget | speed
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from goldspan_collector.judging.sampling import Sampler, SamplingConfig
from goldspan_collector.store.schema.run_tables import SCORES
from goldspan_dashboards.rates import rate_query
from goldspan_scorers.scorer import Scorer
from goldspan_stats.intervals import wilson
from goldspan_stats.sampling import Guide
from goldspan_traces import Run
from support.reference_rates import estimate_rate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # The tests run the same simulations.
from support.collector import new_store
from support.sampled import Traffic, check_judge, sample, traffic

RATE = 0.1
TRIALS = {100: 2000, 1000: 600, 5000: 500}  # By the number of verdicts.
KINDS = {
    "good guide": ({}, 0.0),
    "useless guide": ({"auroc": 0.5}, 0.0),
    "miscalibrated guide": ({"miscalibrated": True}, 0.0),
    "correlated turns": ({"turns": 5}, 0.0),
    "judge fails a tenth": ({}, 0.1),
}


def show(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def coverage(rng: np.random.Generator) -> None:
    truths = (0.01, 0.05, 0.2)
    show(f"% covered, at {tuple(TRIALS)} verdicts", *(f"{t:.0%}" for t in truths))
    for name, (kind, judge_fails) in KINDS.items():
        cells = ([covered(rng, truth, n, kind, judge_fails) for n in TRIALS] for truth in truths)
        show(name, *(" / ".join(cell) for cell in cells))


def covered(
    rng: np.random.Generator, truth: float, verdicts: int, kind: dict, judge_fails: float
) -> str:
    hits = 0
    for _ in range(TRIALS[verdicts]):
        runs = traffic(rng, round(verdicts / RATE / (1 - judge_fails)), truth, **kind)
        rate = estimate_rate(sample(rng, runs, RATE, judge_fails=judge_fails))
        hits += rate.low <= truth <= rate.high
    return f"{100 * hits / TRIALS[verdicts]:.1f}"


def calls_saved(
    rng: np.random.Generator, make: Callable[[int], Traffic], verdicts: int, *, cold: bool
) -> str:
    """Calls that a uniform sample with Wilson's interval needs for the same width, over ours."""
    ours = uniform = 0.0
    for _ in range(min(200, 100_000 // verdicts)):
        guide = None
        if not cold:
            earlier, guide = make(2000), Guide()
            scored = ~np.isnan(earlier.guide_values)
            guide.learn(earlier.guide_values[scored], earlier.failed[scored].astype(float))
        runs = make(round(verdicts / RATE))
        rate = estimate_rate(sample(rng, runs, RATE, guide=guide))
        low, high = wilson(runs.failed.mean() * rate.n, rate.n)
        ours += (rate.high - rate.low) ** 2
        uniform += (high - low) ** 2
    return f"{uniform / ours:.2f}"


def saving(rng: np.random.Generator) -> None:
    sizes = (100, 500, 1000, 5000)
    show("verdicts", *sizes)
    for auroc, cold in product((0.9, 0.5), (False, True)):
        make = partial(traffic, rng, truth=0.1, auroc=auroc)
        name = f"AUROC {auroc}, {'from a cold start' if cold else 'after 2,000 earlier verdicts'}"
        show(name, *(calls_saved(rng, make, size, cold=cold) for size in sizes))
    runs = traffic(rng, 200_000, 0.1)
    print(f"The plain mean of the guided sample: {np.nanmean(sample(rng, runs, RATE).failed):.1%}")


def labels(rng: np.random.Generator, trials: int = 500) -> None:
    for count in (50, 200):
        results = [check_judge(rng, count) for _ in range(trials)]
        shares = {name: np.mean([each[name] for each in results]) for name in results[0]}
        show(f"{count} labels", *(f"{name} {share:.1%}" for name, share in shares.items()))


def budget(rng: np.random.Generator) -> None:
    show("demand / budget", "day", "spent", "in the first hour", "in the leanest hour")
    judge = Scorer(name="judge", version="1", function=print, sampled=True, paid=True)
    clock = [0.0]
    for demand in (0.5, 2, 10, 100):
        hours = np.zeros(48)
        with new_store() as store:
            sampler = Sampler(SamplingConfig(daily_budget_usd=1), store, clock=lambda: clock[0])
            rows = []
            for minute in range(2 * 1440):
                clock[0] = 20_000 * 86_400 + 60 * minute
                if minute == 1440:  # The second day reads the first one's draws.
                    store.insert(SCORES, rows)
                count = rng.poisson(demand * 500 / RATE / 1440)
                runs = [Run(trace_id=rng.bytes(16).hex()) for _ in range(count)]
                decisions = sampler.decide(judge, runs, [None] * count)
                for run, decision in zip(runs, decisions, strict=True):
                    row = {"time": clock[0] * 10**9, "trace_id": run.trace_id, "name": judge.name}
                    rows.append(
                        row | {"probability": decision.probability, "sampling_reason": "simulated"}
                    )
                    if decision.drawn and sampler.may_spend(judge):
                        sampler.charge(judge, run.trace_id, 0.002)
                        hours[minute // 60] += 0.002
        for number, day in enumerate(hours.reshape(2, 24), start=1):
            show(demand, number, *(f"{share:.1%}" for share in (day.sum(), day[0], day.min())))


def speed(rng: np.random.Generator, rows: int = 3_000_000) -> None:
    with new_store() as store:
        store.execute(
            f"""
            INSERT INTO score_rows (time, trace_id, session_id, name, origin, probability, drawn,
                status, passed, prediction)
            SELECT 1790000000 + number / 35, hex(sipHash128(number)), toString(intDiv(number, 5)),
                'hallucination', 'production', 0.1, number % 10 = 0 AS d, if(d, 'ok', 'skipped'),
                if(d, cityHash64(number) % 10 > 0, NULL), cityHash64(number) % 20 / 100
            FROM numbers({rows})
            """
        )
        queries = {
            "a plain mean": "SELECT name, avg(passed) FROM scores GROUP BY name",
            "the rate": rate_query(),
            "the rate by hour": rate_query(by={"hour": "toStartOfHour(time)"}),
        }
        for name, sql in queries.items():
            start = time.process_time()
            for _ in range(3):
                store.query(sql)
            show(name, f"{rows:,} rows", f"{(time.process_time() - start) / 3:.2f} s of CPU")


def main() -> None:
    parts = {part.__name__: part for part in (coverage, saving, labels, budget, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part](np.random.default_rng(0))


if __name__ == "__main__":
    main()
