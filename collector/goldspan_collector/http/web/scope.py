"""The traffic that a page is about: a period and filters, both from the address."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep
from goldspan_collector.queries.lookup import StoredRun
from goldspan_collector.store import Store, browse, panels
from goldspan_collector.times import Period, iso, parse_time
from goldspan_dashboards.sql import FILTERS
from goldspan_traces import InputError

MINUTE_NS = 60 * 10**9
_DAY_NS = 24 * 60 * MINUTE_NS
_LEAST_NS = 15 * MINUTE_NS

# What marks the demo's data, which no page may pass off as a real agent's or a real judge's.
_SCRIPTED = {"service": "scripted-demo", "scorer_version": "scripted-answer-key"}


@dataclass(frozen=True)
class PageScope:
    period: Period
    filters: dict[str, str]
    newest_ns: int | None = None  # Of all production runs.
    moved_back: bool = False  # No period was asked for, and the last day had no runs.

    @property
    def query(self) -> dict[str, str]:
        """The same traffic, for an address that means the same tomorrow."""
        since, until = (stamp(each) for each in (self.period.since_ns, self.period.until_ns))
        return {"since": since, "until": until, **self.filters}


def stamp(time_ns: int) -> str:
    return iso(time_ns).replace(".000Z", "Z")


def whole_minutes(since_ns: int, until_ns: int) -> Period:
    """The least such period that holds both times."""
    until_ns += MINUTE_NS - until_ns % MINUTE_NS
    return Period(max(since_ns - since_ns % MINUTE_NS, 0), min(until_ns, Period().until_ns))


def choices(store: Store, period: Period, filters: dict[str, str]) -> dict[str, list[str]]:
    """Each filter's values in the period, with the chosen one even if it has no runs there."""
    return {
        name: sorted({*panels.choices(store, name, period, filters), filters.get(name, "")} - {""})
        for name in FILTERS
    }


def is_scripted(store: Store, period: Period, filters: dict[str, str]) -> bool:
    return browse.holds(store, period, filters, **_SCRIPTED)


def any_scripted(runs: Iterable[StoredRun]) -> bool:
    rows = (row for found in runs for row in (found.row, *(s.to_row() for s in found.scores)))
    return any(row.get(column) == mark for row in rows for column, mark in _SCRIPTED.items())


def _scope(
    collector: CollectorDep, filters: FiltersDep, since: str = "", until: str = ""
) -> PageScope:
    """By default the last day that has runs, from the first of them."""
    store, now_ns = collector.store, time.time_ns()
    newest_ns = browse.newest(store)
    end_ns = max(now_ns, newest_ns or 0)
    moved_back = not (since or until) and newest_ns is not None and newest_ns < now_ns - _DAY_NS
    if newest_ns is not None and moved_back:
        end_ns = newest_ns
    until_ns = parse_time(until) if until else whole_minutes(0, end_ns).until_ns
    if since:
        since_ns = parse_time(since)
        if since_ns >= until_ns:
            raise InputError(f"since ({since[:60]}) is not earlier than until ({until or 'now'})")
    else:
        day = Period(max(until_ns - _DAY_NS, 0), until_ns)
        first_ns = min(browse.oldest(store, day) or day.since_ns, until_ns - _LEAST_NS)
        since_ns = whole_minutes(first_ns, until_ns).since_ns
    return PageScope(Period(since_ns, until_ns), filters, newest_ns, moved_back)


ScopeDep = Annotated[PageScope, Depends(_scope)]
