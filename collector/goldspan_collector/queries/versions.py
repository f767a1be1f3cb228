"""Two versions, models or prompt versions side by side, with intervals and a verdict."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from goldspan_collector.store import Store, versions
from goldspan_collector.store.client import Row
from goldspan_collector.store.versions import ComparedBy, VersionRuns
from goldspan_collector.times import Period, iso
from goldspan_dashboards.rates import FEEDBACK_VERSION
from goldspan_files.config import unknown
from goldspan_stats import clustered
from goldspan_stats.intervals import Estimate, difference
from goldspan_stats.noninferiority import (
    DEFAULT_MARGIN,
    growth_to_settle,
    overall,
    rounded_up,
    unpaired_limits,
    verdict_of,
)
from goldspan_traces import InputError

_DECIDING = ("error_rate", "tool_error_rate")  # With the scorers' rates, they give the verdict.
_NEITHER_GOOD_NOR_BAD = ("llm_fallback_rate", "confidence")
_TAIL = 0.05
_LEAST_FOR_TAIL = 100  # With fewer runs, even the slowest is no upper bound on the p95.


@dataclass(frozen=True)
class _Measurement:
    value: Estimate | None
    n: int


def list_versions(
    store: Store, period: Period, filters: Mapping[str, str], by: ComparedBy = "version"
) -> list[Row]:
    return [
        {key: row[key] for key in ("service", by, "runs")}
        | {"first": iso(row["first_ns"]), "last": iso(row["last_ns"])}
        for row in versions.versions(store, period, filters, by)
    ]


def compare(
    store: Store,
    before: str | None,
    after: str | None,
    period: Period,
    filters: Mapping[str, str],
    by: ComparedBy = "version",
    margin: float = DEFAULT_MARGIN,
) -> dict[str, Any]:
    """`after` is the newest version by default, and `before` the one that came before it."""
    filters = {column: value for column, value in filters.items() if column != by}
    old, new = _choose(list_versions(store, period, filters, by), before, after, by)
    if new["service"]:
        filters["service"] = new["service"]
    sides = [VersionRuns(period, filters, by, each[by]) for each in (old, new)]
    was, now = (_figures(store, side) for side in sides)
    rates = _compare_rates(*(versions.rates(store, side) for side in sides))
    metrics = {
        name: _side_by_side(was[name], now[name]) for name in was if was[name].n or now[name].n
    }
    runs = min(old["runs"], new["runs"])
    for row in rates.values():
        row |= _verdict(row, margin, runs)
    for name, row in metrics.items():
        if name in _DECIDING:
            row |= _verdict(row, margin, runs)
        elif name not in _NEITHER_GOOD_NOR_BAD:
            row |= _verdict(row, margin * (row["before"]["estimate"] or 0.0), runs)
    deciding = [metrics[name] for name in _DECIDING if name in metrics]
    # Few users give feedback, and not at random. It can speak against a version, but not for it.
    deciding += [row for row in rates.values() if not row["feedback"] or row["verdict"] == "worse"]
    verdict = overall(row["verdict"] for row in deciding)
    needed = [row["runs_needed"] for row in deciding if row["verdict"] == "unclear"]
    return {
        "by": by,
        "before": old,
        "after": new,
        "margin": margin,
        "verdict": verdict,
        "runs_needed": max(needed) if verdict == "unclear" and None not in needed else None,
        "rates": rates,
        "metrics": metrics,
    }


def _verdict(row: Row, margin: float, runs: int) -> Row:
    """`runs_needed` is for the smaller side, with the other growing in step."""
    if row["difference"] is None:
        return {"verdict": "unclear", "runs_needed": None}
    gap = Estimate(**row["difference"])
    if row["change"] == "unclear":  # Rounding is no gain, and a constant that stays is no loss.
        gap = replace(gap, low=min(gap.low, 0.0), high=max(gap.high, 0.0))
    verdict = verdict_of(unpaired_limits(gap), margin) if gap.high or gap.low else "no_worse"
    growth = (
        growth_to_settle(partial(unpaired_limits, gap), margin) if verdict == "unclear" else None
    )
    return {"verdict": verdict, "runs_needed": growth and rounded_up(growth * runs)}


def _choose(
    known: list[Row], before: str | None, after: str | None, by: ComparedBy
) -> tuple[Row, Row]:
    names, noun = [row[by] for row in known], by.replace("_", " ")
    if not names:
        source = " (service.version)" if by == "version" else ""
        raise InputError(f"There is no production run with a {noun}{source} that matches.")
    wanted = {name for name in (before, after) if name}
    for name in sorted(wanted - set(names)):
        raise InputError(unknown(noun, name, list(dict.fromkeys(names))[:50]))
    if before and before == after:
        raise InputError(f"Both {noun}s are {before!r}. Name two different ones.")
    by_service: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in known:
        by_service[row["service"] or ""][row[by]] = row
    able = [name for name, has in by_service.items() if len(has) > 1 and wanted <= has.keys()]
    if not able and before and after:
        raise InputError(f"No service has both {noun}s.")
    if not able:
        raise InputError(f"There is only one {noun} to compare.")
    if len(able) > 1:
        raise InputError(f"Several services match. Name one of {', '.join(sorted(able))}.")
    rows = by_service[able[0]]
    order = list(rows)
    after = after or next(name for name in order if name != before)
    if not before and after == order[-1]:
        raise InputError(f"No {noun} came before {after!r}. Name the one to compare it with.")
    return rows[before or order[order.index(after) + 1]], rows[after]


def _figures(store: Store, side: VersionRuns) -> dict[str, _Measurement]:
    figures = {}
    totals = versions.totals(store, side, versions.SHARES | versions.MEANS)
    for name, (sums, counts) in totals.items():
        n = int(counts.sum())
        is_share = name in versions.SHARES
        value = clustered.share(sums, counts, n) if is_share else clustered.mean(sums, counts)
        figures[name] = _Measurement(value, n)
        if name == "latency_ms":
            tail = _p95(store, side) if n >= _LEAST_FOR_TAIL else None
            figures["latency_p95_ms"] = _Measurement(tail, n)
    return figures


def _p95(store: Store, side: VersionRuns) -> Estimate | None:
    """Woodruff's interval: that of the share of slower runs, read back as latencies."""
    (p95,) = versions.latency_quantiles(store, side, 1 - _TAIL)
    ((slow, counts),) = versions.totals(store, side, {"slow": versions.slower_than(p95)}).values()
    share = clustered.share(slow, counts, counts.sum())
    if share is None:
        return None
    # Ties can leave fewer than 5% slower.
    levels = 1 - _TAIL - (share.high - share.estimate), 1 - _TAIL + (share.estimate - share.low)
    low, high = versions.latency_quantiles(store, side, max(0, levels[0]), levels[1])
    return Estimate(p95, low, high)


def _compare_rates(before: list[Row], after: list[Row]) -> dict[str, Row]:
    compared = {}
    for name in sorted({row["name"] for row in before + after if row["n"]}):
        was, now = (
            {row["scorer_version"]: _rate(row) for row in rows if row["name"] == name and row["n"]}
            for rows in (before, after)
        )
        kind = {"feedback": all(each.startswith(FEEDBACK_VERSION) for each in was | now)}
        # Only the same judge on both sides tells of the agent: the one that saw most of both.
        if common := sorted(was.keys() & now.keys()):
            version = max(common, key=lambda each: min(was[each].n, now[each].n))
            compared[name] = _side_by_side(was[version], now[version]) | kind
            compared[name]["scorer_version"] = version
            continue
        apart = [
            max(side.values(), key=lambda f: f.n, default=_Measurement(None, 0))
            for side in (was, now)
        ]
        compared[name] = _side_by_side(*apart) | kind | {"difference": None, "scorer_version": None}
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
