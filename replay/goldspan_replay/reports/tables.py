"""What the terminal, Markdown and HTML reports say, as tables of plain text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from goldspan_replay.backtest.result import Backtest
from goldspan_replay.playback.result import Replay
from goldspan_replay.reports import backtest_tables, replay_tables
from goldspan_replay.reports.table import ReportTable, cut_short, gate_table, shorten
from goldspan_replay.results.baseline import MetricDifference
from goldspan_replay.results.comparison import Comparison
from goldspan_replay.results.evaluation import Evaluation
from goldspan_replay.results.gate import listing
from goldspan_replay.results.metrics import (
    Metric,
    by_slice,
    confusion,
    rank_causes,
    show,
    tool_usage,
)

Report = Evaluation | Comparison
_MOST_ROWS = 20


def headline(report: Report) -> str:
    if isinstance(report, Backtest):
        return backtest_tables.headline(report)
    if isinstance(report, Replay):
        return replay_tables.headline(report)
    if isinstance(report, Comparison):
        first = report.evaluations[0]
        return f"{len(report.evaluations)} agents on {len(first.results)} cases"
    gate = "passed" if report.ok else "failed"
    return f"Gate {gate}: {report.passed} of {len(report.results)} cases passed"


def subject(report: Report) -> str:
    if isinstance(report, Backtest):
        return backtest_tables.subject(report)
    if isinstance(report, Replay):
        return f"{report.agent} on recorded traces"
    first = report.evaluations[0] if isinstance(report, Comparison) else report
    cases = f"{first.cases_name or 'cases'} (version {first.cases_version})"
    if isinstance(report, Comparison):
        return cases
    return f"{report.agent}{f' {report.version}' if report.version else ''} on {cases}"


def notes(report: Report) -> list[str]:
    if isinstance(report, Comparison):
        lines = [note for evaluation in report.evaluations for note in evaluation.notes]
        for agent in report.changes:
            if saving := report.saving(agent):
                word = "less" if saving > 0 else "more"
                lines.append(
                    f"{agent} costs {abs(saving):.1%} {word} than {report.evaluations[0].agent}."
                )
        return list(dict.fromkeys(lines))
    named: dict[str, Sequence[str]] = {"Flaky": report.flaky}
    if change := report.change:
        named["Worse than in the baseline"] = change.broke
        named["Better than in the baseline"] = change.fixed
        named["New, edited or unscored, so not compared"] = change.unpaired
    listed = [f"{what}: {listing(ids, _MOST_ROWS)}" for what, ids in named.items() if ids]
    return [*listed, *report.notes]


def tables(report: Report) -> list[ReportTable]:
    if isinstance(report, Backtest):
        return list(backtest_tables.tables(report))
    if isinstance(report, Replay):
        return list(replay_tables.tables(report))
    found = _of_comparison(report) if isinstance(report, Comparison) else _of_evaluation(report)
    return [table for table in found if table.rows]


def figure(name: str, metric: Metric | None) -> str:
    return show(name, metric.estimate, share=metric.share) if metric else show(name, None)


def interval(name: str, metric: Metric | MetricDifference, *, signed: bool = False) -> str:
    if metric.low is None and metric.high is None:
        return ""
    low, high = (
        show(name, x, share=metric.share, signed=signed) for x in (metric.low, metric.high)
    )
    if metric.low is None:
        return f"at most {high}"
    return f"at least {low}" if metric.high is None else f"{low} to {high}"


def _of_evaluation(evaluation: Evaluation) -> Iterator[ReportTable]:
    results = evaluation.results
    yield ReportTable(
        "Metrics",
        ("metric", "value", "95% interval", "cases"),
        [
            (name, figure(name, m), interval(name, m), _count(m))
            for name, m in evaluation.metrics.items()
        ],
    )
    if evaluation.change:
        yield ReportTable(
            "Against the baseline",
            ("metric", "before", "after", "difference", "95% interval", ""),
            [
                (*_difference(name, d), "regression" if d.regressed else "")
                for name, d in evaluation.change.metrics.items()
            ],
        )
    for by, groups in by_slice(results).items():
        yield _slice(by, groups)
    mixed = Counter(
        {(a, b): n for a, row in confusion(results).items() for b, n in row.items() if a != b}
    )
    yield ReportTable(
        "Mistaken intents",
        ("expected", "reported", "runs"),
        [(*pair, str(count)) for pair, count in mixed.most_common(_MOST_ROWS)],
    )
    yield ReportTable(
        "Tools", ("tool", "calls"), [(name, str(n)) for name, n in tool_usage(results).items()]
    )
    yield ReportTable(
        "Causes of failure",
        ("cause", "cases", "as the only cause"),
        [(cause.name, str(len(cause.cases)), str(cause.alone)) for cause in rank_causes(results)],
    )
    failed = [
        (r.id, r.outcome.status, shorten(r.outcome.explanation)) for r in results if not r.passed
    ]
    yield cut_short("Cases that did not pass", ("case", "status", "why"), failed, _MOST_ROWS)
    yield gate_table(evaluation.checks)


def _count(metric: Metric) -> str:
    aside = ((metric.skipped, "not applicable"), (metric.errors, "not scored"))
    return ", ".join([str(metric.n), *(f"{count} {what}" for count, what in aside if count)])


def _difference(name: str, d: MetricDifference) -> tuple[str, ...]:
    before, after = (show(name, value, share=d.share) for value in (d.before, d.after))
    change = show(name, d.after - d.before, share=d.share, signed=True)
    return name, before, after, change, interval(name, d, signed=True)


def _slice(by: str, groups: Mapping[str, Mapping[str, Metric]]) -> ReportTable:
    names = [
        name
        for name in ("intent_accuracy", "latency_p95_ms", "cost_usd")
        if any(name in metrics for metrics in groups.values())
    ]
    rows = []
    for value, metrics in groups.items():
        rate = metrics["pass_rate"]
        cells = [figure(name, metrics.get(name)) for name in names]
        rows.append([value, str(rate.n), figure("", rate), interval("", rate), *cells])
    return ReportTable(f"By {by}", (by, "cases", "pass_rate", "95% interval", *names), rows)


def _of_comparison(comparison: Comparison) -> Iterator[ReportTable]:
    evaluations = comparison.evaluations
    agents = [evaluation.agent for evaluation in evaluations]
    names = dict.fromkeys(name for evaluation in evaluations for name in evaluation.metrics)
    rows = [(name, *(figure(name, e.metrics.get(name)) for e in evaluations)) for name in names]
    rows.insert(
        1, ("its 95% interval", *(interval("", e.metrics["pass_rate"]) for e in evaluations))
    )
    yield ReportTable("Side by side", ("metric", *agents), rows)
    for agent, change in comparison.changes.items():
        yield ReportTable(
            f"{agent} against {agents[0]}",
            ("metric", "difference", "95% interval", "verdict"),
            [
                (name, *_difference(name, d)[3:], comparison.verdict(name, d))
                for name, d in change.metrics.items()
                if d.p_worse is not None
            ],
        )
    slices = [by_slice(evaluation.results) for evaluation in evaluations]
    for by, groups in slices[0].items():
        rows = [(v, *(figure("", own[by][v]["pass_rate"]) for own in slices)) for v in groups]
        yield ReportTable(f"Pass rate by {by}", (by, *agents), rows)
    yield ReportTable(
        "Gate",
        ("agent", "check", "result", "detail"),
        [
            (evaluation.agent, check.name, "failed", shorten(check.detail, 600))
            for evaluation in evaluations
            for check in evaluation.checks
            if not check.passed
        ],
    )
