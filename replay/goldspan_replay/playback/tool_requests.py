"""Finds the tools that a model's reply asks for, and those that a request offers."""

from collections.abc import Iterator, Mapping
from typing import Any

from goldspan.clients.protocols import PROTOCOLS
from goldspan_traces.values import mapping

_HOSTED = (
    *("web_search", "web_fetch", "file_search", "code_interpreter", "code_execution"),
    *("image_generation", "mcp"),
)
# Where OpenAI's Chat Completions and its imitators, Gemini and Bedrock put a call.
_CALL_KEYS = ("tool_calls", "function_call", "functionCall", "toolUse")


def requested_tools(reply: Any) -> list[str]:
    """The tools that the agent is asked to run, from a response, a part of one, or a stream."""
    if isinstance(reply, list):
        chunks = [event for event in _objects(reply) if isinstance(event.get("choices"), list)]
        # Chat Completions may send a name in pieces. The other APIs send each one whole.
        reply = [
            PROTOCOLS["/chat/completions"].assemble(chunks),
            *(choice for chunk in chunks for choice in _legacy(chunk)),
            *(event for event in reply if not isinstance(mapping(event).get("choices"), list)),
        ]
    return list(dict.fromkeys(_calls_in(reply)))


def _legacy(chunk: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The choices whose delta has a call that is not a function in `tool_calls`."""
    for choice in _objects(chunk["choices"]):
        delta = mapping(choice.get("delta"))
        if delta.get("function_call") or any(
            "custom" in c for c in _objects(delta.get("tool_calls"))
        ):
            yield choice


def _calls_in(data: Any) -> Iterator[str]:
    if isinstance(data, list):
        for item in data:
            yield from _calls_in(item)
    elif isinstance(data, dict):
        kind = str(data.get("type"))
        if kind.endswith(("tool_use", "_call")):
            is_hosted = kind.startswith(("server_", *_HOSTED)) or data.get("execution") == "server"
            if not is_hosted:
                yield str(data.get("name") or kind.removesuffix("_call"))
            return
        for key, value in data.items():
            if key in _CALL_KEYS:
                yield from _names_in(value)
            elif key != "tools":  # A response may repeat the request's definitions.
                yield from _calls_in(value)


def offered_tools(request: Mapping[str, Any]) -> list[str]:
    """Every tool in a request of any provider's API, whoever would run it."""
    names = [str(server.get("name")) for server in _objects(request.get("mcp_servers"))]
    bedrock = mapping(request.get("toolConfig")).get("tools")
    for tool in _objects(request.get("tools"), request.get("functions"), bedrock):
        # A provider's own tool has only a type or, in Gemini's API, a key.
        unnamed = [str(tool["type"])] if "type" in tool else tool.keys() - {"cachePoint"}
        names += list(_names_in(tool)) or unnamed
    return list(dict.fromkeys(names))


def hosted_tools(request: Mapping[str, Any]) -> list[str]:
    """The tools in a request that the provider runs by itself, where replay cannot answer them."""
    names = [str(server.get("name")) for server in _objects(request.get("mcp_servers"))]
    for tool in _objects(request.get("tools")):
        kind = str(tool.get("type"))
        if hosted := next((each for each in _HOSTED if kind.startswith(each)), None):
            names.append(str(tool.get("server_label") or tool.get("mcp_server_name") or hosted))
        elif str(mapping(tool.get("environment")).get("type")).startswith("container"):
            names.append(kind)
    return list(dict.fromkeys(names))


def _names_in(data: Any) -> Iterator[str]:
    """The outermost names. One further in belongs to an argument or its schema."""
    if isinstance(data, dict) and data.get("name") and isinstance(data["name"], str):
        yield data["name"]
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _names_in(item)


def _objects(*lists: Any) -> Iterator[dict[str, Any]]:
    for items in lists:
        if isinstance(items, list):
            yield from (item for item in items if isinstance(item, dict))
