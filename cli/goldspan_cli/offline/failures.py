"""The failure modes of trace files, with no collector."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import Field

from goldspan_cli.collector_client import call
from goldspan_collector.feedback.grading import FeedbackConfig, FeedbackGrader
from goldspan_collector.times import Period
from goldspan_dashboards.dimensions import NONE, parse_slice
from goldspan_dashboards.sql import FILTERS
from goldspan_files.config import load_config
from goldspan_replay.playback.recording import read_paths, traces_of
from goldspan_replay.playback.stand_ins import GoldenCase
from goldspan_scorers import Run, Score
from goldspan_scorers.catalog import MATCHED_CASE_DEFAULTS
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.failures.grouping import OTHER_SUFFIX
from goldspan_scorers.failures.of_file import modes_of
from goldspan_scorers.registry import online_scorers
from goldspan_scorers.scorer import apply
from goldspan_traces import InputError
from goldspan_traces.assembly.assemble import assemble_runs
from goldspan_traces.prices import Prices

_NAMED = ("service", "environment", "version", "prompt_version", "intent")


class FailuresConfig(ScoringConfig):
    feedback: dict[str, FeedbackConfig] = Field(default_factory=dict)


def runs_in(paths: Iterable[Path], config: ScoringConfig) -> list[Run]:
    prices, traces = Prices(config.prices), traces_of(read_paths(paths))
    runs = [run for trace in traces for run in assemble_runs(trace, prices, config.dimensions)]
    if not runs:
        raise InputError(f"None of the {len(traces)} traces is a run of an agent or a model.")
    return runs


def chosen_runs(runs: Iterable[Run], chosen: Mapping[str, Any]) -> list[Run]:
    """Applies a command's period and filters, as the collector's API does."""
    period = Period.parse(chosen.get("since"), chosen.get("until"))
    wanted = {name: {chosen[name]} for name in (*FILTERS, "user") if chosen.get(name)}
    for dimension, value in map(parse_slice, chosen.get("slice", ())):
        wanted.setdefault(dimension, set()).add(value)
    return [
        run
        for run in runs
        if period.since_ns <= run.start_ns < period.until_ns
        and all(values & _values(run, dimension) for dimension, values in wanted.items())
    ]


def _values(run: Run, dimension: str) -> set[str]:
    own: dict[str, list[str | None]] = {
        **{name: [getattr(run, name)] for name in _NAMED},
        "user": [run.user_id],
        "session": [run.session_id],
        "model": [call.model or NONE for call in run.model_calls],
        "tool": [call.name for call in run.tool_calls],
        "agent": [step.name for step in run.steps if step.kind == "agent"],
    }
    return set(filter(None, (*own.get(dimension, ()), run.dimensions.get(dimension)))) or {NONE}


def mode_in(modes: Iterable[dict[str, Any]], mode_id: str) -> dict[str, Any]:
    for mode in modes:
        if mode["id"] == mode_id.strip().lower():
            return mode
    raise InputError(
        f"These traces have no failure mode {mode_id[:40]!r}. `goldspan failures FILE` lists them."
    )


def modes_in(runs: Sequence[Run], config: FailuresConfig, examples: int) -> list[dict[str, Any]]:
    """Uses the scorers that a collector would run on every run. No judge is asked."""
    online = {scorer.name: scorer for scorer in online_scorers(config)}
    scorers = [s for s in online.values() if not (s.paid or s.per_conversation)]
    graders = _graders(runs, config)
    scored = (
        (run, [apply(scorer, run) for scorer in scorers], _feedback(run, graders, online))
        for run in runs
    )
    return modes_of(scored, examples)


def find_mode(
    mode_id: str,
    paths: Sequence[Path],
    collector: str,
    config_file: Path | None,
    examples: int = 1,
    filters: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """A mode of these files or, with none, of the collector.

    Its `checks` hold, for its latest runs, the scorers that a fixed run passes.
    """
    if not paths:
        path = f"/api/failures/{quote(mode_id, safe='')}"
        mode = dict(call(collector, "GET", path, params={**filters, "examples": examples}).json())
    else:
        config = load_config(config_file, FailuresConfig)
        mode = mode_in(modes_in(runs_in(paths, config), config, examples), mode_id)
    if not mode["examples"]:
        raise InputError(f"None of the chosen runs has the failure mode {mode['id']}.")
    if mode["label"].endswith(OTHER_SUFFIX) and not mode["scorers"]:
        raise InputError(
            f"The mode {mode['id']} holds errors of many causes, so no one check stands for it. "
            "Give the ids of some of its runs instead."
        )
    return mode


def matched_case(run_id: str, failed: Iterable[str], collector: str) -> GoldenCase | None:
    """The golden case to which the collector matched the run, if the run fell short of it."""
    if MATCHED_CASE_DEFAULTS.keys().isdisjoint(failed):
        return None
    if not (case_id := call(collector, "GET", f"/api/runs/{run_id}").json()["case_id"]):
        return None
    return dict(call(collector, "GET", f"/api/cases/{quote(case_id, safe='')}").json())


def _graders(runs: Sequence[Run], config: FailuresConfig) -> dict[str, FeedbackGrader]:
    sizes: dict[str, Counter[int]] = defaultdict(Counter)
    for given in (each for run in runs for each in run.feedback):
        is_number = given.value is not None and given.label not in ("true", "false")
        sizes[given.name].update([_size(given.value or 0)] if is_number else [])
    return {
        name: FeedbackGrader.of(name, config.feedback.get(name, FeedbackConfig()), seen)
        for name, seen in sizes.items()
    }


def _size(value: float) -> int:
    """A number as `evident_scale` counts it."""
    if value < 0:
        return -1 if value == -1 else -2
    return 0 if value < 1 else math.ceil(min(value, 101))


def _feedback(run: Run, graders: dict[str, FeedbackGrader], taken: Collection[str]) -> list[Score]:
    """`taken` are the scorers' names, which a collector does not let feedback have either."""
    latest = {each.name: each for each in sorted(run.feedback, key=lambda each: each.time_ns)}
    return [
        replace(
            graders[name].grade(each.value, each.label),
            name=f"{name}_feedback" if name in taken else name,
            reason=each.comment or "",
        )
        for name, each in latest.items()
    ]
