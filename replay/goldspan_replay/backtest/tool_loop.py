"""Finds the model calls that gave a run its answer: the requests that a candidate takes over.

A run may also ask a router, a guardrail or a sub-agent. Those calls have other prompts and tools.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from goldspan.values import MARK
from goldspan_replay.playback.history import paired
from goldspan_replay.playback.recording import NO_CONTENT, TRUNCATED, RecordedCall, Recording
from goldspan_traces import Message
from goldspan_traces.assembly.input_output import final_text, last_user_index
from goldspan_traces.run import ModelCall, ToolCall, ToolDefinition
from goldspan_traces.values import is_cut_json, parsed, text

_FEWEST_BYTES_PER_TOKEN = 3
_TOKENS_OF_THE_PROVIDER = 500  # Its own instructions for using tools.


@dataclass(frozen=True, kw_only=True)
class ToolLoop:
    calls: tuple[ModelCall, ...]  # Each but the last asked for tools, or failed.
    others: tuple[ModelCall, ...]  # The run's other model calls.
    system: str | None
    messages: tuple[Message, ...]  # Of the first request, without its system prompt.
    tools: tuple[ToolDefinition, ...]
    partial_input: bool  # Some of those messages are missing.
    lost_attributes: bool  # A limit on attributes may have dropped the prompt and the tools.

    @property
    def model(self) -> str | None:
        return self.calls[-1].requested_model or self.calls[-1].model

    @property
    def requested(self) -> list[ToolCall]:
        return [call for each in self.calls for call in _requests_in(each)]

    @property
    def final_requests(self) -> list[ToolCall]:
        """Tool calls after which the model was not asked again: an output, a crash or an exit."""
        return _requests_in(self.calls[-1])

    @property
    def lacks_system_prompt(self) -> bool:
        """Whether it has none, though its first request had more tokens than the trace explains."""
        shown = len(repr((self.messages, self.tools)).encode())
        explained = shown / _FEWEST_BYTES_PER_TOKEN + _TOKENS_OF_THE_PROVIDER
        return not self.system and (self.calls[0].usage.input_tokens or 0) > explained

    def tool_results(self, recording: Recording) -> Iterator[RecordedCall]:
        """Each tool call under the model's name for it, with the very text that the model got."""
        for place, model in enumerate(self.calls):
            later = self.calls[place + 1].input if place + 1 < len(self.calls) else ()
            asked = _requests_in(model)
            results = [message for message in later if message.role == "tool"][-len(asked) :]
            for number, call in enumerate(asked):
                by_id = (each for each in results if call.call_id and each.call_id == call.call_id)
                in_order = results[number] if len(results) == len(asked) else None
                result = next(by_id, None if in_order and in_order.call_id else in_order)
                words = (result.text or "") if result else _result_in_span(call, recording)
                unusable = NO_CONTENT if words is None and later else None
                if words and (MARK in words or is_cut_json(parsed(words))):
                    unusable = TRUNCATED
                yield RecordedCall(
                    kind="tool",
                    name=call.name,
                    arguments=call.arguments or {},
                    text=words if later else None,
                    failed=bool(result and result.error),
                    unusable=unusable if later else None,
                    from_sdk=False,
                    call_id=call.call_id,
                )


def tool_loops(conversations: Sequence[Sequence[Recording]]) -> dict[str, ToolLoop]:
    """By run id, for the runs that called a model."""
    loops: dict[str, ToolLoop] = {}
    whole: defaultdict[object, list[ToolLoop]] = defaultdict(list)
    runs = [(number, each) for number, group in enumerate(conversations) for each in group]
    for number, recording in runs:
        if loop := _tool_loop(recording):
            loops[recording.run.id] = loop
            if not loop.lost_attributes:
                whole[number, recording.run.agent].append(loop)
                whole[_release(recording)].append(loop)
    for number, recording in runs:
        run = recording.run
        if (loop := loops.get(run.id)) and loop.lost_attributes:
            # Long turns lose them, and the short turns of the same agent show what they were.
            like = whole[number, run.agent] or whole[_release(recording)]
            if like and all((x.system, x.tools) == (like[0].system, like[0].tools) for x in like):
                system, tools = loop.system or like[0].system, like[0].tools
                loops[run.id] = replace(loop, system=system, tools=tools, lost_attributes=False)
    return loops


def system_prompt_of(messages: Sequence[Message]) -> str | None:
    return "\n\n".join(m.text for m in messages if m.role == "system" and m.text) or None


def _release(recording: Recording) -> tuple[str | None, ...]:
    run = recording.run
    return run.service, run.agent, run.version, run.prompt_version


def _tool_loop(recording: Recording) -> ToolLoop | None:
    inside = {span for call in recording.calls if call.kind != "llm" for span in call.inner}
    recorded = [call for call in recording.calls if call.kind == "llm" and call.model_call]
    outer = [(c, c.model_call) for c in recorded if c.model_call and c.span_id not in inside]
    if not outer:
        return None
    output = (recording.run.output or "").strip()
    answers = [
        n for n, (_, m) in enumerate(outer) if (final_text(m.output) or "").strip() == output
    ]
    first = last = answers[-1] if answers and output else len(outer) - 1
    while first and _continues(outer[first - 1][1], outer[first][1]):
        first -= 1
    start, request = outer[first]
    calls = tuple(model for _, model in outer[first : last + 1])
    spans = {call.span_id for call in calls}
    system = system_prompt_of(request.input)
    dropped = bool(start.span and start.span.dropped_attributes)
    messages = paired(request.input) if last_user_index(request.input) >= 0 else []
    return ToolLoop(
        calls=calls,
        others=tuple(call for call in recording.run.model_calls if call.span_id not in spans),
        system=system or (recording.run.system_prompt if len(calls) == len(outer) else None),
        messages=tuple(messages),
        tools=request.tools,
        partial_input=recording.run.lacks("history"),
        lost_attributes=dropped and not (system and request.tools),
    )


def _continues(earlier: ModelCall, later: ModelCall) -> bool:
    """Whether one agent made both calls. After a handoff, both the prompt and the tools differ."""
    if not (earlier.error or _requests_in(earlier)):
        return False
    prompts = [system_prompt_of(call.input) for call in (earlier, later)]
    tools = [{tool.name for tool in call.tools} for call in (earlier, later)]
    return None in prompts or prompts[0] == prompts[1] or bool(tools[0] and tools[0] == tools[1])


def _requests_in(call: ModelCall) -> list[ToolCall]:
    return [each for reply in call.output for each in reply.tool_calls if not each.hosted]


def _result_in_span(call: ToolCall, recording: Recording) -> str | None:
    for each in recording.calls:
        if each.kind == "tool" and (each.name, each.arguments) == (call.name, call.arguments):
            return None if each.unusable else each.text or text(each.result)
    return None
