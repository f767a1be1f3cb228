"""The ways in which a run goes wrong, in SQL, for the API, the panels and the monitors."""

from goldspan_dashboards.rates import WENT_WRONG, rate_query, scorer_terms
from goldspan_dashboards.rollups import SUMMED_BY, Rollup

# Over the view `runs`. Each is NULL for a run that made no call of its kind.
TOOL_FAILED = "if(tools.error = [], NULL, has(tools.error, true))"
MODEL_FAILED = "if(calls.error = [], NULL, has(calls.error, true))"

# Over the view `scores`: the rows of the view `suspect_scores`.
SUSPECT = "(NOT ifNull(passed, true) OR notEmpty(failure_ids) OR prediction IS NOT NULL)"

_FROM_RUNS = {"errors": "error", "model_errors": MODEL_FAILED, "tool_errors": TOOL_FAILED}
_FROM_SCORES = ("no_answer", "loops")
PROBLEMS = {
    "errors": "Ended in an error",
    "no_answer": "No usable answer",
    "model_errors": "A model call failed",
    "tool_errors": "A tool failed",
    "loops": "Looped",
}


def went_wrong_query(where: str, rollup: Rollup) -> str:
    """A SELECT of the share of runs with any problem, in the columns of `rate_query`.

    `where` is trusted SQL over the columns that the views `runs` and `scores` share.
    """
    sums = rollup.narrowed(where=f"name = '{WENT_WRONG}'").sums
    return rate_query(source=f"({went_wrong_scores(rollup.rest(where))})", sums=sums)


def went_wrong_scores(where: str) -> str:
    """A SELECT of a score for each run, which fails if the run had any problem."""
    failed = " OR ".join(f"ifNull({sql}, false)" for sql in _FROM_RUNS.values())
    return f"""
        SELECT time, {", ".join(SUMMED_BY)}, run_hash, conversation_group,
            '{WENT_WRONG}' AS name, '' AS scorer_version,
            toFloat64(1) AS probability, true AS drawn, 'ok' AS status, '' AS cause,
            CAST(NULL AS Nullable(Float64)) AS prediction,
            NOT ({failed} OR run_hash IN (
                SELECT run_hash FROM suspect_scores AS s WHERE {where}
                    AND s.name IN {_FROM_SCORES} AND s.status = 'ok' AND NOT s.passed)) AS passed
        FROM runs WHERE {where}"""


def problems_query(where: str, rollup: Rollup) -> str:
    """A SELECT of one row: the share of all runs with each problem, and `unchecked`.

    A share is NULL if no run was checked for it. `unchecked` is the share of runs whose answer
    could not be checked, as when no content is captured.
    """
    of_runs = ", ".join(
        f"countIf({sql}) / nullIf(count(), 0) AS {name}" for name, sql in _FROM_RUNS.items()
    )
    counts = ", ".join(
        f"sumOrNullIf(sum_failures, name = '{name}' AND sum_n > 0) AS _{name}"
        for name in _FROM_SCORES
    )
    checks = f"name IN {_FROM_SCORES}"
    shares = ", ".join(f"_{name} / nullIf(_runs, 0) AS {name}" for name in _FROM_SCORES)
    return f"""
        SELECT {", ".join(_FROM_RUNS)}, {shares},
            (_runs - least(_answers, _runs)) / nullIf(_runs, 0) AS unchecked
        FROM (SELECT count() AS _runs, {of_runs} FROM runs WHERE {where}) AS of_runs
        CROSS JOIN (
            SELECT {counts}, sumIf(sum_n, name = 'no_answer') AS _answers
            FROM {scorer_terms(f"{where} AND {checks}", {}, rollup.narrowed(where=checks))}
        ) AS of_scores"""
