"""Finds the tools that a model's reply asks for, and those that a request lets the provider run."""

from collections.abc import Iterator, Mapping
from typing import Any

from goldspan.clients.protocols import PROTOCOLS
from goldspan_traces.values import mapping

_HOSTED = (
    *("web_search", "web_fetch", "file_search", "code_interpreter", "code_execution"),
    *("image_generation", "mcp"),
)


def requested_tools(reply: Any) -> list[str]:
    """The tools that the agent is asked to run, from a response or from the events of a stream."""
    if isinstance(reply, list):
        events = [event for event in reply if isinstance(event, dict)]
        chunks = [event for event in events if isinstance(event.get("choices"), list)]
        # Chat Completions may send a name in pieces. The other APIs send each item whole.
        items = [event.get("item") or event.get("content_block") for event in events]
        parts = [
            PROTOCOLS["/chat/completions"].assemble(chunks),
            *({"choices": [{"message": c.get("delta")}]} for e in chunks for c in _legacy(e)),
            {"output": items},
            *(event.get("response") or event.get("message") for event in events),
        ]
    else:
        parts = [reply]
    names = (name for part in parts if isinstance(part, dict) for name in _in_response(part))
    return list(dict.fromkeys(names))


def _legacy(chunk: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The choices whose delta has a call that is not a function in `tool_calls`."""
    for choice in _objects(chunk["choices"]):
        delta = mapping(choice.get("delta"))
        if delta.get("function_call") or any(
            "custom" in c for c in _objects(delta.get("tool_calls"))
        ):
            yield choice


def _in_response(response: dict[str, Any]) -> Iterator[str]:
    for choice in _objects(response.get("choices")):
        message = mapping(choice.get("message"))
        for call in _objects(message.get("tool_calls"), [message.get("function_call")]):
            if name := mapping(call.get("function") or call.get("custom") or call).get("name"):
                yield str(name)
    for item in _objects(response.get("output"), response.get("content")):
        kind = str(item.get("type"))
        is_call = kind.endswith("_call") and not kind.startswith(_HOSTED)
        if (kind == "tool_use" or is_call) and item.get("execution") != "server":
            yield str(item.get("name") or kind.removesuffix("_call"))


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


def _objects(*lists: Any) -> Iterator[dict[str, Any]]:
    for items in lists:
        if isinstance(items, list):
            yield from (item for item in items if isinstance(item, dict))
