"""A user's own function or class as a scorer. It is imported and run only in worker processes."""

import functools
import inspect
import logging
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from goldspan_files.config import unknown
from goldspan_scorers.cases.case import Case
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply, fingerprint
from goldspan_traces import InputError, Run
from goldspan_user_code.loading import load_object
from goldspan_user_code.worker_pool import TaskLimits, WorkerLostError, WorkerPool

logger = logging.getLogger(__name__)

_LIMITS = {"deadline_seconds": (30, 86_400), "max_memory_mb": (1024, 2**20)}  # Default and maximum.
_SETTING_OF = {"timeout": "deadline_seconds", "out_of_memory": "max_memory_mb"}
# A scorer that fails on every run would cost each a full deadline or a new process. After this
# many timeouts or lost processes in a row, it is paused for this many deadlines.
_MOST_TIMEOUTS = 3
_MOST_LOSSES = 20
_PAUSE_DEADLINES = 10


def custom_scorer(
    name: str, use: str, settings: Mapping[str, Any], other_keys: list[str], pool: WorkerPool
) -> Scorer:
    """Settings are keyword arguments of the function, or of the class that `use` names."""
    settings = dict(settings)
    limits = TaskLimits(*(_limit(key, settings) for key in _LIMITS))
    code = _UserScorer(use, pickle.dumps(settings), (*other_keys, *_LIMITS))
    try:
        version, needs_case = pool.run(code)
    except WorkerLostError as error:
        raise InputError(f"{use} {error} while it was being loaded") from error
    function = IsolatedCalls(name, code, limits, pool)
    return Scorer(name=name, version=version, function=function, needs_case=needs_case)


@dataclass(frozen=True)
class _UserScorer:
    """What a worker process needs to load the scorer. Its methods run in that process."""

    use: str
    settings: bytes  # Pickled, so that this can be hashed.
    other_keys: tuple[str, ...]

    def __call__(self) -> tuple[str, bool]:
        """Loads the scorer, and returns its version and whether it needs a case."""
        scorer = _load(self)
        return scorer.version, scorer.needs_case

    def score(self, run: Run, case: Case | None) -> Score:
        try:
            return apply(_load(self), run, case)
        except KeyboardInterrupt:  # A worker ignores Ctrl-C, so the scorer raised it itself.
            return Score.error("the scorer raised KeyboardInterrupt", cause="exception")


@dataclass
class IsolatedCalls:
    """Sends each run to a worker process, and turns the loss of that process into a score."""

    name: str
    code: _UserScorer
    limits: TaskLimits
    pool: WorkerPool
    clock: Callable[[], float] = time.monotonic
    _timeouts: int = 0
    _losses: int = 0
    _last_loss: float = 0.0

    def __call__(self, run: Run, case: Case | None) -> Score:
        started = self.clock()
        keeps_failing = self._timeouts >= _MOST_TIMEOUTS or self._losses >= _MOST_LOSSES
        if keeps_failing and started < self._last_loss + _PAUSE_DEADLINES * self.limits.seconds:
            reason = f"the scorer is paused, since its last {self._losses} calls hung or crashed"
            return Score.error(reason, cause="unavailable")
        task = functools.partial(self.code.score, run, case)
        try:
            score = self.pool.run(task, self.limits, setup=self.code)
        except WorkerLostError as error:
            if started >= self._last_loss:  # Calls that fail side by side count as one.
                self._timeouts += error.cause == "timeout"
                self._losses, self._last_loss = self._losses + 1, self.clock()
            return self._lost(run, error)
        self._timeouts = self._losses = 0
        return score

    def _lost(self, run: Run, error: WorkerLostError) -> Score:
        setting = _SETTING_OF.get(error.cause)
        what = f"{error}, which is its limit ({setting})" if setting else str(error)
        where = f" on trace {run.trace_id}" if run.trace_id else ""
        logger.warning("The scorer %s %s%s.", self.name, what, where)
        return Score.error(f"the scorer {what}", cause=error.cause)


@functools.cache
def _load(code: _UserScorer) -> Scorer:
    use, settings = code.use, pickle.loads(code.settings)
    target = load_object(use)
    if not callable(target):
        raise InputError(f"{use} is a {type(target).__name__}, not a function")
    _check_keys(target, settings, list(code.other_keys))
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
        return function(*bound.args, **bound.kwargs)

    try:
        arguments(Run(), None)
    except TypeError as error:
        raise InputError(f"{use} must take (run) or (run, case): {error}") from error
    return Scorer(
        name=use,
        version=fingerprint(_source(target) or use, settings),
        function=call,
        needs_case=parameter is not None and parameter.default is parameter.empty,
    )


def _limit(key: str, settings: dict[str, Any]) -> float:
    """Takes a limit out of the settings."""
    default, most = _LIMITS[key]
    value = settings.pop(key, default)
    if type(value) not in (int, float) or not 0 < value <= most:
        raise InputError(f"{key} must be over 0 and at most {most}, not {value!r}")
    return float(value)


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
