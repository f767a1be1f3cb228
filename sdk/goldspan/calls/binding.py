"""Gives a call's arguments their names, several times faster than `inspect.Signature.bind`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Any

Binder = Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return [Parameter("args", Parameter.VAR_POSITIONAL)]


def make_binder(function: Callable[..., Any], ignore: str | Iterable[str]) -> Binder:
    """Binds what was passed: no defaults, `*args` as one list, `**kwargs` each by its own name."""
    parameters = _parameters(function)
    names = [each.name for each in parameters if each.kind in _POSITIONAL]
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    unknown = ignored - {each.name for each in parameters}
    if unknown and not any(each.kind is each.VAR_KEYWORD for each in parameters):
        # At import, where a misspelt name is cheaper than a password in every trace.
        raise TypeError(f"ignore= names {min(unknown)!r}, which is no argument of the function")
    ignored |= {"self", "cls"} & set(names[:1])
    named = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
    only_named = any(each.kind is each.VAR_KEYWORD and each.name in ignored for each in parameters)

    def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(names, args))  # noqa: B905 (the keyword doubles its cost)
        if len(args) > len(names):
            arguments[rest] = args[len(names) :]
        if kwargs:
            arguments |= {k: v for k, v in kwargs.items() if k in named} if only_named else kwargs
        for name in ignored:
            arguments.pop(name, None)
        return arguments

    return bind


def by_name(function: Callable[..., Any]) -> Callable[[Mapping[str, Any]], Any]:
    """Calls `function` with the arguments that it names or, failing that, with the first ones."""
    parameters = _parameters(function)
    wanted = [each for each in parameters if each.kind not in _VARIADIC]
    required = [each.name for each in wanted if each.default is each.empty]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)

    def call(arguments: Mapping[str, Any]) -> Any:
        if takes_any:
            return function(**arguments)
        named = {each.name: arguments[each.name] for each in wanted if each.name in arguments}
        if named and all(name in named for name in required):
            return function(**named)
        return function(*list(arguments.values())[: len(required) or 1])

    return call
