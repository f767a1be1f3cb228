"""goldspan's own SDK. The rest of what it records follows the GenAI conventions."""

from typing import Any, get_args

from goldspan.attributes import ARGUMENTS, KIND, NAME, RESULT
from goldspan_traces.dialects.reading import Reading
from goldspan_traces.run import StepKind

MARKS = frozenset({KIND})
_KINDS = get_args(StepKind)


def read(attributes: dict[str, Any]) -> Reading:
    kind = attributes[KIND] if attributes[KIND] in _KINDS else None
    reading: Reading = {"kind": kind, "name": attributes.get(NAME)}
    if kind != "tool":
        reading["output"] = attributes.get("gen_ai.output.messages") or attributes.get(RESULT)
    if kind == "step":
        reading["input"] = attributes.get(ARGUMENTS)
    return reading
