"""OpenLLMetry (Traceloop). Its model calls follow the GenAI conventions, current or older."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.run import StepKind
from goldspan_traces.values import mapping

MARKER_KEYS = frozenset({"traceloop.span.kind", "llm.request.type"})
_KINDS: dict[str, StepKind] = {"workflow": "agent", "agent": "agent", "tool": "tool"}
_REQUESTS: dict[str, StepKind] = {
    **dict.fromkeys(("chat", "completion", "acompletion", "response", "responses"), "llm"),
    **dict.fromkeys(("embedding", "aembedding"), "embedding"),
}


def read(attributes: dict[str, Any]) -> SpanFields:
    if "traceloop.span.kind" not in attributes:
        return {"kind": _REQUESTS.get(str(attributes["llm.request.type"]))}
    given, output = (attributes.get(f"traceloop.entity.{side}") for side in ("input", "output"))
    kind = _KINDS.get(str(attributes["traceloop.span.kind"]))
    if kind is None and "gen_ai.operation.name" not in attributes:
        kind = "step"
    # The LangChain callback wraps both sides, with its own settings beside them.
    wrapped_input, wrapped_output = mapping(given), mapping(output)
    if "tags" in wrapped_input and "metadata" in wrapped_input:
        given = wrapped_input.get("inputs") or wrapped_input.get("input_str")
    if wrapped_output.keys() in ({"outputs", "kwargs"}, {"output", "kwargs"}):
        output = wrapped_output.get("outputs", wrapped_output.get("output"))
    name = attributes.get("traceloop.entity.name")
    return {"kind": kind, "name": name, "input": given, "output": output}
