"""Results of `goldspan eval --collector`."""

from goldspan_collector.store.client import Row, Store


def listed(store: Store, service: str | None, limit: int) -> list[Row]:
    return store.query(
        """
        SELECT * EXCEPT (arrived) FROM evaluations
        WHERE {service:String} = '' OR service = {service:String}
        ORDER BY time DESC LIMIT {limit:UInt32}
        """,
        service=service or "",
        limit=limit,
    )


def find(store: Store, evaluation_id: str) -> Row | None:
    """Its `document` is None once that has expired or was erased."""
    sql = "SELECT document FROM evaluation_rows FINAL WHERE id = {id:String}"
    return next(iter(store.query(sql, id=evaluation_id)), None)


def canary_rounds(store: Store, service: str, limit: int) -> list[Row]:
    """The latest rounds of each of a service's canaries, oldest first."""
    rows = store.query(
        """
        SELECT toUnixTimestamp64Nano(time) AS time_ns, agent, version,
            results.id AS ids, results.fingerprint AS fingerprints, results.passed AS passed
        FROM evaluation_rows FINAL WHERE canary AND service = {service:String}
        ORDER BY time DESC LIMIT {limit:UInt32} BY agent
        """,
        service=service,
        limit=limit,
    )
    return rows[::-1]
