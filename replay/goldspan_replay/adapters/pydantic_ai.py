"""pydantic-ai: each run gets a capability, which wraps its toolsets and output functions."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import Agent, ModelRetry, RunContext, Tool, exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from goldspan_replay.adapters.patching import Function, patch, wrapping
from goldspan_replay.adapters.tool_calls import AdaptedCall, instances_of
from goldspan_replay.playback.player import current_player
from goldspan_replay.playback.rebuild import as_data
from goldspan_replay.playback.recording import RecordedCall
from goldspan_replay.playback.request import tool_text
from goldspan_traces.values import mapping

_RETRY_ENDING = "\n\nFix the errors and try again."


def install() -> None:
    patch(Agent.iter, wrapping(_iter))  # Every way to run an agent ends in this method.


def names() -> set[str]:
    return {tool.name for tool in instances_of(Tool)}


def _iter(original: Function, *args: Any, **options: Any) -> Any:
    if current_player():
        options["capabilities"] = [*(options.get("capabilities") or ()), _ReplayCapability()]
    return original(*args, **options)


@dataclass
class _ReplayCapability(AbstractCapability[Any]):
    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # The agent's own hooks still run.

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _ReplayToolset(toolset)

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        if player := current_player():
            outputs = request_context.model_request_parameters.output_tools
            player.control_flow |= {tool.name for tool in outputs}
        return request_context

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        """An output function is a tool that ends the run."""
        request, player = output_context.tool_call, current_player()
        if player and output_context.has_function and not request:
            # One that takes the model's text is the agent's own code, though traced as a tool.
            player.control_flow.add(output_context.function_name)
        if not (request and output_context.has_function):
            return await handler(output)
        data = as_data(output)
        arguments = data if isinstance(data, dict) else request.args_as_dict()
        call = AdaptedCall(name=request.tool_name, arguments=arguments, convert=_tool_result)
        return await call.run_async(lambda: handler(output))


class _ReplayToolset(WrapperToolset[Any]):
    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        if player := current_player():
            # The application runs an external tool by itself, after the agent has returned.
            player.intercepted |= {n for n, t in tools.items() if t.tool_def.kind != "external"}
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = AdaptedCall(
            name=name,
            arguments=_requested_arguments(ctx, name, tool_args),
            call_id=ctx.tool_call_id,
            function=_function_of(tool),
            convert=_tool_result,
        )
        return await call.run_async(lambda: self.wrapped.call_tool(name, tool_args, ctx, tool))


def _requested_arguments(ctx: RunContext[Any], name: str, validated: Any) -> Any:
    """The arguments as the model wrote them, which is how pydantic-ai records them."""
    for part in (part for message in reversed(ctx.messages) for part in message.parts):
        if isinstance(part, ToolCallPart) and part.tool_call_id == ctx.tool_call_id:
            return part.args_as_dict() if part.tool_name == name else validated
    return validated


def _function_of(tool: Any) -> Function | None:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _tool_result(call: AdaptedCall, recorded: RecordedCall) -> Any:
    facts = recorded.span.attributes if recorded.span else {}
    if deferral := facts.get("pydantic_ai.tool.deferral.name"):
        approval = deferral == "ApprovalRequired"
        kind = exceptions.ApprovalRequired if approval else exceptions.CallDeferred
        raise kind(mapping(facts.get("pydantic_ai.tool.deferral.metadata")) or None)
    raised = recorded.raised.type.rpartition(".")[2] if recorded.raised else ""
    message = tool_text(recorded) or (recorded.raised.message if recorded.raised else "")
    if raised in ("ToolRetryError", "ModelRetry"):
        raise ModelRetry(message.removesuffix(_RETRY_ENDING))
    if raised in ("ToolFailedError", "ToolFailed"):
        raise exceptions.ToolFailed(message)
    return call.result(recorded)
