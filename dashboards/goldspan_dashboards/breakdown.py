"""Figures for each value of a dimension, with the worst first, for the API and the panels.

Arguments are trusted SQL.
"""

from collections.abc import Callable
from dataclasses import dataclass

from goldspan_dashboards.dimensions import values_of, with_usage_of
from goldspan_dashboards.problems import WENT_WRONG, went_wrong_scores
from goldspan_dashboards.rates import rate_query
from goldspan_dashboards.sql import FULLY_PRICED

# For ranking, a value's rate is pulled towards that of all values by this many average runs, and
# then taken this many standard errors lower, since among many values some look bad by chance.
_PRIOR_RUNS = 20
_Z = 3

_SCORE_COLUMNS = """time, run_id, session_id, toString(name) AS name,
    toString(scorer_version) AS scorer_version, probability, drawn, toString(status) AS status,
    toString(ifNull(cause, '')) AS cause, prediction, passed"""


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    by: str  # The dimension's name.
    where: str  # Over the columns that the views `runs` and `scores` share.
    is_chosen: Callable[[str], str]  # The model filter, as a condition on a model's name.
    every_model: str  # Holds where there is no model filter.

    @property
    def members(self) -> str:
        """A source with each run once for each of its values, which is in `_value`."""
        return f"""(
            SELECT *, arrayJoin({values_of(self.by)}) AS _value FROM runs
            WHERE {self.where} AND ({self.by} != 'model' OR {self.is_chosen("_value")}))"""

    @property
    def usage(self) -> str:
        """Like `members`. By model, each row has the calls, tokens and cost of that model alone."""
        others = f"{self.by} != 'model'"
        return with_usage_of(
            lambda model: f"{self.is_chosen(model)} AND ({others} OR {model} = _value)",
            f"{self.every_model} AND {others}",
            self.members,
        )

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

    def scores(self, *, of_scorers: bool = True) -> str:
        """A source for `rate_query` with `_value`. Going wrong counts as failing a scorer."""
        scored = f"SELECT {_SCORE_COLUMNS} FROM (SELECT * FROM scores WHERE {self.where})"
        parts = [went_wrong_scores(self.where), *([scored] if of_scorers else [])]
        return f"""(
            SELECT * FROM ({" UNION ALL ".join(parts)}) AS outcomes
            JOIN (SELECT run_id, _value FROM {self.members}) AS members USING (run_id))"""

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
                        FROM ({rate_query(by={"value": "_value"}, source=self.scores())})
                        WINDOW scorer AS (PARTITION BY name)))
                WINDOW whole AS (PARTITION BY value))"""
