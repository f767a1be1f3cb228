"""Bedrock streams Anthropic's events in AWS's binary frames, and not as server-sent events."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator

from goldspan.messages import Json

_STRING_HEADER = 7
_CHUNK_HEADERS = {":event-type": "chunk", ":message-type": "event"}


class FrameReader:
    def __init__(self) -> None:
        # The client needs botocore to read such a stream, so it is installed.
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()

    def read(self, chunk: bytes) -> Iterator[bytes]:
        """The JSON of each event that this chunk completes."""
        self._buffer.add_data(chunk)
        for frame in self._buffer:
            headers, payload = frame.headers, json.loads(frame.payload or "{}")
            if kind := headers.get(":exception-type") or headers.get(":error-code"):
                message = payload.get("message") or headers.get(":error-message", "")
                error = {"type": "error", "error": {"type": kind, "message": message}}
                yield json.dumps(error).encode()
            elif "bytes" in payload:
                yield base64.b64decode(payload["bytes"])


def to_frame(event: Json) -> bytes:
    """An event as Bedrock sends it, so that the client can read a recorded stream."""
    headers = b"".join(
        bytes([len(name)])
        + name.encode()
        + struct.pack(">BH", _STRING_HEADER, len(value))
        + value.encode()
        for name, value in _CHUNK_HEADERS.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
