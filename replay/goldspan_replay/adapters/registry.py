"""Loads each adapter when its library is imported, and says which recorded calls none answers."""

import functools
import importlib
import logging
import re
from collections.abc import Collection
from types import ModuleType
from typing import Any

import wrapt

import goldspan
from goldspan.decorators import has_retriever, is_declared
from goldspan_replay.adapters import http_clients, model_clients, thread_pools
from goldspan_replay.adapters.functions import intercept_function
from goldspan_replay.adapters.name_clashes import guard_functions
from goldspan_replay.adapters.references import references
from goldspan_replay.config import ReplayConfig
from goldspan_replay.playback.player import Player
from goldspan_replay.playback.recording import RecordedCall, Recording

log = logging.getLogger("goldspan")

# A library's module, and its adapter in this package, which has `install()` and `names()`.
_ADAPTERS = {
    "langchain_core": "langchain",
    "pydantic_ai": "pydantic_ai",
    "agents": "openai_agents",
    "mcp": "mcp",
}
_CLIENTS = {"openai": ("OpenAI", "AsyncOpenAI"), "anthropic": ("Anthropic", "AsyncAnthropic")}
# The instrumentation scopes whose tool spans only those libraries make.
_SCOPES = re.compile(r"langchain|langgraph|pydantic.ai|openai.agents|\bmcp\b")
_CLIENT_SCOPES = re.compile(r"openai|anthropic|goldspan|langchain|pydantic.ai")

_loaded: list[ModuleType] = []
_known_names: set[str] = set()


@functools.cache
def install_adapters() -> None:
    """The hooks stay for the life of the process, and do nothing outside a replay."""
    thread_pools.install()
    for library in _CLIENTS:
        wrapt.register_post_import_hook(_install_clients, library)
    for library in http_clients.LIBRARIES:
        wrapt.register_post_import_hook(http_clients.install, library)
    for library in _ADAPTERS:
        wrapt.register_post_import_hook(_install_framework, library)


def intercept_functions(config: ReplayConfig) -> None:
    for kind, entries in (("tool", config.tools), ("retriever", config.retrievers)):
        for entry in entries:
            intercept_function(entry, kind)


def _install_clients(library: ModuleType) -> None:
    model_clients.install(*(getattr(library, name) for name in _CLIENTS[library.__name__]))


def _install_framework(library: ModuleType) -> None:
    if library.__name__ == "agents" and not hasattr(library, "RunConfig"):
        return  # It is the user's own module of that name.
    try:
        adapter = importlib.import_module(f"{__package__}.{_ADAPTERS[library.__name__]}")
        adapter.install()
    except (ImportError, AttributeError) as error:
        # Its tools are then refused, like those of any framework that has no adapter.
        log.warning("Replay does not support this release of %s: %s", library.__name__, error)
    else:
        _loaded.append(adapter)


def attach(player: Player, recording: Recording, agent: Any) -> None:
    """Tells the player what only the agent's code shows, just before the agent is called."""
    player.intercepted |= _decorated_during_run(recording, agent)
    player.guard = functools.partial(guard_functions, agent)
    for name in {call.name for call in player.unrequested}:
        player.guard(name)


def _decorated_during_run(recording: Recording, agent: Any) -> set[str]:
    """Tools that do not exist yet, but that the agent decorated when it was recorded."""
    names = {call.name for call in recording.calls if call.from_sdk and call.kind != "llm"}
    missing = {name for name in names if not is_declared(name)}
    decorators = (goldspan.tool, goldspan.retriever)
    if missing and any(each is one for each in references(agent) for one in decorators):
        return missing
    return set()


def unanswerable_calls(
    recording: Recording, agent: Any, live: Collection[str]
) -> list[RecordedCall]:
    """The recorded calls of tools and retrievers that would run for real if they came again."""
    calls = recording.calls
    answered_whole = [c for c in calls if not c.has_sub_agent and c.name not in live]
    hidden = {span_id for call in answered_whole for span_id in call.inner}
    replies = [reply for call in recording.run.model_calls for reply in call.output]
    requested = {call.name for reply in replies for call in reply.tool_calls}
    if not all(_CLIENT_SCOPES.search(c.span.scope) for c in calls if c.kind == "llm" and c.span):
        requested = set()  # Its model's client may be one whose replies the player cannot check.
    exempt = {*live, *_decorated_during_run(recording, agent)}
    return [
        call
        for call in calls
        if call.kind != "llm" and call.name not in exempt and call.span_id not in hidden
        if not _has_hook(call, call.name in requested)
    ]


def _has_hook(call: RecordedCall, requested: bool) -> bool:
    if is_declared(call.name):
        return True
    if call.kind == "retriever" and not call.from_sdk and has_retriever():
        return True  # Other libraries name a retriever after its class.
    if call.span and _SCOPES.search(call.span.scope) and _loaded:
        return True
    if requested and _loaded:
        # A framework may build or fetch it during the run. The player checks when a model asks.
        return True
    if call.name not in _known_names:
        _known_names.update(name for adapter in _loaded for name in adapter.names())
    return call.name in _known_names
