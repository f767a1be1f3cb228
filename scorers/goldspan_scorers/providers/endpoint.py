"""Finds a provider's address and key in the settings and in the provider's usual variables."""

import ipaddress
import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from goldspan_scorers.providers.config import ModelConfig, Provider, is_http_url

KEY_VARIABLES: dict[Provider, tuple[str, ...]] = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "vertex": (),
    "openai": ("OPENAI_API_KEY",),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
}
_URL_VARIABLES: dict[Provider, str] = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "vertex": "ANTHROPIC_VERTEX_BASE_URL",
    "openai": "OPENAI_BASE_URL",
    "azure": "AZURE_OPENAI_ENDPOINT",
}
_HOSTED = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
# Without a key, these providers take the cloud's own credentials, through this library.
_CREDENTIAL_LIBRARIES = {"bedrock": "boto3", "vertex": "google.auth"}
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".svc", ".lan", ".home.arpa")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str = field(repr=False)
    url_setting: str  # Where the user would correct the address.
    key: str | None = field(repr=False)
    key_variable: str | None
    region: str | None
    self_hosted: bool  # The server is on a private network, and may be the user's own.
    unavailable: str | None  # Why no call can be made, such as a missing key.

    @property
    def address(self) -> str:
        """The base URL with no user, password or query."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


def find_endpoint(config: ModelConfig) -> Endpoint:
    provider = config.provider
    variables = (config.api_key_env,) if config.api_key_env else KEY_VARIABLES[provider]
    variable = next(
        (name for name in variables if _read(name)), variables[0] if variables else None
    )
    key = _read(variable) if variable else None
    region = _region(config)
    from_variable = None if config.base_url else _read(_URL_VARIABLES[provider])
    url = config.base_url or from_variable or _usual_url(provider, region)
    url_setting = _URL_VARIABLES[provider] if from_variable else "base_url"
    # ANTHROPIC_BASE_URL is often set for other programs, and names a gateway to the hosted models.
    chosen = provider == "openai" or (provider == "anthropic" and bool(config.base_url))
    host = (urlsplit(url).hostname or "") if is_http_url(url) else ""
    needs_no_key = chosen and host not in (urlsplit(each).hostname for each in _HOSTED.values())

    unavailable: str | None
    if provider == "bedrock" and not region:
        unavailable = "no AWS region is set; give `region` under [judge], or set AWS_REGION"
    elif not url:
        unavailable = f"neither base_url nor {_URL_VARIABLES[provider]} is set"
    elif not host:
        unavailable = f"{url_setting} is not an http or https address"
    else:
        unavailable = _key_problem(config, variable, key, needs_no_key)
    return Endpoint(
        url=url if host else "",
        url_setting=url_setting,
        key=key,
        key_variable=variable,
        region=region,
        self_hosted=chosen and _is_private(host),
        unavailable=unavailable,
    )


def _key_problem(
    config: ModelConfig, variable: str | None, key: str | None, needs_no_key: bool
) -> str | None:
    if key:
        is_valid = key.isascii() and key.isprintable()
        return None if is_valid else f"{variable} has a character that no HTTP header can hold"
    library = _CREDENTIAL_LIBRARIES.get(config.provider)
    if config.api_key_env or not (library or needs_no_key):
        return f"{variable} is not set"
    if library and not find_spec(library):
        return f"{library} is not installed; install goldspan[{config.provider}]"
    return None


def _region(config: ModelConfig) -> str | None:
    if config.provider == "bedrock":
        return config.region or _read("AWS_REGION") or _read("AWS_DEFAULT_REGION")
    if config.provider == "vertex":
        return config.region or _read("CLOUD_ML_REGION") or "global"
    return None


def _usual_url(provider: Provider, region: str | None) -> str:
    if provider == "bedrock":
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    if provider == "vertex":
        if region in ("us", "eu"):
            return f"https://aiplatform.{region}.rep.googleapis.com/v1"
        return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com/v1"
    return _HOSTED.get(provider, "")


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(host) and ("." not in host or host.endswith(_PRIVATE_SUFFIXES))


def _read(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None
