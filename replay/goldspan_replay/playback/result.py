"""A replay's results. It is an evaluation whose cases are traces, each with its old run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from goldspan_files.results_format import FORMAT_VERSION
from goldspan_replay.results.evaluation import Evaluation
from goldspan_replay.results.played_calls import Playback
from goldspan_replay.results.result import Outcome, Result, plain
from goldspan_traces.run_ids import trace_id_of

_OF_RUNS = ("output", "error", "tool_calls", "llm_calls", "input_tokens", "output_tokens")


@dataclass(frozen=True, kw_only=True)
class Replay(Evaluation):
    @property
    def statuses(self) -> Counter[str]:
        return Counter(playback_of(result).status for result in self.results)

    def to_json(self) -> dict[str, Any]:
        document = {
            "format": "goldspan.replay",
            "format_version": FORMAT_VERSION,
            "agent": self.agent,
            "traces": len(self.results),
            "statuses": self.statuses,
            "gate": {"passed": self.ok, "checks": self.checks},
            "notes": self.notes,
            "results": list(map(_to_json, self.results)),
        }
        return dict(plain(document))


def playback_of(result: Result) -> Playback:
    return result.outcome.playback or Playback(status="error")  # The spending cap stopped it.


def _to_json(result: Result) -> dict[str, Any]:
    playback = playback_of(result)
    return {
        "id": result.id,
        "trace_id": trace_id_of(result.id),
        "status": playback.status,
        "passed": result.passed,
        "input": result.input,
        **_side(result.outcome),
        "changes": playback.changes,
        "divergence": playback.miss,
        "calls": playback.calls,
        "before": result.before and _side(result.before),
    }


def _side(run: Outcome) -> dict[str, Any]:
    own = {name: getattr(run, name) for name in (*_OF_RUNS, "cost_usd")}
    return own | {"error": run.error or run.raised, "scores": (*run.scores, *run.advisory)}
