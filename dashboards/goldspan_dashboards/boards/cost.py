"""Where the money goes."""

from goldspan_dashboards.boards.overview import COST
from goldspan_dashboards.panel import TIME, Column, Dashboard, Panel, label
from goldspan_dashboards.sql import (
    BUDGET_VARIABLE,
    FULLY_PRICED,
    USAGE,
    each,
    is_chosen_model,
    named,
    over_time,
    ratio,
    stacked,
)

_ALL_CALLS = each(
    call_model="calls.model",
    call_error="calls.error",
    call_input="calls.input_tokens",
    call_output="calls.output_tokens",
    call_cached="calls.cache_read_tokens",
    call_cost="calls.cost_usd",
)
_CALLS = f"{_ALL_CALLS} AND {is_chosen_model(named('call_model'))}"
# Together they are `Run.unpriced_calls`. A call that failed without usage costs nothing.
_UNPRICED_CALL = "call_cost IS NULL AND coalesce(call_input, call_output) IS NOT NULL"
_UNCOUNTED_CALL = (
    "call_cost IS NULL AND coalesce(call_input, call_output) IS NULL AND NOT call_error"
)
_COST = Column("cost", "Cost", "usd")
_UNPRICED = Column("unpriced", "Unpriced calls", "count")
_PER_RUN = Column("per_run", "Per run", "usd")
_INPUT = Column("input", "Input tokens", "count")
_OUTPUT = Column("output", "Output tokens", "count")
_CACHED = Column("cached", "Input from cache", "share")


def _cost_by(column: str) -> Panel:
    return Panel(
        id=f"cost-by-{column}",
        title=f"Cost by {column}",
        description=f"What each {column} cost in all, and for each run whose every call is priced.",
        kind="table",
        sql=f"""
            SELECT {named(column)} AS slice, count() AS received, sum(cost_usd) AS cost,
                avg({FULLY_PRICED}) AS per_run, sum(unpriced_calls) AS unpriced
            FROM {USAGE} GROUP BY slice ORDER BY cost DESC NULLS LAST, slice LIMIT 50""",
        columns=(
            Column("slice", column.capitalize()),
            Column("received", "Runs", "count"),
            *(_COST, _PER_RUN, _UNPRICED),
        ),
    )


UNIT_COST = Panel(
    id="unit-cost",
    title="Cost per run",
    description="The mean cost of a run, and of a conversation's runs in this period, leaving out "
    "those with an unpriced call.",
    kind="stat",
    width=3,
    sql=f"""
        SELECT {ratio("sum(priced_cost)", "sum(priced_runs)")} AS per_run,
            avgIf(priced_cost, is_conversation AND unpriced = 0) AS per_conversation
        FROM (
            SELECT any(session_id IS NOT NULL) AS is_conversation,
                sum({FULLY_PRICED}) AS priced_cost, count({FULLY_PRICED}) AS priced_runs,
                sum(unpriced_calls) AS unpriced
            FROM {USAGE} GROUP BY cityHash64(ifNull(service, ''), ifNull(session_id, '')))""",
    columns=(_PER_RUN, Column("per_conversation", "Per conversation", "usd")),
)

TOKENS = Panel(
    id="tokens",
    title="Tokens",
    description="Tokens in and out, the share of the input that the provider's cache served, and "
    "the share of runs that the agent's own cache answered.",
    kind="stat",
    width=3,
    sql=f"""
        SELECT sum(input_tokens) AS input, sum(output_tokens) AS output,
            {ratio("sum(cache_read_tokens)", "input")} AS cached, avg(cache_hit) AS hits
        FROM {USAGE}""",
    columns=(_INPUT, _OUTPUT, _CACHED, Column("hits", "Cache hits", "share")),
)

