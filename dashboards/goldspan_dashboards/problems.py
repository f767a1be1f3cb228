"""The ways in which a run goes wrong, in SQL, for the API, the panels and the monitors."""

from goldspan_dashboards.rates import rate_query

# Over the view `runs`. Each is NULL for a run that made no call of its kind.
TOOL_FAILED = "if(tools.error = [], NULL, has(tools.error, true))"
MODEL_FAILED = "if(calls.error = [], NULL, has(calls.error, true))"

WENT_WRONG = "went_wrong"
_FROM_RUNS = {"errors": "error", "model_errors": MODEL_FAILED, "tool_errors": TOOL_FAILED}
_FROM_SCORES = ("no_answer", "loops")
PROBLEMS = {
    "errors": "Ended in an error",
    "no_answer": "No usable answer",
    "model_errors": "A model call failed",
    "tool_errors": "A tool failed",
    "loops": "Looped",
}


def went_wrong_query(where: str) -> str:
    """A SELECT of the share of runs with any problem, in the columns of `rate_query`.

    `where` is trusted SQL over the columns that the views `runs` and `scores` share.
    """
    return rate_query(source=f"({went_wrong_scores(where)})")


def went_wrong_scores(where: str) -> str:
    """A SELECT of a score for each run, which fails if the run had any problem."""
    failed = " OR ".join(f"ifNull({sql}, false)" for sql in _FROM_RUNS.values())
    return f"""
        SELECT time, run_id, session_id, '{WENT_WRONG}' AS name, '' AS scorer_version,
            toFloat64(1) AS probability, true AS drawn, 'ok' AS status, '' AS cause,
            CAST(NULL AS Nullable(Float64)) AS prediction,
            NOT ({failed} OR run_id IN (
                SELECT run_id FROM scores AS s WHERE {where}
                    AND s.name IN {_FROM_SCORES} AND s.status = 'ok' AND NOT s.passed)) AS passed
        FROM runs WHERE {where}"""


def problems_query(where: str) -> str:
    """A SELECT of one row: the share of all runs with each problem, and `unchecked`.

    A share is NULL if no run was checked for it. `unchecked` is the share of runs whose answer
    could not be checked, as when no content is captured.
    """
    of_runs = ", ".join(
        f"countIf({sql}) / nullIf(count(), 0) AS {name}" for name, sql in _FROM_RUNS.items()
    )
    counts = ", ".join(
        f"sumOrNullIf(NOT passed, name = '{name}') AS _{name}" for name in _FROM_SCORES
    )
    shares = ", ".join(f"_{name} / nullIf(_runs, 0) AS {name}" for name in _FROM_SCORES)
    return f"""
        SELECT {", ".join(_FROM_RUNS)}, {shares},
            (_runs - least(_answers, _runs)) / nullIf(_runs, 0) AS unchecked
        FROM (SELECT count() AS _runs, {of_runs} FROM runs WHERE {where}) AS of_runs
        CROSS JOIN (
            SELECT {counts}, countIf(name = 'no_answer') AS _answers
            FROM scores WHERE {where} AND name IN {_FROM_SCORES} AND status = 'ok'
        ) AS of_scores"""
