"""A scripted Chat Completions API on loopback, which rejects what the real one of its kind would.

    with OpenAIServer(completion({"claims": []}), kind="azure") as server: ...

Once the script is used up, it passes every run.
"""

import json

from support.servers.anthropic_server import (
    AnthropicServer,
    Response,
    fill,
    keywords_of,
    objects_of,
)

BOUNDS = {"maxItems", "maxLength", "minimum", "maximum"}


def completion(content, *, finish_reason="stop", prompt_tokens=1000, total_tokens=None, **message):
    text = content if isinstance(content, str | None) else json.dumps(content)
    message = {"role": "assistant", "content": text, **message}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 100}
    return Response(
        {
            "id": "chatcmpl-scripted",
            "object": "chat.completion",
            "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
            "usage": usage | {"total_tokens": total_tokens or prompt_tokens + 100},
        }
    )


def error(status, message, code=None):
    body = {"error": {"message": message, "type": "invalid_request_error", "code": code}}
    return Response(body, status, {"retry-after-ms": "1"})


def schema_of(request):
    return request["response_format"]["json_schema"]["schema"]


def approve(request, **options):
    return completion(fill(schema_of(request), True), **options)


class OpenAIServer(AnthropicServer):
    """`kind` is openai, azure (no bounds in a schema) or old (no max_completion_tokens)."""

    def __init__(self, *script, otherwise=approve, kind="openai"):
        super().__init__(*script, otherwise=otherwise)
        self.kind = kind
        self.env = {"OPENAI_API_KEY": "scripted-key", "OPENAI_BASE_URL": f"{self.url}/v1"}

    def objection(self, request):
        model = request["model"]
        if "max_tokens" in request and (
            model.startswith("gpt-5") or "max_completion_tokens" in request
        ):
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "max_completion_tokens" in request and self.kind == "old":
            return error(400, "Unrecognized request argument supplied: max_completion_tokens")
        if model == "gpt-4o-mini" and request.get("max_completion_tokens", 0) > 16_384:
            return error(400, "max_tokens is too large. This model supports at most 16384.")
        if "response_format" not in request:
            return None
        schema = schema_of(request)
        for each in objects_of(schema):
            if each.get("additionalProperties") is not False or each["required"] != [
                *each["properties"]
            ]:
                return error(400, "Invalid schema: every property must be required, and no other.")
        if (self.kind == "azure" or model.startswith("ft:")) and (
            bad := keywords_of(schema) & BOUNDS
        ):
            return error(400, f"Invalid schema for response_format: '{min(bad)}' is not permitted.")
        return None
