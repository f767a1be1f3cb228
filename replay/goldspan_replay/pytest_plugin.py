"""A test for each golden case, or for each recorded trace.

    @pytest.mark.goldspan_cases("golden.jsonl")
    def test_support(golden):
        golden.check(answer)

    @pytest.mark.goldspan_traces("traces")
    def test_replay(recorded):
        recorded.check(answer)

pytest loads this in every project that has goldspan, so all else is imported late.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from goldspan_replay.evaluation.suite import Config, Suite
    from goldspan_replay.playback.replayer import Replayer
    from goldspan_replay.results.result import Result
    from goldspan_replay.targets.loading import Agent
    from goldspan_scorers.cases.case import Case
    from goldspan_traces.otlp.span import Trace


@dataclass(frozen=True)
class Golden:
    case: "Case"
    suite: "Suite"

    def check(self, agent: "Agent") -> "Result":
        """Runs the agent on the case, and fails the test unless every attempt passes."""
        __tracebackhide__ = True
        [result], notes = self.suite.run(self.suite.target(agent, [self.case]), [self.case])
        if not result.passed:
            shown = {
                "input": result.input,
                "golden": result.golden_output,
                "output": result.outcome.output,
            }
            lines = [f"{name}: {value}" for name, value in shown.items() if value is not None]
            pytest.fail("\n".join([result.outcome.explanation, *notes, *lines]), pytrace=False)
        return result


@dataclass(frozen=True)
class Recorded:
    traces: "list[Trace]"
    replayer: "Replayer"

    def check(self, agent: "Agent", *, same: bool = False) -> "Result":
        """Fails the test where `goldspan replay` would fail; with `same`, also on any change."""
        __tracebackhide__ = True
        report = self.replayer.replay(self.traces, agent)
        [result] = report.results
        run = result.outcome
        changes = run.playback.changes if same and run.playback else ()
        if changes or not report.ok:
            gate = [f"{check.name}: {check.detail}" for check in report.checks if not check.passed]
            lines = [
                *filter(None, [run.explanation or "; ".join([*gate, *changes]), *report.notes]),
                f"input: {result.input}",
                f"recorded: {result.before and result.before.output}",
                f"replayed: {run.output}",
            ]
            pytest.fail("\n".join(lines), pytrace=False)
        return result


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "goldspan_cases(path, config=None, **settings): runs the test once for each golden case, "
        "given as the argument `golden`. Paths start from the test's folder.",
    )
    config.addinivalue_line(
        "markers",
        "goldspan_traces(path, config=None, live=(), ignore=(), expect_fixed=(), **settings): runs "
        "the test once for each trace in a file or folder, given as the argument `recorded`.",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for name, argument, read in (
        ("goldspan_cases", "golden", _cases),
        ("goldspan_traces", "recorded", _traces),
    ):
        marker = metafunc.definition.get_closest_marker(name)
        if marker is None or argument not in metafunc.fixturenames:
            continue
        from goldspan_traces import InputError

        folder, settings = metafunc.definition.path.parent, dict(marker.kwargs)
        config = settings.pop("config", None)
        try:
            if len(marker.args) != 1:
                raise InputError(f"The marker {name} takes one path.")
            found = read(folder / marker.args[0], config and folder / config, settings)
        except ModuleNotFoundError as error:
            pytest.fail(f"{name} needs the extra goldspan[eval]: {error}", pytrace=False)
        except InputError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        metafunc.parametrize(argument, list(found.values()), ids=list(found))


def _cases(path: Path, config: "Config", settings: dict[str, Any]) -> dict[str, object]:
    from goldspan_replay.evaluation.suite import Suite, configure

    suite = Suite.of(path, configure(config, settings))
    return {case.id: Golden(case, suite) for case in suite.cases.cases}


def _traces(path: Path, config: "Config", settings: dict[str, Any]) -> dict[str, object]:
    from goldspan_replay.evaluation.suite import configure
    from goldspan_replay.playback.recording import read_paths, traces_of
    from goldspan_replay.playback.replayer import Replayer

    own = {key: settings.pop(key) for key in settings.keys() & {"live", "ignore", "expect_fixed"}}
    replayer = Replayer(configure(config, settings), **own)
    recordings = replayer.recordings(traces_of(read_paths([path])))
    return {
        each.run.id: Recorded([part.trace for part in each.parts or [each]], replayer)
        for each in recordings
    }
