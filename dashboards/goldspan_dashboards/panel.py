"""A panel, with all that Grafana and the web page need to draw it."""

from dataclasses import dataclass
from typing import Literal

from goldspan_dashboards.sql import FILTER_VARIABLES

# stat:      at most one row. Its first value is the figure, with `low` and `high` as its interval;
#            further values go beside it. A label, if there is one, names the figure.
# series:    rows in order of time, and a line for each value; with a label, for each label.
#            `low` and `high` are a band around the first value. A missing point is a gap.
# bars:      a bar for each row, named by its label, as long as its first value.
# table:     every column that is not hidden, in order.
# waterfall: the steps of one run in order of start, in the columns of Grafana's trace view.
Kind = Literal["stat", "series", "bars", "table", "waterfall"]
Role = Literal["time", "label", "value", "low", "high", "hidden"]
# A share runs from 0 to 1. NULL is "unknown" in every unit, and is never drawn as 0.
Unit = Literal["text", "time", "count", "number", "share", "usd", "ms", "seconds"]


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    unit: Unit = "text"
    role: Role = "value"
    # An address on the web page. `{name}` stands for that column of the row, percent-encoded.
    link: str | None = None


@dataclass(frozen=True, kw_only=True)
class Panel:
    id: str
    title: str
    description: str
    kind: Kind
    sql: str  # With the macros and variables of Grafana's ClickHouse plugin.
    columns: tuple[Column, ...]
    width: int = 6  # Of 12.
    stacked: bool = False  # A series of counts or sums that add up, drawn as stacked bars.
    points: int = 60  # The most that a series has. Rates take fewer, to rest on more runs each.
    empty: str = "Nothing in this period."

    def having(self, role: Role) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    def takes(self, variable: str) -> bool:
        return f"${{{variable}:" in self.sql

    @property
    def ignored_filters(self) -> list[str]:
        """The filters that the panel cannot obey, since its rows do not belong to single runs."""
        return [name for name in FILTER_VARIABLES if not self.takes(name)]

    @property
    def unit(self) -> Unit:
        return self.having("value")[0].unit


@dataclass(frozen=True, kw_only=True)
class Dashboard:
    id: str
    title: str
    description: str
    panels: tuple[Panel, ...]


TIME = Column("time", "Time", "time", "time")
LOW = Column("low", "95% low", "share", "low")
HIGH = Column("high", "95% high", "share", "high")
LOST = Column("lost", "Verdicts lost", "share")
RUN = Column("run_id", "Run", link="/runs/{run_id}")


def label(name: str, title: str) -> Column:
    return Column(name, title, "text", "label")


def hidden(name: str, unit: Unit = "text") -> Column:
    return Column(name, name, unit, "hidden")
