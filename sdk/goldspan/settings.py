"""What `init` decided. There is one current value, replaced whole by the next `init`."""

import logging
import os
from collections.abc import Callable
from typing import NamedTuple

from opentelemetry.sdk.resources import Resource

from goldspan.export.sender import Sender

log = logging.getLogger("goldspan")
MAX_CHARACTERS = 100_000


class SdkSettings(NamedTuple):
    sender: Sender | None = None  # None until `init`.
    senders: tuple[Sender, ...] = ()  # That one, then earlier ones that may still hold spans.
    key: str | None = None  # What spans are sent with, and so what proves an origin.
    resource: Resource | None = None  # Laid over the resource of the application's provider.
    content: bool = True
    redact: Callable[[str], str] | None = None
    share_content: bool = True  # Until `init`, the application's exporters are the only ones.
    max_characters: int = MAX_CHARACTERS
    not_errors: tuple[type[BaseException], ...] = ()


def content_by_default() -> bool:
    choice = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return choice.strip().lower() not in ("false", "no_content")


current = SdkSettings(content=content_by_default())
