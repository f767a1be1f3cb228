"""Replaying traces: what the command and the pytest plugin call."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import goldspan
from goldspan.calls.capture import capture
from goldspan.calls.intercept import intercept
from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.runner import Progress, run_cases
from goldspan_replay.evaluation.suite import Config, configure
from goldspan_replay.playback import verdict
from goldspan_replay.playback.arguments import arguments_for
from goldspan_replay.playback.player import Player, sealed
from goldspan_replay.playback.recording import Recording, read_paths, traces_of
from goldspan_replay.playback.result import Replay, playback_of
from goldspan_replay.results.gate import Check, all_pass
from goldspan_replay.results.result import Outcome, Result
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.loading import (
    Agent,
    agent_from,
    is_factory,
    is_url,
    load_agent,
    name_of,
)
from goldspan_replay.targets.reply import ORIGIN, Reply
from goldspan_scorers.cases.case import Case
from goldspan_scorers.registry import build_scorers
from goldspan_traces import InputError, Run
from goldspan_traces.otlp.span import Trace
from goldspan_traces.prices import Prices

_NOWHERE = "replay://only-wrapped-clients-are-answered"  # No transport takes this scheme.
_UNWRAPPED = (
    "Some model calls were made by a client that goldspan.wrap has not wrapped. The recording "
    "cannot answer those: wrap the client, or add --live llm."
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
    ) -> None:
        self._config = config
        self._live = (*config.replay.live, *_names(live))
        self._ignore = (*config.replay.ignore, *_names(ignore))
        self._fixed = _names(expect_fixed)
        asked = [*config.eval.scorers, *(name for name in self._fixed if name != verdict.RAN)]
        scorers = build_scorers(config, ["grounding", *config.scorers, *asked])
        self.scorers = [scorer for scorer in scorers if not scorer.needs_case]
        for name in asked:
            scorer = next((each for each in self.scorers if each.name == name), None)
            if scorer is None:
                raise InputError(f"{name} is turned off or needs a golden case, so it cannot run")
            if scorer.unavailable:
                raise InputError(f"{name} takes the judge, but {scorer.unavailable}")

    def recordings(self, traces: Iterable[Trace], agent: str = "") -> list[Recording]:
        prices = Prices(self._config.prices)
        found = [each for trace in traces if (each := Recording.of(trace, prices, agent))]
        if not found:
            raise InputError(
                "no trace here holds a run of an agent; record one that has @goldspan.agent"
            )
        return found

    def load(self, agent: Agent) -> Any:
        if not isinstance(agent, str):
            return agent
        if is_url(agent):
            raise InputError("replay needs module:function: it cannot answer an endpoint's calls")
        with self._offline(), capture(origin=ORIGIN):
            return load_agent(agent)

    def replay(
        self, traces: Sequence[Trace], agent: Agent, progress: Progress | None = None
    ) -> Replay:
        name = name_of(agent)
        function = self.load(agent)
        target_for = self._targets(function, name)
        recordings = self.recordings(traces, getattr(function, "goldspan", ""))
        by_id = {each.trace.trace_id: each for each in recordings}
        befores: dict[str, Outcome] = {}
        notes: dict[str, None] = {}

        def attempt(case: Case) -> Outcome:
            recording = by_id[case.id]
            with intercept(lambda _: None):  # Scorers and factories are outside the seal.
                with self._offline() if isinstance(agent, str) else nullcontext():
                    reply, player = self._play(target_for(recording.run), case, recording)
                befores[case.id], outcome = self._judge(recording, reply, player)
            if "llm" not in self._live and _has_unwrapped(reply.run, player):
                notes[_UNWRAPPED] = None
            return outcome

        # By time, so that an agent that remembers a conversation gets its turns in order.
        ordered = sorted(recordings, key=lambda each: each.run.start_ns)
        cases = [Case(id=each.trace.trace_id, input=each.run.input or "") for each in ordered]
        settings = self._config.eval.model_copy(update={"workers": 1, "repeats": 1})
        with sealed():
            ran = {r.id: r for r in run_cases(cases, attempt, settings, progress=progress)}
        results = tuple(replace(ran[id_], before=befores.get(id_)) for id_ in by_id)
        if others := len(traces) - len(recordings):
            notes[
                f"Left out {others} traces that hold no agent. A tool that was called from a "
                "thread without goldspan.carry is recorded as such a trace, apart from its run."
            ] = None
        return Replay(
            agent=name,
            results=results,
            metrics={},
            checks=tuple(self._checks(results)),
            notes=(*notes, *self._unopened(results), *self._still_bad(results)),
        )

    def _targets(self, agent: Any, name: str) -> Callable[[Run], FunctionTarget]:
        """A factory makes an agent for each conversation."""
        if not is_factory(agent):
            target = FunctionTarget(agent, name, self._config)
            return lambda _: target
        made: dict[str, FunctionTarget] = {}

        def target_for(run: Run) -> FunctionTarget:
            key = run.session_id or run.trace_id
            if key not in made:
                made[key] = FunctionTarget(agent_from(agent, name), name, self._config)
            return made[key]

        return target_for

    def _play(
        self, target: FunctionTarget, case: Case, recording: Recording
    ) -> tuple[Reply, Player]:
        player, old = Player(recording.calls, self._live, self._ignore), recording.run
        try:
            args, kwargs = arguments_for(target.function, recording)
        except InputError as error:
            return Reply(Run(), f"cannot replay: {error}"), player
        with player.playing(), goldspan.session(old.session_id, user=old.user_id):
            return target.call(case, args, kwargs), player

    def _judge(self, recording: Recording, reply: Reply, player: Player) -> tuple[Outcome, Outcome]:
        """The old run and the new one, both scored."""
        old, new = recording.run, verdict.whole_run(reply.run, recording, player)
        playback = verdict.playback(recording, replace(reply, run=new), player, self._ignore)
        error = {"diverged": f"diverged: {player.miss}", "error": reply.error}.get(playback.status)
        if player.miss:
            new = replace(new, output=None)  # Whatever it said, it said to our refusal.
        earlier, scores = verdict.score(
            self.scorers,
            old,
            None if error or reply.error else new,
            unchanged=playback.status == "same",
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

    def _checks(self, results: Sequence[Result]) -> Iterator[Check]:
        yield all_pass("every trace", results, named=2)
        for name in self._fixed:
            bad = [result for result in results if _fails(result.before, name)]
            mended = sum(_passes(result.outcome, name) for result in bad)
            detail = f"fixed in {mended} of the {len(bad)} traces that failed it"
            if not bad:
                detail = "no trace failed it, so there is nothing to be fixed"
            yield Check(f"{name} fixed", bool(bad) and mended == len(bad), detail)

    def _unopened(self, results: Sequence[Result]) -> Iterator[str]:
        calls = [call for result in results for call in playback_of(result).calls]
        seen = {call.name for call in calls}
        for name in self._live:
            if name not in seen and name != "llm":
                yield f"--live {name} opened nothing: no call by that name ran."

    def _still_bad(self, results: Sequence[Result]) -> Iterator[str]:
        same = [result for result in results if playback_of(result).status == "same"]
        for name in (*(scorer.name for scorer in self.scorers), verdict.RAN):
            count = sum(_fails(result.outcome, name) for result in same)
            if count and name not in self._fixed:
                what = "end in the recorded error" if name == verdict.RAN else f"fail {name}"
                yield (
                    f"Unchanged runs that still {what}: {count}. "
                    f"To demand a fix, add --expect-fixed {name}."
                )

    @contextmanager
    def _offline(self) -> Iterator[None]:
        """Lets the agent build its clients with no key, and leaves unwrapped ones nowhere to go."""
        changed = {}
        for provider in ("ANTHROPIC", "OPENAI"):
            keyless = not os.environ.get(f"{provider}_API_KEY")
            if not self._live or (keyless and "llm" not in self._live):
                changed[f"{provider}_BASE_URL"] = _NOWHERE
                changed |= {f"{provider}_API_KEY": "replay"} if keyless else {}
        before = {name: os.environ.get(name) for name in changed}
        os.environ.update(changed)
        try:
            yield
        finally:
            for name, value in before.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})


def _names(given: Sequence[str]) -> tuple[str, ...]:
    lists = [given] if isinstance(given, str) else given
    return tuple(name.strip() for each in lists for name in each.split(",") if name.strip())


def _has_unwrapped(run: Run, player: Player) -> bool:
    # After a miss, the calls of an agent that goes on are refused without being noted.
    return not player.miss and run.llm_calls > sum(call.kind == "llm" for call in player.played)


def _fails(run: Outcome | None, name: str) -> bool:
    if run is None or name == verdict.RAN:
        return bool(run and run.raised)
    return any(score.name == name and score.passed is False for score in run.advisory)


def _passes(run: Outcome, name: str) -> bool:
    if name == verdict.RAN:
        return not (run.error or run.raised)
    return any(score.name == name and score.passed for score in run.advisory)
