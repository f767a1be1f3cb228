"""The main figures for each value of any dimension."""

from dataclasses import replace

from goldspan_dashboards.breakdown import Breakdown
from goldspan_dashboards.panel import HIGH, LOST, LOW, TIME, Column, Dashboard, Panel, hidden, label
from goldspan_dashboards.rates import WENT_WRONG
from goldspan_dashboards.sql import (
    BY_VARIABLE,
    EVERY_MODEL,
    PRODUCTION,
    ROLLUP,
    SERIES_ROLLUP,
    is_chosen_model,
    stacked,
)

DEFAULT_DIMENSION = "service"

_BY = f"ifNull(nullIf(${{{BY_VARIABLE}:singlequote}}, ''), '{DEFAULT_DIMENSION}')"
_BREAKDOWN = Breakdown(
    by=_BY, where=PRODUCTION, is_chosen=is_chosen_model, every_model=EVERY_MODEL, rollup=ROLLUP
)
_PART = f"concat({_BY}, '=', value) AS part"
_VALUE = Column("value", "Value", link="/runs?slice={part}")
_OVER_TIME = replace(_BREAKDOWN, rollup=SERIES_ROLLUP).rate_query(
    {"bucket": "$__timeInterval(time)", "slice": "_value"}, of_scorers=False
)

WORST_FIRST = Panel(
    id="breakdown",
    title="Worst first",
    description="Up to 100 values, ranked by how surely they fail more often than the rest, so "
    "that a few runs do not come first by chance.",
    kind="table",
    width=12,
    sql=f"""
        SELECT value, runs AS received, wrong, wrong_low AS low, wrong_high AS high, stands_out,
            errors, cost_usd, cost_per_run_usd, input_tokens + output_tokens AS tokens,
            p95_latency_ms, {_PART}
        FROM ({_BREAKDOWN.totals}) AS totals JOIN (
            SELECT value, min(place) AS rank, anyIf(estimate, name = '{WENT_WRONG}') AS wrong,
                anyIf(low, name = '{WENT_WRONG}') AS wrong_low,
                anyIf(high, name = '{WENT_WRONG}') AS wrong_high,
                nullIf(arrayStringConcat(arraySort(groupArrayIf(name, excess > 0)), ', '), '')
                    AS stands_out
            FROM ({_BREAKDOWN.rates}) GROUP BY value
        ) AS ranks USING (value)
        ORDER BY rank LIMIT 100""",
    columns=(
        _VALUE,
        Column("received", "Runs", "count"),
        *(Column("wrong", "Went wrong", "share"), LOW, HIGH),
        Column("stands_out", "Worse than the rest in"),
        Column("errors", "Errors", "count"),
        Column("cost_usd", "Cost", "usd"),
        Column("cost_per_run_usd", "Per run", "usd"),
        Column("tokens", "Tokens", "count"),
        Column("p95_latency_ms", "p95", "ms"),
        hidden("part"),
    ),
)

RATES = Panel(
    id="breakdown-rates",
    title="Failures by value",
    description="Each scorer that some run of a value failed, in the order of the table above.",
    kind="table",
    width=12,
    empty="No run failed a scorer in this period.",
    sql=f"""
        SELECT value, name, estimate, low, high, n, lost_share AS lost, {_PART}
        FROM ({_BREAKDOWN.rates}) WHERE name != '{WENT_WRONG}' AND estimate > 0
        ORDER BY place, excess DESC, low DESC, name LIMIT 200""",
    columns=(
        _VALUE,
        Column("name", "Scorer"),
        *(Column("estimate", "Failure rate", "share"), LOW, HIGH),
        *(Column("n", "Verdicts", "count"), LOST, hidden("part")),
    ),
)

RUNS_OVER_TIME = Panel(
    id="breakdown-runs",
    title="Runs by value",
    description="A run counts under each of its values, such as each model that it called.",
    kind="series",
    width=4,
    stacked=True,
    sql=stacked("_value", "count()", _BREAKDOWN.members),
    columns=(TIME, label("slice", "Value"), Column("amount", "Runs", "count")),
)

WRONG_OVER_TIME = Panel(
    id="breakdown-went-wrong",
    title="Went wrong by value",
    description="The share of runs that went wrong, for the eight values with the most runs.",
    kind="series",
    width=4,
    points=24,
    sql=f"""
        SELECT bucket AS time, slice, estimate FROM (
            SELECT *, dense_rank() OVER (ORDER BY whole DESC, slice) AS place
            FROM (SELECT *, sum(runs) OVER (PARTITION BY slice) AS whole FROM ({_OVER_TIME})))
        WHERE place <= 8 ORDER BY time, slice""",
    columns=(TIME, label("slice", "Value"), Column("estimate", "Went wrong", "share")),
)

COST_OVER_TIME = Panel(
    id="breakdown-cost",
    title="Cost by value",
    description="What the priced calls cost; by tool or agent, a run counts under each of its own.",
    kind="series",
    width=4,
    stacked=True,
    sql=stacked("_value", "sum(cost_usd)", f"{_BREAKDOWN.usage} WHERE cost_usd IS NOT NULL"),
    columns=(TIME, label("slice", "Value"), Column("amount", "Cost", "usd")),
)

BREAKDOWN = Dashboard(
    id="breakdown",
    title="Breakdown",
    description="Which tenant, user, model or other slice of the traffic is worst.",
    panels=(WORST_FIRST, RUNS_OVER_TIME, WRONG_OVER_TIME, COST_OVER_TIME, RATES),
)
