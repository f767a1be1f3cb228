"""What the commands that run an agent share: their options, their output and their way out."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_replay import Evaluation, Result
    from goldspan_replay.config import EvalConfig
    from goldspan_replay.evaluator import AnyTarget, Suite
    from goldspan_replay.reports.tables import Report
    from goldspan_replay.runner import Progress

CaseFile = Annotated[
    Path, typer.Argument(metavar="CASES", help="Cases in JSON, JSON Lines, CSV or YAML.")
]
BenchmarkName = Annotated[
    str | None,
    typer.Option("--benchmark", metavar="NAME", help="Read CASES as hotpotqa or module:Class."),
]
Scorers = Annotated[
    list[str] | None,
    typer.Option("--scorer", metavar="NAME", help="One more scorer. May be repeated."),
]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="Only the cases of this split.")]
Sample = Annotated[int | None, typer.Option(metavar="K", help="Only K cases, drawn by --seed.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="For --sample. Default: 0.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Cases at a time. Default: 1.")]
Repeats = Annotated[int | None, typer.Option(metavar="K", help="Run each case K times.")]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="For each call of the agent. Default: 60.")
]
MaxCost = Annotated[
    float | None, typer.Option(metavar="USD", help="Start no case once this much is spent.")
]
SideEffects = Annotated[
    bool, typer.Option("--allow-side-effects", help="Let tools with side effects run.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Keep the results of the same, interrupted command.")
]
HtmlFile = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write the HTML report.")
]
JunitFile = Annotated[
    Path | None, typer.Option("--junit", metavar="FILE.xml", help="Write JUnit XML.")
]
MarkdownFile = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE.md", help="Write a summary in Markdown.")
]

for_good = ExitStack()


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    html: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None

    def __post_init__(self) -> None:
        """A path that cannot be written is refused before anything is paid for."""
        for path in filter(None, (self.html, self.junit, self.markdown)):
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(f"{path}: cannot write a report there")

    def publish(self, report: "Report", out: TextIO) -> None:
        from goldspan_replay import to_html, to_junit, to_markdown
        from goldspan_replay.reports.text import print_report

        if self.as_json:
            print(json.dumps(report.to_json()), file=out)
        else:
            print_report(report, out)
        out.flush()
        files = ((self.html, to_html), (self.junit, to_junit), (self.markdown, to_markdown))
        for path, render in files:
            try:
                if path:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(render(report), encoding="utf-8")
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from error


@contextmanager
def agent_process() -> Iterator[TextIO]:
    """Gives the real standard output, and ends the process even if the agent will not let it."""
    from goldspan_cli.scoring import own_stdout
    from goldspan_replay import deadline

    # Never given back: the agent's threads and exit handlers may print after we are done.
    out = for_good.enter_context(own_stdout())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 0
    try:
        yield out
    except typer.Exit as verdict:
        status = verdict.exit_code
    except KeyboardInterrupt:
        status = 130
    except InputError as error:
        if not deadline.abandoned.is_set():
            raise
        status = 2
        say(str(error))
    if status == 130 or deadline.abandoned.is_set():
        out.flush()
        os._exit(status)  # Python would wait for any executor that the agent is stuck in.
    raise typer.Exit(status)


def say(message: str) -> None:
    from goldspan_replay.reports.text import printable

    print(f"goldspan: {printable(message)}", file=sys.stderr, flush=True)


def configured(path: Path | None, context: typer.Context) -> "EvalConfig":
    """The configuration, with each flag that was given in place of its key in `[eval]`."""
    from goldspan_replay.config import Settings
    from goldspan_replay.evaluator import configure

    flags = {name: context.params.get(name) for name in Settings.model_fields}
    return configure(path, {k: v for k, v in flags.items() if v is not False and v not in ((), [])})


def load_suite(file: Path, benchmark: str | None, config: "EvalConfig") -> "Suite":
    from goldspan_replay import Benchmark, HotpotQA
    from goldspan_replay.evaluator import Suite
    from goldspan_scorers.loading import load_object

    if benchmark is None:
        return Suite.of(file, config)
    kind = (
        HotpotQA if benchmark.lower() == "hotpotqa" else ":" in benchmark and load_object(benchmark)
    )
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)):
        raise InputError(f"--benchmark {benchmark}: not hotpotqa or module:Class of a Benchmark")
    try:
        source = kind(file)
    except TypeError as error:
        raise InputError(f"--benchmark {benchmark}: {error}") from error
    return Suite.of(source, config)


def evaluate_each(
    suite: "Suite",
    targets: Sequence["AnyTarget"],
    *,
    resume: bool,
    baseline: Sequence["Result"] | None = None,
) -> list["Evaluation"]:
    """Each with a journal in the current folder, which stays while there is work left to do."""
    from goldspan_replay.runner import Journal

    journals = [Journal(Path(".goldspan", f"{suite.key(t)}.jsonl"), resume) for t in targets]
    if resume and not any(journal.path.exists() for journal in journals):
        say("nothing to resume with these cases, agent and settings; starting afresh")
    for warning in suite.warnings:
        say(warning)
    evaluations = []
    _mark_process(suite.config.eval.allow_side_effects)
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
        say("interrupted; the finished cases are kept. Add --resume to go on")
        raise
    runs = (run for each in evaluations for result in each.results for run in result.attempts)
    if any(run.status == "not_run" or run.scoring_failed for run in runs):
        say("some cases were not run or not scored; --resume does only those again")
    else:
        for journal in journals:
            if journal.path.exists():
                journal.path.unlink(missing_ok=True)
    return evaluations


@cache
def _mark_process(allow_side_effects: bool) -> None:
    """For good, since the agent's threads may outlive its evaluation."""
    from goldspan_replay.threads import bare_threads

    for_good.enter_context(bare_threads(allow_side_effects))


@contextmanager
def progress_bar(description: str) -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
