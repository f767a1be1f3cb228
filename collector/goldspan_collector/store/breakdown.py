"""The figures of production runs for each value of a dimension, and the dimensions there are."""

from collections.abc import Mapping

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.summary import production, rollup_for
from goldspan_collector.times import Period
from goldspan_dashboards.breakdown import Breakdown
from goldspan_dashboards.rates import WENT_WRONG


def breakdown(
    store: Store, by: str, period: Period, filters: Mapping[str, str], limit: int
) -> list[Row]:
    """The worst values first."""
    one_model = "model" in filters
    queries = Breakdown(
        by="{by:String}",
        where=production(period, filters),
        is_chosen=lambda model: f"{model} = {{model:String}}" if one_model else "true",
        every_model="false" if one_model else "true",
        rollup=rollup_for(period, filters),
    )
    rates = store.query(
        f"SELECT * FROM ({queries.rates}) WHERE place <= {limit:d} ORDER BY place, name",
        by=by,
        **filters,
    )
    totals = {row["value"]: row for row in store.query(queries.totals, by=by, **filters)}
    found: dict[str, Row] = {}
    for rate in rates:
        value, name, excess, _ = (rate.pop(key) for key in ("value", "name", "excess", "place"))
        if value not in totals:  # Its runs were erased between the two queries.
            continue
        row = found.setdefault(value, totals[value] | {"worse_in": [], "rates": {}})
        if excess > 0:
            row["worse_in"].append(name)
        if name == WENT_WRONG:
            row[name] = {key: rate[key] for key in ("estimate", "low", "high")}
        else:
            row["rates"][name] = rate
    return list(found.values())


def custom_dimensions(store: Store, period: Period, filters: Mapping[str, str]) -> list[str]:
    """The names that any of these runs has a value for, the most used first."""
    rows = store.tuples(
        f"""SELECT toString(arrayJoin(mapKeys(dimensions))) AS name FROM runs
        WHERE {production(period, filters)} GROUP BY name ORDER BY count() DESC, name LIMIT 500""",
        **filters,
    )
    return [name for (name,) in rows]


def has_dimension(store: Store, name: str) -> bool:
    """Whether any stored run has a value in this custom dimension."""
    sql = "SELECT 1 FROM run_rows WHERE mapContains(dimensions, {name:String}) LIMIT 1"
    return bool(store.tuples(sql, name=name))
