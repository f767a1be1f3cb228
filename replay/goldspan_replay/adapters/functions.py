"""The plain functions of a hand-written loop, which `[replay]` names."""

from typing import Any

import goldspan
from goldspan_replay.adapters.patching import Function, layers, patch_tool
from goldspan_replay.adapters.tool_calls import is_decorated, is_running
from goldspan_replay.playback.player import current_player
from goldspan_traces import InputError
from goldspan_user_code.loading import load_object


def intercept_function(entry: str, kind: str) -> None:
    """Has replays answer the function that `module:function` or `NAME=module:function` names."""
    name, _, path = (part.strip() for part in entry.rpartition("="))
    named = load_object(path)
    name = name or path.rpartition(":")[2].rpartition(".")[2]
    if is_decorated(named) and named.goldspan == name:
        return
    functions = list(layers(named))
    if not functions:
        raise InputError(
            f"{path} is a {type(named).__name__}, and replay can answer only a function or method "
            "that is written in Python. Name the one that does the tool's work."
        )

    def wrap(original: Function) -> Function:
        traced = getattr(goldspan, kind)(original, name=name)

        def call(*args: Any, **kwargs: Any) -> Any:
            answered = current_player() and not is_running(name)
            return (traced if answered else original)(*args, **kwargs)

        return call

    for function in functions:
        patch_tool(function, name, wrap)
