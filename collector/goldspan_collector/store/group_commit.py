"""Group commit: threads that arrive during one synced insert share the next one."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from goldspan_collector.store import StoreError

logger = logging.getLogger(__name__)

_Item = TypeVar("_Item")


class GroupCommit(Generic[_Item]):
    def __init__(self, what: str, write: Callable[[list[_Item]], None]) -> None:
        self._what, self._write = what, write
        self._joining = threading.Lock()
        self._writing = threading.Lock()
        self._items: list[_Item] = []
        self._written: Future[bool] = Future()

    def write(self, items: Sequence[_Item]) -> None:
        """Returns once the items are on disk. A failure is logged once, and is a StoreError."""
        if not items:
            return
        with self._joining:
            leads, written = not self._items, self._written
            self._items.extend(items)
        if leads:
            with self._writing:
                written.set_result(self._write_next())
        # No exception is shared: its traceback would hold every request until a garbage collection.
        if not written.result():
            raise StoreError(f"could not store {self._what}")

    def _write_next(self) -> bool:
        with self._joining:
            items, self._items, self._written = self._items, [], Future()
        try:
            self._write(items)
        except StoreError as error:
            logger.warning("Could not store %s, which will be tried again: %s", self._what, error)
        except Exception:
            logger.exception("Could not store %s, which will be tried again", self._what)
        else:
            return True
        return False