ROUTER_SAVINGS = Panel(
    id="router-savings",
    title="Router savings",
    description="How much more the runs on the cheap route would have cost at the mean price of "
    "their service's runs that fell back to a model.",
    kind="stat",
    width=3,
    empty="This needs priced runs on both routes: goldspan.record(llm_fallback=...).",
    sql=f"""
        SELECT sum(routed * (dear - cheap)) AS saved, sum(routed) AS cheap_runs FROM (
            SELECT countIf(NOT llm_fallback) AS routed,
                avgIf({FULLY_PRICED}, llm_fallback) AS dear,
                avgIf(if(calls.model = [], 0, {FULLY_PRICED}), NOT llm_fallback) AS cheap
            FROM {USAGE} GROUP BY service HAVING dear IS NOT NULL AND cheap IS NOT NULL)
        HAVING count() > 0""",
    columns=(Column("saved", "Estimated", "usd"), Column("cheap_runs", "Routed runs", "count")),
)

COST_BY_MODEL = Panel(
    id="cost-by-model",
    title="Cost by model",
    description="What the priced calls to each model cost in each interval.",
    kind="series",
    stacked=True,
    sql=stacked("call_model", "sum(call_cost)", f"{_CALLS} AND call_cost IS NOT NULL"),
    columns=(TIME, label("slice", "Model"), Column("amount", "Cost", "usd")),
)

TOKENS_OVER_TIME = Panel(
    id="tokens-over-time",
    title="Tokens over time",
    description="Tokens in each interval; those read from the cache are part of the input.",
    kind="series",
    sql=over_time(
        "sum(input_tokens) AS input, sum(cache_read_tokens) AS read, sum(output_tokens) AS output",
        USAGE,
    ),
    columns=(TIME, _INPUT, Column("read", "Read from cache", "count"), _OUTPUT),
)

MODELS = Panel(
    id="models",
    title="Models",
    description="Calls to each model. After adding or changing a price under [prices], "
    "apply it to stored runs with goldspan reprice. No price helps a call that came "
    "without tokens.",
    kind="table",
    width=12,
    sql=f"""
        SELECT {named("call_model")} AS slice, count() AS made, countIf(call_error) AS failed,
            sum(call_input) AS input, sum(call_output) AS output,
            {ratio("sum(call_cached)", "input")} AS cached,
            sum(call_cost) AS cost, countIf({_UNPRICED_CALL}) AS unpriced,
            countIf({_UNCOUNTED_CALL}) AS uncounted
        FROM {_CALLS} GROUP BY slice ORDER BY unpriced > 0 DESC, cost DESC, slice LIMIT 50""",
    columns=(
        Column("slice", "Model"),
        Column("made", "Calls", "count"),
        Column("failed", "Failed", "count"),
        *(_INPUT, _OUTPUT, _CACHED, _COST, _UNPRICED),
        Column("uncounted", "Without tokens", "count"),
    ),
)

JUDGE_SPEND = Panel(
    id="judge-spend",
    title="Judge spend against budget",
    description="What the paid scorers of all services cost on each whole UTC day, beside "
    "today's setting of the daily budget.",
    kind="table",
    width=12,
    empty="The judge made no paid call on these days.",
    sql=f"""
        SELECT toString(toDate(time, 'UTC')) AS day, count() AS made, sum(cost_usd) AS cost,
            toFloat64OrNull(${{{BUDGET_VARIABLE}:singlequote}}) AS budget,
            {ratio("cost", "budget")} AS used
        FROM spend
        WHERE time >= toDateTime64(toDate32($__fromTime_ms, 'UTC'), 0, 'UTC')
            AND toDate32(time, 'UTC') <= toDate32($__toTime_ms - INTERVAL 1 MILLISECOND, 'UTC')
        GROUP BY day ORDER BY day DESC LIMIT 31""",
    columns=(
        Column("day", "Day (UTC)"),
        Column("made", "Calls", "count"),
        _COST,
        Column("budget", "Budget", "usd"),
        Column("used", "Used", "share"),
    ),
)

COSTS = Dashboard(
    id="cost",
    title="Cost",
    description="Where the money goes.",
    panels=(
        *(COST, UNIT_COST, TOKENS, ROUTER_SAVINGS),
        *(COST_BY_MODEL, TOKENS_OVER_TIME),
        MODELS,
        *(_cost_by("version"), _cost_by("intent")),
        JUDGE_SPEND,
    ),
)
