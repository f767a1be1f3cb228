"""The dashboards, in the order in which they are offered."""

from goldspan_dashboards.boards.overview import OVERVIEW

DASHBOARDS = (OVERVIEW,)
