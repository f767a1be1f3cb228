"""goldspan's own SDK. The rest of what it records follows the GenAI conventions."""

from typing import Any, get_args

from goldspan.attributes import ARGUMENTS, KIND, NAME, RESULT
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.run import StepKind

MARKER_KEYS = frozenset({KIND})
_KINDS = get_args(StepKind)


def read(attributes: dict[str, Any]) -> SpanFields:
    kind = attributes[KIND] if attributes[KIND] in _KINDS else None
    fields: SpanFields = {"kind": kind, "name": attributes.get(NAME)}
    if kind != "tool":
        fields["output"] = attributes.get("gen_ai.output.messages") or attributes.get(RESULT)
    if kind == "step":
        fields["input"] = attributes.get(ARGUMENTS)
    return fields
