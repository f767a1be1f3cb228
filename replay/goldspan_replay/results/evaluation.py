"""An evaluation: the results of one agent on one set of cases, and its JSON document."""

import time
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from goldspan_files.config import explain
from goldspan_files.results_format import FORMAT, FORMAT_VERSION
from goldspan_files.rows.read import read_rows
from goldspan_replay.results.baseline import Change
from goldspan_replay.results.gate import GateCheck
from goldspan_replay.results.metrics import Metric, by_slice, confusion, rank_causes, tool_usage
from goldspan_replay.results.result import Result, plain
from goldspan_replay.results.workflow import Edge
from goldspan_traces import InputError


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    agent: str
    results: tuple[Result, ...]
    metrics: Mapping[str, Metric]
    checks: tuple[GateCheck, ...]
    change: Change | None = None  # Against the baseline.
    notes: tuple[str, ...] = ()
    cases_name: str = ""
    cases_version: str = ""
    service: str | None = None
    version: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: float = field(default_factory=time.time)

    @property
    def ok(self) -> bool:
        """Whether the gate passed."""
        return all(check.passed for check in self.checks)

    @property
    def passed(self) -> int:
        """How many cases passed in every attempt."""
        return sum(result.passed for result in self.results)

    @property
    def flaky(self) -> list[str]:
        return [result.id for result in self.results if result.flaky]

    @property
    def edges(self) -> Counter[Edge]:
        return Counter(edge for r in self.results for run in r.attempts for edge in run.edges)

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints, `--baseline` reads and `--collector` posts."""
        head = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "id": self.id,
            "time": datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds"),
            "agent": self.agent,
            "service": self.service or self.agent,
            "version": self.version,
            "cases_name": self.cases_name,
            "cases_version": self.cases_version,
            "cases": len(self.results),
            "passed": self.passed,
            "gate": {"passed": self.ok, "checks": self.checks},
            "metrics": self.metrics,
            "slices": by_slice(self.results),
            "confusion": confusion(self.results),
            "tools": tool_usage(self.results),
            "causes": rank_causes(self.results),
            "flaky": self.flaky,
            "baseline": self.change,
            "notes": self.notes,
        }
        stamp = {"cases_version": self.cases_version}
        return {**plain(head), "results": [result.to_json() | stamp for result in self.results]}


def read_results(path: Path) -> tuple[Result, ...]:
    """The results in the output of `--json`; of the last round, if it holds several."""
    try:
        document = read_rows(path, required=["results"])[-1].values
    except InputError as error:
        raise InputError(f"{error} This must be the output of goldspan eval --json.") from error
    version = document.get("format_version")
    if document.get("format") != FORMAT or not isinstance(version, int):
        raise InputError(f"{path} is not the output of goldspan eval --json.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by a newer goldspan (format {version}). Upgrade this one to read "
            "it."
        )
    try:
        return tuple(Result.from_json(result) for result in document["results"])
    except ValidationError as error:
        raise InputError(f"{path}: A result is damaged: {explain(error)}.") from error
    except TypeError as error:
        raise InputError(f"{path}: 'results' is not a list of objects.") from error
