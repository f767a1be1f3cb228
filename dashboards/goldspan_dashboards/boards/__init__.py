"""The dashboards, in the order in which they are offered."""

from goldspan_dashboards.boards.breakdown import BREAKDOWN
from goldspan_dashboards.boards.cost import COSTS
from goldspan_dashboards.boards.drift import DRIFT
from goldspan_dashboards.boards.health import HEALTH
from goldspan_dashboards.boards.overview import OVERVIEW
from goldspan_dashboards.boards.quality import QUALITY
from goldspan_dashboards.boards.tools import TOOLS_AND_TRACES

DASHBOARDS = (OVERVIEW, QUALITY, BREAKDOWN, DRIFT, COSTS, TOOLS_AND_TRACES, HEALTH)
