"""Evaluating and comparing agents: what the commands and the pytest plugin call."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from pydantic import ValidationError

from goldspan_files.config import explain, load_config
from goldspan_replay.adapters.registry import install_adapters, intercept_functions
from goldspan_replay.config import EvalConfig, Settings
from goldspan_replay.evaluation import caveats
from goldspan_replay.evaluation.benchmark import Benchmark, read_benchmark
from goldspan_replay.evaluation.grading import Grader, converse
from goldspan_replay.evaluation.runner import Journal, Progress, run_cases
from goldspan_replay.evaluation.selection import case_set, select
from goldspan_replay.playback.player import calls_blocked, unblocked
from goldspan_replay.playback.promoted import converse_recorded, takes_recorded_arguments
from goldspan_replay.results.baseline import changed_scorers, compare_results
from goldspan_replay.results.comparison import Comparison
from goldspan_replay.results.evaluation import Evaluation, read_results
from goldspan_replay.results.gate import GateCheck, check_limits, decide, essentials, listing
from goldspan_replay.results.metrics import summarise, totals
from goldspan_replay.results.result import Outcome, Result
from goldspan_replay.targets.endpoint import EndpointTarget
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.loading import (
    Agent,
    is_url,
    load_agent,
    name_of,
)
from goldspan_replay.targets.reply import Reply
from goldspan_replay.targets.request import check_template
from goldspan_replay.targets.threads import bare_threads
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.load import CaseSet
from goldspan_scorers.registry import require_prices
from goldspan_scorers.scorer import fingerprint
from goldspan_traces import InputError

Cases = Path | str | Benchmark | CaseSet | Iterable[Case]
AnyTarget = FunctionTarget | EndpointTarget
Config = Path | str | EvalConfig | None


def evaluate(
    cases: Cases,
    agent: Agent,
    *,
    config: Config = None,
    baseline: Path | str | Evaluation | None = None,
    **settings: Any,
) -> Evaluation:
    """Runs the agent on the cases and applies the gate. `settings` are the keys of `[eval]`."""
    suite = Suite.of(cases, configure(config, settings))
    return suite.evaluate(suite.target(agent), baseline=suite.baseline(baseline))


def compare(
    cases: Cases,
    agents: Sequence[Agent] | Mapping[str, Agent],
    *,
    config: Config = None,
    **settings: Any,
) -> Comparison:
    """Runs each agent on the same cases, and sets the others against the first."""
    suite = Suite.of(cases, configure(config, settings))
    named = agents.items() if isinstance(agents, Mapping) else [(None, each) for each in agents]
    targets = suite.targets(named)
    return Comparison(tuple(suite.evaluate(target, gated=False) for target in targets))


def configure(config: Config, settings: Mapping[str, Any]) -> EvalConfig:
    """The configuration, with the settings that are not None in place of those of `[eval]`."""
    if not isinstance(config, EvalConfig):
        config = load_config(None if config is None else Path(config), EvalConfig)
    given = {name: value for name, value in settings.items() if value is not None}
    try:
        merged = Settings.model_validate(config.eval.model_dump() | given)
    except ValidationError as error:
        raise InputError(explain(error)) from error
    return config.model_copy(update={"eval": merged})


def agent_threads(
    blocked: bool, allow_side_effects: bool
) -> AbstractContextManager[list[ReadableSpan]]:
    """Marks the threads that know nothing of their case, or else refuses their calls."""
    return calls_blocked() if blocked else bare_threads(allow_side_effects)


@dataclass(frozen=True)
class Suite:
    """Cases with their scorers, checked and ready for any agent."""

    cases: CaseSet
    grader: Grader
    config: EvalConfig
    warnings: tuple[str, ...]
    benchmark: bool = False

    @classmethod
    def of(cls, source: Cases, config: EvalConfig) -> "Suite":
        settings, grader = config.eval, Grader.of(config)
        if benchmark := isinstance(source, Benchmark):
            everything, (first, *others) = read_benchmark(source, settings.split)
            asked = [
                s for s in grader.deciding if s.name in {*settings.scorers} - {*source.metrics}
            ]
            grader = Grader([first, *asked], [*others, *grader.advisory])
        else:
            # A scorer of the user's own, or one that needs no expectation, checks a bare case too.
            uses = {name: table.use or "" for name, table in config.scorers.items()}
            general = any(
                ":" in uses.get(s.name, s.name) or not s.needs_case for s in grader.deciding
            )
            everything = case_set(source, allow_unchecked=general)
        cases = replace(everything, cases=select(everything, settings))
        grader = grader.for_cases(cases.cases, config)
        check_limits(
            config.gate,
            [s.name for s in (*grader.deciding, *grader.advisory, *grader.required)],
            config.target.numbers,
        )
        if settings.max_cost is not None:
            require_prices([*grader.deciding, *grader.required])
        warnings = (
            *everything.warnings,
            *caveats.of_scorers(cases.cases, grader),
            *caveats.of_leaks(cases.cases, everything.cases, config),
        )
        return cls(cases, grader, config, warnings, benchmark)

    def target(self, agent: Agent, cases: Sequence[Case] = ()) -> AnyTarget:
        cases = cases or self.cases.cases
        name = name_of(agent)
        if is_url(name):
            endpoint = EndpointTarget(name, self.config)
            check_template(self.config.target, cases)
            return endpoint
        if re.match(r"[\w.-]+:\d+(/|$)", name):
            raise InputError(f"The URL of an agent starts with its scheme, as in http://{name}.")
        recorded = [case for case in cases if case.recording]
        if recorded:
            install_adapters()
        function = load_agent(agent) if isinstance(agent, str) else agent
        if recorded:
            intercept_functions(self.config.replay)
        target = FunctionTarget(function, name, self.config)
        replayed = {case.id for case in recorded if takes_recorded_arguments(target, case)}
        if asked := [case for case in cases if case.id not in replayed]:
            target.check(asked)
        return target

    def targets(self, agents: Iterable[tuple[str | None, Agent]]) -> list[AnyTarget]:
        """Builds the targets of a comparison: at least two, each with a distinct name."""
        targets, names = [], Counter[str]()
        for name, agent in agents:
            targets.append(target := self.target(agent))
            names[name := name or target.name] += 1
            target.name = name if names[name] == 1 else f"{name} ({names[name]})"
        if len(targets) < 2:
            raise InputError("A comparison needs at least two agents. Give --agent once for each.")
        return targets

    def baseline(self, source: Path | str | Evaluation | None) -> Sequence[Result] | None:
        if source is None:
            return None
        results = source.results if isinstance(source, Evaluation) else read_results(Path(source))
        if {result.id for result in results}.isdisjoint(case.id for case in self.cases.cases):
            raise InputError(
                "The baseline has none of these cases. Make it from the same file, split and "
                "sample."
            )
        return results

    @property
    def is_recorded(self) -> bool:
        """Whether every case has a recording, so that no tool is to run."""
        return all(case.recording for case in self.cases.cases)

    def key(self, target: AnyTarget) -> str:
        """A key that two evaluations share only if one may resume from the other's results."""
        scorers = [
            (scorer.name, scorer.version)
            for scorer in (*self.grader.deciding, *self.grader.required)
        ]
        settings = self.config.eval.model_dump(exclude={"workers", "max_cost", "preflight"})
        return fingerprint(target.name, self.cases.version, scorers, settings, self.config.target)

    def run(
        self,
        target: AnyTarget,
        cases: Sequence[Case],
        journal: Journal | None = None,
        progress: Progress | None = None,
    ) -> tuple[list[Result], list[str]]:
        """The results, and notes on what the agent did outside its traces."""

        def replies(case: Case) -> list[Reply]:
            if case.recording:
                return converse_recorded(target, case, self.config)
            return converse(target, case)

        def attempt(grader: Grader) -> Callable[[Case], Outcome]:
            def graded(case: Case) -> Outcome:
                with unblocked() if case.recording else nullcontext():
                    return grader.grade(case, replies(case))

            return graded

        settings = self.config.eval
        warm = attempt(Grader([])) if settings.warm else None
        with ExitStack() as stack:
            outside = []
            if isinstance(target, FunctionTarget):
                outside = stack.enter_context(
                    agent_threads(self.is_recorded, settings.allow_side_effects)
                )
            results = run_cases(
                cases, attempt(self.grader), settings, warm=warm, journal=journal, progress=progress
            )
        return results, list(caveats.of_untraced_threads(outside, target.name))

    def evaluate(
        self,
        target: AnyTarget,
        *,
        baseline: Sequence[Result] | None = None,
        gated: bool = True,
        journal: Journal | None = None,
        progress: Progress | None = None,
    ) -> Evaluation:
        preflight: list[GateCheck] = []
        notes = list(self.warnings)
        if self.config.eval.preflight and isinstance(target, EndpointTarget):
            preflight = target.preflight()
        if preflight and not preflight[0].passed:
            down = Outcome(status="error", error=f"unhealthy: {preflight[0].detail}")
            results = [Result.of(case, (down,)) for case in self.cases.cases]
        else:
            results, outside = self.run(target, self.cases.cases, journal, progress)
            results, notes = _free_without_a_model(results), notes + outside
        change = None
        if baseline is not None:
            change = compare_results(baseline, results)
            before = {result.id: result.outcome for result in baseline}
            results = [replace(result, before=before.get(result.id)) for result in results]
        metrics = summarise(results) | totals(results)
        limits = self.config.gate
        if gated:
            checks = decide(results, metrics, limits, change, all_must_pass=not self.benchmark)
        else:
            checks = list(essentials(results, metrics, limits))
        runs = [run for result in results for run in result.attempts]
        services = (run.service for run in runs if run.service)
        if baseline and (changed := changed_scorers(baseline, results)):
            notes.append(
                f"Changed since the baseline, which may explain a difference: {listing(changed)}"
            )
        notes += caveats.of_fixes(self.cases.cases, results)
        notes += caveats.of_runs(runs, self.grader)
        if isinstance(target, FunctionTarget):
            notes += caveats.of_tools(self.cases.cases, runs, target.name)
        return Evaluation(
            agent=target.name,
            results=tuple(results),
            metrics=metrics,
            checks=(*preflight, *checks),
            change=change,
            notes=tuple(notes),
            cases_name=self.cases.name,
            cases_version=self.cases.version,
            service=next(
                (name for name in services if not name.startswith("unknown_service")), None
            ),
            version=next((run.version for run in runs if run.version), None),
        )


def _free_without_a_model(results: list[Result]) -> list[Result]:
    """A run with no model call cost nothing, provided that other runs show the calls are traced."""
    if not any(run.llm_calls for result in results for run in result.attempts):
        return results

    def free(run: Outcome) -> Outcome:
        if run.llm_calls != 0 or run.unpriced_calls:
            return run
        return replace(run, cost_usd=run.cost_usd or 0.0, input_tokens=0, output_tokens=0)

    return [replace(result, attempts=tuple(map(free, result.attempts))) for result in results]
