"""Where spans go: OTLP over HTTP, or a file of OTLP/JSON lines. Slow to import, so `init` does."""

import base64
import errno
import gzip
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.util.re import parse_env_headers

from goldspan import attributes, private_apis
from goldspan.export.destination import Destination, DropReport, ExportError, Retry
from goldspan.export.encoding import encode
from goldspan.values import dumps

_RETRY_BY_STATUS = {
    **dict.fromkeys((408, 429, 502, 503, 504), Retry.ALWAYS),
    404: Retry.LIMITED,  # A proxy's answer while the collector behind it is being replaced.
    413: Retry.IN_HALVES,
}


def destination_factory(
    file: str | os.PathLike[str] | None, endpoint: str | None, api_key: str | None
) -> Callable[[], Destination]:
    """What makes the destination: again after a failure, and in each forked child."""
    if file:
        return partial(_FileDestination, Path(file).absolute())
    return partial(_HttpDestination, endpoint, api_key)


def to_endpoint(endpoint: str | None, api_key: str | None) -> OTLPSpanExporter:
    """What is not given comes from the standard OTEL_EXPORTER_OTLP_* variables."""
    url = _traces_url(endpoint) if endpoint else None
    return OTLPSpanExporter(endpoint=url, headers=request_headers(endpoint, api_key))


def _host(endpoint: str) -> str:
    return re.split("[/?#]", str(endpoint).split("://", 1)[-1])[0]


def _traces_url(endpoint: str) -> str:
    url = urlsplit(endpoint if "://" in endpoint else f"http://{endpoint}")
    path = url.path.rstrip("/").removesuffix("/v1/traces")
    return url._replace(path=f"{path}/v1/traces").geturl()


def request_headers(endpoint: str | None, api_key: str | None) -> dict[str, str]:
    headers = dict(parse_env_headers(_variable("HEADERS"), liberal=True))
    named = _variable("ENDPOINT")
    if endpoint and named and _host(named) != _host(endpoint):
        # The variables are for a vendor, whose key the exporter would add to our requests.
        headers = dict.fromkeys(headers, "")
    if api_key:
        headers["authorization"] = f"Bearer {str(api_key).strip()}"
    return headers


def _variable(name: str) -> str:
    names = (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}")
    return next(filter(None, map(os.environ.get, names)), "")


def _encode(spans: Sequence[ReadableSpan], dropped: DropReport) -> Any:
    request = encode(spans)
    if dropped.spans:  # On a resource, where it also passes through an OpenTelemetry Collector.
        add = request.resource_spans[0].resource.attributes.add
        add(key=attributes.DROPPED_SPANS).value.int_value = dropped.spans
        add(key=attributes.DROPPED_REPORT_ID).value.string_value = dropped.id
    return request


class _HttpDestination:
    def __init__(self, endpoint: str | None, api_key: str | None) -> None:
        self._exporter = to_endpoint(endpoint, api_key)

    def export(self, spans: Sequence[ReadableSpan], dropped: DropReport) -> int:
        body = _encode(spans, dropped).SerializePartialToString()
        reply = private_apis.post_once(self._exporter, body)
        if (status := reply.status_code) is None:
            # Only the error's type: its text can hold a header, and so a key.
            cause = type(getattr(reply.error, "reason", None) or reply.error).__name__
            raise ExportError(f"The collector did not answer ({cause}).", Retry.ALWAYS)
        if not 200 <= status < 300:
            retry = _RETRY_BY_STATUS.get(status, Retry.LIMITED if status >= 500 else Retry.NEVER)
            raise ExportError(f"The collector answered with the status {status}.", retry)
        try:
            response = ExportTraceServiceResponse.FromString(reply.content())
        except DecodeError:
            return 0
        return min(max(response.partial_success.rejected_spans, 0), len(spans))

    def close(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]


class _FileDestination:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def export(self, spans: Sequence[ReadableSpan], dropped: DropReport) -> int:
        request = MessageToDict(_encode(spans, dropped), use_integers_for_enums=True)
        for resource in request["resourceSpans"]:
            for scope in resource["scopeSpans"]:
                for span in scope["spans"]:
                    for holder in (span, *span.get("links", ())):
                        _ids_to_hex(holder)
        line = f"{dumps(request)}\n".encode()
        if self._path.suffix == ".gz":
            line = gzip.compress(line)
        try:
            self._append(line)
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            message = f"The file {self._path} cannot be written: {error.strerror}."
            raise ExportError(message, Retry.ALWAYS if full else Retry.NEVER) from error
        return 0

    def _append(self, line: bytes) -> None:
        # One unbuffered append, so that the lines of several processes do not mix.
        with self._path.open("ab", buffering=0) as file:
            if (written := file.write(line)) < len(line):
                if file.tell() == os.fstat(file.fileno()).st_size:
                    file.truncate(file.tell() - written)  # Or it would spoil the next line too.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def close(self) -> None:
        pass


def _ids_to_hex(holder: dict[str, Any]) -> None:
    """OTLP/JSON has ids in hex, where protobuf's own JSON has base64."""
    for key in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
        holder[key] = base64.b64decode(holder[key]).hex()
