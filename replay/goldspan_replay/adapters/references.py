"""What a function's code refers to, found without running it."""

import dis
import inspect
import sys
import sysconfig
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

from goldspan_replay.adapters.patching import layers, original_code

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MAX_FUNCTIONS = 200  # How many of those that it calls are read.


def package_of(function: Any) -> str:
    function = getattr(function, "func", function)  # That of a `functools.partial`.
    return str(getattr(function, "__module__", "")).partition(".")[0]


def is_own_code(code: CodeType, module: Mapping[str, Any], package: str) -> bool:
    """Whether it is the user's and not a library's. The agent's `package` may be installed too."""
    own, file = str(module.get("__name__")).partition(".")[0], code.co_filename
    if own.partition("_")[0] == "goldspan" or file.startswith("<frozen"):
        return False
    return own == package or not (file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file)


def references(function: Any, arguments: Sequence[Any] = ()) -> Iterator[Any]:
    """The objects that it names, and those that the user's functions among them name in turn."""
    package, seen = package_of(function), set[FunctionType]()
    waiting = [(function, [function.__self__] if inspect.ismethod(function) else arguments)]
    while waiting and len(seen) < _MAX_FUNCTIONS:
        outer, given = waiting.pop()
        for function in set(layers(outer)) - seen:
            seen.add(function)
            code = original_code(function)
            variables = dict(zip(code.co_varnames[: code.co_argcount], given, strict=False))
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # A cell is empty until its variable is assigned.
                    variables[name] = cell.cell_contents
            for owner, found in _loaded_by(code, ChainMap(variables, function.__globals__)):
                yield found
                if type(found) is FunctionType and (
                    hasattr(found, "goldspan")
                    or is_own_code(found.__code__, found.__globals__, package)
                ):
                    waiting.append((found, [] if inspect.ismodule(owner) else [owner]))


def _loaded_by(code: CodeType, variables: ChainMap[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each known variable, import and attribute of those, after the object that it belongs to."""
    found = module = None
    for step in dis.get_instructions(code):
        owner, name = None, step.argval
        if step.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
            found = variables.get(name[-1] if isinstance(name, tuple) else name)
        elif step.opname == "IMPORT_NAME":
            found = module = sys.modules.get(name)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
            owner = module if step.opname == "IMPORT_FROM" else found
            found = None if owner is None else inspect.getattr_static(owner, name, None)
            if type(found) in (staticmethod, classmethod, MethodType):
                found = found.__func__  # type: ignore[union-attr]
        elif step.opname in ("STORE_FAST", "STORE_DEREF") and found is not None:
            variables[name], found = found, None
        elif step.opname != "EXTENDED_ARG":
            found = None
        if found is not None:
            yield owner, found
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _loaded_by(inner, variables)
