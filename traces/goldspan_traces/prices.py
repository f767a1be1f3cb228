"""What a model call costs: the configuration's prices first, then those of genai-prices."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from goldspan_traces.run import Billing, ModelCall, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_Dollars = Annotated[float, Field(ge=0, le=1e9)]
_MAX_NAME = 256
# What providers append to a model's name without making it another model.
_RELEASE = re.compile(
    r"[-@](\d{4}-\d\d-\d\d|\d\d-\d\d(\d\d)?|\d{8}|\d{3,4}|latest|preview|exp|v\d(:\d+)?)$"
)
_SELF_HOSTED = frozenset({"ollama", "ollama_chat", "vllm", "hosted_vllm", "lmstudio", "lm_studio"})
_US_ONLY_FACTOR = 1.1  # Anthropic's surcharge on every token for `inference_geo = "us"`.
_PLAIN = Billing()
_Rates = dict[str, float]  # By the names of genai-prices, such as "input_mtok".
_PROVIDER_NAMES = {"bedrock": "aws", "amazon-bedrock": "aws", "gemini": "google", "gcp": "google"}


class Price(BaseModel):
    """Dollars per million tokens. A price that is left out is that of the plainer kind."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: _Dollars
    output: _Dollars = 0.0
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None
    input_audio: _Dollars | None = None
    output_audio: _Dollars | None = None
    input_image: _Dollars | None = None
    output_image: _Dollars | None = None
    web_search: _Dollars | None = None  # Per thousand searches.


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
        billing: Billing | None = None,
    ) -> float | None:
        """Dollars for one call, at the prices of its time. None if the model or usage is unknown.

        An override may also name the model as it was requested, such as a deployment's name.
        """
        if not model or (usage.input_tokens is None and usage.output_tokens is None):
            return None
        billing = _PLAIN if billing is None or billing == _PLAIN else billing
        price = self._override(model) or self._override(requested_model)
        is_looked_up = (price is None or billing is not _PLAIN) and len(model) <= _MAX_NAME
        minute = (time_ns or time.time_ns()) // (60 * 10**9)
        known = (model, (provider or "")[:_MAX_NAME], minute) if is_looked_up else None
        total = 0.0
        for request, extras in _requests(usage, billing):
            rates = _listed(*known, request, billing) if known else None
            if price:
                standard = _listed(*known, request, _PLAIN) if known else None
                rates = _overridden(price, rates or {}, standard or {})
            if rates is None:
                return None
            factor = _US_ONLY_FACTOR if billing.inference_geo == "us" else 1.0
            total += factor * _token_cost(request, extras, rates) + _fees(extras, rates)
        return round(total, 14)

    def of_call(self, call: ModelCall, time_ns: int) -> float | None:
        return self.cost(
            call.model,
            Usage(input_tokens=0) if call.counted_elsewhere else call.usage,
            provider=call.provider,
            time_ns=time_ns,
            requested_model=call.requested_model,
            billing=call.billing,
        )

    def _override(self, model: str | None) -> Price | None:
        if self._overrides and model:
            for name in (model.lower(), model.lower().rpartition("/")[2]):
                if price := self._overrides.get(name) or self._overrides.get(_stem(name)):
                    return price
        return None


def _requests(usage: Usage, billing: Billing) -> Iterator[tuple[Usage, Billing]]:
    """A compaction is a request of its own, whose length alone decides its price tier."""
    if compaction := billing.compaction:
        yield compaction, _PLAIN
        counts = {name: (n, getattr(compaction, name)) for name, n in vars(usage).items()}
        usage = Usage(**{name: max((a or 0) - (b or 0), 0) for name, (a, b) in counts.items()})
    yield usage, billing


def _listed(
    model: str, provider: str, minute: int, usage: Usage, billing: Billing
) -> _Rates | None:
    """The catalogue's rates. With tiers, the input's length decides a rate for the whole call."""
    prices = _catalogue_prices(model, provider, minute, billing.service_tier, billing.speed)
    if prices is None:
        return None
    rates = dict(prices.base)
    for name, start, rate in prices.tiers:
        if (usage.input_tokens or 0) > start:
            rates[name] = rate
    return rates


class _CataloguePrices(NamedTuple):
    base: _Rates
    tiers: list[tuple[str, int, float]]  # A rate's name, and its value past so many input tokens.


@lru_cache(maxsize=4096)
def _catalogue_prices(
    model: str, provider: str, minute: int, service_tier: str | None, speed: str | None
) -> _CataloguePrices | None:
    """None if the model is unknown, or is billed by something other than tokens."""
    if not (known := _find(model, provider)):
        return None
    context = {"processing" if service_tier == "batch" else "service_tier": service_tier}
    given = {key: value for key, value in (context | {"speed": speed}).items() if value}
    listed = vars(known.get_prices(datetime.fromtimestamp(60 * minute, UTC), given))
    prices = {k: price for k, price in listed.items() if price is not None and k[0] != "_"}
    if listed and prices.keys().isdisjoint(("input_mtok", "output_mtok")):
        return None
    return _CataloguePrices(
        {name: float(getattr(price, "base", price)) for name, price in prices.items()},
        [
            (name, tier.start, float(tier.price))
            for name, price in prices.items()
            for tier in getattr(price, "tiers", ())
        ],
    )


def _overridden(price: Price, listed: _Rates, standard: _Rates) -> _Rates:
    """The user's rates, which a tier or fast mode scales as it does the catalogue's."""
    rates = {name: rate for name, rate in listed.items() if name.endswith("searches_kcount")}
    for name, rate in price.model_dump(exclude_none=True, exclude={"web_search"}).items():
        key = f"{name}_mtok"
        like = key if standard.get(key) else "input_mtok"
        rates[key] = rate * listed[like] / standard[like] if standard.get(like) else rate
    return rates | ({} if price.web_search is None else {"web_searches_kcount": price.web_search})


def _token_cost(usage: Usage, billing: Billing, rates: _Rates) -> float:
    def rate(*names: str) -> float:
        for name in names:
            if (found := rates.get(f"{name}_mtok")) is not None:
                return found
        return 0.0

    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    for_an_hour = min(usage.cache_write_1h_tokens or 0, written)
    fresh, output = max((usage.input_tokens or 0) - read - written, 0), usage.output_tokens or 0
    micros = (written - for_an_hour) * rate("cache_write", "input")
    micros += for_an_hour * rate("cache_write_1h", "cache_write", "input")
    for kind in ("audio", "image") if billing is not _PLAIN else ():
        given = getattr(billing, f"input_{kind}_tokens") or 0
        cached = min(getattr(billing, f"cache_{kind}_read_tokens") or 0, read)
        new = min(max(given - cached, 0), fresh)
        cached = min(max(cached, given - new), read)  # What is not fresh came from the cache.
        made = min(getattr(billing, f"output_{kind}_tokens") or 0, output)
        micros += new * rate(f"input_{kind}", "input") + made * rate(f"output_{kind}", "output")
        micros += cached * rate(f"cache_{kind}_read", "cache_read", f"input_{kind}", "input")
        fresh, read, output = fresh - new, read - cached, output - made
    micros += fresh * rate("input") + read * rate("cache_read", "input") + output * rate("output")
    return micros / 1e6


def _fees(billing: Billing, rates: _Rates) -> float:
    uses = {"requests": 1, "web_searches": billing.web_searches}
    uses["storage_searches"] = billing.file_searches
    return sum((n or 0) * rates.get(f"{name}_kcount", 0.0) for name, n in uses.items()) / 1000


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
