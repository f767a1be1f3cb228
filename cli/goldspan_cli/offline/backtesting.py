"""The backtest of `goldspan replay`: drawing the sample, asking first, and resuming."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from goldspan_cli.collector_client import call
from goldspan_cli.offline.process import for_good
from goldspan_cli.offline.sources import fetch, read_sources
from goldspan_cli.terminal.console import confirm, counted, progress_bar, say
from goldspan_files.config import load_config
from goldspan_replay.backtest.backtester import Backtester
from goldspan_replay.backtest.candidate import Candidate
from goldspan_replay.backtest.result import Backtest
from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.runner import Journal, Progress
from goldspan_replay.evaluation.suite import configure
from goldspan_replay.playback.player import calls_blocked
from goldspan_replay.playback.recording import traces_of
from goldspan_replay.results.metrics import show
from goldspan_scorers.registry import judge_notice
from goldspan_scorers.scorer import fingerprint
from goldspan_traces import InputError
from goldspan_traces.otlp.record import Record
from goldspan_traces.text_files import decode_utf8

_DEFAULT_SAMPLE, _DEFAULT_WORKERS = 200, 4
_FETCHED_AT_ONCE = 50
_ONLY_FAILURES = (
    "These runs were chosen because they failed. Even an unchanged agent passes some of them on "
    "another try, and nothing here shows what the candidate breaks elsewhere."
)


def candidate_of(
    agent: str | None, model: str | None, base_url: str | None, prompt_file: Path | None
) -> Candidate:
    if not (agent or model or prompt_file):
        raise InputError("A backtest needs a candidate: --agent, --model or --system-prompt.")
    if base_url and agent:
        raise InputError("--base-url cannot go with --agent, whose own client sends the requests.")
    prompt = None
    if prompt_file:
        try:
            text = decode_utf8(prompt_file.read_bytes(), prompt_file)
        except OSError as error:
            raise InputError(f"{prompt_file}: {error.strerror}") from error
        if not (prompt := text.replace("\r\n", "\n").strip()):
            raise InputError(f"{prompt_file}: the system prompt is empty.")
    candidate = Candidate(agent=agent, model=model, base_url=base_url, system_prompt=prompt)
    if model is not None and not candidate.model_name:
        raise InputError("--model takes a model's name, or PROVIDER:NAME.")
    return candidate


def with_defaults(
    config: EvalConfig, file: Path | None, *, sample: int | None, workers: int | None, draws: bool
) -> EvalConfig:
    """`sample` under `[eval]` counts cases, and so is not for a backtest."""
    if not workers and "workers" not in load_config(file, EvalConfig).eval.model_fields_set:
        config = configure(config, {"workers": _DEFAULT_WORKERS})
    sample = sample or (_DEFAULT_SAMPLE if draws else None)
    return config.model_copy(update={"eval": config.eval.model_copy(update={"sample": sample})})


def backtest(
    candidate: Candidate,
    config: EvalConfig,
    *,
    sources: Sequence[str],
    collector: str,
    filters: Mapping[str, Any],
    margin: float,
    resume: bool,
    yes: bool,
) -> Backtest:
    """The journal stays in the current folder while runs are left to play."""
    settings = config.model_dump(exclude={"eval": {"workers", "max_cost", "timeout"}})
    key = fingerprint(repr(candidate), sources, collector, filters, settings)
    path = Path(".goldspan", f"backtest-{key}.jsonl")
    period_file = path.with_suffix(".json")
    unfinished = path.exists() and path.stat().st_size > 0
    if resume and not unfinished:
        say("There is nothing to resume with this candidate and these settings, so it starts anew.")
    elif unfinished and not resume:
        say("This backtest was left unfinished. It starts anew unless you add --resume.")
    period: dict[str, str] = {}
    if resume and unfinished:  # An age such as 7d has moved on since then.
        with suppress(OSError, ValueError):
            period = json.loads(period_file.read_text())
    if sources:
        records = read_sources(sources, collector)
    else:
        period, records = _draw(collector, {**filters, **period}, config)
    # The agent's own instrumentation would warn of each attribute that a long turn drops.
    logging.getLogger("opentelemetry.attributes").setLevel(logging.ERROR)
    journal = Journal(path, resume) if os.access(".", os.W_OK) else None
    backtester = Backtester(traces_of(records), candidate, config, journal)
    _ask(backtester, config, yes=yes)
    if candidate.agent:
        for_good.enter_context(calls_blocked())  # The agent's threads may outlive the backtest.
    if journal and period:
        with suppress(OSError):  # The journal's own error will say what is wrong with the folder.
            path.parent.mkdir(exist_ok=True)
            period_file.write_text(json.dumps(period))
    try:
        with _progress(str(candidate)) as progress:
            report = backtester.run(margin, progress)
    except (KeyboardInterrupt, InputError):
        if journal and backtester.done:
            say("The finished runs are kept. To go on, add --resume.")
        raise
    if not report.complete:
        say("Some runs were not played or not scored; --resume does only those again.")
    elif journal:
        path.unlink(missing_ok=True)
        period_file.unlink(missing_ok=True)
    if filters.get("failed") or filters.get("failure"):
        return replace(report, notes=(*report.notes, _ONLY_FAILURES))
    return report


def _draw(
    collector: str, filters: Mapping[str, Any], config: EvalConfig
) -> tuple[dict[str, str], Iterator[Record]]:
    params = {**filters, "conversations": config.eval.sample, "seed": config.eval.seed}
    sample = call(collector, "GET", "/api/sample", params=params).json()
    ids = [run_id for conversation in sample.pop("conversations") for run_id in conversation]
    if not ids:
        raise InputError(
            "No production run that still has its content matches, so there is nothing to backtest."
        )

    def records() -> Iterator[Record]:
        with progress_bar("Fetching") as progress:
            for start in range(0, len(ids), _FETCHED_AT_ONCE):
                progress(start, len(ids))
                yield from fetch(ids[start : start + _FETCHED_AT_ONCE], collector)

    return sample, records()


def _ask(backtester: Backtester, config: EvalConfig, *, yes: bool) -> None:
    left = len(backtester.recordings) - len(backtester.done)
    estimate, cap = backtester.estimated_usd, config.eval.max_cost
    cost = "The cost is unknown, since the model has no known price."
    if estimate is not None:
        cost = f"That should cost about {show('cost_usd', estimate)}"
        cost += "." if cap is None else f", and stops at {show('cost_usd', cap)}."
    runs = counted(len(backtester.recordings), "run")
    done = f", of which {len(backtester.done):,} are done" if backtester.done else ""
    say(
        f"The sample is {counted(len(backtester.conversations), 'conversation')} with {runs}{done}."
        f" Their content is sent to {' and '.join(backtester.destinations)}. {cost}"
    )
    if any(scorer.paid for scorer in backtester.scorers):
        say(judge_notice(backtester.scorers))
    for warning in backtester.warnings:
        say(warning)
    if left and not yes:
        confirm("Go on?", unasked="a backtest calls a live model")


@contextmanager
def _progress(name: str) -> Iterator[Progress]:
    """A bar in a terminal, and a line for each tenth in a log."""

    def log(done: int, total: int) -> None:
        if 10 * done // total > 10 * (done - 1) // total:
            say(f"Played {done:,} of {counted(total, 'run')}.")

    with progress_bar(name) as bar:
        yield bar if sys.stderr.isatty() else log
