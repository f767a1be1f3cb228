"""Claude Code. Its answer and its tools' arguments are in the log records of the turn's span."""

from collections.abc import Sequence
from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage
from goldspan_traces.otlp.span import Event, Span
from goldspan_traces.run import Usage
from goldspan_traces.values import first, flag, label

SPAN_PREFIX = "claude_code."
_REDACTED = "<REDACTED>"  # What it sends in place of text that it was not told to record.
_MAIN_THREAD = ("sdk", "repl_main_thread")


def read(span: Span, events: Sequence[Event]) -> SpanFields:
    get = span.attributes.get
    failed = flag(get("success")) is False or None
    match span.name.removeprefix(SPAN_PREFIX):
        case "interaction":
            return _interaction(span, events)
        case "llm_request":
            return {
                "kind": "llm",
                "requested_model": get("model"),
                "output": _recorded(get("response.model_output")),
                "stop_reason": get("stop_reason"),
                "usage": _usage(span.attributes),
                "failed": failed,
            }
        case "tool":
            output = next((e.attributes for e in events if e.name == "tool.output"), {})
            return {
                "kind": "tool",
                "name": get("tool_name"),
                "call_id": get("tool_use_id"),
                "output": _recorded(first(output, "content", "output", "diff")),
            }
        case "tool.execution":
            return {"kind": "tool", "part_of_parent": True, "failed": failed}
        case "tool.blocked_on_user" if get("decision") == "reject":
            return {"kind": "tool", "part_of_parent": True, "failed": True}
    return {"kind": "step"}


def _interaction(span: Span, events: Sequence[Event]) -> SpanFields:
    replies = [
        event.attributes.get("response")
        for event in events
        if event.name.endswith("assistant_response")
        and str(event.attributes.get("query_source", "sdk")).startswith(_MAIN_THREAD)
    ]
    answer = _recorded(replies[-1]) if replies else None
    return {
        "kind": "agent",
        "name": "claude-code",
        "prompt": _recorded(span.attributes.get("user_prompt")),
        "output": [{"role": "assistant", "content": answer}] if answer else None,
        "arguments_by_call": {
            call_id: event.attributes.get("tool_input")
            for event in events
            if event.name.endswith("tool_result")
            and (call_id := label(event.attributes.get("tool_use_id")))
        },
    }


def _usage(attributes: dict[str, Any]) -> Usage | None:
    get = attributes.get
    written = get("cache_creation_tokens")
    return make_usage(
        get("input_tokens"),
        get("output_tokens"),
        get("cache_read_tokens"),
        written,
        written if get("cache_ttl") == "1h" else None,
        cache_apart=True,
    )


def _recorded(value: Any) -> str | None:
    return None if value == _REDACTED else label(value)
