"""Several agents on identical cases, each set against the first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from goldspan_files.results_format import FORMAT_VERSION
from goldspan_replay.results.baseline import Change, MetricDifference, compare_results, matters
from goldspan_replay.results.evaluation import Evaluation
from goldspan_replay.results.result import plain


@dataclass(frozen=True)
class Comparison:
    evaluations: tuple[Evaluation, ...]

    @cached_property
    def changes(self) -> dict[str, Change]:
        """How each agent after the first differs from it, case by case."""
        first, *others = self.evaluations
        return {other.agent: compare_results(first.results, other.results) for other in others}

    @property
    def ok(self) -> bool:
        """Whether every case was run and scored, and any configured limits hold for each agent."""
        return all(evaluation.ok for evaluation in self.evaluations)

    def verdict(self, name: str, difference: MetricDifference) -> str:
        """A two-sided test at 5%, corrected for the number of agents that are compared."""
        if difference.p_worse is None or difference.p_better is None:
            return ""
        alpha = 0.05 / 2 / len(self.changes)
        if min(difference.p_worse, difference.p_better) > alpha:
            return "within noise"
        # Agents run one after the other, so a small gap in latency may be the machine's.
        if (difference.share or name == "latency_ms") and not matters(name, difference):
            return "slight"
        return "worse" if difference.p_worse <= alpha else "better"

    def saving(self, agent: str) -> float | None:
        """The share of the first agent's cost that this one saves."""
        cost = self.changes[agent].metrics.get("cost_usd")
        return 1 - cost.after / cost.before if cost and cost.before else None

    def to_json(self) -> dict[str, Any]:
        return {
            "format": "goldspan.comparison",
            "format_version": FORMAT_VERSION,
            "agents": [evaluation.to_json() for evaluation in self.evaluations],
            "differences": [
                {"agent": agent, "saving": self.saving(agent), **plain(change)}
                for agent, change in self.changes.items()
            ],
        }
