"""Checks of what a run reports besides its words: intent, retrieval, latency and cost."""

from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import CaseCheck, Check, Share, expected, listed, require, skip
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Traits
from goldspan_text.intent_names import same_intent
from goldspan_traces import Run


class ExpectedIntent(CaseCheck):
    traits: ClassVar[Traits] = Traits(needs_case=True, request_only=True)
    revision: ClassVar[int] = 2

    def score(self, run: Run, case: Case) -> Score:
        wanted = expected(case.expected_intent, "expected intent")
        if run.intent is None or run.intent_predicted:  # Our router's guess is not the agent's.
            raise skip("the run reports no intent", "no_intent")
        same = same_intent(run.intent, wanted)
        return Score(
            passed=same,
            reason=f"the intent is {run.intent}" + ("" if same else f", not {wanted}"),
            details={"expected": wanted, "actual": run.intent},
        )


class RetrievalRecall(CaseCheck):
    """Compares the retrieved document ids, in order and without repeats, with the expected ones."""

    metric: ClassVar[str] = "recall"
    k: PositiveInt | None = None  # Only the first k documents count.
    threshold: Share = 1.0

    def score(self, run: Run, case: Case) -> Score:
        wanted = set(expected(case.expected_documents, "expected documents"))
        require(run, "documents")
        if run.documents and all(document.id is None for document in run.documents):
            raise skip("the retrieved documents have no ids", "no_content")
        ids = list(dict.fromkeys(d.id or place for place, d in enumerate(run.documents)))[: self.k]
        ranks = [rank for rank, id_ in enumerate(ids, 1) if id_ in wanted]
        figures = {
            "precision": len(ranks) / len(ids) if ids else 0.0,
            "recall": len(ranks) / len(wanted),
            "mrr": 1 / ranks[0] if ranks else 0.0,
        }
        missing = sorted(wanted.difference(ids))
        return Score(
            value=figures[self.metric],
            passed=figures[self.metric] >= self.threshold,
            reason=f"{len(ranks)} of {len(wanted)} expected documents among {len(ids)} retrieved"
            + (f"; missing: {listed(missing)}" if missing else ""),
            details={**figures, "missing": missing},
        )


class RetrievalPrecision(RetrievalRecall):
    metric: ClassVar[str] = "precision"
    threshold: Share = 0.5


class RetrievalMrr(RetrievalRecall):
    metric: ClassVar[str] = "mrr"
    threshold: Share = 0.5


class Latency(Check):
    max_ms: PositiveFloat

    def score(self, run: Run, case: Case) -> Score:
        if run.latency_ms is None:
            raise skip("the run's latency is unknown", "no_latency")
        reason = f"{run.latency_ms:,.0f} ms against a limit of {self.max_ms:,.0f}"
        return Score(passed=run.latency_ms <= self.max_ms, reason=reason)


class Cost(Check):
    max_usd: PositiveFloat

    def score(self, run: Run, case: Case) -> Score:
        cost = run.cost_usd or 0.0
        if cost <= self.max_usd:
            require(run, "usage")
        if run.unpriced_calls and cost <= self.max_usd:  # Over the limit, the rest cannot help.
            raise skip(f"{run.unpriced_calls} of the run's model calls have no price", "unpriced")
        if not run.model_calls and not run.steps:
            raise skip("the run's model calls are unknown", "no_content")
        reason = f"${cost:.4g} against a limit of ${self.max_usd:.4g}"
        return Score(passed=cost <= self.max_usd, reason=reason)
