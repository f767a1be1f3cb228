"""The golden cases that production runs are matched to, kept current with their file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from goldspan_scorers import Case
from goldspan_scorers.cases.load import load_cases
from goldspan_scorers.cases.matching import CaseIndex, Match, request_of
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.registry import build_scorers, case_scorers
from goldspan_scorers.scorer import Scorer
from goldspan_traces import InputError, Run

logger = logging.getLogger(__name__)


def golden_scorers(config: ScoringConfig) -> list[Scorer]:
    """Returns the scorers that compare a production run with its matched case."""
    scorers = {s.name: s for s in build_scorers(config, config.scorers) if s.needs_case}
    for scorer in case_scorers(config, matched=True):
        # That a tool was never called, or a matter never settled, is known only at the end.
        at_end = scorer.per_conversation or scorer.may_pass_later
        scorers[scorer.name] = replace(scorer, per_conversation=at_end)
    return list(scorers.values())


class GoldenSet:
    """A broken file stops the start. Later it leaves the last good set in use, and sets `fault`."""

    def __init__(self, path: Path, threshold: float) -> None:
        self._path = path
        self._threshold = threshold
        self._seen = self._stamp()
        self.fault: str | None = None
        self._load()

    def refresh(self) -> None:
        if (stamp := self._stamp()) == self._seen:
            return
        self._seen = stamp
        try:
            self._load()
        except InputError as error:
            self.fault = str(error)
            logger.warning("Keeping the last good golden cases: %s", error)
        else:
            self.fault = None
            logger.info("Loaded %d golden cases from %s", len(self.cases), self._path)

    def match(self, runs: Sequence[Run]) -> list[Match | None]:
        requests = [request_of(run) for run in runs]
        matches = iter(self.nearest([request for request in requests if request]))
        return [next(matches) if request else None for request in requests]

    def nearest(self, requests: Sequence[str]) -> list[Match | None]:
        return self._index.nearest(requests)

    def _load(self) -> None:
        loaded = load_cases(self._path, allow_unchecked=True)
        self._index = CaseIndex(loaded.cases, self._threshold)
        self.cases: dict[str, Case] = {case.id: case for case in loaded.cases}
        self.version = loaded.version

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size
