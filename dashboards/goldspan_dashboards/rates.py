"""A scorer's failure rate in SQL: the one definition behind the API, the page and Grafana.

`support.reference_rates` explains the calculation, and a test holds the two together.
"""

from collections.abc import Mapping

from goldspan_dashboards.rollups import NO_ROLLUP, Rollup
from goldspan_stats.clustered import GROUPS
from goldspan_stats.intervals import Z
from goldspan_stats.missing import UNREADABLE_CAUSES, UNRELATED_CAUSES

WENT_WRONG = "went_wrong"  # The name under which a run's problems count as one score.
_OF_SCORERS = f"name != '{WENT_WRONG}'"
# The version of a score that is feedback starts with this. Those who answer are no random sample.
FEEDBACK_VERSION = "feedback"
IS_FEEDBACK = f"startsWith(scorer_version, '{FEEDBACK_VERSION}')"

# The run itself may be why this row of `scores` has no verdict.
LOST = f"""(status = 'error' AND ifNull(cause, '') NOT IN {UNRELATED_CAUSES}
    OR status = 'skipped' AND ifNull(cause, '') IN {UNREADABLE_CAUSES})"""

# An alias hides a column of the same name, so those that stand beside `where` start with "_".
_ROW = f"""
    probability > 0 AS _reached,
    if(_reached, 1 / probability, 0) AS _weight,
    _reached AND status = 'ok' AS _judged,
    _judged AND NOT ifNull(passed, true) AS _failed,
    _reached AND {LOST} AS _lost,
    _reached AND status IN ('error', 'waiting') AND NOT _lost AS _missing,
    drawn AND status = 'skipped' OR _lost AS _skipped,
    _reached AND prediction IS NOT NULL AS _guided,
    toFloat64(ifNull(prediction, 0)) AS _prediction"""

# What a row adds to each sum of its group of conversations. The table `score_sums` has the same.
COUNTS = {
    "rows": "1",
    "runs": "_reached",
    "n": "_judged",
    "failures": "_failed",
    "absent": "_missing OR _lost",
    "guided_runs": "_guided",
}
WEIGHTS = {
    "all_weight": "_weight",
    "judged_weight": "_judged * _weight",
    "failed_weight": "_failed * _weight",
    "missing_weight": "_missing * _weight",
    "lost_weight": "_lost * _weight",
    "answered_weight": "(drawn AND status IN ('ok', 'skipped')) * _weight",
    "unanswered_weight": "(status IN ('error', 'waiting')) * _weight",
    "squares": "_judged * _weight * _weight",
    "lost_squares": "_lost * _weight * _weight",
    "risk": "_guided * _prediction",
    "judged_guided": "(_guided AND _judged) * _weight",
    "judged_risk": "_judged * _weight * _prediction",
    "skipped_guided": "(_guided AND _skipped) * _weight",
    "skipped_risk": "_skipped * _weight * _prediction",
}
_TERMS = COUNTS | WEIGHTS
_BY_GROUP = ", ".join(
    ["max(last_verdict) AS _latest", *(f"sum(sum_{name}) AS _{name}" for name in _TERMS)]
)

_OVER_GROUPS = f"""
    max(_latest) AS latest, sum(_runs) AS runs, sum(_n) AS n,
    sum(_failures) AS failed, sum(_absent) AS absent,
    sum(_judged_weight) AS total, runs / sum(_rows) AS covered,
    sum(_all_weight) = runs AS census,
    sum(_guided_runs) > 0 AND NOT census AS guided,
    sum(_risk) / sum(_guided_runs) AS mean_risk,
    1 + sum(_missing_weight) / total AS stand_in,
    groupArray(_judged_weight) AS weights, groupArray(_failed_weight) AS failures,
    arrayMap(
        (other_risk, others, judged_risk, judged) -> if(guided,
            (other_risk - mean_risk * others - stand_in * (judged_risk - mean_risk * judged))
            / (stand_in * total + sum(_skipped_guided)), 0),
        groupArray(_risk - _skipped_risk), groupArray(_guided_runs - _skipped_guided),
        groupArray(_judged_risk), groupArray(_judged_guided)) AS corrections,
    greatest(sum(_judged_weight * _judged_weight) - total * total / {GROUPS}, sum(_squares))
        AS lumps,
    least(total * total / lumps, pow(runs, 2) / sum(_all_weight)) AS size,
    total + sum(_lost_weight) AS asked, sum(_lost_weight) / asked AS lost,
    asked * asked / greatest(
        sum(pow(_judged_weight + _lost_weight, 2)) - asked * asked / {GROUPS},
        sum(_squares + _lost_squares)) AS asked_size"""

_ESTIMATE = f"""
    arraySum(failures) / total + arraySum(corrections) AS raw,
    least(greatest(raw, failed / runs), (runs - n + failed) / runs) AS share,
    {Z} * sqrt(arraySum(
        (f, w, c) -> pow((f - raw * w) / total + c, 2), failures, weights, corrections)) AS margin,
    size / (size + {Z**2}) AS trust,
    {Z**2} / asked_size AS doubt,
    covered * (1 - if(lost > 0,
        (lost + doubt / 2 + sqrt(doubt * lost * (1 - lost) + doubt * doubt / 4)) / (1 + doubt),
        0)) AS seen"""

