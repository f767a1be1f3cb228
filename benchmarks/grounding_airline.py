"""Flags on a real airline agent's replies, and on the same replies with one error planted.

python benchmarks/grounding_airline.py DATA
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from grounding_data import airline_turns

from goldspan_scorers.grounding import Grounding
from goldspan_traces.run import Run

_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
Change = Callable[[str, random.Random], str]


def other_amount(written: str, rng: random.Random) -> str:
    value = int(written.replace(",", ""))
    return str(value + rng.choice((-1, 1)) * rng.randint(1, max(1, value // 4)))


def other_count(written: str, rng: random.Random) -> str:
    return str(int(written) + rng.randint(1, 4))


def other_day(written: str, rng: random.Random) -> str:
    return str((int(written) + rng.choice((-3, -2, -1, 1, 2, 3)) - 1) % 28 + 1)


def other_id(written: str, rng: random.Random) -> str:
    at = rng.choice([at for at, character in enumerate(written) if character.isdigit()])
    return f"{written[:at]}{(int(written[at]) + rng.randint(1, 9)) % 10}{written[at + 1 :]}"


# The places are found without the scorer's own reader, so that its blind spots count as misses.
ERRORS: dict[str, tuple[str, Change]] = {
    "amount": (r"\$([1-9](?:,?\d)*)", other_amount),
    "count": (r"(?<![$\d])(\d+) (?:\w+ ){0,2}(?:bags?|passengers?|seats?|days|hours)", other_count),
    "date": (rf"(?:{_MONTH}) (\d\d?)\b", other_day),
    "id": (r"\b((?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{6})\b", other_id),
}


def plant(run: Run, kind: str, rng: random.Random) -> Run | None:
    """The run with one figure of this kind changed, if its answer has any."""
    pattern, change = ERRORS[kind]
    answer = run.output or ""
    if not (places := list(re.finditer(pattern, answer))):
        return None
    start, end = rng.choice(places).span(1)
    return replace(run, output=answer[:start] + change(answer[start:end], rng) + answer[end:])


def report(data: Path, scorer: Grounding) -> None:
    for part, tasks in (("train", "Even"), ("dev", "Odd")):
        runs = list(airline_turns(data, part))
        verdicts = [scorer(run).passed for run in runs]
        counts = Counter(verdicts)
        print(
            f"{tasks} tasks: {len(runs)} replies, {counts[None]} skipped, {counts[False]} flagged"
        )
        for kind in ERRORS:
            rng = random.Random(0)
            planted = [plant(run, kind, rng) for run in runs]
            found = [
                scorer(run).passed is False
                for run, verdict in zip(planted, verdicts, strict=True)
                if run and verdict is not False
            ]
            share = sum(found) / len(found)
            print(f"  a wrong {kind}: {sum(found)} of {len(found)} flagged ({share:.0%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds trajectories/")
    report(parser.parse_args().data, Grounding())
