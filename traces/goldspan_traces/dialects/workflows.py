"""Which steps are workflows, such as a graph or a chain, and which are a graph's nodes."""

from goldspan_traces.otlp.span import Span

_KIND_KEYS = (
    "openinference.span.kind",
    "langfuse.observation.type",
    "langsmith.span.kind",
    "mlflow.spanType",
)
_NODE_KEYS = frozenset(
    f"{prefix}.langgraph_node"
    for prefix in (
        "traceloop.association.properties",
        "langsmith.metadata",
        "langfuse.observation.metadata",
        "metadata",
    )
)


def is_workflow(span: Span) -> bool:
    kinds = (span.attributes.get(key) for key in _KIND_KEYS)
    return any(str(kind).strip('"').lower() in ("chain", "workflow") for kind in kinds if kind)


def is_graph_node(span: Span) -> bool:
    """Whether the span says that it ran inside a graph, whose own span ends after it."""
    attributes = span.attributes
    metadata = attributes.get("metadata") or attributes.get("langfuse.observation.metadata")
    if isinstance(metadata, str) and '"langgraph_node"' in metadata:
        return True
    return not _NODE_KEYS.isdisjoint(attributes)
