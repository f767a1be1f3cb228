"""The OpenAI and Anthropic clients, wherever they were built, with or without `goldspan.wrap`.

A live reply is read to its end before the agent gets any of it, so that the player can first
check the tools that it asks for.
"""

import copy
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import goldspan
from goldspan.clients.aws_event_stream import FrameReader
from goldspan.clients.protocols import PROTOCOLS
from goldspan_replay.adapters.patching import Function, patch, wrapping
from goldspan_replay.playback.player import Player, current_player
from goldspan_replay.playback.tool_requests import requested_tools

_METHODS = ("get", "post", "put", "patch", "delete", "get_api_list")


def install(*clients: type) -> None:
    for client in clients:
        for method in (getattr(client, name) for name in _METHODS):
            patch(method, wrapping(_send_async if inspect.iscoroutinefunction(method) else _send))


def _send(original: Function, client: Any, path: str, **options: Any) -> Any:
    if not (player := current_player()):
        return original(client, path, **options)
    is_live = _prepare(player, path, options)
    result = original(_wrapped(client), path, **options)
    if is_live:
        if (http := _unparsed(result)) is not None:
            http.read()
        _check(player, result)
    return result


async def _send_async(original: Function, client: Any, path: str, **options: Any) -> Any:
    if not (player := current_player()):
        return await original(client, path, **options)
    is_live = _prepare(player, path, options)
    result = await original(_wrapped(client), path, **options)
    if is_live:
        if (http := _unparsed(result)) is not None:
            await http.aread()
        _check(player, result)
    return result


def _wrapped(client: Any) -> Any:
    """A wrapped copy, so that the agent's own client is the same after the replay."""
    return goldspan.wrap(copy.copy(client))


def _prepare(player: Player, path: str, options: dict[str, Any]) -> bool:
    """Lets the player edit the request, and returns whether it will really be sent."""
    api = PROTOCOLS.get(path.partition("?")[0])
    if api and isinstance(body := options.get("body"), Mapping):
        options["body"] = player.prepare_request(api.name, dict(body))
    return player.is_live("llm", api.name if api else path)


def _unparsed(result: Any) -> Any:
    """The HTTP response behind a stream or a raw response, if its body can be a model's reply."""
    if hasattr(result, "to_dict"):
        return None
    http = getattr(result, "http_response", None) or getattr(result, "response", None)
    if http is None or not hasattr(http, "headers"):
        return None
    is_media = http.headers.get("content-type", "").startswith(("audio/", "image/", "video/"))
    return None if is_media else http


def _check(player: Player, result: Any) -> None:
    reply: Any = result
    if hasattr(result, "to_dict"):
        reply = result.to_dict(mode="json", warnings=False)
    elif (http := _unparsed(result)) is not None:
        is_bedrock = "amazon.eventstream" in http.headers.get("content-type", "")
        frames = FrameReader().read(http.content) if is_bedrock else ()
        reply = [*map(json.loads, frames)] or _parse(http.content)
    elif isinstance(result, str):  # What the client gives for a reply that is not labelled as JSON.
        reply = _parse(result.encode())
    player.check_tools(requested_tools(reply))


def _parse(body: bytes) -> Any:
    """A JSON body, or the events of a stream."""
    with suppress(ValueError):
        return json.loads(body)
    events, data = [], []
    for line in (*body.splitlines(), b""):
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif data and not line:
            with suppress(ValueError):
                events.append(json.loads(b"\n".join(data)))
            data = []
    return events
