"""How well free text is grouped into failure modes, against the intents that people gave it.

    python benchmarks/failure_wordings.py ../shared/data/intent/*.dev.jsonl.gz

Each file has rows of `text` and `intent`. Its texts stand in for the comments of negative feedback.
"""

import gzip
import json
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from goldspan_scorers.failures.failure import Failure
from goldspan_scorers.failures.grouping import ModeIndex
from goldspan_text.templates import template

STREAMS, INTENTS = 50, 10


def modes_of(texts):
    index = ModeIndex()
    comments = (Failure(kind="feedback", label="", text=template(t), free_text=True) for t in texts)
    return [index.assign(each)[0] for each in comments]


def b_cubed(modes, intents):
    """The mean share of a text's mode that has its intent, and of its intent in that mode."""
    both = Counter(zip(modes, intents, strict=True))
    by_mode, by_intent = Counter(modes), Counter(intents)
    precision = sum(n * n / by_mode[mode] for (mode, _), n in both.items()) / len(modes)
    recall = sum(n * n / by_intent[intent] for (_, intent), n in both.items()) / len(modes)
    return (
        precision,
        recall,
        2 * precision * recall / (precision + recall),
        len(by_mode),
        len(modes),
    )


def measure(path):
    texts = defaultdict(list)
    with gzip.open(path) as lines:
        for row in map(json.loads, lines):
            texts[row["intent"]].append(row["text"])
    texts.pop("oos", None)  # These have no subject in common.
    figures = []
    for chance in map(random.Random, range(STREAMS)):
        rows = [
            (text, each) for each in chance.sample(sorted(texts), INTENTS) for text in texts[each]
        ]
        chance.shuffle(rows)
        figures.append(b_cubed(modes_of(text for text, _ in rows), [each for _, each in rows]))
    precision, recall, f1, modes, size = np.mean(figures, axis=0)
    print(
        f"{Path(path).name}: precision {precision:.2f}, recall {recall:.2f}, F1 {f1:.2f}; "
        f"{modes:.0f} modes for {size:.0f} texts of {INTENTS} intents"
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        measure(name)
