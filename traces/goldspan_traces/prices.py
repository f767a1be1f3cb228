"""What a model call costs: the configuration's prices first, then those of genai-prices."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from goldspan_traces.run import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_Dollars = Annotated[float, Field(ge=0, le=1e9)]
_MAX_NAME = 256
# What providers append to a model's name without making it another model.
_RELEASE = re.compile(
    r"[-@](\d{4}-\d\d-\d\d|\d\d-\d\d(\d\d)?|\d{8}|\d{3,4}|latest|preview|exp|v\d(:\d+)?)$"
)
_SELF_HOSTED = frozenset({"ollama", "ollama_chat", "vllm", "hosted_vllm", "lmstudio", "lm_studio"})
_PROVIDER_NAMES = {"bedrock": "aws", "amazon-bedrock": "aws", "gemini": "google", "gcp": "google"}


class Price(BaseModel):
    """Dollars per million tokens. A cache price that is left out is that of the plainer kind."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: _Dollars
    output: _Dollars = 0.0
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None


class Prices:
    def __init__(self, overrides: Mapping[str, Price] | None = None) -> None:
        self._overrides = {name.lower(): price for name, price in (overrides or {}).items()}

    def cost(
        self,
        model: str | None,
        usage: Usage,
        *,
        provider: str | None = None,
        time_ns: int | None = None,
        requested_model: str | None = None,
    ) -> float | None:
        """Dollars for one call, at the prices of its time. None if the model or usage is unknown.

        An override may also name the model as it was requested, such as a deployment's name.
        """
        if not model or (usage.input_tokens is None and usage.output_tokens is None):
            return None
        if price := self._override(model) or self._override(requested_model):
            cached = (price.cache_read, price.cache_write, price.cache_write_1h)
            return _dollars(usage, price.input, price.output, *cached)
        known = _find(model, (provider or "")[:_MAX_NAME]) if len(model) <= _MAX_NAME else None
        if known is None:
            return None
        when = datetime.fromtimestamp(time_ns // 10**9, UTC) if time_ns else datetime.now(UTC)
        listed = vars(known.get_prices(when))
        rates = [
            _rate(listed.get(f"{kind}_mtok"), usage.input_tokens or 0)
            for kind in ("input", "output", "cache_read", "cache_write", "cache_write_1h")
        ]
        if listed and rates[0] is None and rates[1] is None:
            return None  # It is billed by something other than tokens.
        per_request = (_rate(listed.get("requests_kcount"), 0) or 0.0) / 1000
        return _dollars(usage, rates[0] or 0.0, rates[1] or 0.0, *rates[2:]) + per_request

    def _override(self, model: str | None) -> Price | None:
        if self._overrides and model:
            for name in (model.lower(), model.lower().rpartition("/")[2]):
                if price := self._overrides.get(name) or self._overrides.get(_stem(name)):
                    return price
        return None


def _dollars(
    usage: Usage,
    input_rate: float,
    output_rate: float,
    read_rate: float | None,
    write_rate: float | None,
    write_1h_rate: float | None,
) -> float:
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    for_an_hour = min(usage.cache_write_1h_tokens or 0, written)
    write_rate = input_rate if write_rate is None else write_rate
    micros = (
        max((usage.input_tokens or 0) - read - written, 0) * input_rate
        + read * (input_rate if read_rate is None else read_rate)
        + (written - for_an_hour) * write_rate
        + for_an_hour * (write_rate if write_1h_rate is None else write_1h_rate)
        + (usage.output_tokens or 0) * output_rate
    )
    return round(micros / 1e6, 14)


def _rate(price: Any, input_tokens: int) -> float | None:
    """A listed price. With tiers, the length of the input decides it for the whole call."""
    if price is None:
        return None
    if not hasattr(price, "tiers"):
        return float(price)
    reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return float(reached[-1] if reached else price.base)


@lru_cache(maxsize=4096)
def _find(model: str, provider: str) -> "ModelInfo | None":
    # Imported late: loading the catalogue takes a second.
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    model, provider = model.lower().strip(), provider.lower()
    if _SELF_HOSTED & {provider.partition(".")[0], model.partition("/")[0]}:
        return None
    providers = get_snapshot().providers
    for name, seller in _spellings(model, provider):
        if seller:
            sellers = [find_provider_by_id(providers, _PROVIDER_NAMES.get(seller, seller))]
        else:
            sellers = [p for p in providers if p.model_match and p.model_match.is_match(name)]
        for candidate in filter(None, sellers):
            found = candidate.find_model(name, all_providers=providers)
            if found and _is_same_model(name, found):
                return found
    return None


def _spellings(model: str, provider: str) -> Iterator[tuple[str, str]]:
    """The name and provider as given, then as they may have been meant."""
    prefix, _, rest = model.partition("/")
    names = dict.fromkeys(filter(None, (model, rest, model.rpartition("/")[2])))
    sellers = [provider, provider.partition(".")[0], prefix if rest else ""]
    if re.match(r"(\w+\.)?(anthropic|amazon|meta|mistral|cohere)\.", rest or model):
        sellers.append("aws")
    for seller in (*dict.fromkeys(filter(None, sellers)), "", "openai"):
        for name in names:
            yield name, seller


def _is_same_model(name: str, found: "ModelInfo") -> bool:
    """The catalogue also matches by prefix, which would give a new model an old one's price."""
    if not found.is_match(f"{name}-unheard-of"):
        return True
    words, known = (re.findall(r"[a-z]+|\d+", _stem(text)) for text in (name, found.id.lower()))
    tail = Counter(words[next((i for i, word in enumerate(words) if word in known), 0) :])
    return not tail - Counter(known)


def _stem(name: str) -> str:
    name = name[:_MAX_NAME]
    while release := _RELEASE.search(name):
        name = name[: release.start()]
    return name
