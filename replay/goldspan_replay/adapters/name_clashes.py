"""Stops a plain function that shares its name with a tool that replay answers.

A model asks for a tool by name, and the agent's code chooses the function. If that is not the one
which is decorated, named with --tool or known to a framework, it would run for real.
"""

import functools
import gc
import inspect
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType, FunctionType, MethodType
from typing import Any

import goldspan
from goldspan.scope import state
from goldspan_replay.adapters.patching import Function, is_copy, layers, patch, tool_answered_by
from goldspan_replay.adapters.references import is_own_code, package_of, references
from goldspan_replay.playback.player import Player, current_player, server_tools

_LOCAL_DEPTH = 3  # From a variable to its object's table of tools, and to a method in that.
_MAX_LOCALS = 10_000
# The tools whose name each guarded function has.
_guarded: weakref.WeakKeyDictionary[Function, set[str]] = weakref.WeakKeyDictionary()
_searched: dict[str, tuple[int, weakref.ref[Any]]] = {}  # Valid for these modules and this agent.


def guard_functions(agent: Any, name: str) -> None:
    """Guards the user's functions that have this name, or are kept under it in a table."""
    package, search = package_of(agent), (len(sys.modules), weakref.ref(_identity(agent)))
    found = list(_local_objects(inspect.currentframe(), package))  # They may be new in each run.
    if _searched.get(name) != search:
        _searched[name] = search
        found += gc.get_objects()
    for function in _functions_called(name, found):
        is_own = is_own_code(function.__code__, function.__globals__, package)
        if not is_own or _is_answered(function, name) or is_copy(function):
            continue
        if function not in _guarded:
            _guarded[function] = set()
            patch(function, functools.partial(_guard, weakref.ref(function)))
        _guarded[function].add(name)


def _identity(agent: Any) -> Any:
    """The same for each agent that one factory makes."""
    function = next(layers(agent), None)
    return function.__code__ if function else type(agent)


def _functions_called(name: str, objects: Iterable[Any]) -> Iterator[FunctionType]:
    for each in objects:
        if type(each) is FunctionType and each.__name__ == name:
            yield each
        elif type(each) is dict and (value := each.get(name)) is not None:
            value = value.func if type(value) is functools.partial else value
            value = value.__func__ if type(value) is MethodType else value
            if type(value) is FunctionType:
                yield value


def _local_objects(frame: FrameType | None, package: str) -> Iterator[Any]:
    """What the agent's calls in progress hold in their variables."""
    found: list[Any] = []
    while frame:
        if is_own_code(frame.f_code, frame.f_globals, package):
            found += frame.f_locals.values()
        frame = frame.f_back
    for _ in range(_LOCAL_DEPTH):
        yield from found
        owners = [each for each in found if not (callable(each) or inspect.ismodule(each))]
        found = gc.get_referents(*owners)[:_MAX_LOCALS]


def _guard(guarded: weakref.ref[Function], original: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if (player := current_player()) and (function := guarded()):
            for name in tuple(_guarded[function]):
                if _stands_in_for(name, function, player) and not _only_calls(name, original, args):
                    player.refuse_function(name, f"{function.__module__}:{function.__qualname__}")
        return original(*args, **kwargs)

    return call


def _stands_in_for(name: str, function: Function, player: Player) -> bool:
    """Whether the agent is calling it where the tool is due, and nothing has let it run."""
    around, live = state.get()[1], player.options.live
    if name in live or (around and function in [*layers(around.site.function)]):
        return False
    while around:
        if around.site.kind in ("tool", "retriever") and around.site.name in (name, *live):
            return False
        around = around.parent
    if player.awaits(name):
        return True
    # The recorded agent called the tool by itself, and this function takes the same arguments.
    parameters = inspect.signature(function).parameters.keys()
    return function.__name__ == name and any(
        call.name == name
        and (not isinstance(call.arguments, dict) or call.arguments.keys() <= parameters)
        for call in player.unrequested
    )


def _only_calls(name: str, function: Function, arguments: Sequence[Any]) -> bool:
    """Whether it is a wrapper, which goes on to the tool that replay answers."""
    if name in server_tools and "call_tool" in function.__code__.co_names:
        return True
    return any(
        each is goldspan.tool or _is_answered(each, name)
        for each in references(function, arguments)
    )


def _is_answered(candidate: Any, name: str) -> bool:
    if hasattr(type(candidate), "tool_call_schema"):  # LangChain's `BaseTool`.
        return bool(candidate.name == name)
    return inspect.isfunction(candidate) and name in (
        getattr(candidate, "goldspan", None),
        tool_answered_by(candidate),
    )
