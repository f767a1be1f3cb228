"""The pieces from which panels' queries are made."""

from goldspan_dashboards.dimensions import MODELS, in_slices, of_runs, with_usage_of
from goldspan_dashboards.dimensions import NONE as NONE
from goldspan_dashboards.dimensions import named as named
from goldspan_dashboards.rates import scorer_rates
from goldspan_dashboards.rollups import SUMMED_BY, Rollup

# What every dashboard can be narrowed by: these from a list each, then a user, then any slices.
FILTERS = ("service", "environment", "version", "model", "intent")
USER_VARIABLE = "user"
SLICE_VARIABLE = "slice"  # Its values are written DIMENSION=VALUE.
FILTER_VARIABLES = (*FILTERS, USER_VARIABLE, SLICE_VARIABLE)
BY_VARIABLE = "by"  # The dimension of a breakdown.
# Any panel of runs is grouped by repeating it for each group, which is written DIMENSION=VALUE.
GROUP_BY_VARIABLE, GROUP_VARIABLE = "group_by", "group"
TRACE_VARIABLE = "trace"
BUDGET_VARIABLE = "budget"  # Dollars a day. The configuration is not in the database.
VARIABLES = (
    *FILTER_VARIABLES,
    *(BY_VARIABLE, GROUP_BY_VARIABLE, GROUP_VARIABLE, TRACE_VARIABLE, BUDGET_VARIABLE),
)

GROUNDEDNESS = ("hallucination", "grounding")
LACKS_USAGE = "has(truncated_parts, 'usage')"  # Its tokens and cost are lower bounds.
# A cost that leaves out some calls would read as a saving.
FULLY_PRICED = f"if(unpriced_calls = 0 AND NOT {LACKS_USAGE}, cost_usd, NULL)"


def chosen_as(column: str, variable: str) -> str:
    return f"$__conditionalAll({column} IN (${{{variable}:singlequote}}), ${variable})"


def chosen(*filters: str) -> str:
    return " AND ".join(chosen_as(named(name), name) for name in filters)


def if_grouped(condition: str) -> str:
    """The macro reads the dashboard's value of a variable, and never that of a repeated panel."""
    return f"$__conditionalAll({condition}, ${GROUP_BY_VARIABLE})"


_GROUP = f"${{{GROUP_VARIABLE}:singlequote}}"
_NOT_BY_MODEL = f"NOT startsWith({_GROUP}, 'model=')"


def is_chosen_model(model: str) -> str:
    in_group = if_grouped(f"({_NOT_BY_MODEL} OR concat('model=', {model}) = {_GROUP})")
    return f"({chosen_as(model, 'model')} AND {in_group})"


def for_one_model(figure: str) -> str:
    """Leaves a figure out of the query where no model is chosen, so its columns are not read."""
    filtered = f"$__conditionalAll({figure}, $model)"
    return f"if($__conditionalAll(0, $model), {if_grouped(figure)}, {filtered})"


# Not `$__timeFilter`, which rounds to seconds and includes its end, unlike the API.
PERIOD = "time >= $__fromTime_ms AND time < $__toTime_ms"
EVERY_MODEL = f"($__conditionalAll(0, $model) AND {if_grouped(_NOT_BY_MODEL)})"
_CALLED_MODEL = of_runs(f"hasAny({MODELS}, [${{model:singlequote}}])", PERIOD)
_IN_SLICES = in_slices(f"${{{SLICE_VARIABLE}:singlequote}}", PERIOD)
FILTERED = f"""origin = 'production' AND {PERIOD}
    AND {chosen(*(name for name in FILTERS if name != "model"))}
    AND {chosen_as(named("user_id"), USER_VARIABLE)}
    AND $__conditionalAll({_CALLED_MODEL}, $model)
    AND $__conditionalAll({_IN_SLICES}, ${SLICE_VARIABLE})"""
