"""Finding the user's own code by the name `module:attribute`."""

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

from goldspan_traces import InputError


def load_object(name: str) -> Any:
    """The attribute of a module that is in the current folder or can be imported."""
    module_name, _, attribute = name.strip().rpartition(":")
    if not module_name or not all(map(str.isidentifier, attribute.split("."))):
        raise InputError(f"{name!r} is not of the form module:function.")
    # People also name the file: checks/tone.py:is_polite.
    path = Path(module_name.removesuffix(".py"))
    elsewhere = path.is_absolute() or ".." in path.parts
    module_name = path.name if elsewhere else ".".join(path.parts)
    folder = str(path.parent.resolve() if elsewhere else Path.cwd())
    if sys.path[:1] != [folder]:
        sys.path.insert(0, folder)  # It stays, for what the module imports later.
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError) and error.name == module_name.partition(".")[0]:
            cause = f"it is neither in {folder} nor installed; run from its folder, or give a path"
        raise InputError(f"{name}: cannot import {module_name}: {cause}") from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        where = getattr(module, "__file__", None) or module_name
        raise InputError(f"{name} was not found, because {where} has no {attribute!r}.") from error
