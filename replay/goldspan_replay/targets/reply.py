"""What a target gives for one turn, and how answers and figures are found in structured data."""

import json
import math
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from goldspan.messages import answer_of, parsed
from goldspan_replay.config import TargetConfig
from goldspan_scorers.cases.case import Case
from goldspan_traces import ModelCall, Run, ToolCall, Usage
from goldspan_traces.prices import Prices

ORIGIN = "evaluation"  # Keeps this traffic out of production figures.

_USUAL = {
    "intent": ("intent",),
    "confidence": ("confidence",),
    "cache_hit": ("cache_hit", "cached", "from_cache"),
    "tools": ("tool_calls", "tools_used", "choices.0.message.tool_calls"),
    "model": ("model",),
    "input_tokens": ("usage.input_tokens", "usage.prompt_tokens", "input_tokens"),
    "output_tokens": ("usage.output_tokens", "usage.completion_tokens", "output_tokens"),
    "cost_usd": ("cost_usd",),
    "version": (),
    "delta": (
        "choices.0.delta.content",
        "delta.text",
        "delta",
        "token",
        "chunk",
        "content",
        "text",
    ),
}


@dataclass(frozen=True)
class Reply:
    run: Run
    error: str | None = None  # "Kind: details". The kind is counted as a cause of failure.
    numbers: Mapping[str, float] = field(default_factory=dict)
    # An endpoint that reports no tools or model calls may still have made some.
    shows_tools: bool = True
    shows_models: bool = True


@dataclass(frozen=True)
class Conversation:
    case: Case
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    history: list[dict[str, str]] = field(default_factory=list)  # Of `role` and `content`.
    cookies: dict[str, str] = field(default_factory=dict)


class Target(Protocol):
    name: str

    def ask(self, turn: Case, conversation: Conversation) -> Reply:
        """Never raises: the agent's failure is part of the reply."""


def at(data: Any, path: str) -> Any:
    """The value at a path such as `choices[0].text` or `choices.0.text`, or None."""
    for key in re.findall(r"[^.\[\]]+", path.removeprefix("$")):
        if isinstance(data, list) and re.fullmatch(r"-?\d+", key):
            data = data[int(key)] if -len(data) <= int(key) < len(data) else None
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def find(data: Any, name: str, config: TargetConfig) -> Any:
    """The value at the configured path, or else under one of the usual names."""
    path = getattr(config.paths, name)
    found = (at(data, each) for each in ([path] if path else _USUAL[name]))
    return next((value for value in found if value is not None), None)


def number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def numbers_in(values: Iterable[tuple[str, Any]]) -> dict[str, float]:
    return {name: found for name, value in values if (found := number(value)) is not None}


def read_data(reply: Reply, data: Any, turn: Case, config: TargetConfig, prices: Prices) -> Reply:
    """Completes the reply from the object that the agent returned. The trace takes precedence."""
    run = reply.run
    answer: Any = run.output
    if config.paths.answer and not isinstance(data, str):
        answer = at(data, config.paths.answer)
        if answer is None:
            found = json.dumps(data, ensure_ascii=False)[:200]
            return replace(reply, error=f"no answer: nothing at {config.paths.answer!r} in {found}")
    elif isinstance(data, dict) and _holds_fields(data, turn):
        answer = data
    elif answer is None and data is not None:
        answer = answer_of(data) or data
    intent, cache_hit = find(data, "intent", config), find(data, "cache_hit", config)
    known = {
        "intent": None if intent is None else str(intent),
        "confidence": number(find(data, "confidence", config)),
        "cache_hit": None if cache_hit is None else str(cache_hit).lower() in ("true", "1", "hit"),
        "version": None if (version := find(data, "version", config)) is None else str(version),
    }
    changes: dict[str, Any] = {k: v for k, v in known.items() if getattr(run, k) is None}
    tools = find(data, "tools", config)
    if isinstance(tools, list) and not run.tool_calls:
        changes["tool_calls"] = tuple(map(_tool_call, tools))
    calls = None if run.model_calls else _model_calls(data, config, prices)
    if calls:
        changes["model_calls"] = calls
    text = answer if isinstance(answer, str | None) else json.dumps(answer, ensure_ascii=False)
    numbers = numbers_in((name, at(data, path)) for name, path in config.numbers.items())
    return replace(
        reply,
        run=replace(run, output=text, **changes),
        numbers={**reply.numbers, **numbers},
        shows_tools=reply.shows_tools or isinstance(tools, list),
        shows_models=reply.shows_models or calls is not None,
    )


def _model_calls(data: Any, config: TargetConfig, prices: Prices) -> tuple[ModelCall, ...] | None:
    """The usage that the data reports, as one call. None where it reports none."""
    tokens_in, tokens_out, cost = figures = [
        number(find(data, name, config)) for name in ("input_tokens", "output_tokens", "cost_usd")
    ]
    if not any(figures):
        return () if 0 in figures else None
    usage = Usage(
        input_tokens=None if tokens_in is None else int(tokens_in),
        output_tokens=None if tokens_out is None else int(tokens_out),
    )
    model = find(data, "model", config)
    if cost is None and isinstance(model, str):
        cost = prices.cost(model, usage)
    return (ModelCall(model=model and str(model), usage=usage, cost_usd=cost),)


def _holds_fields(data: dict[str, Any], turn: Case) -> bool:
    return any(name.partition(".")[0] in data for name in turn.expected_fields or ())


def _tool_call(call: Any) -> ToolCall:
    if not isinstance(call, dict):
        return ToolCall(name=str(call))
    call = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = next((call[key] for key in ("arguments", "args", "input") if key in call), None)
    name = str(call.get("name") or call.get("tool"))
    return ToolCall(name=name, arguments=parsed(arguments), result=call.get("result"))
