"""Answers an agent's calls from a recording. Each recorded call answers once, and no other runs."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, NoReturn

from opentelemetry.sdk.trace import ReadableSpan

import goldspan
from goldspan.calls.intercept import Answer, Call, intercept
from goldspan.decorators import is_declared
from goldspan.messages import Json
from goldspan.scope import state
from goldspan_replay.playback.history import with_history
from goldspan_replay.playback.recording import ANSWERED_KINDS, RecordedCall
from goldspan_replay.playback.request import CallMatcher, describe
from goldspan_replay.playback.tool_requests import hosted_tools, offered_tools, requested_tools
from goldspan_replay.results.played_calls import Miss, Played, Source
from goldspan_replay.targets.threads import bare_threads
from goldspan_scorers.failures.of_run import met_an_outage

_DIFFERENCES = 3  # How many of them a miss shows.
_ANY_NUMBER = 1_000_000  # Of calls, where the model's reply is not seen.
_THREAD_WAIT = 2.0  # Seconds to wait for threads that the agent left running.

# Takes the name of an API, such as "openai.chat", and a request's body; returns the body to send.
RequestEditor = Callable[[str, Json], Json]

server_tools: set[str] = set()  # Those that an MCP server has listed, perhaps before the run.


class ReplayStopped(BaseException):
    """It is not an Exception, so that an agent's retries and fallbacks do not go on after it."""


@dataclass(frozen=True, kw_only=True)
class PlayOptions:
    live: Collection[str] = ()  # The tools and retrievers that really run, and `llm` for models.
    ignore: Collection[str] = ()
    edit_request: RequestEditor | None = None  # For trying another model or system prompt.
    # Also answer threads that did not inherit the agent's context. Only one player at a time can.
    # Turn it off to play several at once, inside `calls_blocked`, which stops such threads.
    all_threads: bool = True
    outages: bool = False  # A model that is live still fails where the recording met an outage.


def ways_to_answer(name: str, kind: str = "tool") -> str:
    return (
        f"To answer it from the recording, name its function with --{kind} module:function "
        f"(`{kind}s` under [replay]) or decorate it with @goldspan.{kind}. "
        f"If it is safe to run, or the agent never runs it, add --live {name}"
    )


