"""A thread that repeats one step of work, and outlives its failures."""

import logging
import threading
from collections.abc import Callable

from goldspan_collector.store import StoreError

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE = 2.0


class Loop:
    """Calls `step`, which says how many seconds to rest before the next call."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._step = step
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        rest = 0.0
        while not self._stopping.wait(rest):
            try:
                rest = self._step()
            except StoreError as error:
                logger.warning("The %s will try again: %s", self._thread.name, error)
                rest = _PAUSE_AFTER_FAILURE
            except Exception:
                logger.exception("The %s failed, and will try again", self._thread.name)
                rest = _PAUSE_AFTER_FAILURE
