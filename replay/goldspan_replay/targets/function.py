"""A Python function as the agent: sync or async, returning or streaming, decorated or not."""

import functools
import inspect
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

import goldspan
from goldspan import attributes
from goldspan.calls.capture import capture
from goldspan_replay.config import EvalConfig
from goldspan_replay.results.result import plain
from goldspan_replay.targets.loading import agent_from, is_factory
from goldspan_replay.targets.reply import ORIGIN, Conversation, Reply, numbers_in, read_data
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError, Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.codec import from_sdk
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from goldspan_user_code import deadline

_RETRIES = 5  # For a call that another case's hang has held up.
_OFFERED = ("context", "history", "session_id", "file")


class FunctionTarget:
    def __init__(self, function: Callable[..., Any], name: str, config: EvalConfig) -> None:
        """`function` is the agent, or a factory of it."""
        self.factory = function if is_factory(function) else None
        function = agent_from(function, name) if self.factory else function
        if inspect.isclass(function):
            raise InputError(
                f"{name} is a class. Name a function that creates the agent and returns its method."
            )
        if not callable(function):
            raise InputError(
                f"{name} is not a function. Name the function that answers a question."
            )
        self.name, self.function = name, function

        # Behind a plain function, a decorated generator starts inside our span and not beside it.
        @functools.wraps(function, updated=())
        def agent(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        self._traced = goldspan.agent(agent, name=getattr(function, "__name__", name))
        self._decorated = hasattr(getattr(function, "func", function), "__wrapped__")
        self._config = config
        self._prices = Prices(config.prices)
        try:
            self._signature: inspect.Signature | None = inspect.signature(function)
        except ValueError:  # Some built-in functions have none.
            self._signature = None

    def fresh(self) -> "FunctionTarget":
        """A new agent from the factory, with no memory. Without a factory, this same one."""
        return FunctionTarget(self.factory, self.name, self._config) if self.factory else self

    def check(self, cases: Sequence[Case]) -> None:
        """Refuses a function that cannot be called with the cases."""
        offered = [name for name in _OFFERED if self._names(name)]
        try:
            if self._signature:
                self._signature.bind("input", **dict.fromkeys(offered))
        except TypeError as error:
            raise InputError(f"{self.name} cannot be called as agent(input): {error}") from error
        for case in cases:
            for turn in case.turns or [case]:
                if turn.file and turn.input and not self._takes("file"):
                    raise InputError(
                        f"The case {case.id} has a file, but {self.name} takes no `file` argument."
                    )

    def ask(self, turn: Case, conversation: Conversation) -> Reply:
        case = conversation.case
        file = Path(turn.file) if turn.file else None
        given = turn.input if turn.structured_input is None else turn.structured_input
        if file and not turn.input and not self._names("file"):
            given, file = file, None
        offered = {
            "context": turn.context or case.context,
            "history": [dict(message) for message in conversation.history],
            "session_id": conversation.id,
            "file": file,
        }
        wanted = offered | {"history": case.turns, "session_id": case.turns}
        options = {
            name: value
            for name, value in offered.items()
            if (self._takes(name) if wanted[name] else self._needs(name))
        }
        with goldspan.session(conversation.id):
            return _as_returned(self.call(turn, [given], options))

    def call(self, turn: Case, args: Sequence[Any], kwargs: dict[str, Any]) -> Reply:
        """One traced call, in a copy of the current context."""
        settings = self._config.eval
        for _ in range(_RETRIES):
            result, error, blocked = None, None, False
            with capture(origin=ORIGIN, allow_side_effects=settings.allow_side_effects) as captured:
                start_ns, started = time.time_ns(), time.perf_counter()
                try:
                    result = self._complete(args, kwargs)
                except deadline.DeadlineError as late:
                    error = f"timeout: no answer within {settings.timeout:g} s"
                    blocked = isinstance(late, deadline.BlockedLoopError)
                except BaseException as raised:
                    error = f"{type(raised).__name__}: {raised}"
                latency_ms = (time.perf_counter() - started) * 1000
            if not blocked:
                break
        spans = _one_trace(list(captured.spans), decorated=self._decorated)
        run = (spans and assemble(read_trace(from_sdk(spans)), self._prices)) or Run(origin=ORIGIN)
        run = replace(run, input=turn.input, start_ns=start_ns, latency_ms=latency_ms)
        if error:
            return Reply(replace(run, output=None, error=True), error)
        root = (spans[-1].attributes or {}) if spans else {}
        reply = Reply(run, numbers=numbers_in(run.dimensions.items()))
        if isinstance(result, str) and (run.truncated or not run.output):
            reply = replace(reply, run=_with_whole_output(run, result))
        if isinstance(result, str) or attributes.STREAM in root:
            return reply
        data = json.loads(str(root.get(attributes.RESULT, "null")))
        if attributes.TRUNCATED in root and isinstance(result, dict):  # Scorers get all of it.
            data, reply = plain(result), replace(reply, run=_with_whole_output(run, None))
        return read_data(reply, data, turn, self._config.target, self._prices)

    def _complete(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        timeout = self._config.eval.timeout
        end = time.monotonic() + timeout
        result = deadline.call(lambda: _drain(self._traced(*args, **kwargs), end), timeout)
        if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
            return deadline.finish(_drain_async(result, end), end - time.monotonic())
        return result

    def _names(self, name: str) -> bool:
        """Whether a parameter after the first has that name."""
        return bool(self._signature and name in list(self._signature.parameters)[1:])

    def _takes(self, name: str) -> bool:
        parameters = self._signature.parameters.values() if self._signature else ()
        return self._names(name) or any(each.kind is each.VAR_KEYWORD for each in parameters)

    def _needs(self, name: str) -> bool:
        if not (self._signature and self._names(name)):
            return False
        return self._signature.parameters[name].default is inspect.Parameter.empty


def _with_whole_output(run: Run, output: str | None) -> Run:
    """The span's copy of the answer was cut, but the function's own result is whole."""
    parts = tuple(part for part in run.truncated_parts if part != "output")
    return replace(run, output=output, truncated_parts=parts)


def _as_returned(reply: Reply) -> Reply:
    """Clears the output of a function that returned nothing, which assembly fills from a model."""
    facts = reply.run.attributes
    if facts.get(attributes.RESULT) == '""':
        return replace(reply, run=replace(reply.run, output=""))
    if facts.get(attributes.RESULT) == "null" and "gen_ai.output.messages" not in facts:
        return replace(reply, run=replace(reply.run, output=None))
    return reply


def _drain(result: Any, end: float) -> Any:
    """Reads a stream to its end, joining it if it is text."""
    if not isinstance(result, Iterator):
        return result
    items = []
    for item in result:
        if time.monotonic() > end:
            raise deadline.DeadlineError
        items.append(item)
    return _joined(items)


async def _drain_async(result: Any, end: float) -> Any:
    result = await result if inspect.isawaitable(result) else result
    if isinstance(result, AsyncIterator):
        return _joined([item async for item in result])
    return _drain(result, end)


def _joined(items: list[Any]) -> Any:
    return "".join(items) if all(isinstance(item, str) for item in items) else items


def _one_trace(spans: list[ReadableSpan], *, decorated: bool) -> list[ReadableSpan]:
    """The call's spans with the root span last. Ours is left out if it repeats the agent's."""
    if not spans:
        return []
    root = min(spans, key=lambda span: span.start_time or 0)
    inner = [s for s in spans if s is not root and s.context.trace_id == root.context.trace_id]
    children = [s for s in inner if s.parent and s.parent.span_id == root.context.span_id]
    if decorated and len(children) == 1:
        ours, theirs = root.attributes or {}, children[0].attributes or {}
        same = all(ours.get(key) == theirs.get(key) for key in (attributes.KIND, attributes.RESULT))
        if same and ours.keys() - {"gen_ai.output.messages"} <= theirs.keys():
            root = children[0]
    return [*(span for span in inner if span is not root), root]
