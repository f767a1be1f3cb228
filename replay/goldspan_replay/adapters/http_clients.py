"""Model requests from clients that replay cannot answer, such as Google's, Bedrock's or LiteLLM's.

They are recognized in the HTTP libraries beneath those clients, and checked before they are sent.
"""

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from operator import attrgetter
from types import ModuleType
from typing import Any

from goldspan.scope import state
from goldspan_replay.adapters.patching import Function, patch
from goldspan_replay.playback.player import current_player

# Takes a method's arguments by name, and gives the request's URL and its body.
_Reader = Callable[[Mapping[str, Any]], tuple[Any, Any]]

_MODEL_PATH = re.compile(
    r"(?i)(:(stream)?(generateContent|rawPredict)|/chat/completions"
    r"|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream))$"
)
_NEEDS_MODEL = ("/responses", "/completions", "/generate", "/interactions")
_checked = ContextVar("goldspan_replay_checked", default=False)  # One library may call another.


def _httpx(arguments: Mapping[str, Any]) -> tuple[Any, Any]:
    request = arguments["request"]
    try:
        return request.url, request.content
    except RuntimeError:  # The body is a stream.
        return request.url, None


def _url_and_body(arguments: Mapping[str, Any]) -> tuple[Any, Any]:
    return arguments["url"], arguments.get("body")


def _aiohttp(arguments: Mapping[str, Any]) -> tuple[Any, Any]:
    return arguments["str_or_url"], arguments.get("json") or arguments.get("data")


_HTTPX = {"Client.send": _httpx, "AsyncClient.send": _httpx}
LIBRARIES: dict[str, Mapping[str, _Reader]] = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "urllib3": {"HTTPConnectionPool.urlopen": _url_and_body},  # Beneath requests and boto3.
    "http.client": {"HTTPConnection.request": _url_and_body},
    "aiohttp": {"ClientSession._request": _aiohttp},  # Its public methods all call this one.
}


def install(library: ModuleType) -> None:
    for name, read in LIBRARIES[library.__name__].items():
        patch(attrgetter(name)(library), functools.partial(_with_check, read))


def _with_check(read: _Reader, original: Function) -> Function:
    signature = inspect.signature(original)

    @contextmanager
    def checked(args: Any, kwargs: Any) -> Iterator[None]:
        player, around = current_player(), state.get()[1]
        is_answerable = around and around.site.kind == "llm" and around.site.function is None
        if not player or is_answerable or _checked.get():
            yield
            return
        url, body = read(signature.bind(*args, **kwargs).arguments)
        path = re.sub(r"^\w+://[^/]*|\?.*", "", str(url))  # The rest may hold a key.
        if (request := _model_request(path, body)) is not None:
            player.check_other_client(path, request)
        token = _checked.set(request is not None)
        try:
            yield
        finally:
            _checked.reset(token)

    def send(*args: Any, **kwargs: Any) -> Any:
        with checked(args, kwargs):
            return original(*args, **kwargs)

    async def send_async(*args: Any, **kwargs: Any) -> Any:
        with checked(args, kwargs):
            return await original(*args, **kwargs)

    return send_async if inspect.iscoroutinefunction(original) else send


def _model_request(path: str, body: Any) -> dict[str, Any] | None:
    """The body, if this asks a model for a reply."""
    if isinstance(body, str | bytes | bytearray):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    body = body if isinstance(body, dict) else {}
    asks = "model" in body and ("messages" in body or path.endswith(_NEEDS_MODEL))
    return body if asks or _MODEL_PATH.search(path.replace("%3A", ":")) else None
