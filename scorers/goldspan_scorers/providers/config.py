"""The settings that choose a model: the table `[judge]`, and the same keys on a judged scorer."""

import re
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from goldspan_files.config import Section

Provider = Literal["anthropic", "bedrock", "vertex", "openai", "azure"]

# These keys describe one server, and must not follow a scorer to another one.
_OF_A_SERVER = {"base_url", "api_key_env", "local"}
_OF_A_PROVIDER = {*_OF_A_SERVER, "model", "region", "project", "api_version", "effort"}


class ModelConfig(Section):
    provider: Provider = "anthropic"
    model: str = Field(default="claude-haiku-5-5", min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None  # The name of the variable that holds the key.
    region: str | None = None  # For Bedrock and Vertex.
    project: str | None = None  # For Vertex.
    api_version: str | None = None  # For Azure.
    local: bool | None = None  # It costs nothing. By default, the address and the price tell.
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    max_tokens: PositiveInt = 8192  # Thinking spends them too.
    max_characters: int = Field(default=60_000, ge=2_000)  # Of the run, in one request.
    concurrency: PositiveInt = 8
    retries: NonNegativeInt = 3
    deadline_seconds: PositiveFloat = 90  # For one call, retries included.

    @field_validator("provider", mode="before")
    @classmethod
    def _in_any_letter_case(cls, provider: Any) -> Any:
        if not isinstance(provider, str):
            return provider
        if provider.lower() in ("gemini", "ollama", "vllm", "llama.cpp", "litellm", "openrouter"):
            raise ValueError(f'for {provider}, set provider = "openai" and give its base_url')
        return provider.lower()

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is not None and not is_http_url(url):
            raise ValueError("it must be a full address, such as http://127.0.0.1:8080/v1")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w{0,63}", name):
            raise ValueError("it must be the name of an environment variable, not the key itself")
        return name

    def overridden_by(self, other: "ModelConfig") -> "ModelConfig":
        """Returns these settings, with those that `other` sets explicitly in their place."""
        own = other.model_dump(include=set(ModelConfig.model_fields), exclude_unset=True)
        dropped: set[str] = set()
        if own.get("provider", self.provider) != self.provider:
            dropped = _OF_A_PROVIDER
        elif own.get("base_url", self.base_url) != self.base_url:
            dropped = _OF_A_SERVER
        return ModelConfig(**self.model_dump(exclude=dropped, exclude_unset=True) | own)


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
