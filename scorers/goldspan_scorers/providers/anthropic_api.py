"""The Messages API: Anthropic's own, and Claude on Bedrock and Vertex."""

import json
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import anthropic

from goldspan_scorers.providers.chat import ChatReply, ChatRequest
from goldspan_scorers.providers.config import ModelConfig
from goldspan_scorers.providers.endpoint import Endpoint
from goldspan_traces.run import Message, ToolCall, Usage

_Client = (
    anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
)
_STOPS: dict[str, Any] = {
    "end_turn": "finished",
    "tool_use": "tool_calls",
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
}


class AnthropicBackend:
    library: ModuleType = anthropic

    def __init__(self, config: ModelConfig, endpoint: Endpoint) -> None:
        self._config = config
        self._client = _connect(config, endpoint)

    async def chat(self, request: ChatRequest) -> ChatReply | None:
        output: dict[str, Any] = {"effort": self._config.effort} if self._config.effort else {}
        if request.schema:  # The API takes no bounds, so this moves them into the descriptions.
            schema = anthropic.transform_schema(dict(request.schema))
            output["format"] = {"type": "json_schema", "schema": schema}
        instructions = [request.system, *(m.text for m in request.messages if m.role == "system")]
        optional: dict[str, Any] = {
            "system": "\n\n".join(dict.fromkeys(filter(None, instructions))),
            "output_config": output,
            "tools": [
                {"name": tool.name, "input_schema": tool.parameters or {"type": "object"}}
                | ({"description": tool.description} if tool.description else {})
                for tool in request.tools
            ],
        }
        message = await self._client.messages.create(
            model=self._config.model,
            max_tokens=request.max_tokens or self._config.max_tokens,
            messages=_turns(request.messages),
            **{name: value for name, value in optional.items() if value},
        )
        is_a_message = isinstance(message, anthropic.types.Message) and message.stop_reason
        return _reply(message) if is_a_message else None

    async def models(self) -> list[str] | None:
        if not isinstance(self._client, anthropic.AsyncAnthropic):
            return None
        try:  # The list leaves out aliases, which this call accepts.
            found = await self._client.models.retrieve(self._config.model)
        except anthropic.NotFoundError:
            return [model.id for model in (await self._client.models.list(limit=1000)).data or ()]
        return [self._config.model] if found.id else None


def _connect(config: ModelConfig, endpoint: Endpoint) -> _Client:
    options: dict[str, Any] = {
        "base_url": endpoint.url,
        "max_retries": config.retries,
        "timeout": config.deadline_seconds,
        "open_telemetry": False,
    }
    if config.provider == "bedrock":
        return anthropic.AsyncAnthropicBedrock(
            aws_region=endpoint.region, api_key=endpoint.key, **options
        )
    if config.provider == "vertex":
        options |= {"project_id": config.project} if config.project else {}
        return anthropic.AsyncAnthropicVertex(
            region=endpoint.region or "", access_token=endpoint.key, **options
        )
    if endpoint.key_variable == "ANTHROPIC_AUTH_TOKEN":
        return anthropic.AsyncAnthropic(auth_token=endpoint.key, **options)
    # Given no key at all, the client would look for the user's own credentials.
    return anthropic.AsyncAnthropic(api_key=endpoint.key or "none", **options)


def _turns(messages: Sequence[Message]) -> list[Any]:
    """Converts the messages. The results of parallel tool calls must share one user turn."""
    turns: list[Any] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system" or not (blocks := list(_blocks(message))):
            continue
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        if [block["type"] for block in turn["content"]] == ["text"]:
            turn["content"] = turn["content"][0]["text"]
    return turns


def _blocks(message: Message) -> Iterator[dict[str, Any]]:
    if message.role == "tool":
        result = {"content": message.text or "", "is_error": message.error}
        yield {"type": "tool_result", "tool_use_id": message.call_id, **result}
    elif message.text and not message.text.isspace():  # The API rejects blank text.
        yield {"type": "text", "text": message.text}
    for call in message.tool_calls:
        arguments = call.arguments or {}
        if not isinstance(arguments, dict):
            arguments = {
                "input": arguments if isinstance(arguments, str) else json.dumps(arguments)
            }
        yield {"type": "tool_use", "id": call.call_id, "name": call.name, "input": arguments}


def _reply(message: anthropic.types.Message) -> ChatReply:
    blocks = message.content or ()
    text = "".join(block.text for block in blocks if block.type == "text")
    calls = tuple(
        ToolCall(name=block.name, arguments=block.input, call_id=block.id)
        for block in blocks
        if block.type == "tool_use"
    )
    category = getattr(message.stop_details, "category", None)
    return ChatReply(
        message=Message(role="assistant", text=text or None, tool_calls=calls),
        stop=_STOPS.get(message.stop_reason or "", "other"),
        stop_detail=f"{message.stop_reason}, category {category}"
        if category
        else f"{message.stop_reason}",
        model=message.model,
        usage=_usage(message.usage),
    )


def _usage(used: anthropic.types.Usage | None) -> Usage:
    if not used or used.input_tokens is None or used.output_tokens is None:
        return Usage()
    read, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
    return Usage(
        input_tokens=used.input_tokens + read + written,
        output_tokens=used.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
