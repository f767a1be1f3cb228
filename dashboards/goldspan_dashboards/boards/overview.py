"""What broke, since when and for whom."""

from goldspan_dashboards.boards.failures import TOP_FAILURES
from goldspan_dashboards.panel import HIGH, LOST, LOW, TIME, Column, Dashboard, Panel, hidden, label
from goldspan_dashboards.problems import (
    MODEL_FAILED,
    PROBLEMS,
    TOOL_FAILED,
    problems_query,
    went_wrong_query,
)
from goldspan_dashboards.sql import (
    CHANGE,
    CULPRITS,
    ERROR_RATE,
    GROUNDEDNESS,
    LACKS_USAGE,
    PERIOD,
    PRODUCTION,
    ROLLUP,
    RUNS,
    STREAM,
    UNSUPPORTED,
    USAGE,
    chosen,
    named,
    over_time,
    rates,
    stacked,
)

_LATENCIES = ", ".join(f"quantileExact(0.{p})(latency_ms) AS p{p}" for p in (50, 95, 99))
_P50, _P95, _P99 = (Column(f"p{p}", f"p{p}", "ms") for p in (50, 95, 99))

# One row: the judge's hallucination rate or, without its verdicts, the classifier's.
_UNSUPPORTED = f"""
    SELECT if(name = 'hallucination', 'Hallucination rate', 'Suspect answers (classifier)')
        AS figure, estimate, low, high, n, lost_share AS lost
    FROM {rates(GROUNDEDNESS)}
    WHERE n > 0 OR lost > 0 ORDER BY name = 'hallucination' DESC LIMIT 1"""

WENT_WRONG = Panel(
    id="went-wrong",
    title="Runs that went wrong",
    description="The share of runs with an error, no usable answer, a failed model call, a failed "
    "tool call or a loop; if most answers are unsupported and that is worse, their share leads.",
    kind="stat",
    width=4,
    sql=f"""
        WITH answers.estimate > greatest(0.5, whole.estimate) AS _worse
        SELECT if(_worse, answers.figure, 'Went wrong') AS figure,
            if(_worse, answers.estimate, whole.estimate) AS estimate,
            if(_worse, answers.low, whole.low) AS low, if(_worse, answers.high, whole.high) AS high,
            answers.estimate AS unsupported, unchecked
        FROM (SELECT 1 AS one, * FROM ({went_wrong_query(PRODUCTION, ROLLUP)})) AS whole
        LEFT JOIN (SELECT 1 AS one, * FROM ({_UNSUPPORTED})) AS answers ON whole.one = answers.one
        CROSS JOIN ({problems_query(PRODUCTION, ROLLUP)}) AS parts""",
    columns=(
        label("figure", "Figure"),
        Column("estimate", "Share", "share"),
        LOW,
        HIGH,
        Column("unsupported", "Unsupported or suspect answers", "share"),
        Column("unchecked", "Answers not checked", "share"),
    ),
)

HOW_IT_WENT_WRONG = Panel(
    id="problems",
    title="What went wrong",
    description="The share of all runs with each problem, of which a run can have several.",
    kind="bars",
    width=8,
    sql=f"""
        SELECT problem, share FROM ({problems_query(PRODUCTION, ROLLUP)})
        ARRAY JOIN {list(PROBLEMS.values())} AS problem, [{", ".join(PROBLEMS)}] AS share
        WHERE errors IS NOT NULL""",
    columns=(label("problem", "Problem"), Column("share", "Runs", "share")),
)

FIRING = Panel(
    id="firing",
    title="Firing alerts",
    description="What is wrong now, whatever the period, and the traffic most likely responsible.",
    kind="table",
    width=12,
    empty="No alert is firing.",
    sql=f"""
        SELECT monitor, {named("service")} AS service_name,
            {named("environment")} AS environment_name, started, {CHANGE} AS change,
            {CULPRITS} AS culprit, nullIf(examples[1], '') AS run_id, id
        FROM alerts WHERE state = 'firing' AND {STREAM}
        ORDER BY opened DESC LIMIT 100""",
    columns=(
        Column("monitor", "Monitor", link="/alerts/{id}"),
        Column("service_name", "Service"),
        Column("environment_name", "Environment"),
        Column("started", "Since", "time"),
        Column("change", "Change"),
        Column("culprit", "Culprits"),
        Column("run_id", "Example", link="/runs/{run_id}"),
        hidden("id"),
    ),
)

