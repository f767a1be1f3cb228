"""OpenAI's Codex. It traces its own functions, and events on their spans say what they did."""

import re
from collections.abc import Sequence
from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage
from goldspan_traces.otlp.span import Event, Span
from goldspan_traces.values import count, flag, label

SCOPE_PREFIX = "codex"
_TURN_USAGE = "codex.turn.token_usage."
_REDACTED = "[REDACTED]"
# Codex reports success for any command that ran. Its exit code is in the lines before `Output:`.
_EXITED_BADLY = re.compile(
    r"(?:(?!Output:).*\n){0,4}(?:Process exited with code|Exit code:) -?[1-9]"
)


def read(span: Span, events: Sequence[Event]) -> SpanFields:
    fields = _activity(span, events)
    fields["answer"] = label(_event(events, "codex.agent_response").get("response"))
    return fields


def _activity(span: Span, events: Sequence[Event]) -> SpanFields:
    get = span.attributes.get
    if span.name == "session_task.turn" or f"{_TURN_USAGE}input_tokens" in span.attributes:
        counts = ("input", "output", "cached_input", "cache_write_input")
        return {
            "kind": "agent",
            "name": "codex",
            "requested_model": get("model"),
            "usage": make_usage(*(get(f"{_TURN_USAGE}{name}_tokens") for name in counts)),
        }
    if result := _event(events, "codex.tool_result"):
        exited_badly = bool(_EXITED_BADLY.match(str(result.get("output"))))
        return {
            "kind": "tool",
            "name": result.get("tool_name"),
            "call_id": result.get("call_id"),
            "input": result.get("arguments"),
            "output": result.get("output"),
            "failed": flag(result.get("success")) is False or exited_badly or None,
            "cut": ("output",) if flag(result.get("output_truncated")) else None,
        }
    request = _event(events, "codex.api_request")
    if request.get("error.message") or (count(request.get("http.response.status_code")) or 0) > 399:
        return {"kind": "llm", "requested_model": request.get("model"), "failed": True}
    prompt = label(_event(events, "codex.user_prompt").get("prompt"))
    return {"prompt": None if prompt == _REDACTED else prompt}


def _event(events: Sequence[Event], name: str) -> dict[str, Any]:
    """Each event is sent twice: on the span without content, and as a log record with it."""
    named = (event.attributes for event in events if event.attributes.get("event.name") == name)
    return {key: value for attributes in named for key, value in attributes.items()}
