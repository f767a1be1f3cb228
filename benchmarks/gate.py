"""How often the gate fails against a baseline, for simulated agents whose true quality is known.

    python benchmarks/gate.py [TRIALS]

The outcomes are drawn at random; the comparison and the gate are the product's own.
"""

import random
import sys

from goldspan_replay.results.baseline import compare_results
from goldspan_replay.results.gate import decide
from goldspan_replay.results.result import Outcome, Result
from goldspan_scorers import Score


def outcome(draw, chance, size):
    """Passes with that chance. Its other figures are noisy enough to trip their own tests."""
    passed, tokens = draw.random() < chance, int(size * draw.lognormvariate(7, 0.8))
    keywords = Score(name="keywords", value=1.0 if passed else draw.random(), passed=passed)
    grounded = draw.betavariate(2, 1)
    return Outcome(
        status="passed" if passed else "failed",
        scores=(keywords,),
        advisory=(Score(name="grounding", value=grounded, passed=grounded > 0.5),),
        latency_ms=size * draw.lognormvariate(7, 1),
        input_tokens=tokens,
        cost_usd=tokens / 1e6,
    )


def failure_rate(before, after, *, cases, trials, repeats=1, uneven=False):
    """With `uneven`, most cases nearly always pass or nearly always fail, as in real sets."""
    draw = random.Random(f"{before} {after} {cases} {repeats} {uneven}")
    failures = 0
    for _ in range(trials):
        chances = [draw.betavariate(before, 1 - before) if uneven else before for _ in range(cases)]
        sizes = [draw.lognormvariate(0, 0.5) for _ in range(cases)]
        old, new = (
            [
                Result(
                    id=str(n),
                    attempts=tuple(
                        outcome(draw, chances[n] * kept, sizes[n]) for _ in range(repeats)
                    ),
                )
                for n in range(cases)
            ]
            for kept in (1, after / before)
        )
        checks = decide(new, {}, {}, compare_results(old, new))
        failures += not all(check.passed for check in checks)
    return failures / trials


SCENARIOS = [
    (0.98, 0.98, {"cases": 100}),
    (0.8, 0.8, {"cases": 20}),
    (0.8, 0.8, {"cases": 100}),
    (0.8, 0.8, {"cases": 100, "uneven": True}),
    (0.8, 0.8, {"cases": 30, "repeats": 3}),
    (0.5, 0.5, {"cases": 100}),
    (0.98, 0.8, {"cases": 100}),
    (0.98, 0.9, {"cases": 100}),
]

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"Simulated agents, {trials} trials a row")
    for before, after, options in SCENARIOS:
        rate = failure_rate(before, after, trials=trials, **options)
        print(f"{before:.0%} to {after:.0%}, {options}: the gate fails {rate:.1%}", flush=True)
