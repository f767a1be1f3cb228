"""LangSmith's export, whose content is in the older GenAI attributes."""

from typing import Any

from goldspan_traces.dialects.reading import Reading
from goldspan_traces.run import StepKind

MARKS = frozenset({"langsmith.span.kind"})
_KINDS: dict[str, StepKind] = {
    "llm": "llm",
    "tool": "tool",
    "retriever": "retriever",
    "embedding": "embedding",
}


def read(attributes: dict[str, Any]) -> Reading:
    return {
        "kind": _KINDS.get(str(attributes["langsmith.span.kind"]).lower(), "step"),
        "input": attributes.get("gen_ai.prompt"),
        "output": attributes.get("gen_ai.completion"),
    }
