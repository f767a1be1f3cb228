"""A user's own function or class as a scorer."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from goldspan_files.config import unknown
from goldspan_scorers.cases.case import Case
from goldspan_scorers.deadline import DEFAULT_SECONDS, Deadline
from goldspan_scorers.scorer import Scorer, fingerprint
from goldspan_traces import InputError, Run
from goldspan_user_code.loading import load_object


def custom_scorer(
    name: str, use: str, settings: Mapping[str, Any], other_keys: list[str]
) -> Scorer:
    """Settings are keyword arguments of the function, or of the class that `use` names."""
    settings = dict(settings)
    deadline = _deadline(settings.pop("deadline_seconds", DEFAULT_SECONDS))
    target = load_object(use)
    if not callable(target):
        raise InputError(f"{use} is a {type(target).__name__}, not a function")
    _check_keys(target, settings, [*other_keys, "deadline_seconds"])
    try:
        is_class = inspect.isclass(target)
        function: Any = target(**settings) if is_class else functools.partial(target, **settings)
        signature = inspect.signature(function)
    except Exception as error:
        raise InputError(f"{use}: {type(error).__name__}: {error}") from error
    parameter = _case_parameter(signature)

    def arguments(run: Run, case: Case | None) -> inspect.BoundArguments:
        if parameter is None:
            return signature.bind(run)
        if parameter.kind is parameter.POSITIONAL_ONLY:
            return signature.bind(run, case)
        return signature.bind(run, **{parameter.name: case})

    def call(run: Run, case: Case | None) -> object:
        bound = arguments(run, case)
        return deadline.call(functools.partial(function, *bound.args, **bound.kwargs))

    try:
        arguments(Run(), None)
    except TypeError as error:
        raise InputError(f"{use} must take (run) or (run, case): {error}") from error
    return Scorer(
        name=name,
        version=fingerprint(_source(target) or use, settings),
        function=call,
        needs_case=parameter is not None and parameter.default is parameter.empty,
    )


def _deadline(seconds: Any) -> Deadline:
    if type(seconds) not in (int, float) or not 0 < seconds <= 86_400:
        raise InputError(f"deadline_seconds must be over 0 and at most 86400, not {seconds!r}")
    return Deadline(seconds)


def _check_keys(target: Callable[..., Any], settings: Mapping[str, Any], others: list[str]) -> None:
    if not settings:
        return
    parameters = inspect.signature(target).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in settings.keys() - parameters.keys():
            raise InputError(unknown("key", key, [*parameters, *others]))


def _case_parameter(signature: inspect.Signature) -> inspect.Parameter | None:
    later = list(signature.parameters.values())[1:]
    for parameter in later:
        if parameter.name == "case":
            return parameter
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    if later and later[0].kind in positional and later[0].default is later[0].empty:
        return later[0]
    return None


def _source(target: Any) -> str | None:
    for candidate in (target, getattr(target, "func", type(target))):
        try:
            return inspect.getsource(candidate)
        except (OSError, TypeError):
            continue
    return None
