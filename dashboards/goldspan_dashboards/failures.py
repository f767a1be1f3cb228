"""Failure modes' counts and shares in SQL: the one definition for the API, the page and Grafana.

A run that a sampled scorer caught stands for 1 / probability runs. Conversations are the
independent units of the interval. docs/failures.md has the method.
"""

from goldspan_dashboards.rates import scorer_terms
from goldspan_dashboards.rollups import NO_ROLLUP, Rollup
from goldspan_stats.intervals import Z

_ARRAYS = """failure_ids AS _id, failure_kinds AS _kind, failure_tools AS _tool,
    failure_labels AS _label, failure_recovered AS _recovered"""
_TEXTS = ", arrayResize(JSONExtract(ifNull(failure_texts, '[]'), 'Array(String)'), "
_TEXTS += "length(failure_kinds)) AS _text"
_SHARED = """time, arrived, written, run_id, run_hash, conversation_hash, session_id, user_id,
    service, environment, version, intent, _id, _kind, _tool, _label, _recovered"""
CONVERSATION = "if(ifNull(session_id, '') = '', run_id, assumeNotNull(session_id))"
# Over a mode's occurrences: the kind, tool and label of its first, its own before merged ones.
DESCRIPTION = "argMin((toString(_kind), toString(_tool), toString(_label)), (_id != mode, time))"


def occurrences(where: str, *, by: str = "0", texts: bool = False) -> str:
    """A subquery with a row for each failure of a run, and its `mode` after merges.

    `where` and `by` are trusted SQL over the columns that the views `runs` and `scores` share.
    With `texts` it has `_text`, which is content.
    """
    runs, scores = ("run_texts", "score_texts") if texts else ("runs", "suspect_scores")
    columns = f"{_SHARED}{', _text' * texts}, {by} AS _part"
    joined = f"ARRAY JOIN {_ARRAYS}{_TEXTS * texts} WHERE notEmpty(failure_ids) AND {where}"
    return f"""(
        SELECT *, if(_into = '', _id, _into) AS mode FROM (
            SELECT {columns}, '' AS _scorer, toFloat64(1) AS _chance FROM {runs} {joined}
            UNION ALL
            SELECT {columns}, toString(name) AS _scorer, probability AS _chance
            FROM {scores} {joined} AND probability > 0
        ) AS found
        LEFT JOIN (SELECT id AS _merged, merged_into AS _into FROM failure_states) AS merges
            ON _id = _merged)"""


def _scorers(where: str, by: str, rollup: Rollup) -> str:
    """How far each scorer's verdicts stand in for those that are missing."""
    return f"""(
        SELECT toString(name) AS _name, _name_part, sum(sum_answered_weight) AS _answered,
            _answered + sum(sum_unanswered_weight) AS _asked,
            sum(sum_runs) / sum(sum_rows) AS _covered,
            _asked / _answered / _covered AS _scale,
            _covered * (1 - sum(sum_lost_weight) / _asked) AS _seen,
            _scale * sum(sum_all_weight) / sum(sum_runs) AS _usual
        FROM {scorer_terms(where, {"_name_part": by}, rollup)}
        GROUP BY _name, _name_part HAVING _answered > 0)"""


# The lower end is the lesser of Wilson's and the Poisson bound, by Wilson and Hilferty's cube. For
# a sample, the upper end allows for one more run of the usual weight, as Fay and Feuer's does.
_INTERVAL = f"""
    least(weight / greatest(traffic, 1), 1) AS _share,
    greatest(traffic, 1) * weight / _squares AS _size,
    {Z**2} / _size AS _doubt,
    (_share + _doubt / 2) / (1 + _doubt) AS _centre,
    sqrt(_doubt * _share * (1 - _share) + _doubt * _doubt / 4) / (1 + _doubt) AS _reach,
    (1 - _share) * _squares / (weight * weight) AS _spread,
    _share * pow(greatest(1 - _spread / 9 - {Z} * sqrt(_spread) / 3, 0), 3) AS _poisson_low,
    (1 - _share) * (_squares + _heavy * _heavy) / pow(weight + _heavy, 2) AS _wider,
    if(_heavy > 1, (weight + _heavy) / greatest(traffic, 1)
        * pow(1 - _wider / 9 + {Z} * sqrt(_wider) / 3, 3), 0) AS _poisson_high,
    least(greatest(_centre + _reach, _poisson_high, _share), 1) AS _high"""


