"""The intent router on BANKING77 and CLINC150: trained on train, measured on dev.

python benchmarks/intent.py DATA [--no-neural]
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from goldspan_scorers.intent import IntentRouter, Prediction
from goldspan_scorers.intent.evaluation import (
    BASELINE,
    RouterEvaluation,
    evaluate,
    predict_baseline,
)
from goldspan_scorers.offline.labelled import read_examples

SETS = ("banking77", "clinc150")
ENCODER = "Xenova/all-MiniLM-L6-v2"
COLUMNS = (
    *("set", "router", "accuracy", "calibration error", "no model at 98%"),
    *("threshold from train: no model / right", "out of scope: found / false / AUROC"),
    *("train, s", "ms for one / in a batch", "file, MB"),
)


def measure(predictions: Sequence[Prediction], intents: Sequence[str]) -> RouterEvaluation:
    return evaluate(predictions, intents, wanted_accuracy=0.98, call_cost_usd=0)


def quality(dev: RouterEvaluation, train: RouterEvaluation | None) -> list[str]:
    advised = detection = "-"
    if train and train.recommended:
        threshold = train.recommended.threshold
        point = next(point for point in dev.curve if point.threshold == threshold)
        advised = f"{threshold:.2f}: {point.coverage:.1%} / {point.accuracy:.1%}"
    if (outside := dev.out_of_scope).rows:
        detection = f"{outside.recall:.0%} / {outside.false_alarms:.1%} / {outside.auroc:.3f}"
    coverage = dev.recommended.coverage if dev.recommended else 0
    shares = (dev.accuracy, dev.calibration_error, coverage)
    return [*(f"{share:.1%}" for share in shares), advised, detection]


def router_cells(
    train: tuple[list[str], list[str]], dev: tuple[list[str], list[str]], encoder: str | None
) -> list[str]:
    texts, intents = dev
    started = time.process_time()
    router = IntentRouter.train(*train, encoder=encoder)
    trained = time.process_time()
    predictions = router.predict_many(texts)
    batched = time.process_time()
    for text in texts[:500]:
        router.predict(text)
    single_ms = (time.process_time() - batched) / len(texts[:500]) * 1000
    with tempfile.TemporaryDirectory() as folder:
        router.save(path := Path(folder, "router"))
        megabytes = path.stat().st_size / 1e6
    held_out = measure(list(router.held_out.values()), [train[1][row] for row in router.held_out])
    return [
        *quality(measure(predictions, intents), held_out),
        f"{trained - started:.0f}",
        f"{single_ms:.2f} / {(batched - trained) / len(texts) * 1000:.2f}",
        f"{megabytes:.1f}",
    ]


def show(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds intent/NAME.{train,dev}.jsonl.gz")
    parser.add_argument("--no-neural", action="store_true", help="leave the embeddings out")
    options = parser.parse_args(arguments)
    show(*COLUMNS)
    show(*["---"] * len(COLUMNS))
    for name in SETS:
        train = read_examples(options.data / "intent" / f"{name}.train.jsonl.gz")
        dev = read_examples(options.data / "intent" / f"{name}.dev.jsonl.gz")
        baseline = measure(predict_baseline(*train, dev[0]), dev[1])
        show(name, BASELINE, *quality(baseline, None), "-", "-", "-")
        show(name, "default", *router_cells(train, dev, None))
        if not options.no_neural:
            show(name, "neural", *router_cells(train, dev, ENCODER))


if __name__ == "__main__":
    main()
