"""Gemini CLI. It uses the GenAI attributes, with operations and content of its own.

It cuts each attribute at 10,000 characters. A call's log records have its whole messages, and the
cached and thinking tokens that its span leaves out.
"""

import re
from collections.abc import Sequence
from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.genai_events import CALL_EVENT, details
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.otlp.span import Event, Span
from goldspan_traces.run import Usage
from goldspan_traces.values import first, mapping, parsed

SCOPE = "gemini-cli"
_CONTEXT = "<session_context>"  # It opens a part that the CLI adds to the first user message.
_CUT = re.compile(r"\.\.\.\[TRUNCATED: original length \d+\]\Z")
_CONTENT = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions")
_RESPONSE_EVENT = "gemini_cli.api_response"
_COUNTS = {
    "prompt_token_count": "input_token_count",
    "candidates_token_count": "output_token_count",
    "cached_content_token_count": "cached_content_token_count",
    "thoughts_token_count": "thoughts_token_count",
    "tool_use_prompt_token_count": "tool_token_count",
}
_CLOCK_SLACK_NS = 5_000_000


def read(span: Span, events: Sequence[Event]) -> SpanFields:
    get = span.attributes.get
    given, output, _ = map(get, _CONTENT)
    match get("gen_ai.operation.name"):
        case "user_prompt" | "agent_call":
            return {"kind": "agent", "name": get("gen_ai.agent.name")}
        case "llm_call":
            return _model_call(span, events)
        case "tool_call":
            outcome = mapping(output)
            return {
                "kind": "tool",
                "input": mapping(given).get("args"),
                "output": _function_response(mapping(outcome.get("response"))),
                "failed": outcome.get("status") == "error" or None,
                "cut": _cut_keys(span),
            }
    return {"kind": "step"}


def span_of_log(log: Event, calls: Sequence[Span]) -> str | None:
    """A streamed response is logged under whichever span reads it, just before its own ends."""
    if log.name in (_RESPONSE_EVENT, CALL_EVENT) and all(c.span_id != log.span_id for c in calls):
        during = (c for c in calls if c.start_ns <= log.time_ns <= c.end_ns + _CLOCK_SLACK_NS)
        if call := min(during, key=lambda c: abs(c.end_ns - log.time_ns), default=None):
            return call.span_id
    return log.span_id


def _model_call(span: Span, events: Sequence[Event]) -> SpanFields:
    cut, logged = _cut_keys(span), details(events)
    whole = {key: parsed(logged[key]) for key in cut if logged.get(key)}
    given, output, instructions = (
        _with_roles(whole[key]) if key in whole else parsed(span.attributes.get(key))
        for key in _CONTENT
    )
    return {
        "kind": "llm",
        "input": _with_context_as_system(given, instructions),
        "output": output,
        "system": instructions,
        "usage": _usage(events),
        "cut": tuple(key for key in cut if key not in whole),
    }


def _cut_keys(span: Span) -> tuple[str, ...]:
    return tuple(key for key in _CONTENT if _CUT.search(str(span.attributes.get(key))[-60:]))


def _usage(events: Sequence[Event]) -> Usage | None:
    response = next((e.attributes for e in events if e.name == _RESPONSE_EVENT), {})
    return provider_usage({name: response.get(key) for name, key in _COUNTS.items()})


def _with_roles(messages: Any) -> Any:
    """In log records, the model's messages have the role "system"."""
    if not isinstance(messages, list):
        return messages
    return [
        m | {"role": "model"} if isinstance(m, dict) and m.get("role") == "system" else m
        for m in messages
    ]


def _with_context_as_system(messages: Any, instructions: Any) -> Any:
    match messages:
        case [{"parts": [dict(part), *rest]} as opening, *later]:
            context = first(part, "text", "content")
            if isinstance(context, str) and context.startswith(_CONTEXT):
                own = [opening | {"parts": rest}] if rest else []
                system = instructions if isinstance(instructions, list) else [instructions]
                return [{"role": "system", "parts": [*system, context]}, *own, *later]
    return messages


def _function_response(response: dict[str, Any]) -> Any:
    match response.get("responseParts"):
        case [{"functionResponse": {"response": result}}, *_]:
            return result
    return None
