"""Two versions of an agent side by side, with an interval on each difference."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from goldspan_collector.store import Store, versions
from goldspan_collector.store.client import Row
from goldspan_collector.times import Period, iso
from goldspan_files.config import unknown
from goldspan_stats import clustered
from goldspan_stats.intervals import Estimate, difference
from goldspan_traces import InputError

_ONLY_ONE = "there is only one version to compare"
_TAIL = 0.05
_LEAST_FOR_TAIL = 100  # With fewer runs, even the slowest is no upper bound on the p95.


@dataclass(frozen=True)
class _Measurement:
    value: Estimate | None
    n: int


def list_versions(store: Store, period: Period, filters: Mapping[str, str]) -> list[Row]:
    return [
        {key: row[key] for key in ("service", "version", "runs")}
        | {"first": iso(row["first_ns"]), "last": iso(row["last_ns"])}
        for row in versions.versions(store, period, filters)
    ]


def compare(
    store: Store, before: str | None, after: str | None, period: Period, filters: Mapping[str, str]
) -> dict[str, Any]:
    """`after` is the newest version by default, and `before` the one that came before it."""
    filters = {column: value for column, value in filters.items() if column != "version"}
    old, new = _choose(list_versions(store, period, filters), before, after)
    if new["service"]:
        filters["service"] = new["service"]
    sides = [filters | {"version": each["version"]} for each in (old, new)]
    was, now = (_figures(store, period, side) for side in sides)
    return {
        "before": old,
        "after": new,
        "rates": _compare_rates(*(versions.rates(store, period, side) for side in sides)),
        "metrics": {
            name: _side_by_side(was[name], now[name]) for name in was if was[name].n or now[name].n
        },
    }


def _choose(known: list[Row], before: str | None, after: str | None) -> tuple[Row, Row]:
    names = [row["version"] for row in known]
    if not names:
        raise InputError(
            "There is no production run with a version (service.version) that matches."
        )
    wanted = {name for name in (before, after) if name}
    for name in sorted(wanted - set(names)):
        raise InputError(unknown("version", name, list(dict.fromkeys(names))[:50]))
    if before and before == after:
        raise InputError(f"both versions are {before!r}; name two different ones")
    by_service: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in known:
        by_service[row["service"] or ""][row["version"]] = row
    able = [name for name, has in by_service.items() if len(has) > 1 and wanted <= has.keys()]
    if not able:
        raise InputError("no service has both versions" if before and after else _ONLY_ONE)
    if len(able) > 1:
        raise InputError(f"Several services match. Name one of {', '.join(sorted(able))}.")
    rows = by_service[able[0]]
    order = list(rows)
    after = after or next(name for name in order if name != before)
    if not before and after == order[-1]:
        raise InputError(f"no version came before {after!r}; name the one to compare it with")
    return rows[before or order[order.index(after) + 1]], rows[after]


def _figures(store: Store, period: Period, filters: Mapping[str, str]) -> dict[str, _Measurement]:
    figures = {}
    totals = versions.totals(store, period, filters, versions.SHARES | versions.MEANS)
    for name, (sums, counts) in totals.items():
        n = int(counts.sum())
        is_share = name in versions.SHARES
        value = clustered.share(sums, counts, n) if is_share else clustered.mean(sums, counts)
        figures[name] = _Measurement(value, n)
        if name == "latency_ms":
            tail = _p95(store, period, filters) if n >= _LEAST_FOR_TAIL else None
            figures["latency_p95_ms"] = _Measurement(tail, n)
    return figures


def _p95(store: Store, period: Period, filters: Mapping[str, str]) -> Estimate | None:
    """Woodruff's interval: that of the share of slower runs, read back as latencies."""
    (p95,) = versions.latency_quantiles(store, period, filters, 1 - _TAIL)
    ((slow, counts),) = versions.totals(
        store, period, filters, {"slow": versions.slower_than(p95)}
    ).values()
    share = clustered.share(slow, counts, counts.sum())
    if share is None:
        return None
    # Ties can leave fewer than 5% slower.
    levels = 1 - _TAIL - (share.high - share.estimate), 1 - _TAIL + (share.estimate - share.low)
    low, high = versions.latency_quantiles(store, period, filters, max(0, levels[0]), levels[1])
    return Estimate(p95, low, high)


def _compare_rates(before: list[Row], after: list[Row]) -> dict[str, Row]:
    compared = {}
    for name in sorted({row["name"] for row in before + after if row["n"]}):
        was, now = (
            {row["scorer_version"]: _rate(row) for row in rows if row["name"] == name and row["n"]}
            for rows in (before, after)
        )
        # Only the same judge on both sides tells of the agent: the one that saw most of both.
        if common := sorted(was.keys() & now.keys()):
            version = max(common, key=lambda each: min(was[each].n, now[each].n))
            compared[name] = _side_by_side(was[version], now[version]) | {"scorer_version": version}
            continue
        apart = [
            max(side.values(), key=lambda f: f.n, default=_Measurement(None, 0))
            for side in (was, now)
        ]
        compared[name] = _side_by_side(*apart) | {"difference": None, "scorer_version": None}
        if was and now:
            compared[name]["change"] = "scorer_changed"
    return compared


def _rate(row: Row) -> _Measurement:
    return _Measurement(Estimate(row["estimate"], row["low"], row["high"]), row["n"])


def _side_by_side(before: _Measurement, after: _Measurement) -> Row:
    gap, change = None, "not_enough_data"
    if before.value and after.value:
        gap = difference(before.value, after.value)
        # Equal constants can differ by the rounding of their sums, with no interval to hide it.
        noise = 1e-9 * abs(before.value.estimate)
        change = "higher" if gap.low > noise else "lower" if gap.high < -noise else "unclear"
    return {
        "before": _plain(before),
        "after": _plain(after),
        "difference": gap and asdict(gap),
        "change": change,
    }


def _plain(figure: _Measurement) -> Row:
    value = asdict(figure.value) if figure.value else dict.fromkeys(("estimate", "low", "high"))
    return value | {"n": figure.n}
