"""Makes the arguments and prompts that other libraries recorded comparable with a live call."""

from collections.abc import Iterable, Sequence
from typing import Any

from goldspan.messages import Json
from goldspan_replay.playback.history import turns_before_latest
from goldspan_replay.playback.recording import RecordedCall
from goldspan_traces.assembly.input_output import last_user_index
from goldspan_traces.assembly.messages import call_messages
from goldspan_traces.run import Message


def named(arguments: Any, parameters: Iterable[str]) -> Json | None:
    """Arguments by name, from an object, `{"args", "kwargs"}`, a list of values or a lone one."""
    names = [name for name in parameters if name not in ("self", "cls")]
    keywords: Any = {}
    if isinstance(arguments, dict):
        if not (arguments and arguments.keys() <= {"args", "kwargs"}):
            return arguments
        arguments, keywords = arguments.get("args") or [], arguments.get("kwargs") or {}
    if arguments is None or not isinstance(keywords, dict):
        return None
    values = arguments if isinstance(arguments, list) else [arguments]
    return dict(zip(names, values, strict=False)) | keywords


def prompt(messages: Sequence[Message]) -> Json:
    """The parts of a request that every library records in the same way."""
    latest = last_user_index(messages)
    texts = {
        "system": "\n".join(m.text for m in messages if m.role == "system" and m.text),
        "user": messages[latest].text if latest >= 0 else None,
    }
    parts: Json = {name: text.strip() for name, text in texts.items() if text}
    if turns := turns_before_latest(messages):
        parts["history"] = [_outline(turn) for turn in turns]
    return parts


def _outline(turn: Sequence[Message]) -> Json:
    """Libraries differ in how they write results and answers, so those are only counted."""
    calls = [call for message in turn for call in message.tool_calls if not call.hosted]
    answered = {message.call_id for message in turn if message.role == "tool"}
    return {
        "user": (turn[0].text or "").strip(),
        "tool_calls": [call.name for call in calls],
        "tool_results": sum(call.call_id in answered or not call.call_id for call in calls),
    }


def comparable_prompts(recorded: RecordedCall, request: Any, *, whole: bool) -> tuple[Json, Json]:
    """The recorded prompt and the request's, cut down to the parts that both can have.

    `whole` says that the request is a client's, and not the arguments of a decorated function.
    """
    before = prompt(recorded.model_call.input if recorded.model_call else ())
    now = prompt(call_messages(request, "user"))
    known = set(before) if whole else before.keys() & now.keys()
    if recorded.partial_input:  # The last message that is left may be an earlier turn's.
        known &= {"system"}
    before, now = ({key: side.get(key) for key in known} for side in (before, now))
    if "history" in known:
        turns = now["history"] or []
        if request.get("previous_response_id") or request.get("conversation"):
            # The provider keeps the earlier turns.
            del before["history"], now["history"]
        elif len(turns) < len(before["history"]):
            for side in (before, now):
                side["history"] = f"{len(side['history'] or ())} earlier turns"
        else:  # The library may have recorded only the latest turns.
            now["history"] = turns[-len(before["history"]) :]
    return before, now
