"""A scorer's failure rate in SQL: the one definition behind the API, the page and Grafana.

`support.reference_rates` explains the calculation, and a test holds the two together.
"""

from collections.abc import Mapping

from goldspan_stats.clustered import GROUPS
from goldspan_stats.intervals import Z
from goldspan_stats.missing import UNREADABLE_CAUSES, UNRELATED_CAUSES

# The group of conversations that a row of `scores` or `runs` falls in.
GROUP = f"CRC32(if(ifNull(session_id, '') = '', run_id, assumeNotNull(session_id))) % {GROUPS}"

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

_BY_GROUP = """
    maxIf(time, _judged) AS _latest, count() AS _rows,
    countIf(_reached) AS _runs, countIf(_judged) AS _n,
    countIf(_failed) AS _failures, countIf(_missing OR _lost) AS _absent,
    sumIf(_weight, _lost) AS _lost_weight, sumIf(_weight * _weight, _lost) AS _lost_squares,
    sum(_weight) AS _all_weight, sumIf(_weight, _missing) AS _missing_weight,
    sumIf(_weight, _judged) AS _judged_weight, sumIf(_weight, _failed) AS _failed_weight,
    sumIf(_weight * _weight, _judged) AS _squares,
    countIf(_guided) AS _guided_runs, sumIf(_prediction, _guided) AS _risk,
    sumIf(_weight, _guided AND _judged) AS _judged_guided,
    sumIf(_weight * _prediction, _judged) AS _judged_risk,
    sumIf(_weight, _guided AND _skipped) AS _skipped_guided,
    sumIf(_weight * _prediction, _skipped) AS _skipped_risk"""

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


def rate_query(where: str = "1", by: Mapping[str, str] = {}, source: str = "scores") -> str:
    """A SELECT of the failure rate for each scorer and each value of `by` (alias -> expression).

    Its columns are name, the aliases, estimate, low, high (NULL without a verdict), n, method,
    runs, missing_share, lost_share and scorer_version. The arguments are trusted SQL over the view
    `scores`, or a `source` with its columns; bind users' values as parameters. The rows come in no
    order.

    Versions of a scorer are never pooled: a row rests on the one that judged its latest run, and
    names it. Label a series over time with `scorer_version`, so that a new judge starts a new
    line, or put `scorer_version` in `by` to get a row for each.
    """
    keys = [f"_key{index}" for index in range(len(by))]
    slices = ", ".join(["name", *keys])
    computed = "".join(f"{sql} AS {key}, " for key, sql in zip(keys, by.values(), strict=True))
    named = "".join(f"{key} AS `{alias}`, " for key, alias in zip(keys, by, strict=True))
    version = "" if "scorer_version" in by else ", scorer_version"
    return f"""WITH {_INTERVAL}
SELECT name, {named}{_RESULT}{version}
FROM (
  SELECT {slices}, scorer_version, n, runs, absent, lost, covered, census, guided, {_ESTIMATE}
  FROM (
    SELECT {slices}, scorer_version, {_OVER_GROUPS}
    FROM (
      WITH {_ROW}
      SELECT name, {computed}scorer_version, {_BY_GROUP}
      FROM {source}
      WHERE {where}
      GROUP BY {slices}, scorer_version, {GROUP})
    GROUP BY {slices}, scorer_version)
  ORDER BY n > 0 DESC, latest DESC, scorer_version DESC
  LIMIT 1 BY {slices})"""
