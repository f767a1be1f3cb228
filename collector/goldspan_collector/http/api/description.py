"""What /openapi.json says beyond what FastAPI can read off the routes."""

from typing import Any

from goldspan_collector.access import Access
from goldspan_collector.ingest import http_receiver

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_JSON_LINES = ("/api/export", "/api/results", "/api/verdicts")
_FAULT = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_OTLP_BODY = {
    _PROTOBUF: {"schema": {"type": "string", "format": "binary"}},
    _JSON: {"schema": {"type": "object"}},
}


def complete(document: dict[str, Any], access: Access) -> None:
    """Adds the key, the errors, and the bodies that routes read or write by themselves."""
    components = document["components"]
    for replaced in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][replaced]
    components["schemas"]["Fault"] = _FAULT
    if access.key:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            _complete_operation(path, operation)


def _complete_operation(path: str, operation: dict[str, Any]) -> None:
    responses = operation["responses"]
    responses.pop("422", None)
    refusal: dict[str, Any] = {_JSON: {"schema": {"$ref": "#/components/schemas/Fault"}}}
    if path in http_receiver.PATHS:
        operation["summary"] = f"Export {http_receiver.PATHS[path]}"
        operation["requestBody"] = {"description": "OTLP's export request.", "content": _OTLP_BODY}
        responses["200"]["content"] = refusal = _OTLP_BODY
    elif path in _JSON_LINES:
        responses["200"]["content"] = {"application/jsonl": {}}
    elif path == "/health":
        operation["security"] = []
        refusal = responses["200"]["content"]
    responses["4XX"] = {"description": "Refused; the body says why.", "content": refusal}
    responses["503"] = {"description": "Not now; try again.", "content": refusal}
