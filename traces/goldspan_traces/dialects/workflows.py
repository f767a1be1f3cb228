"""Which steps are workflows, such as a graph or a chain, and which are never outermost."""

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


def is_nested(span: Span) -> bool:
    """Whether its library only ever writes such a span inside an agent's or a workflow's."""
    get = span.attributes.get
    match span.scope.removeprefix("openinference.instrumentation."):
        case "openai_agents":
            return get("openinference.span.kind") != "AGENT" or get("graph.node.id") is not None
        case "crewai":
            return bool(get("openinference.span.kind") == "AGENT")
        case "llama_index":
            return span.name.startswith("BaseWorkflowAgent.")
        case "logfire.openai_agents":
            return not span.name.startswith("OpenAI Agents trace")
    workflow, entity = get("traceloop.workflow.name"), get("traceloop.entity.name")
    return is_graph_node(span) or bool(workflow and entity and workflow != entity)
