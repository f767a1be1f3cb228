"""LangChain and LangGraph: every `BaseTool` and `BaseRetriever`.

Callbacks can watch a tool but not answer it, so the public `run` and `invoke` methods are patched.
They go on with a copy whose body is the replay's, which keeps LangChain's own validation, callbacks
and error handling.
"""

import functools
import inspect
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage, convert_to_messages, messages_from_dict
from langchain_core.outputs import LLMResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tracers.context import register_configure_hook

from goldspan.calls.binding import make_binder
from goldspan_replay.adapters.patching import Function, patch, patch_tool, wrapping
from goldspan_replay.adapters.tool_calls import AdaptedCall, instances_of, is_decorated
from goldspan_replay.playback.player import current_player
from goldspan_replay.playback.recording import RecordedCall
from goldspan_replay.playback.request import tool_text
from goldspan_replay.playback.tool_requests import offered_tools
from goldspan_traces.assembly.input_output import documents_in
from goldspan_traces.values import mapping, parsed

_tools: weakref.WeakValueDictionary[str, BaseTool] = weakref.WeakValueDictionary()


def install() -> None:
    patch(BaseTool.run, wrapping(_run_tool))
    patch(BaseTool.arun, wrapping(_run_tool))
    patch(BaseRetriever.invoke, wrapping(_run_retriever))
    patch(BaseRetriever.ainvoke, wrapping(_run_retriever))
    handler = _OfferedTools()  # As the default, it is in every thread and task.
    register_configure_hook(ContextVar("goldspan_replay", default=handler), inheritable=True)


def names() -> set[str]:
    retrievers = {each.get_name() for each in instances_of(BaseRetriever)}  # type: ignore[type-abstract]
    return {*_find_tools(), *retrievers}


def _find_tools() -> list[str]:
    for tool in instances_of(BaseTool):  # type: ignore[type-abstract]
        if name := getattr(tool, "name", None):
            _tools[name] = tool
            for function in (getattr(tool, "func", None), getattr(tool, "coroutine", None)):
                if inspect.isfunction(function) and not is_decorated(function):
                    patch_tool(function, name, functools.partial(_answer_direct_calls, name))
    return list(_tools)


def _answer_direct_calls(name: str, original: Function) -> Function:
    """A loop may offer a tool to the model, and then call the function behind it by itself."""
    bind = make_binder(original, ())

    def call(*args: Any, **kwargs: Any) -> Any:
        adapted = AdaptedCall(name=name, arguments=bind(args, kwargs), function=original)
        run = adapted.run_async if inspect.iscoroutinefunction(original) else adapted.run
        return run(lambda: original(*args, **kwargs))

    return call


class _OfferedTools(BaseCallbackHandler):
    """Tells the player which of the tools in a request are LangChain's to run."""

    run_inline = True

    def on_chat_model_start(self, *_: Any, **details: Any) -> None:
        if not (player := current_player()):
            return
        offered = set(offered_tools(mapping(details.get("invocation_params"))))
        if "ls_structured_output_format" in mapping(details.get("options")):
            player.control_flow |= offered
        else:
            player.intercepted |= _known(offered)

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        """Checks the reply of a model that no other adapter sees, such as one in this process."""
        if player := current_player():
            replies = [
                getattr(each, "message", None) for row in response.generations for each in row
            ]
            asked = [call["name"] for reply in replies for call in getattr(reply, "tool_calls", ())]
            unseen = [name for name in asked if name not in player.requested]
            player.intercepted |= _known(set(unseen))
            player.check_tools(unseen)


def _known(names: set[str]) -> set[str]:
    if not names.issubset(_tools):
        _find_tools()
    return names.intersection(_tools)


def _run_tool(original: Function, tool: BaseTool, tool_input: Any, *args: Any, **rest: Any) -> Any:
    if current_player():
        if isinstance(tool_input, dict):
            arguments = tool._filter_injected_args(tool_input)
        else:
            arguments = {next(iter(tool.args), "input"): tool_input}
        call = AdaptedCall(
            name=tool.name,
            arguments=arguments,
            call_id=rest.get("tool_call_id"),
            function=getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run,
            convert=functools.partial(_tool_result, tool),
        )
        tool = _with_body(tool, "_arun" if inspect.iscoroutinefunction(original) else "_run", call)
    return original(tool, tool_input, *args, **rest)


def _run_retriever(
    original: Function, retriever: BaseRetriever, input: str, config: Any = None, **rest: Any
) -> Any:
    if current_player():
        name = (config or {}).get("run_name") or retriever.get_name()
        call = AdaptedCall(
            kind="retriever", name=name, arguments={"query": input}, convert=_documents
        )
        prefix = "_aget" if inspect.iscoroutinefunction(original) else "_get"
        retriever = _with_body(retriever, f"{prefix}_relevant_documents", call)
    return original(retriever, input, config, **rest)


def _with_body(runnable: Any, method: str, call: AdaptedCall) -> Any:
    """A copy of the tool or retriever, in which the replay decides whether `method` runs."""
    body: Callable[..., Any] = getattr(runnable, method)
    run = call.run_async if method.startswith("_a") else call.run

    @functools.wraps(body)  # LangChain reads from the signature what to pass.
    def replayed(*args: Any, **kwargs: Any) -> Any:
        return run(lambda: body(*args, **kwargs))

    copied = runnable.model_copy()
    object.__setattr__(copied, method, replayed)
    return copied


def _tool_result(tool: BaseTool, call: AdaptedCall, recorded: RecordedCall) -> Any:
    output = mapping(recorded.output)
    message = mapping(output.get("data") or output.get("kwargs") or output)
    if message.get("status") == "error" and "tool_call_id" in message and tool.handle_tool_error:
        if tool.handle_tool_error is True:
            raise ToolException(tool_text(recorded))
        if call.call_id:  # The recorded text has been through the tool's handler already.
            failure = ToolMessage(tool_text(recorded), tool_call_id=call.call_id, status="error")
            return (failure, None) if tool.response_format == "content_and_artifact" else failure
    if {"goto", "update"} <= output.keys() <= {"goto", "update", "graph", "resume"}:
        return _command(output, call.call_id)
    if tool.response_format == "content_and_artifact" and not recorded.raised:
        return tool_text(recorded), message.get("artifact")
    return call.result(recorded)


def _command(recorded: dict[str, Any], call_id: str | None) -> Any:
    """A LangGraph `Command`, with which a tool updates the state or hands off to another agent."""
    from langgraph.types import Command

    update = recorded["update"]
    if isinstance(update, dict) and isinstance(update.get("messages"), list):
        messages = [
            (messages_from_dict if "data" in mapping(each) else convert_to_messages)([each])[0]
            for each in update["messages"]
        ]
        if call_id and messages and isinstance(messages[-1], ToolMessage):
            messages[-1].tool_call_id = call_id
        update = update | {"messages": messages}
    return Command(**recorded | {"update": update})


def _documents(call: AdaptedCall, recorded: RecordedCall) -> list[Document]:
    if recorded.raised:
        call.result(recorded)
    found = parsed(recorded.result if recorded.output is None else recorded.output)
    found = mapping(found).get("documents", found)
    documents = []
    for item in found if isinstance(found, list) else [found]:
        fields = mapping(mapping(item).get("document") or mapping(item).get("kwargs") or item)
        for document in documents_in([item]):
            metadata = mapping(fields.get("metadata"))
            documents.append(Document(document.text or "", metadata=metadata, id=fields.get("id")))
    return documents
