"""Scores as they are stored, with their run's columns and the draw that chose them."""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, Literal

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.failure_columns import NO_FAILURES
from goldspan_collector.store.queue import Shard
from goldspan_collector.store.rows import MAX_REASON_CHARS, cut, label
from goldspan_collector.store.run_locations import RunLocation
from goldspan_collector.store.runs import find_rows
from goldspan_collector.store.schema.run_tables import SCORES
from goldspan_dashboards.rates import FEEDBACK_VERSION
from goldspan_scorers import Score

_RETRY_DAYS = 7


@dataclass(frozen=True, kw_only=True, slots=True)
class Draw:
    """Whether a run was chosen for a scorer, and by what chance."""

    probability: float
    drawn: bool
    prediction: float | None = None  # The chance that the run fails.
    guide_value: float | None = None
    sampling_reason: str | None = None


EVERY_RUN = Draw(probability=1.0, drawn=True)
NO_CHANCE = Draw(probability=0.0, drawn=False)


@dataclass(frozen=True, kw_only=True, slots=True)
class StoredScore:
    """A row of the scores table. Each plain field is the column of its name."""

    run: Row  # The columns that it shares with its run, so that a rate needs no join.
    draw: Draw
    name: str
    scorer_version: str
    status: Literal["ok", "skipped", "error", "waiting"]
    cause: str | None = None
    value: float | None = None
    passed: bool | None = None
    cost_usd: float | None = None
    reason: str | None = None
    details: str | None = None  # JSON.
    features: str | None = None  # What a learned guide reads of the run.
    attempts: int = 0
    failures: Row = field(default_factory=lambda: NO_FAILURES)  # The columns of its failure modes.

    @classmethod
    def of(cls, score: Score, run: Row, draw: Draw, features: str | None = None) -> "StoredScore":
        return cls(
            run=run,
            draw=draw,
            name=score.name,
            scorer_version=score.version,
            status=score.status,
            cause=label(None if score.cause is None else str(score.cause)),
            value=score.value,
            passed=score.passed,
            cost_usd=score.cost_usd,
            reason=cut(score.reason, MAX_REASON_CHARS),
            details=_json(dict(score.details)) if score.details else None,
            features=features,
        )

    @classmethod
    def from_row(cls, row: Row) -> "StoredScore":
        rest = {name: value for name, value in row.items() if name not in ("deleted", "stored_ns")}
        draw = Draw(**{name: rest.pop(name) for name in _DRAW_COLUMNS})
        own = {name: rest.pop(name) for name in _OWN_COLUMNS}
        failures = {name: rest.pop(name) for name in NO_FAILURES}
        return cls(run=rest, draw=draw, failures=failures, **own)

    def to_row(self) -> Row:
        row = {**self.run, **self.failures, "stored_ns": time.time_ns()}
        row.update(zip(_DRAW_COLUMNS + _OWN_COLUMNS, _values(self), strict=True))
        return row

    def after_attempt(self, score: Score) -> "StoredScore":
        """Returns the row that replaces this one, but never that of a later revision of the run."""
        run = self.run | {"written": self.written + 1}
        return replace(StoredScore.of(score, run, self.draw), attempts=min(self.attempts + 1, 255))

    @property
    def run_id(self) -> str:
        return str(self.run["run_id"])

    @property
    def is_feedback(self) -> bool:
        return self.scorer_version.startswith(FEEDBACK_VERSION)

    @property
    def time_ns(self) -> int:
        return int(self.run["time"])

    @property
    def arrived_ns(self) -> int:
        return int(self.run["arrived"])

    @property
    def written(self) -> int:
        return int(self.run["written"])

    @property
    def session_id(self) -> str | None:
        return self._text("session_id")

    @property
    def intent(self) -> str | None:
        return self._text("intent")

    @property
    def case_id(self) -> str | None:
        return self._text("case_id")

    def _text(self, column: str) -> str | None:
        text: str | None = self.run[column]
        return text


_DRAW_COLUMNS = tuple(each.name for each in fields(Draw))
_OWN_COLUMNS = tuple(
    each.name for each in fields(StoredScore) if each.name not in ("run", "draw", "failures")
)
_values = attrgetter(*(f"draw.{name}" for name in _DRAW_COLUMNS), *_OWN_COLUMNS)
_to_json = json.JSONEncoder(default=str, allow_nan=False).encode


def insert(store: Store, scores: Iterable[StoredScore]) -> None:
    store.insert(SCORES, [score.to_row() for score in scores])


def find(store: Store, locations: Iterable[RunLocation]) -> dict[str, dict[str, StoredScore]]:
    """Returns the scores by run id and scorer."""
    found: dict[str, dict[str, StoredScore]] = defaultdict(dict)
    for score in map(StoredScore.from_row, find_rows(store, SCORES, locations)):
        found[score.run_id][score.name] = score
    return found


def failed_runs(
    store: Store, shard: Shard, scorer: str, causes: Collection[str], limit: int
) -> list[Row]:
    """Returns recent runs whose score has one of these causes: the least tried and newest first."""
    return store.query(
        f"""
        SELECT trace_id, root_id, service, environment FROM scores
        WHERE arrived > now() - INTERVAL {_RETRY_DAYS} DAY AND name = {{scorer:String}}
            AND status = 'error' AND cause IN {{causes:Array(String)}} AND {shard.sql}
        ORDER BY attempts, time DESC LIMIT {limit:d}
        """,
        scorer=scorer,
        causes=list(causes),
    )


def _json(details: dict[str, Any]) -> str | None:
    try:
        return _to_json(details)
    except (TypeError, ValueError, RecursionError) as error:
        return json.dumps({"error": f"the details are not JSON: {error}"})