class Player:
    def __init__(self, calls: Sequence[RecordedCall], options: PlayOptions) -> None:
        self._calls, self.options = calls, options
        self._lock = threading.RLock()
        self.unused = list(calls)
        self.answered: list[RecordedCall] = []
        self.played: list[Played] = []
        self.unmatched: list[Played] = []  # Live calls that the recording does not have.
        self.miss: Miss | None = None  # The first. It stands even if the agent catches it.
        self.intercepted: set[str] = set()  # The tools that an adapter will see before they run.
        self.control_flow: set[str] = set()  # Handoffs and structured outputs, which run nothing.
        self.requested: set[str] = set()  # The tools that a model's reply has asked for.
        self._awaited = Counter[str]()  # How many of those requests the agent has yet to carry out.
        asked = {name for call in calls if call.kind == "llm" for name in _requested_in(call)}
        # The recorded calls of tools that the agent's code made by itself.
        self.unrequested = [c for c in calls if c.kind == "tool" and c.name not in asked]
        # Keeps other functions with a tool's name from running in its place.
        self.guard: Callable[[str], None] = lambda name: None
        self.other_models: dict[str, str] = {}  # The recorded model that answered for each.
        self.session_alias: tuple[str, str] | None = None  # The agent's id, and the recorded one.
        self.adds_history = False  # The agent's memory lacks the turns that its requests need.

    @contextmanager
    def playing(self) -> Iterator[None]:
        if not self.options.all_threads:
            with intercept(self):
                yield
            return
        before = set(threading.enumerate())
        with intercept(self), bare_threads(interceptor=self):
            yield
            end = time.monotonic() + _THREAD_WAIT
            for thread in set(threading.enumerate()) - before:
                if thread.name.startswith("Thread-"):  # Not a pool's, which stay when idle.
                    thread.join(max(end - time.monotonic(), 0))

    def __call__(self, call: Call) -> Answer | None:
        """The SDK's interceptor, for decorated functions and model clients."""
        if call.kind not in ANSWERED_KINDS or (found := self.match(call)) is None:
            return None
        matcher, step = CallMatcher(call, self.options.ignore), len(self.played)
        if call.kind == "llm":
            self.check_tools(_requested_in(found))
            self._note_other_model(call, found)
        if call.kind == "llm" and call.function and (model := found.model_call):
            goldspan.record_usage(
                model=model.model,
                provider=model.provider,
                input_tokens=model.usage.input_tokens,
                output_tokens=model.usage.output_tokens,
                cache_read_tokens=model.usage.cache_read_tokens,
                cache_write_tokens=model.usage.cache_write_tokens,
            )

        def past_end(problem: str) -> ReplayStopped:
            return self._stop(self._miss(matcher, "incomplete", problem, step=step))

        return matcher.answer(found, past_end)

    def match(self, call: Call) -> RecordedCall | None:
        """Returns the recorded call that answers this one, or None if it may really run."""
        call = call._replace(
            recorded=self.with_recorded_session(call.recorded),
            redacted=self.with_recorded_session(call.redacted),
        )
        matcher = CallMatcher(call, self.options.ignore)
        with self._lock:
            if self.miss:
                raise ReplayStopped(str(self.miss))
            self._awaited[call.name] = max(self._awaited[call.name] - 1, 0)
            outage = self._outage(matcher)
            found = outage or self._find(matcher)
            if found:
                self.unused.remove(found)
            source: Source = "recording" if outage else self._source(matcher, found)
            self._note(call.kind, call.name, matcher.label, source)
            if found is None:
                self.unmatched.append(self.played[-1])
            if found is None or source != "recording":
                return None
            self.answered.append(found)
            self.unused = [each for each in self.unused if each.span_id not in found.inner]
            return found

    def prepare_request(self, api: str, body: Json) -> Json:
        """A client's request as it is to be matched, or sent to a live model."""
        models = [each.model_call for each in self._calls if each.kind == "llm" and each.model_call]
        if self.adds_history and models:
            place = min(sum(call.kind == "llm" for call in self.played), len(models) - 1)
            body = with_history(api, body, models[place].input)
        return self.options.edit_request(api, body) if self.options.edit_request else body

    def check_tools(self, requested: Iterable[str]) -> None:
        """Stops the run before a reply reaches the agent, if a tool in it could run unseen."""
        with self._lock:
            for name in requested:
                self.requested.add(name)
                if self._can_answer(name):
                    self._await(name, 1)
                    continue
                if name not in self.options.live:
                    problem = f"the model asks for the tool {name}, which replay cannot answer"
                    raise self._refuse("tool", name, problem, ways_to_answer(name))
                self._note("tool", name, f"{name}(…)", "live")
                self.unused = [each for each in self.unused if each.name != name]

    def check_other_client(self, path: str, request: Json) -> None:
        """Stops a request that cannot be answered, unless it is live and no tool could run."""
        with self._lock:
            if self.miss:
                raise ReplayStopped(str(self.miss))
            if not self.is_live("llm", path):
                problem = "the agent asks a model through a client that replay cannot answer"
                advice = (
                    "To ask the model for real, add --live llm. To answer it from the recording, "
                    "decorate the function that asks it with @goldspan.llm"
                )
                raise self._refuse("llm", path, problem, advice)
            for name in offered_tools(request):
                self.requested.add(name)
                if self._can_answer(name):
                    self._await(name, _ANY_NUMBER)
                elif name not in self.options.live:
                    problem = f"the request offers the tool {name}, which replay cannot answer"
                    raise self._refuse("tool", name, problem, ways_to_answer(name))
            around = state.get()[1]
            if not (around and around.site.kind == "llm"):  # If so, the call is noted already.
                self._note("llm", path, path, "live")

    def awaits(self, name: str) -> bool:
        """Whether a model has asked for that tool, and the agent has yet to call it."""
        return self._awaited[name] > 0

    def refuse_function(self, name: str, function: str) -> NoReturn:
        problem = f"the agent calls {function}, but replay answers another function as {name}"
        advice = (
            f"If this one is the tool, add --tool {name}={function}. If it is safe to run, "
            "decorate it with @goldspan.step"
        )
        with self._lock:
            raise self._refuse("tool", name, problem, advice)

    def is_live(self, kind: str, name: str) -> bool:
        live = self.options.live
        if name in live or (kind == "llm" and "llm" in live):
            return True
        # A live search may embed its query, or have a model rewrite it.
        around = state.get()[1]
        while kind == "llm" and around:
            if around.site.kind in ANSWERED_KINDS and around.site.name in live:
                return True
            around = around.parent
        return False

    def with_recorded_session(self, data: Any) -> Any:
        """JSON data with the recorded session id in place of the one that the agent was given."""
        if not self.session_alias:
            return data
        if isinstance(data, dict):
            return {key: self.with_recorded_session(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self.with_recorded_session(item) for item in data]
        return data.replace(*self.session_alias) if isinstance(data, str) else data

    def _can_answer(self, name: str) -> bool:
        known = (self.intercepted, self.control_flow, server_tools)
        return any(name in names for names in known) or is_declared(name)

    def _await(self, name: str, calls: int) -> None:
        if name not in self.control_flow and name not in self.options.live:
            self._awaited[name] += calls
            self.guard(name)

    def _find(self, matcher: CallMatcher) -> RecordedCall | None:
        """The earliest unused call that matches. One that needs nothing ignored goes first."""
        candidates = list(filter(matcher.is_same_function, self.unused))
        for exactly in (True, False):
            for recorded in candidates:
                if not any(matcher.differences(recorded, exactly=exactly)):
                    return recorded
        return None

    def _outage(self, matcher: CallMatcher) -> RecordedCall | None:
        """The same model's outage at this place among the model calls, whatever the request."""
        call = matcher.call
        if not (self.options.outages and call.kind == "llm" and self.is_live("llm", call.name)):
            return None
        place = sum(each.kind == "llm" for each in self.played)
        for each in [each for each in self._calls if each.kind == "llm"][: place + 1]:
            model = each.model_call
            is_pending = each in self.unused and matcher.is_same_function(each)
            if is_pending and model and met_an_outage(model):
                names = (model.requested_model, model.model)
                if not any(names) or call.recorded.get("model") in (None, *names):
                    return each
        return None

    def _source(self, matcher: CallMatcher, found: RecordedCall | None) -> Source:
        call = matcher.call
        may_run = not call.side_effects or state.get()[0].allow_side_effects
        if self.is_live(call.kind, call.name):
            if call.kind == "llm":
                self._check_hosted_tools(call)
            if may_run:
                return "live"
            miss = self._miss(matcher, "side_effects", "it is declared to have side effects")
        elif found is None:
            miss = self._unrecorded(matcher)
        elif found.has_sub_agent and may_run:
            return "run again"
        elif problem := matcher.unusable(found):
            miss = self._miss(matcher, "incomplete", problem)
        else:
            return "recording"
        self._note(call.kind, call.name, matcher.label, "refused")
        raise self._stop(miss)

    def _note_other_model(self, call: Call, recorded: RecordedCall) -> None:
        """Libraries name models in too many ways for another name to be a miss."""
        model, asked = recorded.model_call, call.recorded.get("model")
        if model and model.model and isinstance(asked, str):
            names = [name for name in (model.model, model.requested_model) if name]
            if not any(asked in name or name in asked for name in names):
                self.other_models[asked] = model.model

    def _check_hosted_tools(self, call: Call) -> None:
        for name in hosted_tools(call.recorded):
            if name not in self.options.live:
                problem = f"the request offers the tool {name}, which the provider would run"
                advice = f"If it is safe to run, add --live {name}"
                raise self._refuse("tool", name, problem, advice)
            self.requested.add(name)

    def _refuse(self, kind: str, name: str, problem: str, advice: str) -> ReplayStopped:
        step = len(self.played) + 1
        self._note(kind, name, name, "refused")
        return self._stop(
            Miss(step=step, call=name, reason="no_hook", problem=problem, advice=advice)
        )

    def _stop(self, miss: Miss) -> ReplayStopped:
        self.miss = self.miss or miss
        return ReplayStopped(str(self.miss))

    def _note(self, kind: str, name: str, label: str, source: Source) -> None:
        self.played.append(Played(kind=kind, name=name, call=label, source=source))

    def _unrecorded(self, matcher: CallMatcher) -> Miss:
        candidates = list(filter(matcher.is_same_function, self._calls))
        gaps = {each: list(islice(matcher.differences(each), 100)) for each in candidates}
        if used := sum(not gap for gap in gaps.values()):
            count = {1: "its one recording is", 2: "both of its recordings are"}
            problem = f"{count.get(used, f'all {used} of its recordings are')} used up"
            return self._miss(matcher, "used_up", problem)
        if not candidates:
            is_model = matcher.call.kind == "llm"
            expected = [each for each in self.unused if (each.kind == "llm") == is_model]
            problem = f"the recording has no call of {matcher.call.name}"
            return self._miss(matcher, "unknown", problem, nearest=next(iter(expected), None))
        nearest = min(candidates, key=lambda each: (each not in self.unused, len(gaps[each])))
        shown = tuple(gaps[nearest][:_DIFFERENCES])
        problem = "no recorded call has these arguments"
        return self._miss(matcher, "different", problem, nearest=nearest, differences=shown)

    def _miss(
        self,
        matcher: CallMatcher,
        reason: Any,
        problem: str,
        *,
        step: int | None = None,
        nearest: RecordedCall | None = None,
        **details: Any,
    ) -> Miss:
        call = matcher.call
        if reason == "side_effects":
            advice = "To let it run, add --allow-side-effects"
        elif call.kind == "llm":
            advice = "To try a new prompt or model on the recorded tool results, add --live llm"
        else:
            advice = f"If it is safe to run, add --live {call.name}"
            if call.side_effects:
                advice = f"It has side effects, so --live {call.name} needs --allow-side-effects"
            if reason == "different":
                advice += "; if the argument does not matter, name it with --ignore"
        return Miss(
            step=step or len(self.played) + 1,
            call=matcher.label,
            reason=reason,
            problem=problem,
            advice=advice,
            nearest=label_of(nearest) if nearest else None,
            **details,
        )


def _requested_in(recorded: RecordedCall) -> list[str]:
    replies = recorded.model_call.output if recorded.model_call else ()
    names = [call.name for reply in replies for call in reply.tool_calls if not call.hosted]
    return list(dict.fromkeys([*names, *requested_tools(recorded.result)]))


def label_of(recorded: RecordedCall) -> str:
    has_no_request = recorded.kind == "llm" and not recorded.from_sdk
    return describe(recorded.kind, recorded.name, None if has_no_request else recorded.arguments)


def current_player() -> Player | None:
    """The player that answers this thread or task, if it is in a replay."""
    interceptor = state.get()[0].interceptor
    return interceptor if isinstance(interceptor, Player) else None


class _BlockingPlayer(Player):
    def match(self, call: Call) -> RecordedCall | None:
        raise ReplayStopped(f"{call.name} was called from a thread that is in no replay.")

    def check_other_client(self, path: str, request: Json) -> None:
        raise ReplayStopped(f"{path} was called from a thread that is in no replay.")

    def awaits(self, name: str) -> bool:
        return True  # The thread may be working for any of the runs in progress.


def is_playing() -> bool:
    """Whether a recording answers this thread or task."""
    player = current_player()
    return player is not None and not isinstance(player, _BlockingPlayer)


def calls_blocked() -> AbstractContextManager[list[ReadableSpan]]:
    """Refuses the calls of threads that outlive their replay, or that no player answers."""
    return bare_threads(interceptor=_BlockingPlayer((), PlayOptions()))


def unblocked() -> AbstractContextManager[None]:
    """Within `calls_blocked`, lets this thread's calls through: those of scorers and factories."""
    return intercept(lambda _: None)
