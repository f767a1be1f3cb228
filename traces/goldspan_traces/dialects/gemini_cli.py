"""Gemini CLI. It uses the GenAI attributes, with operations and content of its own."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.otlp.span import Span
from goldspan_traces.values import mapping, parsed

SCOPE = "gemini-cli"
_CONTEXT = "<session_context>"  # It opens a part that the CLI adds to the first user message.


def read(span: Span) -> SpanFields:
    get = span.attributes.get
    given, output = get("gen_ai.input.messages"), get("gen_ai.output.messages")
    match get("gen_ai.operation.name"):
        case "user_prompt" | "agent_call":
            return {"kind": "agent", "name": get("gen_ai.agent.name")}
        case "llm_call":
            instructions = parsed(get("gen_ai.system_instructions"))
            return {"kind": "llm", "input": _with_context_as_system(parsed(given), instructions)}
        case "tool_call":
            outcome = mapping(output)
            return {
                "kind": "tool",
                "input": mapping(given).get("args"),
                "output": _function_response(mapping(outcome.get("response"))),
                "failed": outcome.get("status") == "error" or None,
            }
    return {"kind": "step"}


def _with_context_as_system(messages: Any, instructions: Any) -> Any:
    match messages:
        case [{"parts": [{"text": str(context)}, *rest]} as opening, *later]:
            if context.startswith(_CONTEXT):
                own = [opening | {"parts": rest}] if rest else []
                return [{"role": "system", "parts": [instructions, context]}, *own, *later]
    return messages


def _function_response(response: dict[str, Any]) -> Any:
    match response.get("responseParts"):
        case [{"functionResponse": {"response": result}}, *_]:
            return result
    return None
