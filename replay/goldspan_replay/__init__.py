"""Evaluate and compare agents on golden cases, replay recorded traces, and gate a release."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goldspan_replay.benchmark import Benchmark, HotpotQA
    from goldspan_replay.cases import load_cases
    from goldspan_replay.comparison import Comparison
    from goldspan_replay.evaluation import Evaluation
    from goldspan_replay.evaluator import compare, evaluate
    from goldspan_replay.playback.replay import Replay
    from goldspan_replay.playback.replayer import replay
    from goldspan_replay.reports.page import to_html
    from goldspan_replay.reports.text import to_junit, to_markdown
    from goldspan_replay.result import Result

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
    "benchmark": ("Benchmark", "HotpotQA"),
    "cases": ("load_cases",),
    "comparison": ("Comparison",),
    "evaluation": ("Evaluation",),
    "evaluator": ("compare", "evaluate"),
    "playback.replay": ("Replay",),
    "playback.replayer": ("replay",),
    "reports.page": ("to_html",),
    "reports.text": ("to_junit", "to_markdown"),
    "result": ("Result",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
