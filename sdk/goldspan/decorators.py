"""`agent`, `tool`, `retriever`, `llm` and `step`: one span for each call of a function."""

import functools
import inspect
import weakref
from collections.abc import Callable, Coroutine, Iterable, Mapping
from types import CoroutineType, FunctionType, MethodType
from typing import Any, TypedDict, TypeVar, Unpack, overload

from goldspan import attributes
from goldspan.call_data import CallSite
from goldspan.calls import streams
from goldspan.calls.active_call import ActiveCall, is_idle
from goldspan.calls.binding import Binder, by_name, make_binder
from goldspan.calls.intercept import Answer, apply_interceptor
from goldspan.clients.model_call import read_response
from goldspan.scope import TracePosition
from goldspan.values import valid_unicode

F = TypeVar("F", bound=Callable[..., Any])

_OPERATIONS = {
    "agent": "invoke_agent",
    "tool": "execute_tool",
    "retriever": "retrieval",
    "llm": "chat",
}
# The decorated tools and retrievers that exist, by name and by kind.
_declared: dict[str | tuple[str], weakref.WeakSet[Any]] = {}


class Options(TypedDict, total=False):
    name: str  # In place of the function's name.
    ignore: str | Iterable[str]  # Arguments to leave out.
    input: Callable[..., object]  # Takes the arguments that it names, gives the user's words.
    output: Callable[[Any], object]  # Takes the result, or each item of a stream; gives its text.
    failed: Callable[[Any], object]  # Takes the same, and says whether it means failure.
    not_errors: Iterable[type[BaseException]]  # Exceptions that are control flow.
    side_effects: bool  # Evaluation traffic may not run it.
    model: str  # For `llm`.


