"""Runs a backtest: several conversations at once, within the cap, with a journal to resume from."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace

from goldspan_replay.backtest import caveats
from goldspan_replay.backtest.agent_player import AgentPlayer
from goldspan_replay.backtest.budget import SpendingCap, judge_cost, model_cost
from goldspan_replay.backtest.candidate import Candidate, ConversationPlayer, outage_in
from goldspan_replay.backtest.model_player import ModelPlayer
from goldspan_replay.backtest.result import (
    Backtest,
    allowing_for_unsent_input,
    checks_of,
    compare_amounts,
    compare_rates,
)
from goldspan_replay.backtest.scoring import backtest_scorers, score_both
from goldspan_replay.backtest.tool_loop import tool_loops
from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.runner import Journal, Progress
from goldspan_replay.evaluation.scheduler import run_jobs
from goldspan_replay.playback.conversation import conversations_of, refusal
from goldspan_replay.playback.player import calls_blocked, unblocked
from goldspan_replay.playback.recording import Recording
from goldspan_replay.playback.replayer import Replayer
from goldspan_replay.results.result import Outcome, Result
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.loading import name_of
from goldspan_scorers.registry import require_prices
from goldspan_traces import InputError, Usage
from goldspan_traces.otlp.span import Trace
from goldspan_traces.prices import Prices
from goldspan_traces.run import ModelCall

_RECORDED, _CANDIDATE = 0, 1  # A run's two lines in the journal.
_MOST_OUTAGES = 5  # In a row. The key, the model's name or the provider is then at fault.
_NO_PRICE = (
    'has no known price, so --max-cost cannot be kept. Add a table [prices."NAME"] with input '
    "and output to --config."
)
_NOT_TRACED = (
    "The agent asks a model through a client that is not traced, so --max-cost cannot be kept. "
    "Decorate that call with @goldspan.llm, and report its tokens with goldspan.record_usage."
)
_Sides = tuple[Outcome, Outcome]
_Finished = tuple[str, _Sides, bool]  # A run's id, and whether the provider gave no reply.


class Backtester:
    """Creating one loads the agent and checks all that can be checked for free."""

    def __init__(
        self,
        traces: Sequence[Trace],
        candidate: Candidate,
        config: EvalConfig,
        journal: Journal | None = None,
    ) -> None:
        self._candidate, self._config, self._journal = candidate, config, journal
        self._prices, settings = Prices(config.prices), config.eval
        self.scorers = backtest_scorers(config)
        replayer = Replayer(config, live=["llm"])
        self._options = replace(replayer.options, all_threads=settings.workers == 1)
        function = replayer.load(candidate.agent) if candidate.agent else None
        found = replayer.recordings(traces, getattr(function, "goldspan", ""))
        # The recorded side of such a run would lose to any candidate, through no fault of its own.
        usable = {each.run.id: each for each in found if not outage_in(each.run)}
        self._recorded_outages = len({each.run.id for each in found}) - len(usable)
        if not usable:
            raise InputError(
                "Every run here ended in its provider's error, so none can be compared."
            )
        # In a random order, those that are done when the cap is reached are a random sample too.
        self.conversations = conversations_of(usable.values())
        random.Random(settings.seed).shuffle(self.conversations)
        del self.conversations[settings.sample or len(usable) :]
        self.recordings = [each for group in self.conversations for each in group]
        self._loops = tool_loops(self.conversations)
        self._check_one_service()
        self._player: FunctionTarget | ModelPlayer
        if candidate.agent and function:
            self._player = FunctionTarget(function, name_of(candidate.agent), config)
            for recording in self.recordings:
                if problem := refusal(recording, self._player, self._options):
                    raise InputError(f"The backtest {problem}.")
        else:
            self._player = ModelPlayer(candidate, config, self.recordings, self._loops)
        self._estimates = {
            each.run.id: self._estimate(each, is_last=each is group[-1])
            for group in self.conversations
            for each in group
        }
        if settings.max_cost is not None:
            require_prices(self.scorers)
            if None in self._estimates.values():
                raise InputError(f"{candidate.model or 'The recorded model'} {_NO_PRICE}.")
        lines = journal.read() if journal else {}
        self._spent_before = sum(
            outcome.spent_usd if side == _CANDIDATE else outcome.scoring_usd
            for (_, side), outcome in lines.items()
        )
        self.done = {
            id_: (lines[id_, _RECORDED], lines[id_, _CANDIDATE])
            for id_ in self._estimates
            if (id_, _RECORDED) in lines and (id_, _CANDIDATE) in lines
        }

    @property
    def estimated_usd(self) -> float | None:
        """For the runs that are left. None if a model has no price."""
        left = [cost for id_, cost in self._estimates.items() if id_ not in self.done]
        return None if None in left else sum(filter(None, left))

    @property
    def destinations(self) -> list[str]:
        """Where the recorded content will be sent."""
        if isinstance(self._player, ModelPlayer):
            return [str(client) for client in self._player.clients.values()]
        return ["the models that the agent calls"]

    @property
    def warnings(self) -> list[str]:
        found = list(caveats.of_sample(self._candidate, self._loops, self._recorded_outages))
        if isinstance(self._player, ModelPlayer):
            found += caveats.of_requests(self._player.tools, self._player.runs_without_prompt)
        return found

    def run(self, margin: float, progress: Progress | None = None) -> Backtest:
        cap = SpendingCap(self._config.eval.max_cost, self._spent_before)
        sides, outages = dict(self.done), 0

        def play(group: Sequence[Recording]) -> Iterator[_Finished]:
            with unblocked():
                yield from self._play(group, cap)

        workers = self._config.eval.workers
        finished = run_jobs(
            self.conversations, play, workers=workers, may_start=lambda: not cap.reached
        )
        with (
            calls_blocked() if self._candidate.agent else nullcontext(),
            self._journal.writer() if self._journal else nullcontext(None) as write,
            closing(finished),
        ):
            for id_, pair, is_outage in finished:
                sides[id_] = pair
                if not is_outage:
                    self.done[id_] = pair
                if write and not is_outage:
                    write((id_, _RECORDED), pair[_RECORDED])
                    write((id_, _CANDIDATE), pair[_CANDIDATE])
                if progress:
                    progress(len(sides), len(self.recordings))
                outages = outages + 1 if is_outage else 0
                if outages == min(_MOST_OUTAGES, len(self.recordings)):
                    raise InputError(
                        f"The backtest has stopped, since {outages} runs in a row got "
                        f"{pair[_CANDIDATE].error}."
                    )
        if not sides:
            raise InputError("No run fits within --max-cost, so nothing was played.")
        return self._report(sides, margin, cap)

    def _report(self, sides: dict[str, _Sides], margin: float, cap: SpendingCap) -> Backtest:
        # A conversation that the cap cut short would weigh its first turns too much.
        whole = [g for g in self.conversations if all(each.run.id in sides for each in g)]
        groups = whole or [[each for each in g if each.run.id in sides] for g in self.conversations]
        numbers = {each.run.id: number for number, group in enumerate(groups) for each in group}
        results = tuple(
            Result(
                id=run.id,
                input=run.input or "",
                before=sides[run.id][_RECORDED],
                attempts=(sides[run.id][_CANDIDATE],),
            )
            for run in (each.run for group in groups for each in group)
        )
        failed_scoring = any(side.scoring_failed for pair in sides.values() for side in pair)
        answered = [after for _, after in sides.values() if after.output_tokens]
        is_priced = not answered or not all(each.unpriced_calls for each in answered)
        rates = compare_rates(results, numbers, margin)
        amounts = compare_amounts(results, numbers, margin)
        if isinstance(self._player, ModelPlayer) and self._player.runs_without_prompt:
            amounts = allowing_for_unsent_input(amounts)
        report = Backtest(
            agent=str(self._candidate),
            results=results,
            metrics={},
            checks=tuple(checks_of(rates)),
            margin=margin,
            conversations=numbers,
            rates=rates,
            amounts=amounts,
            spent_usd=cap.spent if is_priced else None,
            complete=len(self.done) == len(self.recordings) and not failed_scoring,
        )
        notes = [*caveats.of_results(report, self.scorers), *self.warnings]
        if left := len(self.recordings) - len(results):
            notes.append(
                f"--max-cost was reached, so {left:,} of the {len(self.recordings):,} runs are not "
                "compared. To go on, raise it and add --resume."
            )
        return replace(report, notes=tuple(notes))

    def _play(self, group: Sequence[Recording], cap: SpendingCap) -> Iterator[_Finished]:
        if not (left := [each for each in group if each.run.id not in self.done]):
            return
        play: ConversationPlayer
        if isinstance(self._player, ModelPlayer):
            play = self._player
        else:
            play = AgentPlayer(self._candidate, self._player.fresh(), self._options, self._loops)
        for recording in left:
            estimate, cost = self._estimates[recording.run.id] or 0.0, 0.0
            if not cap.reserve(estimate):
                return
            try:
                played = play(recording)
                before, after = score_both(
                    played,
                    self.scorers,
                    is_last=recording is group[-1],
                    ignore=self._options.ignore,
                )
                cost = before.scoring_usd + after.spent_usd
            finally:
                cap.settle(estimate, cost)
            yield recording.run.id, (before, after), played.outage
            if self._candidate.agent and self._config.eval.max_cost is not None:
                asked = sum(c.kind == "llm" and c.source == "live" for c in played.playback.calls)
                if asked and not (played.run.model_calls or played.unknown):
                    raise InputError(_NOT_TRACED)
                for call in played.run.model_calls:
                    if call.cost_usd is None and call.usage.input_tokens:
                        raise InputError(f"The agent asks {call.model}, which {_NO_PRICE}.")

    def _estimate(self, recording: Recording, *, is_last: bool) -> float | None:
        run, name = recording.run, self._candidate.model_name
        total = judge_cost(run, self.scorers, is_last=is_last)
        if not (loop := self._loops.get(run.id)):
            return total

        def price(call: ModelCall, usage: Usage) -> float | None:
            if not isinstance(self._player, ModelPlayer):
                return self._prices.cost(name or call.model, usage, provider=call.provider)
            client = self._player.clients.get(name or loop.model or "")
            return client.cost(usage) if client and not client.local else 0.0

        if self._candidate.agent:  # Its other model calls are live as well.
            total += sum(call.cost_usd or 0.0 for call in loop.others)
        cost = model_cost(loop, self._candidate.system_prompt, price)
        return None if cost is None else total + cost

    def _check_one_service(self) -> None:
        services = sorted({each.run.service or "(none)" for each in self.recordings})
        if len(services) > 1 and (self._candidate.agent or self._candidate.system_prompt):
            raise InputError(
                "An agent or a system prompt belongs to one service, but these runs are of "
                f"{', '.join(services[:20])}. Choose one with --service."
            )
