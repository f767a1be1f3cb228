"""Where spans go: OTLP over HTTP, or a file of OTLP/JSON lines. Slow to import, so `init` does."""

import base64
import gzip
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.util.re import parse_env_headers

from goldspan.values import dumps


def exporter_factory(
    file: str | os.PathLike[str] | None, endpoint: str | None, api_key: str | None
) -> Callable[[], SpanExporter]:
    """What makes the exporter: again after a failure, and in each forked child."""
    if file:
        return partial(_FileExporter, Path(file).absolute())
    return partial(to_endpoint, endpoint, api_key)


def to_endpoint(endpoint: str | None, api_key: str | None) -> SpanExporter:
    """What is not given comes from the standard OTEL_EXPORTER_OTLP_* variables."""
    headers = {}
    if endpoint:
        url = urlsplit(endpoint if "://" in endpoint else f"http://{endpoint}")
        path = url.path.rstrip("/").removesuffix("/v1/traces")
        endpoint = url._replace(path=f"{path}/v1/traces").geturl()
        if urlsplit(_variable("ENDPOINT") or endpoint).netloc != url.netloc:
            # The variables are for a vendor, whose key the exporter would add to our requests.
            headers = dict.fromkeys(parse_env_headers(_variable("HEADERS"), liberal=True), "")
    if api_key:
        headers["authorization"] = f"Bearer {api_key.strip()}"
    return OTLPSpanExporter(endpoint=endpoint, headers=headers)


def _variable(name: str) -> str:
    names = (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}")
    return next(filter(None, map(os.environ.get, names)), "")


class _FileExporter(SpanExporter):
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        request = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
        for resource in request["resourceSpans"]:
            for scope in resource["scopeSpans"]:
                for span in scope["spans"]:
                    for holder in (span, *span.get("links", ())):
                        _ids_to_hex(holder)
        line = f"{dumps(request)}\n".encode()
        if self._path.suffix == ".gz":
            line = gzip.compress(line)
        # One unbuffered append, so that the lines of several processes do not mix.
        with self._path.open("ab", buffering=0) as file:
            whole = file.write(line) == len(line)
        return SpanExportResult.SUCCESS if whole else SpanExportResult.FAILURE


def _ids_to_hex(holder: dict[str, Any]) -> None:
    """OTLP/JSON has ids in hex, where protobuf's own JSON has base64."""
    for key in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
        holder[key] = base64.b64decode(holder[key]).hex()