def failure_query(
    where: str, *, by: str = "0", modes: str = "true", rollup: Rollup = NO_ROLLUP
) -> str:
    """A SELECT with a row for each mode and each value of `by`, in no order and without content.

    `modes` is a condition on `mode`. `weight` estimates how many of the `traffic` runs have the
    mode, and `checked` is the share of the runs that its scorers had a chance to judge. What
    describes a mode is found apart from its counts, which go through a group for every run.
    """
    return f"""WITH {_INTERVAL}
SELECT mode AS id, _part AS part, _named.1 AS kind, nullIf(_named.2, '') AS tool,
    _named.3 AS label, _new_name AS given_name, if(_state = '', 'open', _state) AS state,
    runs, conversations, users, weight, traffic, _share AS estimate,
    checked * greatest(least(_centre - _reach, _poisson_low), 0) AS low,
    greatest(least(_high / checked, 1 - checked * (1 - _high)), _high) AS high,
    weight * weight / _squares AS evidence, checked, weight > runs AS sampled, scorers,
    first_seen, last_seen, _first.1 AS first_version, _last.1 AS last_version, recovered, retryable
FROM (
  SELECT mode, _part, sum(_c_runs) AS runs, count() AS conversations, sum(_c_weight) AS weight,
      sum(_c_weight * _c_weight) AS _squares, max(_c_heavy) AS _heavy, min(_c_seen) AS checked,
      sum(_c_recovered) AS recovered, sum(_c_retryable) AS retryable
  FROM (
    SELECT mode, _part, count() AS _c_runs, sum(_r_weight) AS _c_weight,
        max(_r_heavy) AS _c_heavy, min(_r_seen) AS _c_seen,
        countIf(_r_recovered = true) AS _c_recovered, count(_r_recovered) AS _c_retryable
    FROM (
      SELECT mode, _part, any(conversation_hash) AS _conversation,
          min(if(_name = '', 1, _scale) / _chance) AS _r_weight,
          max(_usual) AS _r_heavy, max(if(_name = '', 1, _seen)) AS _r_seen,
          min(_recovered) AS _r_recovered
      FROM {occurrences(where, by=by)} AS each
      LEFT JOIN {_scorers(where, by, rollup)} AS judges ON _scorer = _name AND _part = _name_part
      WHERE {modes}
      GROUP BY mode, _part, run_hash)
    GROUP BY mode, _part, _conversation)
  GROUP BY mode, _part) AS counted
JOIN (
  SELECT mode AS _mode, _part AS _mode_part,
      {DESCRIPTION} AS _named,
      uniqExact(cityHash64(user_id)) AS users,
      arraySort(groupUniqArrayIf(_scorer, _scorer != '')) AS scorers,
      min(time) AS first_seen, max(time) AS last_seen,
      argMin(tuple(CAST(version AS Nullable(String))), time) AS _first,
      argMax(tuple(CAST(version AS Nullable(String))), time) AS _last
  FROM {occurrences(where, by=by)} WHERE {modes} GROUP BY mode, _part
) AS described ON mode = _mode AND _part = _mode_part
LEFT JOIN (
  SELECT {by} AS _all_part, count() AS traffic FROM runs
  WHERE {where} AND failures_known GROUP BY _all_part) AS everything ON _part = _all_part
LEFT JOIN (
  SELECT id AS _decided, toString(state) AS _state, name AS _new_name FROM failure_states
) AS decisions ON mode = _decided"""
