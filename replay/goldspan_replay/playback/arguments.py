"""Builds the arguments with which a recorded run called the agent."""

import copy
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from goldspan import attributes
from goldspan.values import MARK
from goldspan_replay.playback import history, third_party
from goldspan_replay.playback.matching import texts
from goldspan_replay.playback.rebuild import hints_of, rebuild
from goldspan_replay.playback.recording import Recording
from goldspan_traces import InputError, Message

_OMITTED = re.compile(r"<[\w ]+>")  # What the SDK writes for a client or a connection.
_HISTORY_NAMES = ("history", "chat_history", "message_history", "messages", "conversation")
_SESSION_NAMES = ("session_id", "thread_id", "conversation_id", "chat_id", "session", "thread")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class AgentArguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    has_history: bool  # They hold the earlier turns, so the agent need not remember those.
    has_session: bool  # They hold the session id, so a new id gives the agent an empty memory.


def arguments_for(
    function: Callable[..., Any],
    recording: Recording,
    *,
    session_id: str | None = None,
    message: str | None = None,
) -> AgentArguments:
    """The recorded arguments, in their own types. InputError says why there are none to give.

    `session_id` and `message` take the place of the recorded session id and user's message.
    """
    signature, run = inspect.signature(function), recording.run
    hints, session_id = hints_of(function), session_id or run.session_id or run.id
    if recording.entry.from_sdk:
        given = _recorded(recording, signature)
    else:
        given = _third_party(recording, signature, hints, session_id)
    has_history = _holds_history(given, recording)
    if run.session_id:
        given = {name: session_id if v == run.session_id else v for name, v in given.items()}
    has_session = session_id in given.values()
    if message is not None:
        if run.input not in given.values():
            raise InputError("none of the agent's arguments is the user's message")
        given = {name: message if v == run.input else v for name, v in given.items()}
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
    args, kwargs = _spread(copy.deepcopy(given), signature, hints)
    return AgentArguments(args, kwargs, has_history, has_session)


def _holds_history(given: dict[str, Any], recording: Recording) -> bool:
    if any(given.get(name) for name in _HISTORY_NAMES):
        return True
    answers = [m.text for m in recording.run.history if m.role == "assistant" and m.text]
    return bool(answers) and answers[-1] in texts(given)


def _spread(
    given: dict[str, Any], signature: inspect.Signature, hints: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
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


def _third_party(
    recording: Recording, signature: inspect.Signature, hints: dict[str, Any], session_id: str
) -> dict[str, Any]:
    """The function's own arguments, if the library recorded them; else the conversation."""
    run, names = recording.run, list(signature.parameters)
    arguments = recording.entry.arguments
    if isinstance(arguments, dict) and "messages" not in arguments:
        own = third_party.named(arguments, names) or {}
        if own.keys() <= set(names) and run.input in texts(own):
            return own | {name: session_id for name in _SESSION_NAMES if name in {*names} - {*own}}
    if run.input is None:
        raise InputError("the trace does not hold the user's message; was content turned off?")
    given: dict[str, Any] = {}
    others = [name for name in names if name not in (*_HISTORY_NAMES, *_SESSION_NAMES, "user_id")]
    required = [name for name in others if signature.parameters[name].default is Parameter.empty]
    takes_messages = not required and any(name in _HISTORY_NAMES for name in names[:2])
    takes_messages &= not others or names[0] != others[0]
    for name in names:
        if name in _HISTORY_NAMES:
            latest = (Message(role="user", text=run.input),) if takes_messages else ()
            given[name] = _history((*run.history, *latest), hints.get(name), recording)
        elif name in _SESSION_NAMES:
            given[name] = session_id
        elif name == "user_id" and (run.user_id or signature.parameters[name].default is not None):
            default = signature.parameters[name].default
            given[name] = run.user_id or (session_id if default is Parameter.empty else default)
    return given if takes_messages else given | {next(iter(others), "input"): run.input}


def _history(messages: Sequence[Message], hint: Any, recording: Recording) -> list[Any]:
    """Messages in the form that the annotation names, or else that the recorded agent used."""
    annotation = str(hint)
    libraries = " ".join({span.scope for span in recording.trace.spans})
    calls = recording.run.model_calls
    if "pydantic_ai" in annotation or (
        "pydantic" in libraries and "pydantic_ai" in sys.modules and "dict" not in annotation
    ):
        from goldspan_replay.playback.pydantic_ai_history import model_messages

        return model_messages(messages)
    if "langchain_core" in annotation:
        from langchain_core.messages import convert_to_messages

        return convert_to_messages(history.as_request("openai.chat", messages))
    api = "openai.chat"  # LangChain takes this form, whichever model it calls.
    if "openai_agents" in libraries or "openai.types.responses" in annotation:
        api = "openai.responses"
    elif "langchain" in libraries:
        pass
    elif any("anthropic" in (call.provider or "") for call in calls):
        api = "anthropic.messages"
    elif any((call.response_id or "").startswith("resp_") for call in calls):
        api = "openai.responses"
    return history.as_request(api, messages)
