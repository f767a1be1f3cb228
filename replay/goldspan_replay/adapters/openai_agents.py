"""The OpenAI Agents SDK: a run gets copies of the agent's function tools, which the replay answers.

Its run hooks can watch a tool but not answer it, so the public `get_all_tools` is patched.
"""

import copy
from typing import Any

from agents import Agent, AgentBase, FunctionTool, Handoff, RunConfig
from agents.run import AgentRunner

from goldspan_replay.adapters.patching import Function, patch, wrapping
from goldspan_replay.adapters.tool_calls import AdaptedCall, instances_of
from goldspan_replay.playback.player import current_player
from goldspan_replay.playback.recording import RecordedCall
from goldspan_replay.playback.request import tool_text
from goldspan_traces.values import mapping

_CONTENT_TYPES = ("text", "image", "file")


def install() -> None:
    patch(AgentBase.get_all_tools, wrapping(_get_all_tools))
    patch(AgentRunner.run, wrapping(_run))
    patch(AgentRunner.run_streamed, wrapping(_run))


def names() -> set[str]:
    handoffs = {name for agent in instances_of(Agent) for name in _handoffs(agent)}
    return {tool.name for tool in instances_of(FunctionTool)} | handoffs


def _run(original: Function, *args: Any, **options: Any) -> Any:
    """Turns the SDK's tracing off, which would otherwise send the replayed run to OpenAI."""
    if current_player():
        config = options["run_config"] = copy.copy(options.get("run_config") or RunConfig())
        (config if isinstance(config, dict) else vars(config))["tracing_disabled"] = True
    return original(*args, **options)


async def _get_all_tools(original: Function, agent: Any, *args: Any, **options: Any) -> Any:
    tools = await original(agent, *args, **options)
    if not (player := current_player()):
        return tools
    player.intercepted |= {tool.name for tool in tools if isinstance(tool, FunctionTool)}
    player.control_flow |= _handoffs(agent)
    return [_replayed(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]


def _handoffs(agent: Any) -> set[str]:
    return {
        each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
        for each in getattr(agent, "handoffs", ())
    }


def _replayed(tool: FunctionTool) -> FunctionTool:
    async def invoke(context: Any, arguments: str) -> Any:
        call = AdaptedCall(
            name=tool.name,
            arguments=mapping(arguments),
            call_id=context.tool_call_id,
            function=getattr(tool, "__wrapped__", None),
            convert=_tool_result,
        )
        return await call.run_async(lambda: tool.on_invoke_tool(context, arguments))

    replayed = copy.copy(tool)
    replayed.on_invoke_tool = invoke
    return replayed


def _tool_result(call: AdaptedCall, recorded: RecordedCall) -> Any:
    parts = recorded.result if isinstance(recorded.result, list) else [recorded.result]
    is_content = parts and all(mapping(part).get("type") in _CONTENT_TYPES for part in parts)
    if is_content and recorded.text is None and not recorded.raised:
        return copy.deepcopy(recorded.result)  # As from an MCP server. The SDK unpacks it.
    # By default the SDK catches a tool's exception, and gives the model a message about it.
    return (recorded.raised and tool_text(recorded)) or call.result(recorded)
