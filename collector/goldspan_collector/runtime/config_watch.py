"""Notices that the configuration file has changed, and has it applied."""

import logging
from collections.abc import Callable
from pathlib import Path

from goldspan_collector.store import StoreError
from goldspan_traces import InputError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1


class ConfigWatch:
    """Create it before the file is first read, so that no change falls in between."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._applied = self._seen = self._state()

    def step(self, apply: Callable[[], None], report: Callable[[str | None], None]) -> float:
        """`report` gets what is wrong with the file, or None once it is in use."""
        before, self._seen = self._seen, self._state()
        # A file that is still being written may be valid, and lack its redaction or retention.
        if self._seen == before != self._applied:
            try:
                if self._seen and not self._seen[0]:
                    raise InputError(f"{self._path} is empty. Put a comment in it to use defaults.")
                apply()
            except StoreError:
                raise  # It is tried again.
            except Exception as error:
                logger.error("The last good configuration stays in use: %s", error)
                report(str(error))
            else:
                logger.info("The changed configuration in %s is in use.", self._path)
                report(None)
            self._applied = self._seen
        return _POLL_SECONDS

    def _state(self) -> tuple[int, int, int] | None:
        """It follows links, which is how Kubernetes replaces a mounted file."""
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_size, found.st_mtime_ns, found.st_ino