PRODUCTION = f"{FILTERED} AND {if_grouped(in_slices(_GROUP, PERIOD))}"
# The rollups serve the period's whole days, unless a filter needs more than their dimensions.
ROLLUP = Rollup(
    days=f"""begins >= $__fromTime_ms AND ends <= $__toTime_ms AND $__conditionalAll(0, $model)
        AND $__conditionalAll(0, ${USER_VARIABLE}) AND $__conditionalAll(0, ${SLICE_VARIABLE})
        AND {if_grouped("0")}""",
    where=chosen(*SUMMED_BY),
)
SERIES_ROLLUP = ROLLUP.narrowed(days="$__interval_s % 86400 = 0")
# Monitors and alerts belong to a service and an environment, and to nothing narrower.
STREAM = chosen("service", "environment")
RUNS = f"runs WHERE {PRODUCTION}"
# For figures of calls, tokens and cost, which under a model filter are that model's own.
_USAGE = with_usage_of(is_chosen_model, EVERY_MODEL, when_needed=for_one_model)
USAGE = f"{_USAGE} WHERE {PRODUCTION}"
SCORES = f"scores WHERE {PRODUCTION}"
SUSPECT_SCORES = f"suspect_scores WHERE {PRODUCTION}"


def in_words(column: str) -> str:
    """A code such as `not_enough_data`, for people to read."""
    return f"replaceAll(toString({column}), '_', ' ')"


def ratio(part: str, whole: str) -> str:
    return f"{part} / nullIf({whole}, 0)"


ERROR_RATE = ratio("countIf(error)", "count()")
# From rows of `rates(GROUNDEDNESS)` under the alias `r`: the judge's rate beside the classifier's.
UNSUPPORTED = """anyIf(r.estimate, name = 'hallucination') AS hallucination,
    anyIf(r.low, name = 'hallucination') AS low,
    anyIf(r.high, name = 'hallucination') AS high,
    anyIf(r.lost_share, name = 'hallucination') AS lost,
    anyIf(r.estimate, name = 'grounding') AS suspect"""


def each(**arrays: str) -> str:
    """A source with a row for each of the runs' calls or tools; `arrays` gives its columns."""
    joined = ", ".join(f"{array} AS {alias}" for alias, array in arrays.items())
    return f"runs ARRAY JOIN {joined} WHERE {PRODUCTION}"


def over_time(columns: str, source: str = RUNS, by: str = "") -> str:
    """`columns` for each interval. An alias `time` beside the filter would hide the column."""
    return f"""
        SELECT bucket AS time, * EXCEPT bucket FROM (
            SELECT $__timeInterval(time) AS bucket, {columns}
            FROM {source}
            GROUP BY bucket{f", {by}" if by else ""})
        ORDER BY time{f", {by}" if by else ""}"""


def stacked(column: str, total: str, source: str = RUNS) -> str:
    """Rows of time, slice and amount. All but the eight greatest slices are one, "(other)"."""
    return f"""
        SELECT bucket AS time, if(place <= 8, one, '(other)') AS slice, sum(part) AS amount
        FROM (
            SELECT *, dense_rank() OVER (ORDER BY whole DESC, one) AS place FROM (
                SELECT $__timeInterval(time) AS bucket, {named(column)} AS one, {total} AS part,
                    sum(part) OVER (PARTITION BY one) AS whole
                FROM {source}
                GROUP BY bucket, one))
        GROUP BY time, slice ORDER BY time, slice"""


def rates(scorers: tuple[str, ...] = (), among: str = "true", **by: str) -> str:
    """A subquery of failure rates, for all scorers or for those given or `among` a condition."""
    among = f"name IN {list(scorers)}" if scorers else among
    rollup = (SERIES_ROLLUP if "time" in by else ROLLUP).narrowed(where=among)
    return f"({scorer_rates(f'{PRODUCTION} AND {among}', by, rollup)})"


def figure(value: str) -> str:
    """One of an alert's figures as text, since each row of `alerts` has a unit of its own."""
    return f"""multiIf(
        unit = 'share', concat(toDecimalString(round(100 * {value}, 1), 1), '%'),
        unit = 'usd', concat(char(36), multiIf(
            {value} >= 0.1 OR {value} = 0, toDecimalString(round({value}, 2), 2),
            {value} >= 0.001, toString(round({value}, 4)), toString(round({value}, 6)))),
        trimRight(concat(toString(round({value}, if(abs({value}) < 10, 2, 0))), ' ', unit)))"""


CHANGE = f"concat({figure('baseline')}, ' → ', {figure('current')})"
CULPRITS = """arrayStringConcat(
    arrayMap((d, v) -> concat(d, ' = ', v), culprits.dimension, culprits.value), ', ')"""
