"""Deletes what has been kept for long enough, and what someone asked to have erased."""

import logging
import time
from typing import Literal, Self

from pydantic import ValidatorFunctionWrapHandler, field_validator, model_validator

from goldspan_collector.limits import Limits
from goldspan_collector.privacy import erasure
from goldspan_collector.store import Store, retention
from goldspan_collector.store.rollups import DailyRollups
from goldspan_collector.times import DAY_SECONDS, midnight
from goldspan_files.config import Section

logger = logging.getLogger(__name__)

_FIRST_MONDAY = 4 * DAY_SECONDS
_RETRY_SECONDS = 600


class RetentionConfig(Section):
    content_days: int | Literal["forever"] = 30
    figures_days: int | Literal["forever"] = 400  # A year, and the same month of the year before.

    @field_validator("*", mode="wrap")
    @classmethod
    def _are_days(cls, value: object, _: ValidatorFunctionWrapHandler) -> object:
        # To some 0 means "keep nothing" and to others "keep all", and a mistake cannot be undone.
        if value != "forever" and not (type(value) is int and value >= 1):
            raise ValueError('give a whole number of days, at least 1, or "forever"')
        return value

    @model_validator(mode="after")
    def _content_goes_first(self) -> Self:
        content, figures = self.content_days, self.figures_days
        if figures != "forever" and (content == "forever" or content > figures):
            raise ValueError(
                f"content_days ({content}) must not exceed figures_days ({figures}); set both"
            )
        return self


class Retention:
    def __init__(self, store: Store, config: RetentionConfig, limits: Limits) -> None:
        self._limits = limits
        self._store = store
        self._config = config
        self._next = time.time() + limits.first_expiry_seconds
        # On this thread, so that no day is rolled up while some of its rows are being deleted.
        self._rollups = DailyRollups(store, limits.first_expiry_seconds)

    def step(self) -> float:
        if (now := time.time()) >= self._next:
            self._next = now + _RETRY_SECONDS
            if expire(self._store, self._config, now):
                self._next = midnight(now) + DAY_SECONDS
        erasure.process_requests(self._store, self._limits.erasure_watch_seconds)
        self._rollups.step()
        return self._limits.erasure_poll_seconds


def expire(store: Store, config: RetentionConfig, now: float) -> bool:
    """Content goes by whole days and figures by whole weeks (UTC). False if some had to wait."""
    if config.content_days == "forever":
        return True
    due = midnight(now - config.content_days * DAY_SECONDS)
    # After a long stop, spans are made into runs first, or their figures would be lost.
    unread = retention.oldest_unread(store)
    before = due if unread is None else min(due, midnight(unread))
    if before < due:
        logger.warning("Expired content is kept for now, because some of it has not been processed")
    retention.expire_content(store, before)
    if config.figures_days != "forever":
        day = min(midnight(now - config.figures_days * DAY_SECONDS), before)
        retention.expire_figures(store, max(day - (day - _FIRST_MONDAY) % (7 * DAY_SECONDS), 0))
    return before == due
