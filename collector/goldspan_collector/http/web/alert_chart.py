"""The chart on an alert's page: the alert's own figure, over the runs that its monitor counts."""

from goldspan_collector.monitor.checks import LIMIT_SUFFIX
from goldspan_collector.monitor.config import NEW_FAILURE, REGRESSED_FAILURE
from goldspan_collector.monitor.meanings import meaning_of
from goldspan_collector.store.monitors import FIGURES, SHOWN
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.boards.failures import share_over_time
from goldspan_dashboards.dimensions import SLICES
from goldspan_dashboards.panel import TIME, Column, Panel, Unit
from goldspan_dashboards.rates import rate_query
from goldspan_dashboards.sql import PERIOD, PRODUCTION, RUNS, STREAM, over_time
from goldspan_stats.drift.incidents import WORSE_SUFFIX, Finding
from goldspan_stats.drift.metrics import (
    EITHER_UNANSWERED,
    MIXES,
    SKIPPED_SUFFIX,
    TOPICS,
    UNRECOVERED_SUFFIX,
)
from goldspan_stats.drift.traffic import Slice

PANELS = {panel.id: panel for board in DASHBOARDS for panel in board.panels}
_UNITS: dict[str, Unit] = {"share": "share", "ms": "ms", "usd": "usd"}


def watched_by(finding: Finding) -> str:
    """The name of the figure or scorer that a finding is about."""
    return finding.monitor.removesuffix(LIMIT_SUFFIX).removesuffix(WORSE_SUFFIX)


def chart_of(finding: Finding, scorers: list[str]) -> Panel:
    """`scorers` are those that gave verdicts during the finding."""
    monitor, _, mode_id = finding.monitor.partition(":")
    if monitor in (NEW_FAILURE, REGRESSED_FAILURE):
        return share_over_time(mode_id)
    meaning, sql = meaning_of(finding.monitor), _query(finding, scorers)
    if sql is None:
        return PANELS[meaning.panel]
    within = finding.subject and finding.monitor not in MIXES
    return Panel(
        id="alert-figure",
        title=f"{meaning.figure} over time",
        description=meaning.sentence + (f" It is counted {finding.detail}." if within else ""),
        kind="series",
        points=24,
        sql=sql,
        columns=(TIME, Column("value", meaning.figure, _UNITS.get(finding.unit, "number"))),
    )


def _query(finding: Finding, scorers: list[str]) -> str | None:
    name = watched_by(finding)
    inside = _inside(finding.subject) if finding.subject else "true"
    if name == TOPICS:
        return None
    if name in MIXES:
        return over_time(f"avg({inside}) AS value")
    if name in FIGURES:
        unrecovered = finding.version == UNRECOVERED_SUFFIX
        figure = FIGURES[name + UNRECOVERED_SUFFIX if unrecovered else name]
        return over_time(f"avg({figure}) AS value", f"{RUNS} AND {inside}")
    if name == EITHER_UNANSWERED:
        failed = (
            f"SELECT run_id FROM scores WHERE {PRODUCTION} AND name = 'no_answer' AND NOT passed"
        )
        return over_time(f"avg(error OR run_id IN ({failed})) AS value")
    if name == "repeated_answers":  # It depends on the order of the runs.
        readings = f"monitor_readings WHERE {PERIOD} AND {STREAM} AND monitor = '{name}'"
        return over_time("argMax(current, written) AS value", readings)
    skipped = name.endswith(SKIPPED_SUFFIX)
    scorer = name.removesuffix(SKIPPED_SUFFIX if skipped else "_scorer")
    if not skipped and scorer not in scorers:
        return None
    if skipped or scorer == "no_answer":
        inside += " AND NOT error"
    where = f"{PRODUCTION} AND name = {_literal(scorer)}"
    if inside != "true":
        where += f" AND run_id IN (SELECT run_id FROM {RUNS} AND {inside})"
    if skipped:
        share = "avgWeighted(status != 'ok', 1 / probability) AS value"
        return over_time(share, f"scores WHERE {where} AND {SHOWN}")
    rates = rate_query(where, {"time": "$__timeInterval(time)"})
    return f"SELECT time, estimate AS value FROM ({rates}) WHERE n > 0 ORDER BY time"


def _inside(part: Slice) -> str:
    dimension, value = _literal(part.dimension), _literal(part.value)
    held = SLICES.get(part.dimension, "[]")
    return f"(has({held}, {value}) OR dimensions[{dimension}] = {value})"


def _literal(text: str) -> str:
    """Text from traces, in a form that neither SQL nor Grafana's macros can misread."""
    return f"unhex('{text.encode().hex()}')"
