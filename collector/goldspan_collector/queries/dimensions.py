"""The dimensions by which runs can be filtered and grouped."""

from collections.abc import Mapping

from goldspan_collector.store import Store, breakdown, browse
from goldspan_collector.times import Period
from goldspan_dashboards.dimensions import BUILT_IN
from goldspan_traces import InputError


def list_dimensions(store: Store, period: Period, filters: Mapping[str, str]) -> list[str]:
    """The custom dimensions of these runs, and then the built-in ones."""
    return list(dict.fromkeys([*breakdown.custom_dimensions(store, period, filters), *BUILT_IN]))


def check_dimension(store: Store, name: str) -> None:
    """Refuses a name that no run has, which would put all runs under "(none)"."""
    if name in BUILT_IN or breakdown.has_dimension(store, name) or browse.newest(store) is None:
        return
    known = ", ".join(list_dimensions(store, Period(), {}))
    raise InputError(f"No run has the dimension {name[:60]!r}. The dimensions are {known[:1000]}.")
