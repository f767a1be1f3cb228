"""Intercepts a function in place, so that no reference to it escapes.

Agents keep their tools in lists and dictionaries, and clients keep bound methods. Replacing an
attribute would leave those calling the real function, so this replaces the function's code.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

_TEMPLATE = """
def enclosing({cells}):
    {prefix}def trampoline(*args, **kwargs):
        if False: [{cells}]
        call = "the replacement"
        {body}
    return trampoline.__code__
"""

Function = Callable[..., Any]

_original_code: WeakKeyDictionary[Function, CodeType] = WeakKeyDictionary()
_tool_names: WeakKeyDictionary[Function, str] = WeakKeyDictionary()
_copies: WeakSet[Function] = WeakSet()


def patch(function: Any, wrap: Callable[[Function], Function]) -> None:
    """Makes each call of `function` run `wrap(original)`, for the life of the process."""
    code = function.__code__
    _original_code.setdefault(function, code)
    original = FunctionType(
        code, function.__globals__, code.co_name, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(original, function, updated=())
    del original.__wrapped__  # type: ignore[attr-defined]
    function.__signature__ = original.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    function.__code__ = _trampoline(code, wrap(original))
    _copies.add(original)


def patch_tool(function: Function, name: str, wrap: Callable[[Function], Function]) -> None:
    """Patches the function behind a tool, unless that is done."""
    if function not in _tool_names:
        _tool_names[function] = name
        patch(function, wrap)


def tool_answered_by(function: Function) -> str | None:
    return _tool_names.get(function)


def original_code(function: Function) -> CodeType:
    return _original_code.get(function, function.__code__)


def is_copy(function: Function) -> bool:
    """Whether `patch` made it, to keep the code that it replaced."""
    return function in _copies


def layers(named: Any) -> Iterator[FunctionType]:
    """A function and those that it wraps, since a framework may have kept any one of them."""
    for _ in range(20):
        named = getattr(named, "__func__", named)
        if inspect.isfunction(named):
            yield named
        inner = (getattr(named, key, None) for key in ("__wrapped__", "func", "function", "fn"))
        if (named := next(filter(callable, inner), None)) is None:
            return


def wrapping(hook: Function) -> Callable[[Function], Function]:
    """For `patch`: calls `hook` with the original function, followed by the call's arguments."""
    return lambda original: functools.partial(hook, original)


def _trampoline(code: CodeType, replacement: Function) -> CodeType:
    """Code of the same kind and with as many closure cells, which only calls `replacement`."""
    prefix, body = "", "return call(*args, **kwargs)"
    if code.co_flags & inspect.CO_COROUTINE:
        prefix, body = "async ", "return await call(*args, **kwargs)"
    elif code.co_flags & inspect.CO_ASYNC_GENERATOR:
        prefix, body = "async ", "async for item in call(*args, **kwargs): yield item"
    elif code.co_flags & inspect.CO_GENERATOR:
        body = "return (yield from call(*args, **kwargs))"
    cells = [f"cell{number}" for number in range(len(code.co_freevars))]
    names: dict[str, Any] = {}
    exec(_TEMPLATE.format(cells=", ".join(cells), prefix=prefix, body=body), names)
    made: CodeType = names["enclosing"](*cells)
    return made.replace(
        co_consts=tuple(replacement if c == "the replacement" else c for c in made.co_consts),
        co_name=code.co_name,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )
