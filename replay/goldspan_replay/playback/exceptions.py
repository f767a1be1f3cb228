"""A recorded exception, to be raised again. Nothing that a recording names is imported."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from goldspan_replay.playback.rebuild import set_fields
from goldspan_replay.playback.recording import RecordedException


def exception(raised: RecordedException, function: Callable[..., Any] | None) -> Exception:
    """Builds it from its own class if that is loaded, else a new class. No `__init__` runs."""
    module, _, name = raised.type.rpartition(".")
    kind = _loaded(raised.type, getattr(function, "__module__", None))
    if kind is None:
        name = "".join(filter(str.isprintable, name))
        kind = type(name, (Exception,), {"__module__": module or "builtins"})
    argument: Any = raised.message
    if kind.__str__ is KeyError.__str__:  # It quotes its argument.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            argument = ast.literal_eval(raised.message)
    error = _instance(kind, argument, raised.fields)
    with suppress(Exception):
        if str(error) == raised.message:
            return error
    # Its own `__str__` needs what was not recorded, and the message may go into a prompt.
    members = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    subclass = type(kind.__name__, (kind,), {**members, "__str__": lambda _: raised.message})
    return _instance(subclass, argument, raised.fields)


def _instance(kind: type[Exception], argument: Any, fields: Any) -> Exception:
    base: Any = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    error: Exception = base.__new__(kind)
    error.args = (argument,) if argument != "" else ()
    set_fields(error, fields if isinstance(fields, dict) else {})
    return error


def _loaded(name: str, module: str | None) -> type[Exception] | None:
    # A script that ran as `__main__` is imported now, and other libraries leave the module out.
    bare = name.removeprefix("__main__.")
    found = [
        kind
        for kind in _subclasses(Exception)
        if bare == kind.__qualname__ or name == f"{kind.__module__}.{kind.__qualname__}"
        if not issubclass(kind, BaseExceptionGroup)  # One cannot be made without its members.
    ]
    order = (module, "builtins") if bare != name else ("builtins", module)
    return min(found, key=lambda k: [k.__module__ != each for each in order], default=None)


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for each in type.__subclasses__(kind):
        yield from _subclasses(each)
