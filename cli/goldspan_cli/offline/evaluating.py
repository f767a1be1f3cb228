"""Turns the flags of a command that runs an agent into evaluations."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import typer

from goldspan_cli.offline.process import for_good
from goldspan_cli.terminal.console import progress_bar, say
from goldspan_replay import Benchmark, Evaluation, HotpotQA, Result
from goldspan_replay.config import EvalConfig, ReplayConfig, Settings, split_names
from goldspan_replay.evaluation.runner import Journal
from goldspan_replay.evaluation.suite import AnyTarget, Suite, agent_threads, configure
from goldspan_traces import InputError
from goldspan_user_code.loading import load_object


def configured(path: Path | None, context: typer.Context) -> EvalConfig:
    """The configuration, with each flag that was given in place of its key in `[eval]`.

    Flags with the names of keys in `[replay]` add to those.
    """
    config = configure(path, {})
    for name in Settings.model_fields:
        value = context.params.get(name)
        if value is not False and value not in (None, (), []):
            try:
                config = configure(config, {name: value})
            except InputError as error:
                flag = f"--{name.replace('_', '-')}"
                raise InputError(str(error).replace(name, flag, 1)) from error
    added = {
        name: (*listed, *split_names(context.params.get(name) or ()))
        for name, listed in config.replay
    }
    return config.model_copy(update={"replay": ReplayConfig(**added)})


def load_suite(file: Path, benchmark: str | None, config: EvalConfig) -> Suite:
    if benchmark is None:
        return Suite.of(file, config)
    kind = (
        HotpotQA if benchmark.lower() == "hotpotqa" else ":" in benchmark and load_object(benchmark)
    )
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)):
        raise InputError(
            "--benchmark takes hotpotqa, or a subclass of Benchmark as module:Class, not "
            f"{benchmark}."
        )
    try:
        source = kind(file)
    except TypeError as error:
        raise InputError(f"--benchmark {benchmark}: {error}") from error
    return Suite.of(source, config)


def evaluate_each(
    suite: Suite,
    targets: Sequence[AnyTarget],
    *,
    resume: bool,
    baseline: Sequence[Result] | None = None,
) -> list[Evaluation]:
    """Evaluates each agent. Its journal stays in the current folder while cases are left to run."""
    journals = [Journal(Path(".goldspan", f"{suite.key(t)}.jsonl"), resume) for t in targets]
    if resume and not any(journal.path.exists() for journal in journals):
        say("Nothing to resume with these cases, agent and settings. Starting afresh.")
    for warning in suite.warnings:
        say(warning)
    evaluations = []
    _mark_process(suite.is_recorded, suite.config.eval.allow_side_effects)
    try:
        for target, journal in zip(targets, journals, strict=True):
            with progress_bar(target.name) as progress:
                evaluation = suite.evaluate(
                    target,
                    baseline=baseline,
                    gated=len(targets) == 1,
                    journal=journal if os.access(".", os.W_OK) else None,
                    progress=progress,
                )
            evaluations.append(evaluation)
    except KeyboardInterrupt:
        say("Interrupted. The finished cases are kept. Add --resume to go on.")
        raise
    runs = (run for each in evaluations for result in each.results for run in result.attempts)
    if any(run.status == "not_run" or run.scoring_failed for run in runs):
        say("Some cases were not run or not scored; --resume does only those again.")
    else:
        for journal in journals:
            if journal.path.exists():  # In a read-only folder, even trying is an error.
                journal.path.unlink(missing_ok=True)
    return evaluations


@cache
def _mark_process(is_recorded: bool, allow_side_effects: bool) -> None:
    """Marks the process for its lifetime, since the agent's threads may outlive the evaluation."""
    for_good.enter_context(agent_threads(is_recorded, allow_side_effects))
