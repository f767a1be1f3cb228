"""What the adapters share: one call of a framework's tool, answered or run, and traced."""

import gc
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from goldspan import attributes
from goldspan.call_data import CallSite
from goldspan.calls.active_call import ActiveCall
from goldspan.calls.intercept import Call
from goldspan.decorators import is_declared
from goldspan.scope import state
from goldspan.values import Export
from goldspan_replay.playback.exceptions import exception
from goldspan_replay.playback.player import Player, current_player
from goldspan_replay.playback.rebuild import hints_of
from goldspan_replay.playback.recording import RecordedCall
from goldspan_replay.playback.request import tool_text, tool_value

_Object = TypeVar("_Object")
_OPERATIONS = {"tool": "execute_tool", "retriever": "retrieval"}


@dataclass(frozen=True, kw_only=True)
class AdaptedCall:
    """A call that a framework is about to make."""

    name: str
    arguments: Mapping[str, Any]
    kind: str = "tool"
    call_id: str | None = None  # Set if a model asked for it.
    function: Callable[..., Any] | None = None  # The user's, for its defaults and annotations.
    # Makes the framework's result or exception from a recorded call. The default is `result`.
    convert: Callable[["AdaptedCall", RecordedCall], Any] | None = None

    def run(self, live: Callable[[], Any]) -> Any:
        if not (player := self._player()):
            return live()
        with self._traced(player) as (active, recorded):
            return self._returned(active, recorded, None if recorded else live())

    async def run_async(self, live: Callable[[], Awaitable[Any]]) -> Any:
        if not (player := self._player()):
            return await live()
        with self._traced(player) as (active, recorded):
            return self._returned(active, recorded, None if recorded else await live())

    def result(self, recorded: RecordedCall) -> Any:
        """Returns what the tool returned, or raises what it raised."""
        if recorded.raised:
            raise exception(recorded.raised, self.function)
        annotated = self.function and "return" in hints_of(self.function)
        if self.call_id and not annotated and not recorded.from_sdk:
            return tool_text(recorded)  # The model then gets the very text that it got before.
        return tool_value(recorded, self.function)

    def _player(self) -> Player | None:
        """None where the call is answered further in by a decorator, or was let run further out."""
        if is_decorated(self.function) or is_running(self.name):
            return None
        return current_player()

    @contextmanager
    def _traced(self, player: Player) -> Iterator[tuple[ActiveCall, RecordedCall | None]]:
        operation = _OPERATIONS[self.kind]
        metadata = {
            attributes.KIND: self.kind,
            attributes.NAME: self.name,
            "gen_ai.operation.name": operation,
            **({"gen_ai.tool.name": self.name} if self.kind == "tool" else {}),
            **({"gen_ai.tool.call.id": self.call_id} if self.call_id else {}),
        }
        span_name = f"{operation} {self.name}"
        site = CallSite(kind=self.kind, name=self.name, span_name=span_name, metadata=metadata)
        active = ActiveCall(site, self.arguments)
        call = Call(
            kind=self.kind,
            name=self.name,
            function=self.function,
            arguments=self.arguments,
            recorded=Export().of(active.arguments),
            redacted=Export(active.settings.redact).of(active.arguments),
            stream=False,
            side_effects=False,
        )
        try:
            with active.position:
                yield active, player.match(call)
        except BaseException as error:
            active.end(error)
            raise
        active.end()

    def _returned(self, active: ActiveCall, recorded: RecordedCall | None, value: Any) -> Any:
        if recorded is None:
            active.returned(value)
            return value
        active.metadata[attributes.REPLAYED] = True
        value = (self.convert or AdaptedCall.result)(self, recorded)
        active.returned(recorded.result)
        if recorded.raised:  # The framework gives the model a message in place of the exception.
            active.error_type = recorded.raised.type
        return value


def is_decorated(function: Any) -> bool:
    """Whether it has `@goldspan.tool` or `@goldspan.retriever`. An agent or a step always runs."""
    return is_declared(getattr(function, "goldspan", ""))


def is_running(name: str) -> bool:
    """Whether the innermost call is this same tool, which a framework may know by a longer name."""
    around = state.get()[1]
    if around is None or around.site.kind not in _OPERATIONS:
        return False
    player = current_player()
    is_live = bool(player and around.site.name in player.options.live)
    return is_live and (around.site.name == name or around.site.name.endswith(f"_{name}"))


def instances_of(base: type[_Object]) -> list[_Object]:
    """The tools that the agent has built. No framework keeps a list of them."""
    classes = {base}
    while new := {sub for each in classes for sub in type.__subclasses__(each)} - classes:
        classes |= new
    return [each for each in gc.get_objects() if type(each) in classes]
