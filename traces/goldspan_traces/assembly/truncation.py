"""What a run lacks because its sender dropped or cut attributes, and the setting that did it."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, get_args

from goldspan.attributes import ARGUMENTS, TRUNCATED
from goldspan_traces.assembly.conversation import TurnContent
from goldspan_traces.assembly.tree import Node
from goldspan_traces.run import ModelCall, RunPart

ATTRIBUTE_COUNT_LIMIT = "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
EVENT_COUNT_LIMIT = "OTEL_SPAN_EVENT_COUNT_LIMIT"
VALUE_LENGTH_LIMIT = "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"

_ALWAYS_JSON = re.compile(
    r"gen_ai\.(?:input\.messages|output\.messages|system_instructions|retrieval\.documents)"
    r"|ai\.prompt(?:\.messages)?|pydantic_ai\.all_messages|mlflow\.span(?:In|Out)puts"
    r"|traceloop\.entity\.(?:in|out)put"
)
_SIDES = {
    "system": re.compile(r"system_instructions"),
    "output": re.compile(r"output|completion|result|response|documents", re.IGNORECASE),
    "input": re.compile(r"input|prompt|arg(?:ument)?s|messages|request", re.IGNORECASE),
}
_REQUEST_COPIES = ("input.value", ARGUMENTS)
_MIN_LIMIT = 32
_Calls = Sequence[tuple[Node, ModelCall]]


def read_truncation(nodes: list[Node], calls: _Calls, content: TurnContent) -> dict[str, Any]:
    """Returns `truncated`, `truncated_parts` and `truncated_by` as keyword arguments for `Run`."""
    known = [node for node in nodes if node.kind]
    losses = _Losses(content, known, calls)
    for node in known:
        if node.span.dropped_attributes:
            losses.dropped(node, ATTRIBUTE_COUNT_LIMIT)
        if node.span.dropped_events and node.kind == "llm" and node.fields.get("partial_input"):
            losses.dropped(node, EVENT_COUNT_LIMIT)
        for key in _cut_by_library(node):
            losses.cut(node, key, None)
    if limits := {length for node in known for length in _length_limits(node)}:
        for node in known:
            for key, value in node.span.attributes.items():
                if isinstance(value, str) and len(value) in limits:
                    losses.cut(node, key, VALUE_LENGTH_LIMIT)
    if ATTRIBUTE_COUNT_LIMIT in losses.settings and any(_lost_usage(*pair) for pair in calls):
        losses.parts.add("usage")
    return {
        "truncated": losses.any,
        "truncated_parts": tuple(part for part in get_args(RunPart) if part in losses.parts),
        "truncated_by": tuple(sorted(losses.settings)),
    }


class _Losses:
    def __init__(self, content: TurnContent, nodes: list[Node], calls: _Calls) -> None:
        self._content = content
        self._tools_only_in_messages = len(calls) > 1 and all(n.kind != "tool" for n in nodes)
        # A turn's first request is its shortest, and may be whole where the later ones are not.
        first = next((pair for pair in calls if not pair[1].embedding), None)
        self._has_history = bool(first and first[1].input and not _has_gaps(first[0]))
        self.parts: set[RunPart] = set()
        self.settings: set[str] = set()
        self.any = False

    def dropped(self, node: Node, setting: str) -> None:
        """The span lost attributes or events, and does not say which."""
        self._note(setting)
        if node.kind == "retriever":
            self.parts.add("documents")
        elif node.kind == "tool":
            self._add("tool_calls", node.fields.get("input") is None)
            self._add("tool_results", node.fields.get("output") is None)
        elif node.kind == "llm" and not node.within_tool:
            if _has_gaps(node):
                self._add("history", not self._has_history)
                self._lost_prompt()
            elif "recovered_input" in node.fields:  # A graph's state seldom has the instructions.
                self._add("system_prompt", self._content.system_prompt is None)
            self._add("output", self._content.output is None and not node.failed)

    def cut(self, node: Node, key: str, setting: str | None) -> None:
        """This attribute's value was cut short."""
        if not (side := _side(key)):
            return
        self._note(setting)
        question, answer = self._content.input, self._content.output
        value = node.span.attributes.get(key)
        if node.kind == "tool":
            self.parts.add("tool_results" if side == "output" else "tool_calls")
        elif node.kind == "retriever":
            self._add("documents", side == "output")
        elif node.within_tool or node.kind == "embedding":
            return
        elif side == "system":
            self.parts.add("system_prompt")
        elif side == "output":
            self._add("output", _is_cut(answer, value))
        else:
            self._add("input", _is_cut(question, value))
            # A second copy of the prompt, such as the raw request, may be all that was cut.
            spare = key in _REQUEST_COPIES and node.fields.get("input") is not value
            if not spare and (node.kind == "llm" or (node.kind == "agent" and setting is None)):
                self.parts.add("history")
                self._lost_prompt()

    def _lost_prompt(self) -> None:
        self._add("input", self._content.input is None)
        self._add("system_prompt", self._content.system_prompt is None)
        self._add("tool_calls", self._tools_only_in_messages)
        self._add("tool_results", self._tools_only_in_messages)

    def _add(self, part: RunPart, missing: bool) -> None:
        if missing:
            self.parts.add(part)

    def _note(self, setting: str | None) -> None:
        self.any = True
        if setting:
            self.settings.add(setting)


def _has_gaps(node: Node) -> bool:
    return bool(node.fields.get("partial_input")) or node.fields.get("input") is None


def _is_cut(text: str | None, attribute: Any) -> bool:
    """Whether the run's question or answer is missing, or is the value that was cut."""
    return text is None or text == attribute or "[truncated" in text


def _lost_usage(node: Node, call: ModelCall) -> bool:
    counts = (call.usage.input_tokens, 0 if call.embedding else call.usage.output_tokens)
    return bool(node.span.dropped_attributes) and not call.error and None in counts


def _cut_by_library(node: Node) -> Iterator[str]:
    """The attributes that the tracing library says it cut."""
    attributes = node.span.attributes
    yield from node.fields.get("cut") or ()
    if named := attributes.get(TRUNCATED):
        yield from map(str, named) if isinstance(named, list) else ("input", "output")
    if attributes.get("anthropic.content.truncated"):
        yield "anthropic.tool_result.content" if node.kind == "tool" else "gen_ai.input.messages"


def _length_limits(node: Node) -> Iterator[int]:
    """The lengths of JSON values that stop midway. OTLP has no mark for a value that was cut."""
    attributes = node.span.attributes
    for key, value in attributes.items():
        if type(value) is str and value[:2] in ('{"', "[{") and value[-1] not in "}]\n":
            mime_type = attributes.get(key.replace(".value", ".mime_type"))
            is_json = mime_type == "application/json" or _ALWAYS_JSON.fullmatch(key)
            # People type broken JSON too, but seldom of a round length.
            is_round = len(value) % 100 == 0 or len(value) % 128 == 0
            if len(value) >= _MIN_LIMIT and (is_json or is_round):
                yield len(value)


@lru_cache(maxsize=1024)
def _side(key: str) -> str | None:
    return next((side for side, pattern in _SIDES.items() if pattern.search(key)), None)