_INTERVAL = """
    trust * share + (1 - trust) / 2 AS centre,
    sqrt(pow(margin * trust, 2) + pow(1 - trust, 2) / 4) AS reach,
    if(3 * share > margin, share * pow(1 - margin / (3 * share), 3), 0) AS least_failing,
    if(3 * (1 - share) > margin, (1 - share) * pow(1 - margin / (3 * (1 - share)), 3), 0)
        AS least_passing"""

_RESULT = f"""
    if(n > 0, share, NULL) AS estimate,
    if(n > 0, seen * greatest(0, least(centre - reach, least_failing)), NULL) AS low,
    if(n > 0, greatest(share, 1 - seen * greatest(0, least(1 - centre - reach, least_passing))),
        NULL) AS high,
    n,
    multiIf(n = 0, 'not_enough_data', {IS_FEEDBACK}, 'feedback',
        census AND covered = 1, 'all_runs',
        guided, 'prediction_powered', 'weighted') AS method,
    runs,
    absent / nullIf(n + absent, 0) AS missing_share,
    if(isNaN(lost), NULL, lost) AS lost_share"""


def terms(where: str, by: Mapping[str, str], source: str = "scores", sums: str = "") -> str:
    """A subquery of what each score adds to the sums, and of the stored `sums` of other scores.

    Its columns are name, scorer_version, conversation_group, the aliases of `by`, last_verdict,
    and "sum_" before each name of `COUNTS` and `WEIGHTS`.
    """
    keys = "name, scorer_version, conversation_group"
    keys += "".join(f", {sql} AS {alias}" for alias, sql in by.items())
    own = ", ".join(f"{sql} AS sum_{name}" for name, sql in _TERMS.items())
    stored = ", ".join(f"sum_{name}" for name in _TERMS)
    return f"""(
        WITH {_ROW}
        SELECT {keys}, _judged * toUnixTimestamp64Nano(time) AS last_verdict, {own}
        FROM {source} WHERE {where}
        {sums and f"UNION ALL SELECT {keys}, last_verdict, {stored} FROM {sums}"})"""


def sums_query(where: str, by: Mapping[str, str], source: str = "scores") -> str:
    """A SELECT of rows for `score_sums`: the aliases of `by`, then its columns from `name` on."""
    keys = {f"_key{index}": sql for index, sql in enumerate(by.values())}
    return f"""SELECT {", ".join(keys)}, name, scorer_version, conversation_group, {_BY_GROUP}
        FROM {terms(where, keys, source)} GROUP BY ALL"""


def scorer_terms(where: str, by: Mapping[str, str], rollup: Rollup) -> str:
    """`terms` of the scorers' own scores."""
    return terms(rollup.rest(where), by, sums=rollup.narrowed(where=_OF_SCORERS).sums)


def scorer_rates(where: str, by: Mapping[str, str] = {}, rollup: Rollup = NO_ROLLUP) -> str:
    """`rate_query` of the scorers' own scores."""
    return rate_query(rollup.rest(where), by, sums=rollup.narrowed(where=_OF_SCORERS).sums)


def rate_query(
    where: str = "1", by: Mapping[str, str] = {}, source: str = "scores", sums: str = ""
) -> str:
    """A SELECT of the failure rate for each scorer and each value of `by` (alias -> expression).

    Its columns are name, the aliases, estimate, low, high (NULL without a verdict), n, method,
    runs, missing_share, lost_share and scorer_version. The arguments are trusted SQL over the view
    `scores`, or a `source` with its columns; bind users' values as parameters. `sums` is
    `Rollup.sums` for scores that these leave out. The rows come in no order.

    Versions of a scorer are never pooled: a row rests on the one that judged its latest run, and
    names it. Label a series over time with `scorer_version`, so that a new judge starts a new
    line, or put `scorer_version` in `by` to get a row for each.
    """
    keys = [f"_key{index}" for index in range(len(by))]
    slices = ", ".join(["name", *keys])
    named = "".join(f"{key} AS `{alias}`, " for key, alias in zip(keys, by, strict=True))
    version = "" if "scorer_version" in by else ", scorer_version"
    return f"""WITH {_INTERVAL}
SELECT name, {named}{_RESULT}{version}
FROM (
  SELECT {slices}, scorer_version, n, runs, absent, lost, covered, census, guided, {_ESTIMATE}
  FROM (
    SELECT {slices}, scorer_version, {_OVER_GROUPS}
    FROM (
      SELECT {slices}, scorer_version, {_BY_GROUP}
      FROM {terms(where, dict(zip(keys, by.values(), strict=True)), source, sums)}
      GROUP BY {slices}, scorer_version, conversation_group)
    GROUP BY {slices}, scorer_version)
  ORDER BY n > 0 DESC, latest DESC, scorer_version DESC
  LIMIT 1 BY {slices})"""
