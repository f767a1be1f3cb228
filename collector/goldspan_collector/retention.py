"""Deletes what has been kept for long enough."""

from dataclasses import dataclass

from goldspan_collector.store import Store
from goldspan_scorers.config import Section


class RetentionConfig(Section):
    pass


@dataclass(frozen=True)
class Retention:
    store: Store
    config: RetentionConfig

    def step(self) -> float:
        return 3600