class Decorator:
    """Traces a function, method, coroutine or generator. Use it bare or with `Options`."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    @overload
    def __call__(self, function: F, /, **options: Unpack[Options]) -> F: ...
    @overload
    def __call__(self, function: str = ..., /, **options: Unpack[Options]) -> Callable[[F], F]: ...
    def __call__(self, function: Any = None, /, **options: Unpack[Options]) -> Any:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"goldspan.{self._kind} has no option {min(unknown)!r}")
        if isinstance(function, str):
            function, options["name"] = None, function
        if function is None:
            return functools.partial(self, **options)
        if isinstance(function, staticmethod | classmethod):
            return type(function)(self(function.__func__, **options))
        site = _site(self._kind, function, options)
        bind = make_binder(function, options.get("ignore", ()))
        # An object that is called has its kind of function in its class.
        code = (function, type(function).__call__)
        if any(map(inspect.isgeneratorfunction, code)):
            return _declare(site, _GeneratorFunction(function, site, bind, asynchronous=False))
        if any(map(inspect.isasyncgenfunction, code)):
            return _declare(site, _GeneratorFunction(function, site, bind, asynchronous=True))
        trace = _trace_coroutine if any(map(inspect.iscoroutinefunction, code)) else _trace_function
        traced = functools.wraps(function)(trace(function, site, bind))
        vars(traced)["goldspan"] = site.name
        return _declare(site, traced)


def _declare(site: CallSite, traced: Any) -> Any:
    if site.kind in ("tool", "retriever"):
        for key in (site.name, (site.kind,)):
            _declared.setdefault(key, weakref.WeakSet()).add(traced)
    return traced


def is_declared(name: str) -> bool:
    """Whether a decorated tool or retriever has this name, so that an interceptor will see it."""
    return bool(_declared.get(name))


def has_retriever() -> bool:
    return bool(_declared.get(("retriever",)))


def _site(kind: str, function: Callable[..., Any], options: Options) -> CallSite:
    named = function.func if isinstance(function, functools.partial) else function
    name = valid_unicode(options.get("name") or getattr(named, "__name__", type(named).__name__))
    metadata = {attributes.KIND: kind, attributes.NAME: name}
    span_name = name
    if operation := _OPERATIONS.get(kind):
        metadata["gen_ai.operation.name"] = operation
        span_name = f"{operation} {options.get('model', name)}"
    if kind in ("agent", "tool"):
        metadata[f"gen_ai.{kind}.name"] = name
    if "model" in options:
        metadata["gen_ai.request.model"] = options["model"]
    return CallSite(
        kind=kind,
        name=name,
        span_name=span_name,
        metadata=metadata,
        function=function,
        input=by_name(options["input"]) if "input" in options else None,
        output=options.get("output"),
        failed=options.get("failed"),
        not_errors=tuple(options.get("not_errors", ())),
        side_effects=options.get("side_effects", False),
    )


def _trace_function(
    function: Callable[..., Any], site: CallSite, bind: Binder
) -> Callable[..., Any]:
    # Some decorators hide a coroutine function behind a plain one.
    awaited = inspect.iscoroutinefunction(inspect.unwrap(function))

    def traced(*args: Any, **kwargs: Any) -> Any:
        if is_idle() and not site.side_effects:
            return function(*args, **kwargs)
        arguments = bind(args, kwargs)
        active = ActiveCall(site, arguments)
        try:
            with active.position:
                answer = apply_interceptor(active, arguments, stream=False)
                if answer is None:
                    result = function(*args, **kwargs)
                else:
                    result = _give_later(answer) if awaited else _give(answer, streams.play)
        except BaseException as error:
            active.end(error)
            raise
        if type(result) is CoroutineType:
            return _finish_later(active, result)
        return _finish(active, result)

    return traced


def _trace_coroutine(
    function: Callable[..., Any], site: CallSite, bind: Binder
) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        if is_idle() and not site.side_effects:
            return await function(*args, **kwargs)
        arguments = bind(args, kwargs)
        active = ActiveCall(site, arguments)

        async def call() -> Any:
            answer = apply_interceptor(active, arguments, stream=False)
            return await (function(*args, **kwargs) if answer is None else _give_later(answer))

        return await _finish_later(active, call())

    return traced


def _give(answer: Answer, play: Callable[[Answer], Any]) -> Any:
    if answer.items is not None:
        return play(answer)
    if answer.error:
        raise answer.error
    return answer.value


async def _give_later(answer: Answer) -> Any:
    return _give(answer, streams.play_async)


def _finish(active: ActiveCall, result: Any) -> Any:
    if type(result) is not str and (followed := streams.follow_result(active, result)) is not None:
        return followed
    active.returned(result)
    if active.site.kind == "llm":
        read_response(active, result)
    active.end()
    return result


async def _finish_later(active: ActiveCall, pending: Coroutine[Any, Any, Any]) -> Any:
    try:
        with active.position:
            result = await pending
    except BaseException as error:
        active.end(error)
        raise
    return _finish(active, result)


class _GeneratorFunction:
    """A traced generator function.

    A real one runs nothing until its first step, when the conversation in which it was called may
    be over. So this is an object, which passes for the function wherever frameworks inspect it.
    """

    def __init__(
        self, function: Callable[..., Any], site: CallSite, bind: Binder, *, asynchronous: bool
    ) -> None:
        functools.update_wrapper(self, function)
        self._function, self._site, self._bind = function, site, bind
        self.goldspan = site.name
        self._follow: Any = streams.follow_async if asynchronous else streams.follow
        self._play = streams.play_async if asynchronous else streams.play

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        live = self._function(*args, **kwargs)  # Runs none of its body, but checks the arguments.
        if is_idle() and not self._site.side_effects:
            return live
        return self._follow(
            functools.partial(self._start, TracePosition.here(), self._bind(args, kwargs), live)
        )

    def _start(
        self, position: TracePosition, arguments: Mapping[str, Any], live: Any
    ) -> tuple[ActiveCall, Any]:
        with position:
            active = ActiveCall(self._site, arguments)
        try:
            answer = apply_interceptor(active, arguments, stream=True)
        except BaseException as error:
            active.end(error)
            raise
        return active, live if answer is None else self._play(answer)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)  # `__code__` and the like, for `inspect`.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType if inspect.isfunction(self._function) else _GeneratorFunction

    def __reduce__(self) -> str:
        return str(self.__qualname__)  # Pickled and copied by name, as functions are.


agent = Decorator("agent")
tool = Decorator("tool")
retriever = Decorator("retriever")
llm = Decorator("llm")
step = Decorator("step")
