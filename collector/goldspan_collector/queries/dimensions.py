"""The dimensions by which runs can be filtered and grouped."""

from collections.abc import Mapping
from dataclasses import dataclass

from goldspan_collector.store import Store, breakdown, browse, panels
from goldspan_collector.times import Period
from goldspan_dashboards import context
from goldspan_dashboards.dimensions import BUILT_IN
from goldspan_dashboards.sql import GROUP_BY_VARIABLE, GROUP_VARIABLE
from goldspan_traces import InputError


@dataclass(frozen=True)
class RunGroup:
    """The runs that have one value in a dimension."""

    dimension: str
    value: str
    runs: int

    @property
    def variables(self) -> dict[str, str]:
        """What narrows a panel to these runs."""
        return {GROUP_BY_VARIABLE: self.dimension, GROUP_VARIABLE: f"{self.dimension}={self.value}"}


def largest_groups(
    store: Store, by: str, period: Period, filters: Mapping[str, str], limit: int
) -> tuple[list[RunGroup], int]:
    """The groups with the most runs, and how many groups there are."""
    rows = panels.run(store, context.groups(limit), period, {**filters, GROUP_BY_VARIABLE: by})
    groups = [RunGroup(by, row["text"].removeprefix(f"{by}="), row["size"]) for row in rows]
    return groups, rows[0]["total"] if rows else 0


def list_dimensions(store: Store, period: Period, filters: Mapping[str, str]) -> list[str]:
    """The custom dimensions of these runs, and then the built-in ones."""
    return list(dict.fromkeys([*breakdown.custom_dimensions(store, period, filters), *BUILT_IN]))


def check_dimension(store: Store, name: str) -> None:
    """Refuses a name that no run has, which would put all runs under "(none)"."""
    if name in BUILT_IN or breakdown.has_dimension(store, name) or browse.newest(store) is None:
        return
    known = ", ".join(list_dimensions(store, Period(), {}))
    raise InputError(f"No run has the dimension {name[:60]!r}. The dimensions are {known[:1000]}.")
