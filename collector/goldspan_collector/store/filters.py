"""The filters of a request as SQL.

Filters are a mapping whose values are bound as parameters under their keys. A key is one of
`FILTERS`, "user", a column, or "slice" and a number; the value of that last is DIMENSION=VALUE.
"""

from collections.abc import Iterable, Mapping

from goldspan_collector.times import Period
from goldspan_dashboards.dimensions import (
    MODELS,
    NONE,
    in_slices,
    named,
    of_runs,
    parse_slice,
    with_usage_of,
)
from goldspan_dashboards.sql import SLICE_VARIABLE, USER_VARIABLE


def dimensions_of(filters: Mapping[str, str]) -> list[str]:
    """The names of the dimensions that the filters narrow."""
    keys = _slice_keys(filters)
    names = (parse_slice(value)[0] if key in keys else key for key, value in filters.items())
    return list(dict.fromkeys(names))


def with_slices(filters: Mapping[str, str], slices: Iterable[str]) -> dict[str, str]:
    numbered = enumerate(slices, len(_slice_keys(filters)))
    return {**filters, **{f"{SLICE_VARIABLE}{number}": each for number, each in numbered}}


def as_query(filters: Mapping[str, str]) -> dict[str, str | list[str]]:
    """The filters as an address or a dashboard's variables have them, with the slices in a list."""
    keys = _slice_keys(filters)
    query: dict[str, str | list[str]] = {k: v for k, v in filters.items() if k not in keys}
    return query | ({SLICE_VARIABLE: [filters[key] for key in keys]} if keys else {})


def filter_conditions(period: Period, filters: Mapping[str, str]) -> list[str]:
    """They hold for the runs that match, and for those runs' scores."""
    found, keys = [period.sql], _slice_keys(filters)
    for key, value in filters.items():
        column = "user_id" if key == USER_VARIABLE else key
        if key == "model":
            found.append(of_runs(f"has({MODELS}, {{model:String}})", period.sql))
        elif key not in keys:
            found.append(f"{named(column) if value == NONE else column} = {{{key}:String}}")
    if keys:
        slices = ", ".join(f"{{{key}:String}}" for key in keys)
        found.append(in_slices(slices, period.sql))
    return found


def usage(filters: Mapping[str, str]) -> str:
    """The view `runs`. Under a model filter, its calls, tokens and cost are that model's own."""
    if "model" not in filters:
        return "runs"
    return with_usage_of(lambda model: f"{model} = {{model:String}}", "false")


def _slice_keys(filters: Mapping[str, str]) -> list[str]:
    return [key for key in filters if key.removeprefix(SLICE_VARIABLE).isdigit()]
