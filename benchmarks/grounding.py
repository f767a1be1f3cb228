"""The grounding classifier on the dev parts: accuracy, transfer, calibration and speed.

python benchmarks/grounding.py DATA [--no-transfer]
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import grounding_airline
import numpy as np
from grounding_data import Example, read_set
from sklearn.metrics import roc_auc_score
from train_grounding import PUBLIC, fit, training_sets

from goldspan_scorers.grounding import Grounding
from goldspan_scorers.grounding.features import Floats
from goldspan_scorers.grounding.training import quality
from goldspan_traces.run import Document, Run, ToolCall

SETS = (*PUBLIC, "faithbench", "mtrag")
HEADLINE = ("ragtruth", "d2t", "begin", "mtrag")
COLUMNS = (
    *("set", "rows", "skipped", "AUROC", "skipped as passes", "set left out", "word overlap"),
    *("balanced accuracy", "calibration error", "ms a row", "times overlap"),
)


def overlap(run: Run) -> float:
    """The baseline: the share of the answer's words that the context has."""
    said = re.findall(r"\w+", (run.output or "").lower())
    known = set(re.findall(r"\w+", " ".join(d.text or "" for d in run.documents).lower()))
    return sum(word in known for word in said) / max(1, len(said))


def timed(scorer: Callable[[Run], float | None], runs: Sequence[Run]) -> tuple[Floats, float]:
    """The values, NaN where skipped, and the CPU milliseconds for one."""
    start = time.process_time()
    values = [scorer(run) for run in runs]
    return np.array(values, dtype=float), (time.process_time() - start) * 1000 / len(runs)


def calibration_error(values: Floats, grounded: Floats) -> float:
    """The mean gap between the value and the share grounded, over five bins of equal width."""
    gaps = np.bincount((values * 5).astype(int), values - grounded)
    return float(abs(gaps).sum() / len(values))


def measure(
    name: str, examples: list[Example], scorer: Grounding, unseen: Grounding | None
) -> float:
    runs = [example.run for example in examples]
    grounded = np.array([example.grounded for example in examples])
    values, ms = timed(lambda run: scorer(run).value, runs)
    baseline, baseline_ms = timed(overlap, runs)
    scored = ~np.isnan(values)
    found = quality(values[scored], ~grounded[scored], np.ones(scored.sum()))
    transfer = "-"
    if unseen:
        transferred, _ = timed(lambda run: unseen(run).value, runs)
        transfer = f"{roc_auc_score(grounded[scored], transferred[scored]):.3f}"
    show(
        *(name, len(runs), (~scored).sum(), f"{found.auroc:.3f}"),
        *(f"{roc_auc_score(grounded, np.where(scored, values, 1)):.3f}", transfer),
        *(f"{roc_auc_score(grounded, baseline):.3f}", f"{found.balanced_accuracy:.3f}"),
        f"{calibration_error(values[scored], grounded[scored]):.3f}",
        *(f"{ms:.2f}", f"{ms / baseline_ms:.1f}"),
    )
    return found.auroc


def left_out_models(data: Path) -> dict[str, Grounding]:
    """For each set that is trained on, a model that was trained on all the others."""
    sets, scorers = training_sets(data), {}
    with tempfile.TemporaryDirectory() as folder:
        for name in PUBLIC:
            path = Path(folder, f"{name}.json")
            fit({other: rows for other, rows in sets.items() if other != name}).save(path)
            scorers[name] = Grounding(path)
    return scorers


def report_sets(data: Path, scorer: Grounding, unseen: dict[str, Grounding]) -> None:
    show(*COLUMNS)
    show(*["---"] * len(COLUMNS))
    dev = {name: read_set(data, name, "dev") for name in SETS}
    aurocs = {}
    for name, examples in dev.items():
        aurocs[name] = measure(name, examples, scorer, unseen.get(name))
        tasks = sorted({example.task for example in examples})
        for task in tasks if len(tasks) > 1 else ():
            part = [example for example in examples if example.task == task]
            measure(f"{name}: {task}", part, scorer, unseen.get(name))
    print(f"\nMean AUROC of {', '.join(HEADLINE)}: {np.mean([aurocs[n] for n in HEADLINE]):.3f}\n")

    pooled = [example for name in HEADLINE for example in dev[name]]
    values, _ = timed(lambda run: scorer(run).value, [example.run for example in pooled])
    grounded = np.array([example.grounded for example in pooled])
    show("value", "rows", "mean value", "share grounded")
    show(*["---"] * 4)
    for low in (0, 0.2, 0.4, 0.6, 0.8):
        inside = (low <= values) & (values < low + 0.2)
        means = (f"{column[inside].mean():.2f}" for column in (values, grounded))
        show(f"{low:.1f} to {low + 0.2:.1f}", inside.sum(), *means)


def report_speed(scorer: Grounding) -> None:
    answer = (
        "Thanks for waiting! Order ORD-1003 was shipped with DHL and should arrive on 4 March. "
        "It holds 2 desk lamps, and the total was $43.50. Order ORD-1004 is due on 5 March and "
        "came to $44.50. Both go to your home address in Leeds. You can return unused items "
        "within 30 days of delivery, and we refund the original payment method. Return shipping "
        "is free for members. Please let me know if there is anything else that I can do for you."
    )
    policy = "Unused items can be returned within 30 days of delivery. Members return for free. "
    for orders, repeats in ((10, 500), (1700, 5), (17_000, 1)):
        result = json.dumps(
            [
                {"id": f"ORD-{1000 + n}", "status": "shipped", "carrier": "DHL", "city": "Leeds"}
                | {"item": "desk lamp", "quantity": 2, "total": 40.5 + n}
                | {"eta": f"2026-03-{n % 28 + 1:02}"}
                for n in range(orders)
            ]
        )
        text = policy * (2 * orders)
        tools = (ToolCall(name="orders", result=result),)
        run = Run(output=answer, tool_calls=tools, documents=(Document(text=text),))
        _, ms = timed(lambda run: scorer(run).value, [run] * repeats)
        size = (len(result) + len(text)) / 1000
        print(f"Simulated run with {size:,.0f} KB of evidence: {ms:.2f} ms, {ms / size:.2f} a KB")


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds grounding/ and trajectories/")
    parser.add_argument("--no-transfer", action="store_true", help="train no model without a set")
    options = parser.parse_args(arguments)
    scorer = Grounding()
    report_sets(options.data, scorer, {} if options.no_transfer else left_out_models(options.data))
    print()
    grounding_airline.report(options.data, scorer)
    report_speed(scorer)


if __name__ == "__main__":
    main()
