"""The cardinality limit on each dimension, since every panel and monitor groups by them."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable

from goldspan_collector.limits import Limits
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import SLICED
from goldspan_collector.times import midnight

logger = logging.getLogger(__name__)

OTHER = "(other)"


class CardinalityLimit:
    def __init__(self, limits: Limits, clock: Callable[[], float] = time.time) -> None:
        self._limits = limits
        self._clock = clock
        self._day = 0
        self._seen: dict[str, set[int]] = defaultdict(set)  # Hashes, since values may be long.
        self._full: set[str] = set()

    def slices(self, columns: Row) -> Row:
        """Returns a run's dimension columns, with OTHER for each value over the limit."""
        if self._day != (today := midnight(self._clock())):
            self._day = today
            self._seen.clear()
            self._full.clear()
        limits = self._limits
        slices = {
            name: self._value(name, columns[name], limits.dimension_values) for name in SLICED
        }
        custom = {
            name: self._value(f"the dimension {name!r}", value, limits.custom_dimension_values)
            for name, value in columns["dimensions"].items()
            if self._admits("the names of custom dimensions", name, limits.custom_dimensions)
        }
        return slices | {"dimensions": custom}

    def _value(self, dimension: str, value: str | None, limit: int) -> str | None:
        return value if value is None or self._admits(dimension, value, limit) else OTHER

    def _admits(self, dimension: str, value: str, limit: int) -> bool:
        seen = self._seen[dimension]
        if len(seen) < limit:
            seen.add(hash(value))
        if hash(value) in seen:
            return True
        if dimension not in self._full:
            self._full.add(dimension)
            logger.warning(
                "Today's runs have over %d values for %s, which is the cardinality limit. Further "
                "values are not counted separately; the stored spans keep them.",
                limit,
                dimension,
            )
        return False
