"""Tool definitions for an agent whose model calls were recorded without them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from goldspan_replay.backtest.tool_loop import ToolLoop
from goldspan_replay.playback.recording import RecordedCall, Recording
from goldspan_traces.run import ToolDefinition
from goldspan_traces.values import first, label, mapping

_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
}


@dataclass(frozen=True)
class RebuiltTools:
    loops: Mapping[str, ToolLoop]
    from_spans: set[str]  # The tools whose own spans hold their parameters.
    inferred: set[str]  # Those whose parameters rest on their recorded calls.


def rebuild_tools(recordings: Sequence[Recording], loops: Mapping[str, ToolLoop]) -> RebuiltTools:
    """Offers each such run all the tools that its agent calls anywhere in the sample."""
    by_agent: defaultdict[object, list[Recording]] = defaultdict(list)
    for each in recordings:
        if loop := loops.get(each.run.id):
            by_agent[each.run.service, _agent_of(each, loop)].append(each)
    rebuilt, from_spans, inferred = dict(loops), set[str](), set[str]()
    for group in by_agent.values():
        own = {each.run.id: loops[each.run.id] for each in group}
        if any(loop.tools for loop in own.values()):
            continue
        arguments = defaultdict(list)
        for call in (call for loop in own.values() for call in loop.requested):
            arguments[call.name].append(call.arguments)
        calls = [call for each in group for call in each.calls if call.kind == "tool"]
        tools = []
        for name in sorted(arguments):
            tool = _in_spans(name, calls)
            (from_spans if tool.parameters else inferred).add(name)
            given = [mapping(each) for each in arguments[name]]
            tools.append(replace(tool, parameters=tool.parameters or schema_of(given)))
        for id_, loop in own.items():
            lost = loop.lost_attributes and not loop.system
            rebuilt[id_] = replace(loop, tools=tuple(tools), lost_attributes=lost)
    return RebuiltTools(rebuilt, from_spans, inferred)


def _agent_of(recording: Recording, loop: ToolLoop) -> str | None:
    """The innermost agent around the loop. After a handoff, that is not the run's own."""
    steps = {step.span_id: step for step in recording.run.steps}
    step = steps.get(loop.calls[-1].span_id or "")
    while step and step.kind != "agent":
        step = steps.pop(step.parent_id or "", None)
    return step.name if step else recording.run.agent


def _in_spans(name: str, calls: Sequence[RecordedCall]) -> ToolDefinition:
    description, parameters = None, None
    for facts in (call.span.attributes for call in calls if call.name == name and call.span):
        said = label(first(facts, "gen_ai.tool.description", "tool.description"))
        schema = mapping(facts.get("tool.parameters"))
        description = said or description
        parameters = schema if schema.get("type") == "object" else parameters
    return ToolDefinition(name=name, description=description, parameters=parameters)


def schema_of(values: Sequence[Any]) -> dict[str, Any]:
    """A JSON Schema that these values fit. It lists none of them, which would be a hint."""
    kinds = {_JSON_TYPES.get(type(value), "null") for value in values}
    kinds -= {"integer"} if "number" in kinds else set()
    if kinds <= {"null"}:
        return {}
    schema: dict[str, Any] = {"type": min(kinds) if len(kinds) == 1 else sorted(kinds)}
    if "array" in kinds:
        schema["items"] = schema_of([x for each in values if isinstance(each, list) for x in each])
    if objects := [each for each in values if isinstance(each, dict)]:
        keys = dict.fromkeys(key for each in objects for key in each)
        schema["properties"] = {k: schema_of([o[k] for o in objects if k in o]) for k in keys}
        schema["required"] = [key for key in keys if all(key in each for each in objects)]
    return schema
