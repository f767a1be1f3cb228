"""A thread that repeats one step of work, and outlives its failures."""

import logging
import threading
from collections.abc import Callable

from goldspan_collector.store import StoreError

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE = 2.0


class Loop:
    """Calls `step`, which says how many seconds to rest unless it is woken."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._step = step
        self._stopping = False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Only a short cut: work that another process leaves is found after the rest."""
        self._woken.set()

    def stop(self, timeout: float) -> None:
        self._stopping = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        while not self._stopping:
            try:
                rest = self._step()
            except StoreError as error:
                logger.warning("The %s will try again: %s", self._thread.name, error)
                rest = _PAUSE_AFTER_FAILURE
            except Exception:
                logger.exception("The %s failed, and will try again", self._thread.name)
                rest = _PAUSE_AFTER_FAILURE
            self._woken.wait(rest)
            self._woken.clear()
