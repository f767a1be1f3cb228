"""What the agent does, from all of its tools down to one run's steps."""

from goldspan_dashboards.panel import RUN, TIME, Column, Dashboard, Panel, hidden, label
from goldspan_dashboards.sql import (
    PERIOD,
    RUNS,
    SCORES,
    SUSPECT_SCORES,
    TRACE_VARIABLE,
    each,
    in_words,
    named,
    stacked,
)

_LOOP_CALLS = 3
_CALLS = each(tool_name="tools.name", tool_error="tools.error", tool_ms="tools.latency_ms")
_TOOL = named("tool_name")
_NO_CALLS = "No tool was called in this period."
_ASKED = f"(${{{TRACE_VARIABLE}:singlequote}})"
# The run with the id that was given, or the earliest of that trace. With no id, the latest run.
_ONE_RUN = f"""{RUNS} AND $__conditionalAll(run_id IN (
        SELECT run_id FROM runs WHERE {PERIOD} AND (run_id IN {_ASKED} OR trace_id IN {_ASKED})
        ORDER BY (run_id NOT IN {_ASKED}, time) LIMIT 1), ${TRACE_VARIABLE})
    ORDER BY time DESC, run_id LIMIT 1"""
_NO_RUN = "No such run in this period."

TOOLS = Panel(
    id="tools",
    title="Tools",
    description="How often each tool is called, how often it fails and how long it takes.",
    kind="table",
    empty=_NO_CALLS,
    sql=f"""
        SELECT {_TOOL} AS tool, count() AS made, avg(tool_error) AS error_rate,
            quantileExact(0.5)(tool_ms) AS p50,
            quantileExact(0.95)(tool_ms) AS p95
        FROM {_CALLS} GROUP BY tool ORDER BY made DESC, tool LIMIT 50""",
    columns=(
        Column("tool", "Tool"),
        Column("made", "Calls", "count"),
        Column("error_rate", "Errors", "share"),
        Column("p50", "p50", "ms"),
        Column("p95", "p95", "ms"),
    ),
)

LOOPS = Panel(
    id="loops",
    title="Possible loops",
    description=f"The runs that called one tool most often, from {_LOOP_CALLS} times up, whatever "
    "the arguments.",
    kind="table",
    empty=f"No run called one tool {_LOOP_CALLS} times.",
    sql=f"""
        SELECT time, run_id, {_TOOL} AS tool, count() AS made
        FROM {_CALLS} AND length(tools.name) >= {_LOOP_CALLS}
        GROUP BY time, run_id, tool HAVING made >= {_LOOP_CALLS}
        ORDER BY made DESC, time DESC LIMIT 20""",
    columns=(TIME, RUN, Column("tool", "Tool"), Column("made", "Calls", "count")),
)

TOOL_CALLS = Panel(
    id="tool-calls",
    title="Tool calls",
    description="Calls to each tool in each interval.",
    kind="series",
    stacked=True,
    empty=_NO_CALLS,
    sql=stacked("tool_name", "count()", _CALLS),
    columns=(TIME, label("slice", "Tool"), Column("amount", "Calls", "count")),
)

TOOL_ERRORS = Panel(
    id="tool-errors",
    title="Tool errors",
    description="Failed calls to each tool in each interval.",
    kind="series",
    stacked=True,
    empty="No tool failed in this period.",
    sql=stacked("tool_name", "count()", f"{_CALLS} AND tool_error"),
    columns=(TIME, label("slice", "Tool"), Column("amount", "Failed calls", "count")),
)

RUNS_TO_READ = Panel(
    id="runs",
    title="Runs to read",
    description="Runs that ended in an error, then those that failed a scorer, then the slowest.",
    kind="table",
    width=12,
    sql=f"""
        SELECT time, run_id, if(error, ifNull(error_type, 'error'), NULL) AS fault,
            nullIf(arrayStringConcat(names, ', '), '') AS failed, latency_ms, cost_usd,
            version, intent
        FROM (SELECT * FROM {RUNS}) AS received LEFT JOIN (
            SELECT run_hash, arraySort(groupArray(name)) AS names
            FROM {SUSPECT_SCORES} AND status = 'ok' AND NOT passed GROUP BY run_hash
        ) AS failures USING (run_hash)
        ORDER BY error DESC, length(names) DESC, latency_ms DESC, run_id LIMIT 25""",
    columns=(
        TIME,
        RUN,
        Column("fault", "Error"),
        Column("failed", "Failed scorers"),
        Column("latency_ms", "Latency", "ms"),
        Column("cost_usd", "Cost", "usd"),
        Column("version", "Version"),
        Column("intent", "Intent"),
    ),
)

WATERFALL = Panel(
    id="waterfall",
    title="One run's steps",
    description="The chosen run, or else the latest, as a waterfall.",
    kind="waterfall",
    width=12,
    empty=_NO_RUN,
    sql=f"""
        SELECT trace_id AS traceID, span AS spanID, ifNull(parent, '') AS parentSpanID,
            {named("service")} AS serviceName, toString(step) AS operationName,
            toUnixTimestamp64Micro(time) / 1000 + offset_ms AS startTime,
            toFloat64(took_ms) AS duration, if(failed, 2, 0) AS statusCode,
            toString(step_kind) AS kind, [map('key', 'kind', 'value', kind)] AS tags,
            [map('key', 'version', 'value', {named("version")})] AS serviceTags
        FROM (SELECT * FROM {_ONE_RUN})
        ARRAY JOIN steps.span_id AS span, steps.parent_id AS parent, steps.name AS step,
            steps.kind AS step_kind, steps.offset_ms AS offset_ms, steps.latency_ms AS took_ms,
            steps.error AS failed
        ORDER BY startTime, duration DESC LIMIT 2000""",
    columns=(
        *map(hidden, ("traceID", "spanID", "parentSpanID", "serviceName")),
        label("operationName", "Step"),
        hidden("startTime", "ms"),  # Since 1970.
        Column("duration", "Duration", "ms"),
        hidden("statusCode", "count"),  # 2 for an error.
        *map(hidden, ("kind", "tags", "serviceTags")),
    ),
)

RUN_SCORES = Panel(
    id="run-scores",
    title="That run's scores",
    description="Each scorer's outcome for the run above; its page has the text and the reasons.",
    kind="table",
    width=12,
    empty=_NO_RUN,
    sql=f"""
        SELECT run_id, name,
            if(status = 'ok', if(passed, 'passed', 'failed'), toString(status)) AS outcome,
            value, {in_words("cause")} AS why
        FROM {SCORES} AND (time, run_id) IN (SELECT time, run_id FROM {_ONE_RUN})
        ORDER BY name""",
    columns=(
        RUN,
        Column("name", "Scorer"),
        Column("outcome", "Outcome"),
        Column("value", "Score", "number"),
        Column("why", "Cause"),
    ),
)

TOOLS_AND_TRACES = Dashboard(
    id="tools",
    title="Tools and traces",
    description="What the agent does, from all of its tools down to one run's steps.",
    panels=(RUNS_TO_READ, WATERFALL, RUN_SCORES, TOOLS, LOOPS, TOOL_CALLS, TOOL_ERRORS),
)
