"""The interceptor of a replay. Each recording answers once, and no other call runs unasked."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import goldspan
from goldspan.calls.intercept import Answer, Call, intercept
from goldspan.scope import state
from goldspan_replay.playback.recording import ANSWERED, Recorded
from goldspan_replay.playback.request import Request, describe
from goldspan_replay.results.played_calls import Miss, Played, Source
from goldspan_replay.targets.threads import bare_threads

_DIFFERENCES = 3  # Shown of a miss.
_LINGER = 2.0  # Seconds to wait for threads that the agent left running.


class Diverged(BaseException):
    """Not an Exception, so that an agent's retries and fallbacks do not go on after it."""


class Player:
    """`live` names the tools and retrievers that really run, and `llm` opens every model."""

    def __init__(
        self, calls: Sequence[Recorded], live: Collection[str], ignore: Collection[str]
    ) -> None:
        self._calls, self._live, self._ignore = calls, live, ignore
        self._lock = threading.Lock()
        self.unused = list(calls)
        self.answered: list[Recorded] = []
        self.played: list[Played] = []
        self.unmatched: list[Played] = []  # Live calls that the recording does not have.
        self.miss: Miss | None = None  # The first. It stands even if the agent catches it.

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Answers every thread of the process, so only one player may play at a time."""
        before = set(threading.enumerate())
        with intercept(self), bare_threads(interceptor=self):
            yield
            end = time.monotonic() + _LINGER
            for thread in set(threading.enumerate()) - before:
                if thread.name.startswith("Thread-"):  # Not a pool's, which stay when idle.
                    thread.join(max(end - time.monotonic(), 0))

    def __call__(self, call: Call) -> Answer | None:
        if call.kind not in ANSWERED:
            return None
        request = Request(call, self._ignore)
        with self._lock:
            if self.miss:
                raise Diverged(str(self.miss))
            found = self._take(request)
            source = self._source(request, found)
            self._note(request, source)
            if found is None:
                self.unmatched.append(self.played[-1])
            if found is None or source != "recording":
                return None
            self.answered.append(found)
            self.unused = [each for each in self.unused if each.span_id not in found.inner]
            step = len(self.played)
        if call.kind == "llm" and call.function and (model := found.model_call):
            goldspan.record_usage(
                model=model.model,
                provider=model.provider,
                input_tokens=model.usage.input_tokens,
                output_tokens=model.usage.output_tokens,
                cache_read_tokens=model.usage.cache_read_tokens,
                cache_write_tokens=model.usage.cache_write_tokens,
            )

        def overrun(problem: str) -> Diverged:
            self.miss = self.miss or self._miss(request, "incomplete", problem, step=step)
            return Diverged(str(self.miss))

        return request.answer(found, overrun)

    def _take(self, request: Request) -> Recorded | None:
        """The earliest unused recording that matches; one that needs nothing ignored goes first."""
        alike = list(filter(request.is_like, self.unused))
        for exactly in (True, False):
            for recorded in alike:
                if not any(request.differences(recorded, exactly=exactly)):
                    self.unused.remove(recorded)
                    return recorded
        return None

    def _source(self, request: Request, found: Recorded | None) -> Source:
        call = request.call
        may_run = not call.side_effects or state.get()[0].allow_side_effects
        if self._is_open(call):
            if may_run:
                return "live"
            miss = self._miss(request, "side_effects", "it is declared to have side effects")
        elif found is None:
            miss = self._unrecorded(request)
        elif found.delegates and may_run:
            return "run again"
        elif flaw := request.flaw(found):
            miss = self._miss(request, "incomplete", flaw)
        else:
            return "recording"
        self.miss = miss
        self._note(request, "refused")
        raise Diverged(str(miss))

    def _is_open(self, call: Call) -> bool:
        if call.name in self._live or (call.kind == "llm" and "llm" in self._live):
            return True
        # A live search may embed its query, or have a model rewrite it.
        around = state.get()[1]
        while call.kind == "llm" and around:
            if around.site.kind in ANSWERED and around.site.name in self._live:
                return True
            around = around.parent
        return False

    def _note(self, request: Request, source: Source) -> None:
        call = request.call
        self.played.append(
            Played(kind=call.kind, name=call.name, call=request.label, source=source)
        )

    def _unrecorded(self, request: Request) -> Miss:
        alike = list(filter(request.is_like, self._calls))
        gaps = {each: list(islice(request.differences(each), 100)) for each in alike}
        if used := sum(not gap for gap in gaps.values()):
            count = {1: "its one recording is", 2: "both of its recordings are"}
            problem = f"{count.get(used, f'all {used} of its recordings are')} used up"
            return self._miss(request, "used_up", problem)
        if not alike:
            is_model = request.call.kind == "llm"
            expected = [each for each in self.unused if (each.kind == "llm") == is_model]
            problem = f"the recording has no call of {request.call.name}"
            return self._miss(request, "unknown", problem, nearest=next(iter(expected), None))
        nearest = min(alike, key=lambda each: (each not in self.unused, len(gaps[each])))
        shown = tuple(gaps[nearest][:_DIFFERENCES])
        problem = "no recorded call has these arguments"
        return self._miss(request, "different", problem, nearest=nearest, differences=shown)

    def _miss(
        self,
        request: Request,
        reason: Any,
        problem: str,
        *,
        step: int | None = None,
        nearest: Recorded | None = None,
        **details: Any,
    ) -> Miss:
        call = request.call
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
            call=request.label,
            reason=reason,
            problem=problem,
            advice=advice,
            nearest=label_of(nearest) if nearest else None,
            **details,
        )


def label_of(recorded: Recorded) -> str:
    foreign_model = recorded.kind == "llm" and not recorded.native
    return describe(recorded.kind, recorded.name, None if foreign_model else recorded.arguments)


@contextmanager
def sealed() -> Iterator[None]:
    """Refuses the calls of threads that outlive their replay."""

    def refuse(call: Call) -> None:
        if call.kind in ANSWERED:
            raise Diverged(f"{call.name} was called after its replay had ended")

    with bare_threads(interceptor=refuse):
        yield
