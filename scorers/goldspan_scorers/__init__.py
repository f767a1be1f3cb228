"""From a run, and its golden case if there is one, to a score."""

from goldspan_scorers.cases.case import Case
from goldspan_scorers.score import Score
from goldspan_traces import Run

__all__ = ["Case", "Run", "Score"]
