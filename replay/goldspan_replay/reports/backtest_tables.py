"""What the reports say of a backtest."""

from collections import Counter
from collections.abc import Iterator, Mapping

from goldspan_replay.backtest.result import Backtest, PairedFigure
from goldspan_replay.playback.result import playback_of
from goldspan_replay.reports.replay_tables import sides
from goldspan_replay.reports.table import ReportTable, cut_short, shorten
from goldspan_replay.results.metrics import show
from goldspan_replay.results.result import Result

RATES_TITLE = "Share of runs that fail"
AMOUNTS_TITLE = "Cost and tokens for each run (not part of the verdict)"
_IN_FULL = 5  # Runs that are set side by side; the HTML report has them all.
_CAUSES = 10
_EFFECTS = ("worse", "changed", "better", "diverged", "error", "same")


def headline(report: Backtest) -> str:
    margin = f"a margin of {100 * report.margin:g}%"
    named = ", ".join(name for name, each in report.rates.items() if each.verdict == report.verdict)
    if report.verdict == "no_worse":
        return f"Verdict: no worse, within {margin}"
    if report.verdict == "better":
        return f"Verdict: better on {named}, and nowhere worse by {margin}"
    if report.verdict == "worse":
        return f"Verdict: worse on {named}, beyond {margin}"
    settle = "More runs alone would not settle it"
    if runs := report.runs_needed(report.growth):
        sample = report.conversations_needed(report.growth)
        settle = f"About {runs:,} runs (--sample {sample}) would settle it"
    return f"Verdict: unclear at {margin}. {settle}"


def subject(report: Backtest) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in report.statuses.most_common())
    spent = "unknown" if report.spent_usd is None else show("cost_usd", report.spent_usd)
    return (
        f"{report.agent} on {len(report.results):,} runs of {report.conversation_count:,} "
        f"conversations: {counts}. Spent: {spent}."
    )


def effect_of(result: Result) -> str:
    """Whether the candidate broke or fixed a score of this run, or else the run's status."""
    if not (result.outcome.error or result.before is None):
        before, after = (
            {score.name for score in side.scores if score.passed is False}
            for side in (result.before, result.outcome)
        )
        if before != after:
            return "worse" if after - before else "better"
    return playback_of(result).status


def by_interest(report: Backtest) -> list[Result]:
    """The runs that are not as they were, those that got worse first."""
    differing = (result for result in report.results if effect_of(result) != "same")
    return sorted(differing, key=lambda result: _EFFECTS.index(effect_of(result)))


def tables(report: Backtest) -> Iterator[ReportTable]:
    for result in by_interest(report)[:_IN_FULL]:
        rows = [("input", shorten(result.input, 400), ""), *sides(result, 600)]
        yield ReportTable(f"{result.id}: {effect_of(result)}", ("", "recorded", "candidate"), rows)
    yield from figure_tables(report)


def figure_tables(report: Backtest) -> list[ReportTable]:
    found = [
        _unknown_runs(report),
        _figures(RATES_TITLE, report, report.rates, share=True),
        _figures(AMOUNTS_TITLE, report, report.amounts, share=False),
    ]
    return [table for table in found if table.rows]


def difference_of(name: str, figure: PairedFigure, *, share: bool) -> str:
    gap = figure.difference
    middle, low, high = (
        show(name, value, share=share, signed=True) for value in (gap.estimate, gap.low, gap.high)
    )
    return f"{'–' if figure.after is None else middle} ({low} to {high})"


def _figures(
    title: str, report: Backtest, figures: Mapping[str, PairedFigure], *, share: bool
) -> ReportTable:
    def needed(figure: PairedFigure) -> str:
        runs = report.runs_needed(figure.growth)
        return f"{runs:,}" if runs else "–" if figure.verdict == "unclear" else ""

    rows = [
        (
            name,
            show(name, each.before, share=share),
            show(name, each.after, share=share),
            difference_of(name, each, share=share),
            f"{each.runs:,}",
            f"{each.unknown:,}",
            each.verdict.replace("_", " "),
            needed(each),
        )
        for name, each in figures.items()
    ]
    header = ("recorded", "candidate", "difference (95%)", "runs", "unknown", "verdict", "needs")
    return ReportTable(title, ("", *header), rows)


def _unknown_runs(report: Backtest) -> ReportTable:
    causes: Counter[tuple[str, str]] = Counter()
    for result in report.results:
        if miss := playback_of(result).miss:
            paths = dict.fromkeys(each.path.partition("[")[0] for each in miss.differences)
            why = f"has another {', '.join(paths)}" if paths else f"({miss.problem})"
            causes[f"{miss.call.partition('(')[0]} {why}", f"{miss.advice}."] += 1
        elif result.outcome.error:
            causes[shorten(result.outcome.error, 300), ""] += 1
    rows = [(cause, f"{count:,}", advice) for (cause, advice), count in causes.most_common()]
    return cut_short("Runs whose end is unknown", ("why", "runs", "what to do"), rows, _CAUSES)
