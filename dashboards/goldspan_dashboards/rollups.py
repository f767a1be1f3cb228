"""Reading scores from the daily rollups where there are some, and row by row elsewhere.

The view `rolled_up_days` lists a day only while its rollups match its rows, so both ways give the
same figures.
"""

from dataclasses import dataclass, replace

SUMMED_BY = ("service", "environment", "version", "intent")  # The dimensions of `score_sums`.


@dataclass(frozen=True)
class Rollup:
    """The part of a query's scores that `score_sums` may stand in for. By default none."""

    days: str = ""  # A condition on a day's `begins` and `ends`.
    where: str = "true"  # The query's other conditions, over the columns of `score_sums`.

    def narrowed(self, *, days: str = "true", where: str = "true") -> "Rollup":
        if not self.days:
            return self
        return replace(self, days=f"{self.days} AND {days}", where=f"{self.where} AND {where}")

    def rest(self, where: str) -> str:
        """A condition on runs or scores, less the days that `sums` covers."""
        return f"{where} AND toDate32(time) NOT IN {listed_days(self.days)}" if self.days else where

    @property
    def sums(self) -> str:
        """What follows FROM in a query of the sums, or nothing."""
        covered = f"toDate32(time) IN {listed_days(self.days)}"
        return self.days and f"score_sums WHERE {self.where} AND {covered}"


NO_ROLLUP = Rollup()


def listed_days(condition: str = "true") -> str:
    """A scalar subquery is run once, so all parts of a query agree even if the list changes."""
    return f"(SELECT arrayJoin((SELECT groupArray(day) FROM rolled_up_days WHERE {condition})))"
