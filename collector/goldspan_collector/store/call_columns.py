"""A run's model calls as columns of its row, which hold all that is needed to price them again."""

from dataclasses import asdict
from typing import Any

import orjson

from goldspan_collector.store.client import Row
from goldspan_traces.run import Billing, ModelCall, Usage

_OWN_COLUMNS = ("model", "requested_model", "error")
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens")
_OTHER_COUNTS = ("cache_write_tokens", "cache_write_1h_tokens")
_MAX_PROVIDER_CHARS = 256


def pricing_of(call: ModelCall) -> str:
    """As JSON, what a call's price depends on besides the columns that figures read."""
    facts: dict[str, Any] = {
        "provider": call.provider and call.provider[:_MAX_PROVIDER_CHARS],
        "embedding": call.embedding,
        "counted_elsewhere": call.counted_elsewhere,
        "billing": call.billing and asdict(call.billing),
        **{name: getattr(call.usage, name) for name in _OTHER_COUNTS},
    }
    given = {key: value for key, value in facts.items() if value is not None and value is not False}
    return orjson.dumps(given).decode()


def calls_of(row: Row) -> tuple[ModelCall, ...] | None:
    """The calls of a stored run, without their content. None for a run stored by version 0.1."""
    if not all(row["calls.pricing"]):
        return None
    return tuple(_call(row, place) for place in range(len(row["calls.pricing"])))


def _call(row: Row, place: int) -> ModelCall:
    facts = orjson.loads(row["calls.pricing"][place])
    counts = {name: row[f"calls.{name}"][place] for name in _COUNTS}
    counts |= {name: facts.pop(name, None) for name in _OTHER_COUNTS}
    if billing := facts.pop("billing", None):
        compaction = billing.pop("compaction")
        facts["billing"] = Billing(**billing, compaction=compaction and Usage(**compaction))
    own = {name: row[f"calls.{name}"][place] for name in _OWN_COLUMNS}
    return ModelCall(usage=Usage(**counts), **own, **facts)
