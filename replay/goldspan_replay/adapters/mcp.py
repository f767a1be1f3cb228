"""MCP clients: `ClientSession.call_tool`. The agent still connects and lists the tools."""

from typing import Any

from mcp import ClientSession
from mcp.types import CallToolResult

from goldspan_replay.adapters.patching import Function, patch, wrapping
from goldspan_replay.adapters.tool_calls import AdaptedCall
from goldspan_replay.playback.player import server_tools
from goldspan_replay.playback.recording import RecordedCall
from goldspan_replay.playback.request import tool_text
from goldspan_traces.values import mapping

_output_schemas: dict[str, dict[str, Any]] = {}


def install() -> None:
    patch(ClientSession.list_tools, wrapping(_list_tools))
    patch(ClientSession.call_tool, wrapping(_call_tool))


def names() -> set[str]:
    return set(server_tools)


async def _list_tools(original: Function, *args: Any, **options: Any) -> Any:
    listed = await original(*args, **options)
    for tool in listed.tools:
        server_tools.add(tool.name)
        _output_schemas[tool.name] = tool.model_dump(by_alias=True).get("outputSchema") or {}
    return listed


async def _call_tool(
    original: Function, session: Any, name: str, arguments: Any = None, *args: Any, **options: Any
) -> Any:
    call = AdaptedCall(name=name, arguments=arguments or {}, convert=_tool_result)
    return await call.run_async(lambda: original(session, name, arguments, *args, **options))


def _tool_result(call: AdaptedCall, recorded: RecordedCall) -> CallToolResult:
    for whole in (mapping(recorded.output), mapping(recorded.result)):
        if isinstance(whole.get("content"), list) and {"isError", "is_error"} & whole.keys():
            return CallToolResult.model_validate(whole)
    text = tool_text(recorded) or (recorded.raised.message if recorded.raised else "")
    result: dict[str, Any] = {"content": [{"type": "text", "text": text}]}
    fields = _output_schemas.get(call.name, {}).get("properties")
    if recorded.raised or (recorded.failed and text.startswith("Error executing tool")):
        result["isError"] = True
    elif fields and fields.keys() == {"result"} and "result" not in mapping(recorded.result):
        # A server wraps any result that is not an object.
        is_text = fields["result"].get("type") == "string"
        result["structuredContent"] = {"result": text if is_text else recorded.result}
    elif isinstance(recorded.result, dict):
        result["structuredContent"] = recorded.result
    return CallToolResult.model_validate(result)
