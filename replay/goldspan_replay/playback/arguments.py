"""Calling the agent as the recording did."""

import copy
import inspect
import re
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from goldspan import attributes
from goldspan.values import MARK
from goldspan_replay.playback import foreign
from goldspan_replay.playback.matching import texts
from goldspan_replay.playback.rebuild import hints_of, rebuild
from goldspan_replay.playback.recording import Recording
from goldspan_traces import InputError

_OMITTED = re.compile(r"<[\w ]+>")  # What the SDK writes for a client or a connection.
_HISTORY_NAMES = ("history", "chat_history", "messages", "conversation")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def arguments_for(function: Callable[..., Any], recording: Recording) -> Arguments:
    """The recorded arguments, in their own types. InputError says why there are none to give."""
    signature, entry = inspect.signature(function), recording.entry
    given = _recorded(recording, signature) if entry.native else _foreign(recording, signature)
    if any(MARK in text for text in texts(given)):
        raise InputError("the agent's recorded arguments were truncated")
    parameters = signature.parameters
    required = [
        p.name for p in parameters.values() if p.default is p.empty and p.kind not in _VARIADIC
    ]
    missing = [name for name in required if name not in given]
    spare = [name for name in given if name not in parameters]
    rest = {p.kind: p.name for p in parameters.values() if p.kind in _VARIADIC}
    if missing and len(missing) == len(spare):  # Renamed since, or called through a wrapper.
        given |= {new: given.pop(old) for new, old in zip(missing, spare, strict=True)}
    elif missing:
        raise InputError(
            f"the agent needs {missing[0]!r}, and the recording has "
            f"{', '.join(map(repr, given)) or 'no arguments'}; a factory can supply the rest"
        )
    elif spare and Parameter.VAR_KEYWORD not in rest:
        if Parameter.VAR_POSITIONAL not in rest:
            raise InputError(f"the recording has the argument {spare[0]!r}, which the agent lacks")
        given[rest[Parameter.VAR_POSITIONAL]] = [given.pop(name) for name in spare]
    return _spread(copy.deepcopy(given), signature, hints_of(function))


def _spread(
    given: dict[str, Any], signature: inspect.Signature, hints: dict[str, Any]
) -> Arguments:
    values = {name: rebuild(hints.get(name, Any), value) for name, value in given.items()}
    args: list[Any] = []
    for name, parameter in signature.parameters.items():
        if name not in values or parameter.kind is parameter.KEYWORD_ONLY:
            break
        value = values.pop(name)
        args += value if parameter.kind is parameter.VAR_POSITIONAL else [value]
    return tuple(args), values


def _recorded(recording: Recording, signature: inspect.Signature) -> dict[str, Any]:
    entry = recording.entry
    if entry.arguments is None:
        raise InputError(
            "the trace does not hold the agent's arguments whole; was content turned off?"
        )
    [span] = (span for span in recording.trace.spans if span.span_id == entry.span_id)
    if attributes.ARGUMENTS not in (span.attributes.get(attributes.TRUNCATED) or ()):
        return dict(entry.arguments)
    given = {}
    for name, value in entry.arguments.items():
        parameter = signature.parameters.get(name)
        omitted = next(filter(_OMITTED.fullmatch, texts(value)), None)
        if omitted is None:
            given[name] = value
        elif parameter and (parameter.default is parameter.empty or omitted != value):
            raise InputError(
                f"the agent's argument {name!r} holds a {omitted}, which cannot be recorded; "
                "give --agent a factory that supplies it"
            )
    return given


def _foreign(recording: Recording, signature: inspect.Signature) -> dict[str, Any]:
    """The function's own arguments, if the library recorded them; else the conversation."""
    run, names = recording.run, list(signature.parameters)
    arguments = recording.entry.arguments
    if isinstance(arguments, dict) and "messages" not in arguments:
        own = foreign.named(arguments, signature) or {}
        if own.keys() <= set(names) and run.input in texts(own):
            return own
    if run.input is None:
        raise InputError("the trace does not hold the user's message; was content turned off?")
    said = (message for message in run.history if message.role != "tool" and message.text)
    history = [{"role": message.role, "content": message.text} for message in said]
    if names and names[0] in _HISTORY_NAMES:
        return {names[0]: [*history, {"role": "user", "content": run.input}]}
    offered = dict.fromkeys(_HISTORY_NAMES, history) | {"session_id": run.session_id}
    given = {names[0] if names else "input": run.input}
    return given | {name: offered[name] for name in names[1:] if name in offered}
