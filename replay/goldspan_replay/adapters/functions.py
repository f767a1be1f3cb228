"""The plain functions of a hand-written loop, which `[replay]` names."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

import goldspan
from goldspan_replay.adapters.patching import Function, patch
from goldspan_replay.adapters.tool_calls import is_decorated, is_running
from goldspan_replay.playback.player import current_player
from goldspan_traces import InputError
from goldspan_user_code.loading import load_object

_MAX_FUNCTIONS = 200  # How many of those that the agent calls are read.


def intercept_function(entry: str, kind: str) -> None:
    """Has replays answer the function that `module:function` or `NAME=module:function` names."""
    name, _, path = (part.strip() for part in entry.rpartition("="))
    named = load_object(path)
    name = name or path.rpartition(":")[2].rpartition(".")[2]
    if is_decorated(named) and named.goldspan == name:
        return
    functions = list(_layers(named))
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
        patch(function, wrap)


def decorates_while_running(agent: Any) -> bool:
    """Whether the agent's code applies `goldspan.tool` itself, as a dispatcher of tools may."""
    owner = getattr(agent, "__self__", None)
    waiting = [agent]
    seen: set[Function] = set()
    while waiting and len(seen) < _MAX_FUNCTIONS:
        function = inspect.unwrap(getattr(waiting[-1], "__func__", waiting[-1]))
        waiting.pop()
        if not inspect.isfunction(function) or function in seen:
            continue
        seen.add(function)
        names = set(_names_in(function.__code__))
        used = [function.__globals__.get(name) for name in names]
        used += [inspect.getattr_static(owner, name, None) for name in names]
        with suppress(ValueError):  # A cell is empty until its variable is assigned.
            used += [cell.cell_contents for cell in function.__closure__ or ()]
        by_attribute = names & {"tool", "retriever"} and any(each is goldspan for each in used)
        if by_attribute or any(each is goldspan.tool for each in used):
            return True
        waiting += filter(inspect.isfunction, used)
    return False


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _layers(named: Any) -> Iterator[Function]:
    """A function and those that it wraps, since a framework may have kept any one of them."""
    for _ in range(20):
        named = getattr(named, "__func__", named)
        if inspect.isfunction(named):
            yield named
        inner = (getattr(named, key, None) for key in ("__wrapped__", "func", "function", "fn"))
        if (named := next(filter(callable, inner), None)) is None:
            return
