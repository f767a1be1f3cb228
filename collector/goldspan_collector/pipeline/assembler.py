"""The part of the work on a trace that needs no store: its runs, and their built-in scores.

It is most of the worker's time, and any process can do it.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from goldspan_collector.pipeline.batch import TraceRead
from goldspan_collector.pipeline.changes import Changes, ReadyRun, find_changes, locate, revision
from goldspan_collector.store import StoreError
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.rows import LocalScore, PendingRun
from goldspan_collector.store.run_locations import RunLocation
from goldspan_scorers import Case
from goldspan_scorers.failures.of_run import failures_of_run
from goldspan_scorers.failures.of_score import failures_of_score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.copies import TracedCall, traced_calls
from goldspan_traces.assembly.messages import KnownMessages
from goldspan_traces.prices import Prices

logger = logging.getLogger(__name__)

_KEPT_MESSAGE_BYTES = 8 * 2**20


class AssembledRun(NamedTuple):
    location: RunLocation
    pending: PendingRun
    scopes: set[str]  # The libraries that made its spans.
    calls: list[TracedCall]  # Those that another trace may have recorded too.


@dataclass
class AssembledTrace:
    changes: Changes
    fault: str | None = None  # Why the trace, or one of its runs, could not be assembled.
    runs: list[AssembledRun] = field(default_factory=list)


def changes_of(read: TraceRead) -> Changes:
    # Once earlier spans have expired, a late one alone would make a wrong run.
    if read.location.fault or has_expired(each.record for each in read.records.values()):
        return Changes()
    return find_changes(read)


@dataclass(frozen=True)
class Assembler:
    prices: Prices
    dimensions: Mapping[str, Sequence[str]]
    upstream_rate: float
    scorers: Sequence[Scorer]  # The pure ones that see every run, and need no case.
    # Each turn of a conversation repeats the messages of the earlier ones.
    _messages: KnownMessages = field(default_factory=dict)

    def assemble(
        self, reads: Sequence[TraceRead], find: Callable[[TraceRead], Changes] = changes_of
    ) -> list[AssembledTrace]:
        """Each stage takes all the traces in turn, which keeps its code in the CPU's caches."""
        traces = [_with_changes(read, find) for read in reads]
        new: list[tuple[Run, dict[str, LocalScore]]] = []
        for read, trace in zip(reads, traces, strict=True):
            stored = {each.run_id: each for each in read.stored}
            for ready in trace.changes.ready:
                run_id, scores = ready.spans.trace.run_id, dict[str, LocalScore]()
                try:
                    assembled = self._run(read, ready, stored.get(run_id), scores)
                except Exception as error:  # One poisonous run must not stop the others.
                    logger.exception("Could not assemble run %s", run_id)
                    trace.fault = type(error).__name__
                    continue
                if assembled:
                    trace.runs.append(assembled)
                    if run_id not in stored:  # A stored run may well keep its scores.
                        new.append((assembled.pending.run, scores))
            trace.changes = replace(trace.changes, ready=[])  # The spans are no longer needed.
        if sum(map(len, self._messages)) > _KEPT_MESSAGE_BYTES:
            self._messages.clear()
        for scorer in self.scorers:
            with suppress(Exception):  # The worker scores what is left, and finds the run to blame.
                wanted = [(run, scores) for run, scores in new if scorer.applies_to(run)]
                if scorer.prepare:
                    scorer.prepare([run for run, _ in wanted])
                for run, scores in wanted:
                    scores[scorer.name] = score_locally(scorer, run)
        return traces

    def _run(
        self,
        read: TraceRead,
        ready: ReadyRun,
        stored: RunLocation | None,
        scores: Mapping[str, LocalScore],
    ) -> AssembledRun | None:
        spans = ready.spans.trace
        if not (run := assemble(spans, self.prices, self.dimensions, self._messages)):
            return None
        location = locate(read, ready, run, stored)
        pending = PendingRun(
            run=run,
            time_ns=location.time_ns,
            arrived_ns=location.arrived_ns,
            written=location.written,
            revision=revision(read, location),
            scored_revision=location.scored_revision,
            upstream_rate=run.upstream_rate or self.upstream_rate,
            failures=failures_of_run(run),
            scores=scores,
        )
        scopes = {span.scope for span in spans.spans}
        return AssembledRun(location, pending, scopes, traced_calls(spans, run))


def score_locally(scorer: Scorer, run: Run, case: Case | None = None) -> LocalScore:
    score = apply(scorer, run, case)
    features = scorer.features(run) if scorer.features and score.status == "ok" else None
    return LocalScore(score, features, failures_of_score(score, of_case=scorer.needs_case))


def _with_changes(read: TraceRead, find: Callable[[TraceRead], Changes]) -> AssembledTrace:
    try:
        return AssembledTrace(find(read))
    except StoreError:
        raise
    except Exception as error:  # Nor must one poisonous trace.
        logger.exception("Could not assemble trace %s", read.location.trace_id)
        return AssembledTrace(Changes(), type(error).__name__)
