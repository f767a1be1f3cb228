"""`goldspan intent`: train a router, measure it, and choose its confidence threshold."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from goldspan_cli.terminal.options import AsJson
from goldspan_cli.terminal.paths import check_outputs

if TYPE_CHECKING:
    from goldspan_scorers.intent.evaluation import Point, RouterEvaluation

app = typer.Typer(name="intent", help="Train and measure a local intent router.")

_ENCODER = "Xenova/all-MiniLM-L6-v2"
_ACCURACY = 0.98
_CALL_COST = 0.002
_SHOWN = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number")
    return value


Rows = Annotated[
    Path, typer.Argument(metavar="ROWS", help='Rows of text and intent; "oos" is out of scope.')
]
Wanted = Annotated[
    float,
    typer.Option("--accuracy", min=0, max=1, callback=_finite, help="The accuracy to advise for."),
]
CallCost = Annotated[
    float, typer.Option(min=0, callback=_finite, metavar="USD", help="The cost of one model call.")
]
Plot = Annotated[Path | None, typer.Option("--report", metavar="FILE.html", help="Plot the curve.")]
Encoder = Annotated[
    str | None,
    typer.Option(metavar="NAME|DIR", help="An ONNX encoder: its name on the hub, or its folder."),
]


@app.command()
def train(
    rows: Rows,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    neural: Annotated[bool, typer.Option("--neural", help=f"Add {_ENCODER} embeddings.")] = False,
    encoder: Encoder = None,
    wanted: Wanted = _ACCURACY,
    call_cost: CallCost = _CALL_COST,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Train a router, and measure it by cross-validation."""
    check_outputs(out, plot, inputs=[rows])
    from goldspan_scorers.intent import IntentRouter
    from goldspan_scorers.intent.evaluation import evaluate
    from goldspan_scorers.offline.labelled import read_examples

    texts, intents = read_examples(rows)
    router = IntentRouter.train(texts, intents, encoder=encoder or (_ENCODER if neural else None))
    router.save(out)
    found = evaluate(
        list(router.held_out.values()),
        [intents[row] for row in router.held_out],
        wanted_accuracy=wanted,
        call_cost_usd=call_cost,
    )
    facts = {"version": router.version, "intents": len(router.intents), "trained_on": len(texts)}
    lines = [f"Wrote {out}: {len(router.intents)} intents from {len(texts):,} rows."]
    if found.rows:
        lines += [f"Cross-validated on {found.rows:,} of them.", *_describe(found, call_cost)]
    else:
        lines.append("Its accuracy is unknown: that takes two different rows of one intent.")
    _report(found, facts, lines, plot=plot, as_json=as_json)


@app.command("eval")
def measure(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Written by `intent train`.")],
    rows: Rows,
    encoder: Encoder = None,
    baseline_from: Annotated[
        Path | None,
        typer.Option(metavar="ROWS", help="Compare with naive Bayes, trained on these rows."),
    ] = None,
    wanted: Wanted = _ACCURACY,
    call_cost: CallCost = _CALL_COST,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Measure a router on labelled rows, and recommend a confidence threshold."""
    check_outputs(plot, inputs=[model, rows, baseline_from])
    from goldspan_scorers.intent import IntentRouter
    from goldspan_scorers.intent.evaluation import BASELINE, evaluate, predict_baseline
    from goldspan_scorers.offline.labelled import read_examples

    router = IntentRouter.load(model, encoder=encoder)
    texts, intents = read_examples(rows)
    aims = {"wanted_accuracy": wanted, "call_cost_usd": call_cost}
    found = evaluate(router.predict_many(texts), intents, **aims)
    seen = sum(map(router.trained_on, texts))
    unknown = sorted(intent for intent in set(intents) if not router.knows(intent))
    facts = {"version": router.version, "seen_in_training": seen, "unknown_intents": unknown}
    lines = [f"Measured on {found.rows:,} rows.", *_describe(found, call_cost)]
    if baseline_from:
        other = evaluate(predict_baseline(*read_examples(baseline_from), texts), intents, **aims)
        facts["baseline"] = {"name": BASELINE, "accuracy": other.accuracy}
        lines.append(f"Baseline, {BASELINE}: accuracy {_percent(other.accuracy)}.")
    if seen:
        lines.append(f"{seen:,} of the rows were trained on, which flatters these figures.")
    if unknown:
        lines.append(f"Never trained on, and counted as wrong: {', '.join(map(repr, unknown))}.")
    _report(found, facts, lines, plot=plot, as_json=as_json)


def _report(
    found: "RouterEvaluation",
    facts: dict[str, Any],
    lines: list[str],
    *,
    plot: Path | None,
    as_json: bool,
) -> None:
    if plot:
        from goldspan_scorers.intent.plot import write_plot

        write_plot(found, plot)
        lines = [*lines, f"Wrote {plot}."]
    print(json.dumps(facts | asdict(found)) if as_json else "\n".join(lines))


def _describe(found: "RouterEvaluation", call_cost: float) -> list[str]:
    outside = found.out_of_scope
    lines = [
        f"Accuracy on in-scope rows: {_percent(found.accuracy)} {_interval(found)}",
        f"Confidence is off by {_percent(found.calibration_error)} on average.",
    ]
    if outside.rows:
        lines.append(
            f"Out of scope: {_percent(outside.recall)} of {outside.rows:,} rows are detected, and "
            f"{_percent(outside.false_alarms)} of the others are mistaken for it."
        )
    lines += [f"  {c.rows} of {c.intent!r} taken for {c.predicted!r}" for c in found.confusions]
    lines += ["", f"threshold  no model  accuracy  for 1,000 queries at ${call_cost:g} a call"]
    lines += (
        f"{point.threshold:9.2f} {point.coverage:9.1%} {_percent(point.accuracy):>9}"
        f"  ${point.cost_per_1000_usd:.2f}"
        for point in found.curve
        if point.threshold in _SHOWN or point == found.recommended
    )
    wanted = f"{found.wanted_accuracy * 100:g}% accuracy"
    advice = f"No threshold reaches {wanted}."
    if best := found.recommended:
        advice = (
            f"For {wanted}, use a threshold of {best.threshold:.2f}: {best.coverage:.1%} of "
            f"queries need no model, and {_percent(best.accuracy)} {_interval(best)} of those "
            "are right."
        )
    return [*lines, "", advice]


def _interval(of: "RouterEvaluation | Point") -> str:
    return f"(95% interval {of.low:.1%} to {of.high:.1%})"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
