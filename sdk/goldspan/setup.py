"""`init`: says where spans go, and what they may hold."""

import os
import sys
from collections.abc import Callable, Iterable

from opentelemetry.sdk.resources import Resource

from goldspan import origin, settings, shutdown
from goldspan.export.sender import DeliveryLimits, Sender
from goldspan.otel import provider
from goldspan.settings import log
from goldspan.values import valid_unicode


def init(
    service: str | None = None,
    version: str | None = None,
    *,
    environment: str | None = None,
    endpoint: str | None = None,
    api_key: str | None = None,
    file: str | os.PathLike[str] | None = None,
    content: bool | None = None,
    redact: Callable[[str], str] | None = None,
    share_content: bool = False,
    max_characters: int = settings.MAX_CHARACTERS,
    not_errors: Iterable[type[BaseException]] = (),
    limits: DeliveryLimits | None = None,
) -> None:
    """Sends every run to a collector, or to `file`. A later call replaces all the settings.

    `endpoint`, `api_key` and `service` default to the standard OTEL_* variables. `content=False`
    keeps all text in the process; `redact` rewrites each piece of text before it leaves.
    `share_content` lets the application's other exporters have that text too. Exceptions of the
    types in `not_errors` are control flow, and do not count as errors. `limits`
    sets the size of the queue and the waits.
    """
    from goldspan.export import exporters

    previous = settings.current
    sender, senders = None, tuple(each for each in previous.senders if not each.is_spent)
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true":
        connect = exporters.destination_factory(file, endpoint, api_key)
        sender = Sender(connect, limits or DeliveryLimits(), shutdown.update_hooks)
        senders = (sender, *senders)  # Newest first: an old endpoint may be dead.
    given = {
        "service.name": service,
        "service.version": version,
        "deployment.environment.name": environment,
    }
    settings.current = settings.SdkSettings(
        sender=sender,
        senders=senders,
        key=origin.key_in(exporters.request_headers(endpoint, api_key)),
        resource=Resource(
            {key: valid_unicode(str(value)) for key, value in given.items() if value}
        ),
        content=settings.content_by_default() if content is None else content,
        redact=redact,
        share_content=share_content,
        max_characters=_limit(max_characters),
        not_errors=tuple(not_errors),
    )
    if previous.sender:
        previous.sender.retire()
    if sender:
        shutdown.update_hooks()  # Here, since later spans may all end in other threads.
        provider.attach()


def _limit(characters: int) -> int:
    """Converts a value such as 1e6 or "1000", which would otherwise raise in each traced call."""
    try:
        return int(min(float(characters), sys.maxsize // 2))  # Infinity is no limit.
    except (TypeError, ValueError, OverflowError):
        log.warning("goldspan.init ignores max_characters=%r: give a number", characters)
        return settings.MAX_CHARACTERS
