"""The JSON that Jaeger and Tempo export, rewritten as OTLP/JSON requests."""

import re
from collections.abc import Iterator
from typing import Any

from goldspan_traces.errors import InputError
from goldspan_traces.values import first, flag, text

# How such a file starts, with its keys as exported or sorted.
EXPORT_START = re.compile(
    r'\s*(\[\s*)?\{\s*("batches"\s*:\s*\[|"(trace|result)"\s*:\s*\{\s*"(resourceSpans|batches)"'
    r'|("data"\s*:\s*\[\s*\{\s*)?("traceID"\s*:\s*"\w*"\s*,\s*)?'
    r'"(spans"\s*:\s*\[|processes"\s*:\s*\{))'
)
_SPAN_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
_VALUE_TYPES = {
    "int64": "intValue",
    "float64": "doubleValue",
    "bool": "boolValue",
    "binary": "bytesValue",
}
_STATUS_ERROR = 2


def exporter_of(document: Any) -> str | None:
    """The name of the tool whose export the document is, or None."""
    match document:
        case {"batches": list()} | {"trace": {"resourceSpans": _} | {"batches": _}}:
            return "Tempo"
        case {"data": [{"spans": _}, *_]} | {"spans": list(), "processes": _}:
            return "Jaeger"
        case {"result": {"resourceSpans": _}}:
            return "Jaeger"
    return None


def as_otlp(document: dict[str, Any]) -> dict[str, Any]:
    """Converts a document for which `exporter_of` gives a name."""
    try:
        inner = first(document, "trace", "result") or document
        if (resources := first(inner, "resourceSpans", "batches")) is not None:
            return {"resourceSpans": [_with_full_ids(resource) for resource in resources]}
        traces = document.get("data") or [document]
        return {"resourceSpans": [each for trace in traces for each in _jaeger_trace(trace)]}
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"not a whole {exporter_of(document)} export: {cause}") from error


def _with_full_ids(resource: dict[str, Any]) -> dict[str, Any]:
    for scope in first(resource, "scopeSpans", "instrumentationLibrarySpans") or ():
        for span in scope.get("spans") or ():
            for key, digits in (("traceId", 32), ("spanId", 16), ("parentSpanId", 16)):
                if span.get(key):
                    span[key] = _padded(span[key], digits)
    return resource


def _padded(given: str, digits: int) -> str:
    """Both tools leave out an id's leading zeros. Tempo's API gives base64."""
    return given if given.endswith("=") else given.zfill(digits)


def _jaeger_trace(trace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for span in trace["spans"]:
        process = span.get("process") or trace["processes"][span["processID"]]
        tags = {tag["key"]: tag for tag in span.get("tags") or ()}
        service = {"key": "service.name", "value": process["serviceName"]}
        scope = _take(tags, "otel.scope.name") or _take(tags, "otel.library.name")
        yield {
            "resource": {"attributes": _attributes([service, *(process.get("tags") or ())])},
            "scopeSpans": [{"scope": {"name": scope}, "spans": [_jaeger_span(span, tags)]}],
        }


def _jaeger_span(span: dict[str, Any], tags: dict[str, Any]) -> dict[str, Any]:
    """Jaeger keeps times in microseconds, and as tags whatever it has no field for."""
    start, duration = int(span["startTime"]), int(span.get("duration") or 0)
    references = span.get("references") or ()
    parents = (
        reference["spanID"]
        for reference in references
        if reference.get("refType") == "CHILD_OF"
        and reference.get("traceID", span["traceID"]) == span["traceID"]
    )
    failed = str(_take(tags, "otel.status_code")).upper() == "ERROR"
    if "error" in tags and flag(tags["error"].get("value")):
        failed = bool(_take(tags, "error"))
    message = _take(tags, "otel.status_description")
    return {
        "traceId": _padded(span["traceID"], 32),
        "spanId": _padded(span["spanID"], 16),
        "parentSpanId": _padded(next(parents, None) or span.get("parentSpanID") or "0", 16),
        "name": span.get("operationName"),
        "kind": _SPAN_KINDS.get(str(_take(tags, "span.kind"))),
        "startTimeUnixNano": start * 1000,
        "endTimeUnixNano": (start + duration) * 1000,
        "traceState": _take(tags, "w3c.tracestate"),
        "status": {"code": _STATUS_ERROR, "message": message} if failed else None,
        "droppedAttributesCount": _take(tags, "otel.dropped_attributes_count"),
        "droppedEventsCount": _take(tags, "otel.dropped_events_count"),
        "events": [_jaeger_event(log) for log in span.get("logs") or ()],
        "attributes": _attributes(list(tags.values())),
    }


def _jaeger_event(log: dict[str, Any]) -> dict[str, Any]:
    fields = {field["key"]: field for field in log.get("fields") or ()}
    return {
        "name": _take(fields, "event"),
        "timeUnixNano": int(log["timestamp"]) * 1000,
        "attributes": _attributes(list(fields.values())),
    }


def _take(tags: dict[str, Any], key: str) -> Any:
    return tags.pop(key, {}).get("value")


def _attributes(tags: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"key": tag["key"], "value": _value(tag)} for tag in tags]


def _value(tag: dict[str, Any]) -> dict[str, Any]:
    if field := _VALUE_TYPES.get(str(tag.get("type")).lower()):
        return {field: tag.get("value")}
    return {"stringValue": text(tag.get("value"))}
