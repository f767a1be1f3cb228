"""Runs the demo against a collector, and prints what the collector made of it."""

import time
from collections import Counter
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from goldspan_cli.collector_client import call
from goldspan_cli.demo import traffic
from goldspan_cli.demo.config import ANSWER_KEY_VERSION

_INTRODUCTION = (
    "A support agent answers {runs:,} simulated questions, dated over the last {hours} hours. Its "
    "model is a [bold]scripted stand-in[/], so tokens, cost and latency are scripted too. "
    "Release {bad} changes the prompt, and the model starts to invent facts."
)


def show(url: str, console: Console) -> None:
    bad = traffic.RELEASES[-1].version
    console.print(_INTRODUCTION.format(runs=traffic.RUNS, hours=traffic.HOURS, bad=bad))
    sent_before = _summary(url)["runs"]
    if sent_before:
        console.print("The collector has the demo's runs already, so they are not sent again.")
    with Progress(console=console, transient=console.is_terminal) as progress:
        turns = list(
            progress.track(traffic.simulate(), traffic.RUNS, description="Running the agent")
        )
        scoring = progress.add_task("Scoring", total=traffic.RUNS)
        if not sent_before:
            traffic.send(turns, url)  # At once: each pass of the collector has a fixed cost.
        while pending := call(url, "GET", "/api/backlog").json()["pending"]:
            progress.update(scoring, completed=traffic.RUNS - pending)
            time.sleep(0.5)
        progress.update(scoring, completed=traffic.RUNS)

    invented = Counter(turn.version for turn in turns if turn.invented)
    console.print(_table(url, invented))
    console.print(_failures(url))
    for alert in call(url, "GET", "/api/alerts", params={"service": traffic.SERVICE}).json():
        blamed = ", ".join(f"{each['dimension']} {each['value']}" for each in alert["culprits"][:1])
        console.print(
            f"Alert {alert['id']}, {alert['state']}: {alert['summary']}\n"
            f"Likeliest culprit: {blamed or 'none found'}",
            style="bold red",
            markup=False,
            highlight=False,
        )


def _table(url: str, invented: Counter[str]) -> Table:
    table = Table(caption="In brackets: the 95% interval.", caption_justify="left")
    table.add_column("")
    columns = []
    for release in traffic.RELEASES:
        table.add_column(f"Release {release.version}", justify="right")
        summary = _summary(url, release.version)
        judged = summary["rates"].get("hallucination", {})
        columns.append(
            {
                "Runs": f"{summary['runs']:,}",
                "Tokens": f"{summary['input_tokens'] + summary['output_tokens']:,}",
                "Cost": f"${summary['cost_usd']:.2f}",
                "Suspect, by the classifier": _rate(summary["rates"].get("grounding", {})),
                "Runs judged": f"{judged.get('n', 0):,}",
                "Hallucination rate, estimated": _rate(judged),
                "Hallucination rate, true": f"{invented[release.version] / release.runs:.1%}",
            }
        )
    for title in columns[0]:
        table.add_row(title, *(column[title] for column in columns))
    if judged.get("scorer_version") == ANSWER_KEY_VERSION:
        table.caption = f"The demo's answer key plays the judge. {table.caption}"
    return table


def _failures(url: str) -> Table:
    table = Table("Top failure modes", "Share of runs", "First seen in")
    modes = call(url, "GET", "/api/failures", params={"service": traffic.SERVICE, "limit": 6})
    for mode in modes.json():
        table.add_row(Text(mode["title"]), _rate(mode["share"]), mode["first_version"])
    return table


def _summary(url: str, version: str | None = None) -> Any:
    slice_ = {"service": traffic.SERVICE, "version": version}
    return call(url, "GET", "/api/summary", params=slice_).json()


def _rate(rate: dict[str, Any]) -> str:
    if rate.get("estimate") is None:
        return "not enough data"
    return f"{rate['estimate']:.1%} ({100 * rate['low']:.1f} to {100 * rate['high']:.1f})"
