"""Arguments and prompts that another library recorded, in a form that ours can be matched with."""

import inspect
from collections.abc import Sequence
from typing import Any

from goldspan.messages import Json
from goldspan_traces.assembly.input_output import last_user_index
from goldspan_traces.assembly.messages import call_messages
from goldspan_traces.run import Message


def named(arguments: Any, signature: inspect.Signature) -> Json | None:
    """Arguments by name, from an object, `{"args", "kwargs"}`, a list of values or a lone one."""
    names = [name for name in signature.parameters if name not in ("self", "cls")]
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
    """What every library records of a request alike: the system prompt and the user's words."""
    latest = last_user_index(messages)
    parts = {
        "system": "\n".join(m.text for m in messages if m.role == "system" and m.text),
        "user": messages[latest].text if latest >= 0 else None,
    }
    return {name: part.strip() for name, part in parts.items() if part}


def prompt_of(request: Any) -> Json:
    return prompt(call_messages(request, "user"))
