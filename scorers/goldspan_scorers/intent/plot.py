"""The advisor's curve as a page that needs no network."""

from pathlib import Path

from plotly.graph_objects import Figure, Scatter
from plotly.subplots import make_subplots

from goldspan_scorers.intent.evaluation import Point, RouterEvaluation
from goldspan_traces import InputError

_BLUE, _BAND, _ORANGE, _GREY = "#1f6fb2", "rgba(31,111,178,0.15)", "#d9730d", "#666"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Intent router: accuracy, coverage and cost</title><link rel="icon" href="data:,">
<body>{}</body></html>
"""


def write_plot(evaluation: RouterEvaluation, path: Path) -> None:
    chart = _figure(evaluation).to_html(
        include_plotlyjs=True, full_html=False, config={"displayModeBar": False}
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_PAGE.format(chart), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _figure(evaluation: RouterEvaluation) -> Figure:
    points = [point for point in evaluation.curve if point.accuracy is not None]
    thresholds = [point.threshold for point in points]
    panels = {
        "Answered without a model": [point.coverage for point in points],
        "Accuracy on those, with its 95% interval": [point.accuracy for point in points],
        "Model calls for 1,000 queries": [point.cost_per_1000_usd for point in points],
    }
    figure = make_subplots(len(panels), subplot_titles=list(panels), vertical_spacing=0.1)
    band = Scatter(
        x=thresholds + thresholds[::-1],
        y=[point.high for point in points] + [point.low for point in reversed(points)],
        mode="none",
        fill="toself",
        fillcolor=_BAND,
        hoverinfo="skip",
    )
    figure.add_trace(band, row=2, col=1)
    notes = [_describe(point) for point in points]
    for row, values in enumerate(panels.values(), start=1):
        line = Scatter(x=thresholds, y=values, line_color=_BLUE, hovertext=notes, hoverinfo="text")
        figure.add_trace(line, row=row, col=1)
    figure.add_hline(evaluation.wanted_accuracy, row=2, col=1, line_dash="dot", line_color=_GREY)
    wanted = f"{evaluation.wanted_accuracy * 100:g}% accuracy on {evaluation.rows:,} rows"
    title = f"No threshold reaches {wanted}"
    if best := evaluation.recommended:
        figure.add_vline(best.threshold, line_color=_ORANGE)
        title = f"Recommended for {wanted}<br><sup>{_describe(best)}</sup>"
    figure.update_layout(title=title, template="plotly_white", showlegend=False, height=840)
    figure.update_xaxes(range=[0, 1], dtick=0.1)
    figure.update_xaxes(title="Confidence threshold", row=3)
    figure.update_yaxes(tickformat=".0%", rangemode="tozero", row=1)
    figure.update_yaxes(tickformat=".1%", row=2)
    figure.update_yaxes(tickprefix="$", rangemode="tozero", row=3)
    return figure


def _describe(point: Point) -> str:
    return (
        f"Threshold {point.threshold:.2f}: {point.coverage:.1%} need no model, "
        f"{point.accuracy:.1%} of them right, ${point.cost_per_1000_usd:.2f} for 1,000 queries"
    )
