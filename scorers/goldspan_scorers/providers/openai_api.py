"""The Chat Completions API: OpenAI's own, Azure's, and that of any compatible server."""

import json
import os
import re
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import openai
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion

from goldspan_scorers.providers.chat import ChatReply, ChatRequest, without_keywords
from goldspan_scorers.providers.config import ModelConfig
from goldspan_scorers.providers.endpoint import Endpoint
from goldspan_traces.run import Message, ToolCall, Usage

_AZURE_API_VERSION = "2024-10-21"  # The first stable version that has structured outputs.
_GEMINI_HOST = "generativelanguage.googleapis.com"
_BOUNDS = ("maxItems", "maxLength", "minimum", "maximum")
_REJECTS_BOUNDS = re.compile(
    r"maxItems|maxLength|['\"`](?:minimum|maximum)\b|too many states|invalid schema|grammar", re.I
)
_UNKNOWN_PARAMETER = re.compile(
    r"unsupported|not supported|unrecognized|unknown|not permitted|unexpected", re.I
)
_STOPS: dict[str | None, Any] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", None), "finished"),
    "tool_calls": "tool_calls",
    "length": "max_tokens",
    "model_length": "max_tokens",
    "content_filter": "refusal",
}


class OpenAIBackend:
    """Adapts to a server that rejects the name of the token limit, or the bounds of a schema."""

    library: ModuleType = openai

    def __init__(self, config: ModelConfig, endpoint: Endpoint, *, local: bool) -> None:
        self._config, self._local = config, local
        self._client = _connect(config, endpoint)
        # OpenAI's reasoning models reject the older name, and Ollama ignores the newer one.
        self._limit_name = "max_tokens" if local else "max_completion_tokens"
        self._takes_bounds = not (
            config.provider == "azure"
            or config.model.startswith("ft:")
            or urlsplit(endpoint.url).hostname == _GEMINI_HOST
        )

    async def chat(self, request: ChatRequest) -> ChatReply | None:
        limit_name, bounds = self._limit_name, self._takes_bounds
        other_names = {"max_tokens", "max_completion_tokens"} - {limit_name}
        while True:
            try:
                body = self._body(request, limit_name, bounds)
                completion = await self._client.chat.completions.create(**body)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                said = error.message
                if other_names and limit_name in said and _UNKNOWN_PARAMETER.search(said):
                    limit_name = other_names.pop()
                elif request.schema and bounds and _REJECTS_BOUNDS.search(said):
                    bounds = False
                else:
                    raise
            else:
                self._limit_name, self._takes_bounds = limit_name, bounds
                return _reply(completion)

    async def models(self) -> list[str] | None:
        if self._config.provider == "azure":
            return None  # It lists the models on offer, and not the user's deployments.
        listed = [model.id for model in (await self._client.models.list()).data or ()]
        short = (name.removeprefix("models/").removesuffix(":latest") for name in listed)
        return list(dict.fromkeys([*short, *listed]))  # Gemini and Ollama accept both forms.

    def _body(self, request: ChatRequest, limit_name: str, bounds: bool) -> dict[str, Any]:
        system = request.system
        body: dict[str, Any] = {
            "model": self._config.model,
            limit_name: request.max_tokens or self._config.max_tokens,
        }
        if request.schema:
            schema = without_keywords(request.schema, () if bounds else _BOUNDS)
            json_schema = {"name": "reply", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
            if self._local:  # Such servers enforce the schema, but do not show it to the model.
                system = f"{system or ''}\n\nReply with JSON of this schema: {json.dumps(schema)}"
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description or "",
                        "parameters": tool.parameters or {"type": "object", "properties": {}},
                    },
                }
                for tool in request.tools
            ]
        if self._config.effort:
            body["reasoning_effort"] = self._config.effort
        first = [Message(role="system", text=system)] if system else []
        return body | {"messages": [_message(each) for each in (*first, *request.messages)]}


def _connect(config: ModelConfig, endpoint: Endpoint) -> openai.AsyncOpenAI:
    options: dict[str, Any] = {"max_retries": config.retries, "timeout": config.deadline_seconds}
    url = endpoint.url.rstrip("/").removesuffix("/chat/completions")
    if config.provider == "openai" or url.endswith("/openai/v1"):
        # The client insists on a key, which a server that needs none ignores.
        return openai.AsyncOpenAI(base_url=url, api_key=endpoint.key or "none", **options)
    is_token = endpoint.key_variable == "AZURE_OPENAI_AD_TOKEN"
    options["azure_ad_token" if is_token else "api_key"] = endpoint.key
    version = config.api_version or os.environ.get("OPENAI_API_VERSION") or _AZURE_API_VERSION
    resource = re.sub(r"/openai(/deployments/.*)?$", "", url)
    return openai.AsyncAzureOpenAI(azure_endpoint=resource, api_version=version, **options)


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text or ""}
    if message.role == "tool":
        sent["tool_call_id"] = message.call_id
    if message.tool_calls:
        sent["content"] = message.text
        sent["tool_calls"] = [
            {
                "id": call.call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": _as_json(call.arguments)},
            }
            for call in message.tool_calls
        ]
    return sent


def _as_json(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _reply(completion: object) -> ChatReply | None:
    if not isinstance(completion, ChatCompletion) or not completion.choices:
        return None
    choice = completion.choices[0]
    said = choice.message  # Gemini sends none where its filter stops the reply.
    calls = tuple(
        ToolCall(
            name=call.function.name, arguments=_parsed(call.function.arguments), call_id=call.id
        )
        for call in (said and said.tool_calls) or ()
        if call.type == "function"
    )
    reason = choice.finish_reason
    stop, detail = _STOPS.get(reason and reason.partition(":")[0], "other"), str(reason)
    if said and said.refusal:
        stop, detail = "refusal", said.refusal[:200]
    elif calls and stop == "finished":
        stop = "tool_calls"
    text = said.content if said and isinstance(said.content, str) else None
    return ChatReply(
        message=Message(role="assistant", text=text, tool_calls=calls),
        stop=stop,
        stop_detail=detail,
        model=completion.model,
        usage=_usage(completion.usage),
    )


def _usage(used: CompletionUsage | None) -> Usage:
    if not used or used.prompt_tokens is None or used.completion_tokens is None:
        return Usage()
    # Gemini bills its thinking, which it counts only in the total.
    output = max(used.completion_tokens, (used.total_tokens or 0) - used.prompt_tokens)
    return Usage(
        input_tokens=used.prompt_tokens,
        output_tokens=output,
        cache_read_tokens=getattr(used.prompt_tokens_details, "cached_tokens", None),
        reasoning_tokens=getattr(used.completion_tokens_details, "reasoning_tokens", None),
    )
