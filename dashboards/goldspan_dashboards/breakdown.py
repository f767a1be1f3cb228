"""Figures for each value of a dimension, with the worst first, for the API and the panels.

Arguments are trusted SQL.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from goldspan_dashboards.dimensions import (
    BUILT_IN,
    LABELS,
    labels_of,
    named,
    values_of,
    with_usage_of,
)
from goldspan_dashboards.problems import went_wrong_scores
from goldspan_dashboards.rates import WENT_WRONG, rate_query
from goldspan_dashboards.rollups import SUMMED_BY, Rollup
from goldspan_dashboards.sql import FULLY_PRICED

# For ranking, a value's rate is pulled towards that of all values by this many average runs, and
# then taken this many standard errors lower, since among many values some look bad by chance.
_PRIOR_RUNS = 20
_Z = 3

_SCORE_COLUMNS = """time, run_hash, conversation_group, toString(name) AS name,
    toString(scorer_version) AS scorer_version, probability, drawn, toString(status) AS status,
    toString(ifNull(cause, '')) AS cause, prediction, passed"""
_SLOW_TO_READ = [name for name in BUILT_IN if name not in LABELS]
_USAGE_COLUMNS = """time, error, latency_ms, truncated_parts, llm_calls, unpriced_calls,
    input_tokens, output_tokens, cache_read_tokens, cost_usd"""
_WENT_WRONG_ALONE = f"name = '{WENT_WRONG}'"


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    by: str  # The dimension's name.
    where: str  # Over the columns that the views `runs` and `scores` share.
    is_chosen: Callable[[str], str]  # The model filter, as a condition on a model's name.
    every_model: str  # Holds where there is no model filter.
    rollup: Rollup

    @property
    def members(self) -> str:
        """A source with each run's time once for each of its values, which is in `_value`."""
        return self._members("time", self.where)

    @property
    def usage(self) -> str:
        """Like `members`. By model, each row has the calls, tokens and cost of that model alone."""
        others = f"{self.by} != 'model'"
        narrowed = with_usage_of(
            lambda model: f"{self.is_chosen(model)} AND ({others} OR {model} = _value)",
            "false",
            self._members("*", f"{self.where} AND NOT ({self.every_model} AND {others})"),
        )
        whole = self._members(_USAGE_COLUMNS, f"{self.where} AND {self.every_model} AND {others}")
        return f"(SELECT * FROM {whole} UNION ALL SELECT {_USAGE_COLUMNS}, _value FROM {narrowed})"

    @property
    def totals(self) -> str:
        return f"""
            SELECT _value AS value, count() AS runs, countIf(error) AS errors,
                sum(r.llm_calls) AS llm_calls, sum(r.input_tokens) AS input_tokens,
                sum(r.output_tokens) AS output_tokens,
                sum(r.cache_read_tokens) AS cache_read_tokens, sum(r.cost_usd) AS cost_usd,
                sum(r.unpriced_calls) AS unpriced_calls, avg(_priced) AS cost_per_run_usd,
                quantileExact(0.5)(latency_ms) AS p50_latency_ms,
                quantileExact(0.95)(latency_ms) AS p95_latency_ms
            FROM (SELECT *, {FULLY_PRICED} AS _priced FROM {self.usage}) AS r GROUP BY _value"""

    def rate_query(self, by: Mapping[str, str], *, of_scorers: bool = True) -> str:
        """`rate_query` where `by` may use `_value`. Going wrong counts as failing a scorer."""
        rollup = self.rollup.narrowed(
            days=f"{self.by} IN {SUMMED_BY}", where="true" if of_scorers else _WENT_WRONG_ALONE
        )
        where = rollup.rest(self.where)
        parts = [f"({went_wrong_scores(where)})", *[f"scores WHERE {where}"] * of_scorers]
        outcomes = " UNION ALL ".join(
            f"SELECT {_SCORE_COLUMNS} FROM (SELECT * FROM {part})" for part in parts
        )
        source = f"""(
            SELECT * FROM ({outcomes}) AS outcomes
            JOIN {self._members("run_hash", where)} AS members USING (run_hash))"""
        value = "".join(f"{self.by} = '{name}', {named(name)}, " for name in SUMMED_BY)
        sums = rollup.sums and f"(SELECT *, multiIf({value}'') AS _value FROM {rollup.sums})"
        return rate_query(by=by, source=source, sums=sums)

    @property
    def rates(self) -> str:
        """The rows of `rate_query` for each `value`, with `excess` and the value's `place`.

        `excess` is by how much the rate is surely above that of all values together. Values are
        ranked by their greatest excess, then by the sum of their rates' lower bounds.
        """
        return f"""
            SELECT * EXCEPT (_most, _bounds, _size),
                dense_rank() OVER (ORDER BY _most DESC, _bounds DESC, _size DESC, value) AS place
            FROM (
                SELECT * EXCEPT (_overall, _n, _shrunk, _bound),
                    max(excess) OVER whole AS _most, round(sum(_bound) OVER whole, 9) AS _bounds,
                    maxIf(runs, name = '{WENT_WRONG}') OVER whole AS _size
                FROM (
                    SELECT *, n + {_PRIOR_RUNS} AS _n,
                        (estimate * n + {_PRIOR_RUNS} * _overall) / _n AS _shrunk,
                        greatest(0, ifNull(least(low, (_shrunk + {_Z**2 / 2} / _n - {_Z} * sqrt(
                            greatest(0, _shrunk * (1 - _shrunk)) / _n + {_Z**2 / 4} / _n / _n))
                            / (1 + {_Z**2} / _n)), 0) * (n > 0)) AS _bound,
                        greatest(ifNull(_bound - _overall, 0), 0) AS excess
                    FROM (
                        SELECT *, sum(estimate * runs) OVER scorer
                            / nullIf(sumIf(runs, n > 0) OVER scorer, 0) AS _overall
                        FROM ({self.rate_query({"value": "_value"})})
                        WINDOW scorer AS (PARTITION BY name)))
                WINDOW whole AS (PARTITION BY value))"""

    def _members(self, columns: str, where: str) -> str:
        """ClickHouse reads the columns of every branch of an `if`, but skips a SELECT of no row."""
        return f"""(
            SELECT {columns}, arrayJoin({labels_of(self.by)}) AS _value FROM runs
            WHERE {where} AND {self.by} NOT IN {_SLOW_TO_READ}
            UNION ALL
            SELECT {columns}, arrayJoin({values_of(self.by)}) AS _value FROM runs
            WHERE {where} AND {self.by} IN {_SLOW_TO_READ}
                AND ({self.by} != 'model' OR {self.is_chosen("_value")}))"""
