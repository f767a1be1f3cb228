"""People's labels, and the queue of runs drawn for them.

The table is a history. A row with `passed` is a label, of which the latest stands; a row with
`probability` is a draw, of which the greatest stands.
"""

from collections.abc import Mapping

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.summary import production
from goldspan_collector.times import Period

_VERDICTS = "name = {scorer:String} AND status = 'ok'"
_OF_VERSION = "scorer_version = {scorer_version:String}"


def candidates(
    store: Store, scorer: str, version: str, period: Period, filters: Mapping[str, str], limit: int
) -> list[Row]:
    """For each verdict, pass and fail, the runs outside the queue that have the lowest `ticket`.

    A ticket is a fixed random number times the chance that the run had of being judged, so that
    the queue undoes the guide's preference, and each label weighs about the same.
    """
    return store.query(
        f"""
        SELECT toUnixTimestamp64Nano(time) AS time_ns, run_id, passed AS judge_passed,
            probability AS judged_chance,
            (sipHash64(run_id, name) / exp2(64)) * probability AS ticket
        FROM scores
        WHERE {production(period, filters)} AND {_VERDICTS} AND {_OF_VERSION}
            AND run_id NOT IN (
                SELECT run_id FROM labels
                WHERE name = {{scorer:String}} AND probability IS NOT NULL)
        ORDER BY ticket LIMIT {limit:d} BY judge_passed
        """,
        scorer=scorer,
        scorer_version=version,
        **filters,
    )


def entries(
    store: Store, scorer: str, version: str, period: Period, filters: Mapping[str, str]
) -> list[Row]:
    """Runs that were queued or labelled, in a fixed random order, with that version's verdict.

    `answered` is whether a label came after the run was drawn. One that came before was someone's
    pick, and counting it would favour the runs that people pick.
    """
    return store.query(
        f"""
        SELECT toUnixTimestamp64Nano(s.time) AS time_ns, s.run_id AS run_id, session_id,
            if(status = 'ok' AND {_OF_VERSION}, s.passed, NULL) AS judge_passed,
            s.probability AS judged_chance, person_passed, queue_chance,
            ifNull(labelled > queued, false) AS answered
        FROM (
            SELECT * FROM scores
            WHERE {production(period, filters)} AND name = {{scorer:String}}
                AND (time, run_id) IN (
                    SELECT time, run_id FROM labels WHERE name = {{scorer:String}})
        ) AS s
        JOIN (
            SELECT run_id, argMax(passed, written) AS person_passed,
                max(probability) AS queue_chance,
                maxOrNullIf(written, passed IS NOT NULL) AS labelled,
                minOrNullIf(written, probability IS NOT NULL) AS queued
            FROM labels WHERE name = {{scorer:String}} GROUP BY run_id
        ) AS l ON s.run_id = l.run_id
        ORDER BY sipHash64(s.run_id)
        """,
        scorer=scorer,
        scorer_version=version,
        **filters,
    )


def standing(store: Store, scorer: str, period: Period, filters: Mapping[str, str]) -> list[Row]:
    """The latest label of each run and scorer, with the scorer's own verdict."""
    return store.query(
        f"""
        SELECT toUnixTimestamp64Nano(s.time) AS time_ns, s.run_id AS id, s.name AS scorer,
            latest.1 AS passed, latest.2 AS author, latest.3 AS comment, labelled_ns,
            verdict AS scorer_passed, toBool(ifNull(labelled_ns > queued, false)) AS drawn
        FROM (
            SELECT time, run_id, name, if(status = 'ok', passed, NULL) AS verdict FROM scores
            WHERE {production(period, filters)}
                AND ({{scorer:String}} = '' OR name = {{scorer:String}})
                AND (time, run_id) IN (SELECT time, run_id FROM labels WHERE passed IS NOT NULL)
        ) AS s
        JOIN (
            SELECT run_id, name,
                argMaxIf((passed, author, comment), written, passed IS NOT NULL) AS latest,
                maxIf(written, passed IS NOT NULL) AS labelled_ns,
                minOrNullIf(written, probability IS NOT NULL) AS queued
            FROM label_rows FINAL GROUP BY run_id, name HAVING labelled_ns > 0
        ) AS l ON s.run_id = l.run_id AND s.name = l.name
        ORDER BY time_ns DESC, id, scorer
        """,
        scorer=scorer,
        **filters,
    )


def inputs(store: Store, labelled: list[Row]) -> dict[str, str | None]:
    """The start of the input of the runs that `standing` gave."""
    rows = store.tuples(
        """SELECT run_id, leftUTF8(input, 300) FROM run_texts
        WHERE time IN (SELECT fromUnixTimestamp64Nano(arrayJoin({times:Array(Int64)}), 'UTC'))""",
        times=[row["time_ns"] for row in labelled],
    )
    return dict(map(tuple, rows))


def usual_reason(
    store: Store, scorer: str, period: Period, filters: Mapping[str, str]
) -> str | None:
    """The reason that a scorer most often gave in place of a verdict."""
    rows = store.tuples(
        f"""SELECT reason FROM score_texts
        WHERE {production(period, filters)} AND name = {{scorer:String}} AND reason != ''
        GROUP BY reason ORDER BY count() DESC, reason LIMIT 1""",
        scorer=scorer,
        **filters,
    )
    return rows[0][0] if rows else None


def of_run(store: Store, time_ns: int, run_id: str) -> list[Row]:
    """The standing label for each scorer."""
    return store.query(
        """
        SELECT name AS scorer, passed, author, comment, written FROM label_rows FINAL
        WHERE time = fromUnixTimestamp64Nano({time:Int64}) AND run_id = {id:String}
            AND passed IS NOT NULL
        ORDER BY name, written DESC LIMIT 1 BY name
        """,
        time=time_ns,
        id=run_id,
    )


def feedback(store: Store, period: Period, filters: Mapping[str, str]) -> list[Row]:
    """What users and other evaluators said, by the name that they gave it."""
    return store.query(
        f"""
        SELECT name, count() AS n, avg(value) AS mean_value,
            sumMapIf(map(CAST(ifNull(label, '') AS String), toUInt64(1)), label IS NOT NULL)
                AS labels
        FROM feedback WHERE {production(period, filters)}
        GROUP BY name ORDER BY n DESC, name LIMIT 100
        """,
        **filters,
    )
