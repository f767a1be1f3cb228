"""Group commit: threads that write at about the same time share one synced insert.

An insert of one row costs almost as much as one of hundreds. So the next insert waits a little for
as many writers as were seen at once during the last. A lone writer never waits.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from goldspan_collector.store import StoreError

logger = logging.getLogger(__name__)

_Item = TypeVar("_Item")


class GroupCommit(Generic[_Item]):
    def __init__(
        self, what: str, write: Callable[[list[_Item]], None], interval_seconds: float = 0
    ) -> None:
        """The wait for other writers ends `interval_seconds` after the last insert began."""
        self._what, self._write, self._interval_seconds = what, write, interval_seconds
        self._joining = threading.Condition()
        self._writing = threading.Lock()
        self._items: list[_Item] = []
        self._written: Future[bool] = Future()
        self._writers = self._expected_writers = 0
        self._due = 0.0

    def write(self, items: Sequence[_Item]) -> None:
        """Returns once the items are on disk. A failure is logged once, and is a StoreError."""
        if not items:
            return
        with self._joining:
            leads, written = not self._writers, self._written
            self._items.extend(items)
            self._writers += 1
            if self._writers >= self._expected_writers:
                self._joining.notify()
        if leads:
            with self._writing:
                written.set_result(self._write_next())
        # No exception is shared: its traceback would hold every request until a garbage collection.
        if not written.result():
            raise StoreError(f"could not store {self._what}")

    def _write_next(self) -> bool:
        with self._joining:
            left = self._due - time.monotonic()
            self._joining.wait_for(lambda: self._writers >= self._expected_writers, left)
            items, writers = self._items, self._writers
            self._items, self._writers, self._written = [], 0, Future()
        self._due = time.monotonic() + self._interval_seconds
        is_stored = self._try(items)
        with self._joining:
            self._expected_writers = writers + self._writers
        return is_stored

    def _try(self, items: list[_Item]) -> bool:
        try:
            self._write(items)
        except StoreError as error:
            logger.warning("Could not store %s, which will be tried again: %s", self._what, error)
        except Exception:
            logger.exception("Could not store %s, which will be tried again", self._what)
        else:
            return True
        return False
