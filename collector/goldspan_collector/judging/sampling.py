"""Decides which runs a sampled scorer sees."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from goldspan_collector.judging.budget import Budget
from goldspan_collector.judging.learner import Assignment, conversations_of
from goldspan_collector.store import Store
from goldspan_collector.store import sampling as stored
from goldspan_collector.store.queue import Shard
from goldspan_files.config import Section
from goldspan_scorers.scorer import Scorer
from goldspan_stats.clustered import Floats
from goldspan_stats.sampling import Guide, draw
from goldspan_traces.run import Run

_OWN_VERDICTS = 200  # With fewer, a service borrows the calibration of all services together.
_REFIT_SECONDS = 300


class SamplingConfig(Section):
    rate: float = Field(default=0.1, ge=0, le=1)  # The mean share of runs that are drawn.
    daily_budget_usd: float = Field(default=5.0, ge=0)  # For all paid scorers and shards, by UTC.
    daily_local_calls: int = Field(default=2_000, ge=0)  # The same for models that have no price.
    # The share of traces that senders keep, for traces whose `tracestate` does not say.
    upstream_rate: float = Field(default=1.0, gt=0, le=1)


@dataclass(frozen=True, slots=True)
class Decision:
    probability: float
    drawn: bool
    prediction: float | None  # The chance that the run fails.
    reason: str


@dataclass
class _Calibrations:
    """One scorer's guides, and the verdicts of all services, which are read together."""

    guides: dict[str, Guide] = field(default_factory=lambda: defaultdict(Guide))
    verdicts: Mapping[str | None, Floats] = field(default_factory=dict)
    fitted: set[str] = field(default_factory=set)  # The services whose guides have those.
    read_at: float = 0
    draws_left: float = 0  # Until there are enough new verdicts to be worth a query.


class Sampler:
    """One thread decides; any thread may ask and charge. This is shard `shard` of `shards`."""

    def __init__(
        self,
        config: SamplingConfig,
        store: Store,
        shards: int = 1,
        shard: int = 0,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._rate = config.rate
        self._store = store
        self._clock = clock
        terms = config.rate, store, Shard(shard, shards), clock
        self._dollars = Budget(config.daily_budget_usd, *terms)
        self._local_calls = Budget(config.daily_local_calls, *terms, local=True)
        self._calibrations: dict[str, _Calibrations] = defaultdict(_Calibrations)

    def decide(
        self,
        scorer: Scorer,
        runs: Sequence[Run],
        guide_values: Sequence[float | None],
        learned: Callable[[float], Mapping[int, Assignment]] = lambda rate: {},
    ) -> list[Decision]:
        """A decision for each new production run, given its guide's value if it has one.

        `learned` gives, for a rate, what learned guides say of some of the runs. It comes first.
        """
        if not scorer.sampled:
            return [Decision(1.0, True, None, "this scorer sees every run")] * len(runs)
        factor = self._budget(scorer).pace(scorer.name, len(runs)) if scorer.paid else 1.0
        rate = self._rate * factor
        values = np.array(guide_values, dtype=np.float64)
        chances, predictions = np.full(len(runs), rate), np.full(len(runs), np.nan)
        guides = [scorer.guide] * len(runs)
        for index, assigned in learned(rate).items():
            predictions[index], chances[index] = assigned.prediction, assigned.probability
            guides[index] = f"the guide learnt from {assigned.verdicts} verdicts of this service"
            values[index] = np.nan
        if 0 < rate < 1:
            by_service: dict[str, list[int]] = defaultdict(list)
            for index in np.flatnonzero(~np.isnan(values)).tolist():
                by_service[runs[index].service or ""].append(index)
            for held in by_service.values():
                guide = self._guide(scorer, runs[held[-1]])
                conversations = conversations_of(scorer, [runs[index] for index in held])
                predictions[held], chances[held] = guide.assign(values[held], rate, conversations)
            self._calibrations[scorer.name].draws_left -= rate * sum(map(len, by_service.values()))

        decisions = []
        assigned_runs = zip(runs, chances.tolist(), predictions.tolist(), guides, strict=True)
        for run, chance, risk, guide_name in assigned_runs:
            key = (run.session_id if scorer.per_conversation else None) or run.id
            drawn = draw(key) < chance
            if drawn and scorer.paid:
                self._budget(scorer).promise(scorer.name, run.id)
            prediction = None if np.isnan(risk) else risk
            reason = self._explain(scorer, chance, drawn, prediction, factor, guide_name)
            # A rate cannot tell which of the turns that were not drawn ended a conversation, so
            # their predictions would only add noise to it.
            stored_prediction = None if scorer.per_conversation else prediction
            decisions.append(Decision(chance, drawn, stored_prediction, reason))
        return decisions

    def may_spend(self, scorer: Scorer) -> bool:
        """Whether a paid call may start. A drawn run that may not has a missing verdict."""
        return self._budget(scorer).may_spend()

    def may_catch_up(self, scorer: Scorer) -> bool:
        """Whether verdicts that an outage prevented would leave enough budget for new runs."""
        return self._budget(scorer).has_slack()

    def charge(self, scorer: Scorer, run_id: str, cost_usd: float | None, calls: int = 1) -> None:
        """Records what judging a drawn run cost. Call it when that was nothing, too."""
        self._budget(scorer).charge(scorer.name, run_id, cost_usd or 0.0, calls)

    def refresh(self) -> None:
        """Takes in what other processes have spent. Call it every few seconds."""
        self._dollars.refresh()
        self._local_calls.refresh()

    def _budget(self, scorer: Scorer) -> Budget:
        return self._local_calls if scorer.model and scorer.model.local else self._dollars

    def _guide(self, scorer: Scorer, run: Run) -> Guide:
        service, own = run.service or "", self._calibrations[scorer.name]
        if own.draws_left <= 0 or self._clock() - own.read_at > _REFIT_SECONDS:
            own.verdicts = stored.verdicts(self._store, scorer.name, scorer.version, run.start_ns)
            own.fitted, own.read_at = set(), self._clock()
            held = sum(len(rows) for name, rows in own.verdicts.items() if name is not None)
            own.draws_left = max(20, held / 4)
        if service not in own.fitted:
            verdicts = own.verdicts.get(service)
            if verdicts is None or len(verdicts) < _OWN_VERDICTS:
                verdicts = own.verdicts[None]
            own.guides[service].learn(verdicts[:, 0], verdicts[:, 1])
            own.fitted.add(service)
        return own.guides[service]

    def _explain(
        self,
        scorer: Scorer,
        probability: float,
        drawn: bool,
        risk: float | None,
        factor: float,
        guide: str | None,
    ) -> str:
        if self._rate == 0:
            return "not drawn: sampling.rate is 0"
        if factor == 0:
            return f"not drawn: {self._budget(scorer).setting} leaves nothing to spend now"
        why = f"sampling.rate is {self._rate:g}"
        if factor < 1:
            why += f", cut to {_percent(factor)} of that to make the daily budget last"
        if risk is not None:
            why += f"; by {guide}, the run fails with a chance of {_percent(risk)}"
        if scorer.per_conversation:
            why += "; the draw of a conversation's last turn decides whether it is judged"
        return f"{'drawn' if drawn else 'not drawn'} at a chance of {_percent(probability)}: {why}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
