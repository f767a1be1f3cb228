"""The traffic that a page is about: a period and filters, both from the address."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep
from goldspan_collector.queries.lookup import StoredRun
from goldspan_collector.store import Store, browse, panels
from goldspan_collector.store.filters import as_query, with_slices
from goldspan_collector.times import Period, iso, parse_time
from goldspan_dashboards.sql import FILTERS, SLICE_VARIABLE, USER_VARIABLE
from goldspan_traces import InputError

MINUTE_NS = 60 * 10**9
_DAY_NS = 24 * 60 * MINUTE_NS
_LEAST_NS = 15 * MINUTE_NS
_CUSTOM_MENUS = 8  # Further dimensions are chosen from their breakdown.

# What marks the demo's data, which no page may pass off as a real agent's or a real judge's.
_SCRIPTED = {"service": "scripted-demo", "scorer_version": "scripted-answer-key"}


@dataclass(frozen=True)
class PageScope:
    period: Period
    filters: dict[str, str]
    newest_ns: int | None = None  # Of all production runs.
    moved_back: bool = False  # No period was asked for, and the last day had no runs.

    @property
    def query(self) -> dict[str, str | list[str]]:
        """The same traffic, for an address that means the same tomorrow."""
        since, until = (stamp(each) for each in (self.period.since_ns, self.period.until_ns))
        return {"since": since, "until": until, **as_query(self.filters)}

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The filters as an address's parameters."""
        return [
            (name, each)
            for name, value in as_query(self.filters).items()
            for each in ([value] if isinstance(value, str) else value)
        ]

    def of(self, name: str, value: str) -> "PageScope":
        """The runs with this value, which takes the place of any others of its dimension."""
        plain = {key: each for key, each in self.pairs if key != SLICE_VARIABLE}
        slices = [each for key, each in self.pairs if key == SLICE_VARIABLE]
        slices = [each for each in slices if each.partition("=")[0] != name]
        if name in (*FILTERS, USER_VARIABLE):
            plain[name] = value
        else:
            slices.append(f"{name}={value}")
        return replace(self, filters=with_slices(plain, slices))


@dataclass(frozen=True)
class FilterMenu:
    name: str  # Of the parameter.
    title: str
    options: dict[str, str]  # From the parameter's value to its text.
    chosen: str


@dataclass(frozen=True)
class FilterForm:
    menus: list[FilterMenu]
    user: str


def stamp(time_ns: int) -> str:
    return iso(time_ns).replace(".000Z", "Z")


def whole_minutes(since_ns: int, until_ns: int) -> Period:
    """The least such period that holds both times."""
    until_ns += MINUTE_NS - until_ns % MINUTE_NS
    return Period(max(since_ns - since_ns % MINUTE_NS, 0), min(until_ns, Period().until_ns))


def choices(store: Store, period: Period, filters: dict[str, str]) -> FilterForm:
    """The form, with each filter's values in the period and for the chosen service."""
    names = (*FILTERS, SLICE_VARIABLE)
    return filter_form(filters, {n: panels.choices(store, n, period, filters) for n in names})


def filter_form(filters: dict[str, str], offered: Mapping[str, list[str]]) -> FilterForm:
    """A value that is chosen is in its menu even if it has no runs."""
    menus = []
    for name in FILTERS:
        chosen = filters.get(name, "")
        values = sorted({*offered.get(name, ()), chosen} - {""})
        menus.append(FilterMenu(name, name.capitalize(), {each: each for each in values}, chosen))
    slices = as_query(filters).get(SLICE_VARIABLE, [])
    options: dict[str, dict[str, str]] = {}
    for each in sorted({*offered.get(SLICE_VARIABLE, ()), *slices}):
        name, _, value = each.partition("=")
        options.setdefault(name, {})[each] = value
    for place, (name, known) in enumerate(options.items()):
        shown = [each for each in slices if each in known] or [""] * (place < _CUSTOM_MENUS)
        title = name[:1].upper() + name[1:]
        menus += [FilterMenu(SLICE_VARIABLE, title, known, each) for each in shown]
    return FilterForm(menus, filters.get(USER_VARIABLE, ""))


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
            raise InputError(f"since ({since[:60]}) is not earlier than until ({until or 'now'}).")
    else:
        day = Period(max(until_ns - _DAY_NS, 0), until_ns)
        first_ns = min(browse.oldest(store, day) or day.since_ns, until_ns - _LEAST_NS)
        since_ns = whole_minutes(first_ns, until_ns).since_ns
    return PageScope(Period(since_ns, until_ns), filters, newest_ns, moved_back)


ScopeDep = Annotated[PageScope, Depends(_scope)]
