"""What a run belongs to and is sliced by. Where spans disagree, the outermost wins."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from goldspan import attributes as names
from goldspan_traces.assembly.tree import Node
from goldspan_traces.otlp.span import Event, Span
from goldspan_traces.run import PRODUCTION, Feedback
from goldspan_traces.values import first, flag, label, mapping, number, parsed, text

Identity = tuple[str | None, str | None]  # A conversation and a user.


# Where libraries put what the application passes them as metadata.
_METADATA = (
    "traceloop.association.properties.",
    "ai.telemetry.metadata.",
    "ai.settings.context.",
    "langsmith.metadata.",
    "langfuse.trace.metadata.",
    "metadata.",
)
_METADATA_OBJECTS = ("metadata", "logfire.metadata", "langfuse.trace.metadata")  # Each is JSON.
_SESSION_NAMES = (
    *("session_id", "sessionId", "conversation_id", "conversationId"),
    *("thread_id", "threadId", "chat_id", "chatId"),
)
_SESSION_KEYS = (
    *("gen_ai.conversation.id", "session.id", "langfuse.session.id"),
    *("gcp.vertex.agent.session_id", "mlflow.trace.session", "session_id", "conversation.id"),
    "spring.ai.chat.client.conversation.id",
    *(prefix + name for prefix in _METADATA for name in _SESSION_NAMES),
)
_USER_KEYS = (
    *("user.id", "enduser.id", "langfuse.user.id", "mlflow.trace.user", "gen_ai.user.id"),
    *(prefix + name for prefix in _METADATA for name in ("user_id", "userId")),
)
_FIELDS = {
    "session_id": _SESSION_KEYS,
    "user_id": _USER_KEYS,
    "service": ("service.name",),
    "version": ("service.version", "langfuse.release", "langfuse.version"),
    "environment": (
        "deployment.environment.name",
        "langfuse.environment",
        "deployment.environment",
    ),
    "prompt_version": (
        names.PROMPT_VERSION,
        "gen_ai.prompt.version",
        "llm.prompt_template.version",
        "langfuse.observation.prompt.version",
        "traceloop.prompt.version",
    ),
    "origin": (names.ORIGIN,),
    "intent": (names.INTENT,),
    "confidence": (names.CONFIDENCE,),
    "llm_fallback": (names.LLM_FALLBACK,),
    "cache_hit": (names.CACHE_HIT,),
}
_FIELD_OF = {key: (name, rank) for name, keys in _FIELDS.items() for rank, key in enumerate(keys)}
_KEYS = frozenset(_FIELD_OF)
_IDENTITY_KEYS = frozenset((*_SESSION_KEYS, *_USER_KEYS))
_OF_THE_PROCESS = (
    "service.name",
    "service.version",
    "deployment.environment",
    "deployment.environment.name",
)
_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})\s*(?:[;,]|$)")


def identity_of(attributes: Mapping[str, Any]) -> Identity:
    """The conversation and the user that one span or resource names."""
    found: dict[str, Any] = {}
    attributes = _with_metadata(attributes)
    for key in sorted(_IDENTITY_KEYS.intersection(attributes), key=_FIELD_OF.__getitem__):
        if attributes[key] not in (None, "", []):
            found.setdefault(_FIELD_OF[key][0], attributes[key])
    return _id(found.get("session_id")), _id(found.get("user_id"))


def read_context(
    nodes: list[Node],
    root: Node,
    above: Sequence[Span] = (),
    mapped: Mapping[str, Sequence[str]] = {},
) -> dict[str, Any]:
    """Returns the run's dimensions as keyword arguments for `Run`.

    The spans `above` the run, such as a job's or a caller's, only fill in what its own leave out.
    `mapped` gives the attributes or metadata keys that may hold each further custom dimension.
    """
    outermost_first = sorted(nodes, key=lambda node: node.depth)
    sources: list[Mapping[str, Any]] = [_with_metadata(n.span.attributes) for n in outermost_first]
    # A wrapper may be a gateway's span, and the run belongs to the service that did the work.
    working = (node for node in (root, *nodes) if node.kind and node.has_activity)
    resource = next(working, root).span.resource
    sources += [_inherited(span, resource) for span in above]
    # Some libraries stamp a "default" service and environment on their spans.
    found = {_FIELD_OF[key][0]: resource[key] for key in _OF_THE_PROCESS if resource.get(key)}
    dimensions: dict[str, str] = {}
    for source in (*sources, resource):
        for key in sorted(_KEYS.intersection(source), key=_FIELD_OF.__getitem__):
            if source[key] not in (None, "", []):
                found.setdefault(_FIELD_OF[key][0], source[key])
        for key in source if names.DIMENSION_PREFIX in "".join(source) else ():
            if key.startswith(names.DIMENSION_PREFIX) and (value := text(source[key])) is not None:
                dimensions.setdefault(key.removeprefix(names.DIMENSION_PREFIX), value)
    for name, keys in mapped.items():
        spans = (*(node.span for node in outermost_first), *above)
        holders = (*(span.attributes for span in spans), resource)
        if name not in dimensions and (value := _first_value(holders, keys)):
            dimensions[name] = value
    attributes = dict(resource)
    for node in (root, *root.ancestors()):
        attributes |= node.span.attributes
    for span in above:
        if span.resource.get("service.name") == resource.get("service.name"):
            attributes = span.attributes | attributes
    confidence = number(found.get("confidence"))
    plain = ("service", "version", "environment", "prompt_version", "intent")
    return {name: label(found.get(name)) for name in plain} | {
        "session_id": _id(found.get("session_id")),
        "user_id": _id(found.get("user_id")),
        "origin": label(found.get("origin")) or PRODUCTION,
        "confidence": confidence if confidence is not None and 0 <= confidence <= 1 else None,
        "llm_fallback": flag(found.get("llm_fallback")),
        "cache_hit": flag(found.get("cache_hit")),
        "dimensions": dimensions,
        "attributes": attributes,
        "upstream_rate": _upstream_rate(outermost_first),
    }


def _first_value(holders: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> str | None:
    """The value of the first key that any holder has, as an attribute or as metadata."""
    for key in keys:
        bare = key.removeprefix("metadata.")
        spellings = (key, *(prefix + bare for prefix in _METADATA))
        # Parsing is spared where the key cannot be in the text. JSON may escape other characters.
        hint = last if (last := bare.rpartition(".")[2]).isascii() and "/" not in last else ""
        for holder in holders:
            found = first(holder, *spellings)
            for held in map(holder.get, _METADATA_OBJECTS):
                if found is None and held and (not isinstance(held, str) or hint in held):
                    found = _at(mapping(held), bare)
            if value := _id(found):
                return value
    return None


def _at(values: Mapping[str, Any], path: str) -> Any:
    """The value of a key, whose dots may also lead into nested objects."""
    head, dot, rest = path.partition(".")
    if path in values or not dot:
        return values.get(path)
    return _at(mapping(values.get(head)), rest)


def _inherited(span: Span, resource: Mapping[str, Any]) -> Mapping[str, Any]:
    """A caller in another service says whom a run serves, but not how that run went."""
    same_service = span.resource.get("service.name") == resource.get("service.name")
    return {
        key: value
        for key, value in _with_metadata(span.attributes).items()
        if key in _IDENTITY_KEYS
        or key.startswith((names.ORIGIN, names.DIMENSION_PREFIX))
        or (same_service and key in _KEYS)
    }


def _with_metadata(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """OpenInference writes all of an application's metadata as one JSON object."""
    metadata = attributes.get("metadata")
    if not (isinstance(metadata, str) and ('_id"' in metadata or 'Id"' in metadata)):
        return attributes
    named = ((f"metadata.{key}", value) for key, value in mapping(metadata).items())
    return {**{key: value for key, value in named if key in _IDENTITY_KEYS}, **attributes}


def _id(value: Any) -> str | None:
    """Some libraries write every value as JSON, quotes included."""
    return label(parsed(value)) or label(value)


def _upstream_rate(nodes: list[Node]) -> float | None:
    """A sampler's threshold is the share of traces that it drops, as a hexadecimal fraction."""
    for node in nodes:
        if node.span.trace_state and (match := _THRESHOLD.search(node.span.trace_state)):
            return (2**56 - int(match[1].ljust(14, "0"), 16)) / 2**56
    return None


def read_feedback(events: tuple[Event, ...]) -> tuple[Feedback, ...]:
    """The verdicts in evaluation events. An evaluator that failed gave none."""
    return tuple(
        Feedback(
            name=name,
            value=_score(event.attributes.get("gen_ai.evaluation.score.value")),
            label=label(event.attributes.get("gen_ai.evaluation.score.label")),
            comment=text(first(event.attributes, "gen_ai.evaluation.explanation")),
            time_ns=event.time_ns,
        )
        for event in events
        if (name := label(event.attributes.get("gen_ai.evaluation.name")))
        and "error.type" not in event.attributes
    )


def _score(value: Any) -> float | None:
    return float(value) if isinstance(value, bool) else number(value)
