"""Evaluate and compare agents on golden cases, replay recorded traces, and gate a release."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goldspan_replay.evaluation.benchmark import Benchmark, HotpotQA
    from goldspan_replay.evaluation.suite import compare, evaluate
    from goldspan_replay.playback.replayer import replay
    from goldspan_replay.playback.result import Replay
    from goldspan_replay.reports.page import to_html
    from goldspan_replay.reports.text import to_junit, to_markdown
    from goldspan_replay.results.comparison import Comparison
    from goldspan_replay.results.evaluation import Evaluation
    from goldspan_replay.results.result import Result
    from goldspan_scorers.cases.load import load_cases

__all__ = [
    "Benchmark",
    "Comparison",
    "Evaluation",
    "HotpotQA",
    "Replay",
    "Result",
    "compare",
    "evaluate",
    "load_cases",
    "replay",
    "to_html",
    "to_junit",
    "to_markdown",
]

# Imported on first use: pytest loads the plugin wherever goldspan is installed, extras or not.
_MODULES = {
    "goldspan_replay.evaluation.benchmark": ("Benchmark", "HotpotQA"),
    "goldspan_scorers.cases.load": ("load_cases",),
    "goldspan_replay.results.comparison": ("Comparison",),
    "goldspan_replay.results.evaluation": ("Evaluation",),
    "goldspan_replay.evaluation.suite": ("compare", "evaluate"),
    "goldspan_replay.playback.result": ("Replay",),
    "goldspan_replay.playback.replayer": ("replay",),
    "goldspan_replay.reports.page": ("to_html",),
    "goldspan_replay.reports.text": ("to_junit", "to_markdown"),
    "goldspan_replay.results.result": ("Result",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
