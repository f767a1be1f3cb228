"""Replaying traces: what the command and the pytest plugin call."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from goldspan.calls.capture import capture
from goldspan_replay.adapters.registry import install_adapters, intercept_functions
from goldspan_replay.config import EvalConfig, split_names
from goldspan_replay.evaluation.fixes import RUN_ERROR, SUPPORT_SCORERS, abstained, abstention_count
from goldspan_replay.evaluation.runner import Progress, run_cases
from goldspan_replay.evaluation.suite import Config, configure
from goldspan_replay.playback import verdict
from goldspan_replay.playback.conversation import ReplayedConversation, conversations_of
from goldspan_replay.playback.cures import OWN_CHECK
from goldspan_replay.playback.joining import as_far_as_played, with_turns_joined, without_copies
from goldspan_replay.playback.player import Player, PlayOptions, calls_blocked, unblocked
from goldspan_replay.playback.recording import (
    Recording,
    read_paths,
    recordings_of,
    traces_of,
)
from goldspan_replay.playback.result import Replay, playback_of
from goldspan_replay.results.gate import GateCheck, all_pass
from goldspan_replay.results.result import Outcome, Result
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.loading import (
    Agent,
    is_url,
    load_agent,
    name_of,
)
from goldspan_replay.targets.reply import ORIGIN, Reply
from goldspan_scorers.cases.case import Case
from goldspan_scorers.registry import build_scorers
from goldspan_scorers.scorer import Scorer
from goldspan_traces import InputError, Run
from goldspan_traces.otlp.span import Trace
from goldspan_traces.prices import Prices

_NO_ADDRESS = "replay://the-recording-answers"  # No transport takes this scheme.
_OTHER_CLIENT = (
    "Some model calls were live, since they did not go over HTTP. To answer them from the "
    "recording, decorate the function that makes them with @goldspan.llm."
)
_PAUSED = (
    "In some runs the agent stopped where a tool needs approval, so what followed the approval "
    "was not replayed. To replay that too, give --agent a function that approves and resumes."
)
_HISTORY_ADDED = (
    "The agent's memory could not be rebuilt for some runs, so their earlier turns were added to "
    "its requests to the model. To rebuild it, replay the whole conversation."
)


def replay(
    traces: Path | str | Iterable[Path | str],
    agent: Agent,
    *,
    config: Config = None,
    live: Sequence[str] = (),
    ignore: Sequence[str] = (),
    expect_fixed: Sequence[str] = (),
    **settings: Any,
) -> Replay:
    """Runs the agent on each trace in the files or folders. `settings` are keys of `[eval]`."""
    paths = [traces] if isinstance(traces, Path | str) else traces
    replayer = Replayer(configure(config, settings), live, ignore, expect_fixed)
    return replayer.replay(traces_of(read_paths(map(Path, paths))), agent)


class Replayer:
    def __init__(
        self,
        config: EvalConfig,
        live: Sequence[str] = (),
        ignore: Sequence[str] = (),
        expect_fixed: Sequence[str] = (),
        own_check: Callable[[Run], Scorer] | None = None,
    ) -> None:
        """`own_check` gives each recorded run a scorer named `OWN_CHECK`, which has to be fixed."""
        self._config, self._own_check = config, own_check
        self.options = PlayOptions(
            live=(*config.replay.live, *split_names(live)),
            ignore=(*config.replay.ignore, *split_names(ignore)),
            outages=bool(own_check),
        )
        self._fixed = split_names(expect_fixed)
        asked = [*config.eval.scorers, *(name for name in self._fixed if name != RUN_ERROR)]
        self._fixed += (OWN_CHECK,) if own_check else ()
        scorers = build_scorers(config, ["grounding", *config.scorers, *asked])
        self.scorers = [scorer for scorer in scorers if not scorer.needs_case]
        for name in asked:
            scorer = next((each for each in self.scorers if each.name == name), None)
            if scorer is None:
                raise InputError(
                    f"The scorer {name} cannot run, since it is turned off or needs a golden case."
                )
            if scorer.unavailable:
                raise InputError(f"The scorer {name} needs the judge, but {scorer.unavailable}.")

    def recordings(self, traces: Iterable[Trace], agent: str = "") -> list[Recording]:
        prices = Prices(self._config.prices)
        found = [each for trace in traces for each in recordings_of(trace, prices, agent)]
        if not found:
            raise InputError(
                "There is nothing to replay: no trace here holds a run of an agent or a model."
            )
        return with_turns_joined(without_copies(found), prices)

    def load(self, agent: Agent) -> Any:
        """Imports the agent and the configured tools, with the adapters in place."""
        if isinstance(agent, str) and is_url(agent):
            raise InputError(
                "Replay cannot answer an endpoint's calls. Give the agent as module:function."
            )
        install_adapters()
        with self._offline(agent), capture(origin=ORIGIN):
            function = load_agent(agent) if isinstance(agent, str) else agent
            intercept_functions(self._config.replay)
        return function

    def replay(
        self, traces: Sequence[Trace], agent: Agent, progress: Progress | None = None
    ) -> Replay:
        name = name_of(agent)
        function = self.load(agent)
        recordings = self.recordings(traces, getattr(function, "goldspan", ""))
        by_id = {each.run.id: each for each in recordings}
        groups = conversations_of(by_id.values())
        group_of = {each.run.id: number for number, group in enumerate(groups) for each in group}
        conversations: dict[int, ReplayedConversation] = {}
        befores: dict[str, Outcome] = {}
        notes: dict[str, None] = {}
        requested: set[str] = set()

        def attempt(case: Case) -> Outcome:
            recording, number = by_id[case.id], group_of[case.id]
            with unblocked():
                with self._offline(agent):
                    if number not in conversations:
                        target = FunctionTarget(function, name, self._config)
                        conversations[number] = ReplayedConversation(target, self.options)
                    reply, player = conversations[number].play(recording, case)
                played = as_far_as_played(recording, player)
                befores[case.id], outcome = self.judge(played, reply, player)
            if played is not recording:
                notes[_PAUSED] = None
            requested.update(player.requested)
            if "llm" not in self.options.live and _used_another_client(reply.run, player):
                notes[_OTHER_CLIENT] = None
            for asked, recorded in player.other_models.items():
                notes[
                    f"The agent asks {asked}, and got the recorded replies of {recorded}. "
                    f"To try {asked}, add --live llm."
                ] = None
            if player.adds_history:
                notes[_HISTORY_ADDED] = None
            return outcome

        # By time, so that an agent that remembers a conversation gets its turns in order.
        ordered = sorted(by_id.values(), key=lambda each: each.run.start_ns)
        cases = [Case(id=each.run.id, input=each.run.input or "") for each in ordered]
        settings = self._config.eval.model_copy(update={"workers": 1, "repeats": 1})
        with calls_blocked():
            ran = {r.id: r for r in run_cases(cases, attempt, settings, progress=progress)}
        results = tuple(replace(ran[id_], before=befores.get(id_)) for id_ in by_id)
        replayed = {span.span_id for each in recordings for span in each.trace.spans}
        if others := sum(replayed.isdisjoint(s.span_id for s in t.spans) for t in traces):
            notes[
                f"Left out {others} traces that hold no agent. A call from a thread without "
                "goldspan.carry, or one that two libraries record, can make such a trace."
            ] = None
        return Replay(
            agent=name,
            results=results,
            metrics={},
            checks=tuple(self._checks(results)),
            notes=(*notes, *self._unused_live(results, requested), *self._still_failing(results)),
        )

    def judge(self, recording: Recording, reply: Reply, player: Player) -> tuple[Outcome, Outcome]:
        """The old run and the new one, both scored."""
        old, new = recording.run, verdict.whole_run(reply.run, recording, player)
        playback = verdict.playback(recording, replace(reply, run=new), player, self.options.ignore)
        error = reply.error if playback.status == "error" else None
        if player.miss:
            error = verdict.stop_message(player.miss)
            new = replace(new, output=None)  # Any output is a reaction to the refused call.
        earlier, scores = verdict.score(
            [*self.scorers, self._own_check(old)] if self._own_check else self.scorers,
            old,
            None if error or reply.error else new,
            unchanged=playback.status == "same",
            fixed=self._fixed,
        )
        failed = old.error or any(score.passed is False for score in earlier)
        before = replace(
            Outcome.of(old, "failed" if failed else "passed"),
            advisory=tuple(earlier),
            raised=verdict.failure_of(recording) or (old.error_type if old.error else None),
        )
        outcome = replace(
            Outcome.of(new, "passed"),
            trace_id=None,  # The new run is stored nowhere.
            error=error,
            raised=None if error else reply.error or (new.error_type if new.error else None),
            playback=playback,
        )
        return before, verdict.decide(outcome, earlier, scores, self._fixed)

    def _checks(self, results: Sequence[Result]) -> Iterator[GateCheck]:
        yield all_pass("every trace", results, named=2)
        for name in self._fixed:
            bad = [result for result in results if _fails(result.before, name)]
            fixed = sum(_passes(result.outcome, name) for result in bad)
            detail = f"fixed in {fixed} of the {len(bad)} traces that failed it"
            if fixed and name in SUPPORT_SCORERS:
                own = ([s for s in each.outcome.advisory if s.name == name] for each in bad)
                detail += f", {abstention_count(sum(map(abstained, own)))}"
            if not bad:
                detail = "no trace failed it, so there is nothing to be fixed"
            yield GateCheck(f"{name} fixed", bool(bad) and fixed == len(bad), detail)

    def _unused_live(self, results: Sequence[Result], requested: set[str]) -> Iterator[str]:
        calls = [call for result in results for call in playback_of(result).calls]
        seen = {call.name for call in calls} | requested
        for name in self.options.live:
            if name not in seen and name != "llm":
                yield f"--live {name} had no effect: no call by that name ran."

    def _still_failing(self, results: Sequence[Result]) -> Iterator[str]:
        same = [result for result in results if playback_of(result).status == "same"]
        for name in (*(scorer.name for scorer in self.scorers), RUN_ERROR):
            count = sum(_fails(result.outcome, name) for result in same)
            if count and name not in self._fixed:
                what = "end in the recorded error" if name == RUN_ERROR else f"fail {name}"
                yield (
                    f"Unchanged runs that still {what}: {count}. "
                    f"To demand a fix, add --expect-fixed {name}."
                )

    @contextmanager
    def _offline(self, agent: Agent) -> Iterator[None]:
        """Lets the agent build its clients with no key, and gives them no real address.

        An agent that is passed as a function may keep its clients for the caller's later use, so
        its settings are changed only where it has no key.
        """
        changed = {}
        for provider in ("ANTHROPIC", "OPENAI"):
            keyless = not os.environ.get(f"{provider}_API_KEY")
            if (isinstance(agent, str) and not self.options.live) or (
                keyless and "llm" not in self.options.live
            ):
                changed[f"{provider}_BASE_URL"] = _NO_ADDRESS
                changed |= {f"{provider}_API_KEY": "replay"} if keyless else {}
        before = {name: os.environ.get(name) for name in changed}
        os.environ.update(changed)
        try:
            yield
        finally:
            for name, value in before.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})


def _used_another_client(run: Run, player: Player) -> bool:
    # After a miss, the calls of an agent that goes on are refused without being noted.
    return not player.miss and run.llm_calls > sum(call.kind == "llm" for call in player.played)


def _fails(run: Outcome | None, name: str) -> bool:
    if run is None or name == RUN_ERROR:
        return bool(run and run.raised)
    return any(score.name == name and score.passed is False for score in run.advisory)


def _passes(run: Outcome, name: str) -> bool:
    if name == RUN_ERROR:
        return not (run.error or run.raised)
    return any(score.name == name and score.passed for score in run.advisory)
