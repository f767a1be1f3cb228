"""The HTML report: one file that loads nothing else."""

import jinja2

from goldspan_replay.backtest.result import Backtest
from goldspan_replay.playback.request import describe
from goldspan_replay.playback.result import Replay
from goldspan_replay.reports import backtest_tables, drawing, replay_tables, tables
from goldspan_replay.reports.text import printable
from goldspan_replay.results.comparison import Comparison
from goldspan_replay.results.metrics import confusion, rank_causes, show

_PAGES = {Comparison: "comparison.html", Replay: "replay.html", Backtest: "backtest.html"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("goldspan_replay.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    tables=tables,
    backtest_tables=backtest_tables,
    replay_tables=replay_tables,
    drawing=drawing,
    show=show,
    describe=describe,
    confusion=confusion,
    rank_causes=rank_causes,
)


def to_html(report: tables.Report) -> str:
    name = _PAGES.get(type(report), "evaluation.html")
    return printable(_TEMPLATES.get_template(name).render(report=report).replace("\r", ""))
