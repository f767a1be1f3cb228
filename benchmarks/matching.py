"""Precision and coverage of matching requests to golden cases.

python benchmarks/matching.py DATA

The threshold is chosen on the train parts of the intent sets alone. It is then measured on their
dev parts, where the same intent is a right match, and on the airline conversations, where the same
task is.
"""

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldspan_files.rows.read import read_rows
from goldspan_scorers import Case, Run
from goldspan_scorers.cases.matching import DEFAULT_THRESHOLD, CaseIndex, request_of
from goldspan_scorers.offline.labelled import read_examples
from goldspan_traces.run import Message

SETS = ("banking77", "clinc150")
WANTED_PRECISION = 0.955  # 95%, and a little for the luck of the draw.
TRAIN_QUERIES = 3000
# Cases for each intent, the share of the intents that have any, and how often they are drawn.
LAYOUTS = ((1, 1.0, 8), (5, 0.5, 4), (5, 1.0, 4), (20, 1.0, 2), (40, 1.0, 2))

Labelled = list[tuple[str, str]]
Outcomes = list[tuple[float, bool]]  # For each query: its best similarity, and if that is right.


def match(cases: Labelled, queries: Labelled) -> Outcomes:
    index = CaseIndex([Case(input=text, category=label) for text, label in cases], threshold=0)
    found = index.nearest([text for text, _ in queries])
    return [
        (each.similarity, each.case.category == label) if each else (0, False)
        for each, (_, label) in zip(found, queries, strict=True)
    ]


def draw(rows: Labelled, each: int, share: float, seed: int) -> Labelled:
    chance = random.Random(seed)
    by_intent = defaultdict(list)
    for text, intent in chance.sample(rows, len(rows)):
        if intent != "oos":
            by_intent[intent].append((text, intent))
    intents = chance.sample(sorted(by_intent), round(share * len(by_intent)))
    return [row for intent in intents for row in by_intent[intent][:each]]


def layouts(pool: Labelled, queries: Labelled) -> Iterator[tuple[str, Outcomes]]:
    for each, share, draws in LAYOUTS:
        drawn = [draw(pool, each, share, seed) for seed in range(draws)]
        name = f"{each} for {'each intent' if share == 1 else 'half of the intents'}"
        yield name, [outcome for cases in drawn for outcome in match(cases, queries)]


def accepted(outcomes: Outcomes, threshold: float) -> list[bool]:
    return [right for similarity, right in outcomes if similarity >= threshold]


def choose_threshold(trials: list[Outcomes]) -> float:
    """The lowest at which every trial has the wanted precision."""
    for step in range(50, 100):
        matches = [accepted(outcomes, step / 100) for outcomes in trials]
        if all(sum(each) >= WANTED_PRECISION * len(each) for each in matches):
            return step / 100
    return 1


def airline(path: Path) -> Outcomes:
    """Each trial in turn gives the cases, one for each task, and the other trials the queries."""
    by_task = defaultdict(list)
    for row in read_rows(path, required=("task_id", "messages")):
        said = [each["content"] for each in row.values["messages"] if each["role"] == "user"]
        history = tuple(Message(role="user", text=text) for text in said[:-1])
        request = request_of(Run(input=said[-1], history=history)) or ""
        by_task[row.need("task_id")].append((request, row.need("task_id")))
    trials = [list(trial) for trial in zip(*by_task.values(), strict=True)]
    return [
        outcome
        for cases in trials
        for outcome in match(
            cases, [row for other in trials if other is not cases for row in other]
        )
    ]


def show(name: str, cases: str, outcomes: Outcomes) -> None:
    cells = []
    for threshold in (DEFAULT_THRESHOLD, 0.7, 0.6):
        matches = accepted(outcomes, threshold)
        cells.append(f"{sum(matches) / len(matches):.1%} / {len(matches) / len(outcomes):.1%}")
    print("|", " | ".join([name, cases, *cells]), "|")


def show_speed(rows: Labelled) -> None:
    started = time.process_time()
    index = CaseIndex([Case(input=text) for text, _ in rows[:3000]])
    built = time.process_time()
    index.nearest(texts := [text for text, _ in rows[3000:]])
    each_ms = (time.process_time() - built) / len(texts) * 1000
    print(f"3,000 cases: indexed in {built - started:.2f} s, {each_ms:.2f} ms for each query")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds intent/ and trajectories/")
    data = parser.parse_args(arguments).data

    def read(name: str, part: str) -> Labelled:
        rows = list(zip(*read_examples(data / "intent" / f"{name}.{part}.jsonl.gz"), strict=True))
        return random.Random(0).sample(rows, len(rows))

    train = {name: read(name, "train") for name in SETS}
    trials = [
        outcomes
        for rows in train.values()
        for _, outcomes in layouts(rows[TRAIN_QUERIES:], rows[:TRAIN_QUERIES])
    ]
    print(f"Chosen on train: {choose_threshold(trials)}. The default: {DEFAULT_THRESHOLD}.\n")
    print(f"| set | cases | precision / coverage at {DEFAULT_THRESHOLD} | at 0.7 | at 0.6 |")
    print("| --- | --- | --- | --- | --- |")
    for name, rows in train.items():
        dev = read(name, "dev")
        for layout, outcomes in layouts(rows, dev):
            show(name, layout, outcomes)
        show(name, "all of train", match([row for row in rows if row[1] != "oos"], dev))
    show("airline", "1 for each task", airline(data / "trajectories" / "tau_airline.jsonl.gz"))
    print()
    show_speed(train[SETS[0]])


if __name__ == "__main__":
    main()
