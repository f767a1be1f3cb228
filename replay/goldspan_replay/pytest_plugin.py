"""A test for each golden case.

    @pytest.mark.goldspan_cases("golden.jsonl")
    def test_support(golden):
        golden.check(answer)

pytest loads this in every project that has goldspan, so all else is imported late.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from goldspan_replay.evaluator import Agent, Suite
    from goldspan_replay.result import Result
    from goldspan_scorers.case import Case


@dataclass(frozen=True)
class Golden:
    case: "Case"
    suite: "Suite"

    def check(self, agent: "Agent") -> "Result":
        """Runs the agent on the case, and fails the test unless every attempt passes."""
        __tracebackhide__ = True
        [result] = self.suite.run(self.suite.target(agent, [self.case]), [self.case])
        if not result.passed:
            shown = {
                "input": result.input,
                "golden": result.golden_output,
                "output": result.outcome.output,
            }
            lines = [f"{name}: {value}" for name, value in shown.items() if value is not None]
            pytest.fail("\n".join([result.outcome.explanation, *lines]), pytrace=False)
        return result


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "goldspan_cases(path, config=None, **settings): runs the test once for each golden case, "
        "given as the argument `golden`. Paths start from the test's folder.",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("goldspan_cases")
    if marker is None or "golden" not in metafunc.fixturenames:
        return
    try:
        from goldspan_replay.evaluator import Suite, configure
    except ModuleNotFoundError as error:
        pytest.fail(f"goldspan_cases needs the extra goldspan[eval]: {error}", pytrace=False)
    from goldspan_traces import InputError

    folder, settings = metafunc.definition.path.parent, dict(marker.kwargs)
    config = settings.pop("config", None)
    try:
        if len(marker.args) != 1:
            raise InputError("goldspan_cases takes the path of one case file")
        suite = Suite.of(folder / marker.args[0], configure(config and folder / config, settings))
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    cases = suite.cases.cases
    metafunc.parametrize(
        "golden", [pytest.param(Golden(case, suite), id=case.id) for case in cases]
    )