HEADLINE = Panel(
    id="headline",
    title="Hallucination rate",
    description="The judge's hallucination rate, corrected for sampling, or without its verdicts "
    "the share of answers that the grounding classifier finds suspect; the interval allows for "
    "verdicts that were lost because of the run itself.",
    kind="stat",
    width=3,
    empty="No answer was checked in this period.",
    sql=_UNSUPPORTED,
    columns=(
        label("figure", "Figure"),
        Column("estimate", "Rate", "share"),
        LOW,
        HIGH,
        Column("n", "Verdicts", "count"),
        LOST,
    ),
)

VOLUME = Panel(
    id="volume",
    title="Runs",
    description="Production runs received, the share that ended in an error, and the service's "
    "traces that are in no figure because they were past a limit or could not be read.",
    kind="stat",
    width=3,
    sql=f"""
        SELECT count() AS received, {ERROR_RATE} AS error_rate,
            (SELECT count() FROM left_out WHERE {PERIOD} AND {chosen("service")}) AS unread
        FROM {RUNS}""",
    columns=(
        Column("received", "Runs", "count"),
        Column("error_rate", "Errors", "share"),
        Column("unread", "Traces left out", "count"),
    ),
)

COST = Panel(
    id="cost",
    title="Cost",
    description="What the agent's model calls cost. It leaves out unpriced calls, and is too low "
    "for runs whose sender dropped token counts.",
    kind="stat",
    width=3,
    sql=f"""
        SELECT sum(cost_usd) AS cost, sum(unpriced_calls) AS unpriced,
            countIf({LACKS_USAGE}) AS incomplete
        FROM {USAGE}""",
    columns=(
        Column("cost", "Cost", "usd"),
        Column("unpriced", "Unpriced calls", "count"),
        Column("incomplete", "Incomplete runs", "count"),
    ),
)

LATENCY = Panel(
    id="latency",
    title="Latency",
    description="How long a run takes from start to end.",
    kind="stat",
    width=3,
    sql=f"SELECT p95, p50, p99 FROM (SELECT {_LATENCIES} FROM {RUNS})",
    columns=(_P95, _P50, _P99),
)

HALLUCINATIONS = Panel(
    id="hallucinations",
    title="Hallucination rate over time",
    description="The judge's hallucination rate with its 95% interval, and the share of all "
    "answers that the grounding classifier finds suspect.",
    kind="series",
    points=24,
    empty="No answer was checked in this period.",
    sql=f"""
        SELECT time, {UNSUPPORTED}
        FROM {rates(GROUNDEDNESS, time="$__timeInterval(time)")} AS r
        WHERE n > 0 OR lost_share > 0 GROUP BY time ORDER BY time""",
    columns=(
        TIME,
        Column("hallucination", "Hallucination rate (judge)", "share"),
        LOW,
        HIGH,
        LOST,
        Column("suspect", "Suspect answers (classifier)", "share"),
    ),
)

VOLUME_BY_VERSION = Panel(
    id="volume-by-version",
    title="Runs by version",
    description="Production runs received, by the version of the agent that made them.",
    kind="series",
    stacked=True,
    sql=stacked("version", "count()"),
    columns=(TIME, label("slice", "Version"), Column("amount", "Runs", "count")),
)

ERRORS = Panel(
    id="errors",
    title="Errors",
    description="The share of runs that ended in an error and, of the runs that called a tool or a "
    "model, the share in which such a call failed.",
    kind="series",
    width=4,
    sql=over_time(
        f"{ERROR_RATE} AS failed, avg({TOOL_FAILED}) AS tool_failed, "
        f"avg({MODEL_FAILED}) AS model_failed"
    ),
    columns=(
        TIME,
        Column("failed", "Run failed", "share"),
        Column("tool_failed", "A tool failed", "share"),
        Column("model_failed", "A model call failed", "share"),
    ),
)

LATENCY_OVER_TIME = Panel(
    id="latency-over-time",
    title="Latency over time",
    description="The median and the slow end of the time that a run takes.",
    kind="series",
    width=4,
    sql=over_time(_LATENCIES),
    columns=(TIME, _P50, _P95, _P99),
)

COST_OVER_TIME = Panel(
    id="cost-over-time",
    title="Cost over time",
    description="What the priced model calls cost in each interval.",
    kind="series",
    width=4,
    stacked=True,
    sql=over_time("sum(cost_usd) AS cost", USAGE),
    columns=(TIME, Column("cost", "Cost", "usd")),
)

OVERVIEW = Dashboard(
    id="overview",
    title="Overview",
    description="What broke, since when and for whom.",
    panels=(
        WENT_WRONG,
        HOW_IT_WENT_WRONG,
        FIRING,
        TOP_FAILURES,
        HEADLINE,
        VOLUME,
        COST,
        LATENCY,
        HALLUCINATIONS,
        VOLUME_BY_VERSION,
        ERRORS,
        LATENCY_OVER_TIME,
        COST_OVER_TIME,
    ),
)
