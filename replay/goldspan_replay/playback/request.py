"""Compares one call of the agent with recorded calls, and builds its answer from one of them."""

import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from goldspan.calls import streams
from goldspan.calls.intercept import Answer, Call
from goldspan.clients.protocols import PROTOCOLS
from goldspan_replay.playback import third_party
from goldspan_replay.playback.exceptions import exception
from goldspan_replay.playback.matching import differences, shorten
from goldspan_replay.playback.rebuild import as_data, hints_of, item_hint, rebuild
from goldspan_replay.playback.recording import RecordedCall
from goldspan_replay.playback.responses import http_error, response
from goldspan_replay.results.played_calls import Difference
from goldspan_traces.assembly.input_output import final_text
from goldspan_traces.values import python_literal, text

_MODEL_APIS = {protocol.name for protocol in PROTOCOLS.values()}


def describe(kind: str, name: str, arguments: Any) -> str:
    if not isinstance(arguments, Mapping):
        return f"{name}({'' if arguments is None else shorten(arguments)})"
    if kind == "llm" and "model" in arguments:
        arguments = {"model": arguments["model"]}
    listed = ", ".join(f"{key}={shorten(value, 60)}" for key, value in arguments.items())
    return f"{name}({listed if len(listed) <= 160 else listed[:159] + '…'})"


def tool_text(recorded: RecordedCall) -> str:
    """A recorded result as text. Reading the trace parsed whatever looked like JSON."""
    return (text(recorded.result) or "") if recorded.text is None else recorded.text


def tool_value(recorded: RecordedCall, function: Callable[..., Any] | None) -> Any:
    """A recorded result as the type that the function is annotated to return."""
    hint = hints_of(function).get("return", Any) if function else Any
    if hint is str:
        return tool_text(recorded)
    result = copy.deepcopy(recorded.result)
    # A result that the agent passed through `str` is in Python's syntax.
    return rebuild(hint, python_literal(result) or result)


class CallMatcher:
    """`ignore` holds NAME, for any call's argument, or CALL.NAME, with `llm` for any model."""

    def __init__(self, call: Call, ignore: Collection[str]) -> None:
        self.call = call
        self.label = describe(call.kind, call.name, call.redacted)
        owners = {"", call.name, "llm"} if call.kind == "llm" else {"", call.name}
        pairs = (each.rpartition(".") for each in ignore)
        self._ignored = {name for owner, _, name in pairs if owner in owners}

    def is_same_function(self, recorded: RecordedCall) -> bool:
        """Whether that is a call of the same function, whatever its arguments."""
        call = self.call
        if (call.kind == "llm") != (recorded.kind == "llm"):
            return False
        if call.kind == "llm" and not recorded.from_sdk:
            return call.function is not None or call.name in _MODEL_APIS
        if recorded.kind == "retriever" and not recorded.from_sdk:  # Often named by its class.
            return call.kind == "retriever" or call.name == recorded.name
        return call.name == recorded.name

    def differences(self, recorded: RecordedCall, *, exactly: bool = False) -> Iterator[Difference]:
        """None if it matches as it is, or as the `redact` function of `init` leaves it."""
        call = self.call
        if call.redacted != call.recorded and not any(
            self._compare(recorded, call.recorded, exactly)
        ):
            return iter(())
        return self._compare(recorded, call.redacted, exactly)

    def _compare(self, recorded: RecordedCall, now: Any, exactly: bool) -> Iterator[Difference]:
        before, ignored = recorded.arguments, () if exactly else self._ignored
        if not recorded.from_sdk and recorded.model_call:
            whole = self.call.function is None
            before, now = third_party.comparable_prompts(recorded, now, whole=whole)
        else:
            before = before if recorded.from_sdk else third_party.named(before, self._names(now))
            if before is None:  # Without content, calls can only be told apart by their order.
                return iter(())
            before, now = self._defaults | before, self._defaults | now
        if self.call.kind != "llm":
            return differences(before, now, ignored)
        # Not at any depth: a tool's argument called `text` must not hide a changed prompt.
        before, now = ({k: v for k, v in d.items() if k not in ignored} for d in (before, now))
        return differences(before, now)

    def _names(self, now: Any) -> list[str]:
        """The names for recorded values that have none: those of this call's arguments."""
        declared = [name for name in self._signature.parameters if name in now]
        return declared or list(now)

    @cached_property
    def _signature(self) -> inspect.Signature:
        with suppress(TypeError, ValueError):
            if self.call.function:
                return inspect.signature(self.call.function)
        return inspect.Signature()

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """Passing a default is the same call as leaving it out."""
        parameters = self._signature.parameters.values()
        return {p.name: as_data(p.default) for p in parameters if p.default is not p.empty}

    def unusable(self, recorded: RecordedCall) -> str | None:
        """Why a matching recording cannot answer this call."""
        call, model = self.call, recorded.model_call
        if recorded.unusable:
            return recorded.unusable
        if call.function and model and not recorded.from_sdk and not recorded.raised:
            if self._hint not in (Any, str) or final_text(model.output) is None:
                return "another library recorded it, so only a model's client can be given it"
        elif call.function and call.stream and not (recorded.stream or recorded.raised):
            return "it is a stream now, and was not recorded as one"
        return None

    @cached_property
    def _hint(self) -> Any:
        return hints_of(self.call.function).get("return", Any) if self.call.function else Any

    def answer(self, recorded: RecordedCall, past_end: Callable[[str], BaseException]) -> Answer:
        """`past_end` gives the error for reading a stream further than it was recorded."""
        call = self.call
        error = exception(recorded.raised, call.function) if recorded.raised else None
        result = copy.deepcopy(recorded.result)  # The agent may change it.
        if not recorded.from_sdk:
            if error and not call.function and (refusal := http_error(str(error))):
                return Answer(status=refusal[0], value=refusal[1])
            return Answer(error=error) if error else self._third_party(recorded)
        if not recorded.stream:
            return Answer(value=rebuild(self._hint, result), error=error, status=recorded.status)

        def items() -> Iterator[Any]:
            yield from (rebuild(item_hint(self._hint), item) for item in result)
            if recorded.unfinished:
                raise past_end(recorded.unfinished)

        answer = Answer(items=items(), error=error)
        if call.stream:
            return answer
        # A function that returned a generator, which need not be of the function's own kind.
        play = streams.play_async if recorded.stream == "async" else streams.play
        return Answer(value=play(answer))

    def _third_party(self, recorded: RecordedCall) -> Answer:
        call, model = self.call, recorded.model_call
        if model is None:
            return Answer(value=tool_value(recorded, call.function))
        if call.function:
            words = final_text(model.output)
            return Answer(items=[words]) if call.stream else Answer(value=words)
        body = response(call.name, model, stream=call.stream)
        return Answer(items=body) if call.stream else Answer(value=body)
