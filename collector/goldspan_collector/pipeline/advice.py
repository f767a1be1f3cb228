"""What to tell the owner of a service whose traces lack something, and what to turn on."""

from collections.abc import Iterable

from goldspan_traces.assembly import truncation

_GENAI_CONTENT = (
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, and export logs as well as traces"
)
# By the start of the instrumentation scope's name. The first that matches is used.
_CONTENT_SWITCHES = {
    "com.anthropic.claude_code": "set OTEL_LOG_USER_PROMPTS=1, OTEL_LOG_ASSISTANT_RESPONSES=1 and "
    "OTEL_LOGS_EXPORTER=otlp",
    "com.anthropic.sdk": "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content",
    "gemini-cli": "set GEMINI_TELEMETRY_TRACES_ENABLED=true",
    "codex": "set log_user_prompt = true and log_agent_responses = true under [otel]",
    "openinference": "unset the OPENINFERENCE_HIDE_* variables",
    "traceloop": "set TRACELOOP_TRACE_CONTENT=true",
    "pydantic-ai": "give its InstrumentationSettings include_content=True",
    "gcp.vertex.agent": _GENAI_CONTENT,
    "opentelemetry.instrumentation": f"{_GENAI_CONTENT} (with OpenLLMetry, set "
    "TRACELOOP_TRACE_CONTENT=true)",
    "opentelemetry.util.genai": _GENAI_CONTENT,
    "semantic_kernel": "set "
    "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true",
    "goldspan": "leave content on in goldspan.init, and return the answer from the agent",
}
_RAISES = {
    truncation.ATTRIBUTE_COUNT_LIMIT: f"set {truncation.ATTRIBUTE_COUNT_LIMIT}=10000",
    truncation.EVENT_COUNT_LIMIT: f"set {truncation.EVENT_COUNT_LIMIT}=10000",
    truncation.VALUE_LENGTH_LIMIT: f"raise or unset {truncation.VALUE_LENGTH_LIMIT}",
}

FOR_NO_RUNS = (
    "A run needs an agent span or a model call: turn on your framework's GenAI instrumentation "
    "(see docs/frameworks.md), or put @goldspan.agent on the function that answers."
)
FOR_ONLY_LOGS = (
    "Export traces as well as logs: for Claude Code, set CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1 and "
    "OTEL_TRACES_EXPORTER=otlp, and for Codex, trace_exporter (see docs/frameworks.md)."
)
FOR_NO_MODEL_CALLS = (
    "If the agent calls a model, pass its client to goldspan.wrap, or turn on that client's "
    "instrumentation."
)


def for_no_text(scopes: Iterable[str]) -> str:
    names = tuple(scopes)
    switches = (
        switch
        for prefix, switch in _CONTENT_SWITCHES.items()
        if any(name.startswith(prefix) for name in names)
    )
    usual = f"turn on the library's content capture; for most, {_GENAI_CONTENT}"
    return f"To record text, {next(switches, usual)}."


def for_no_usage(scopes: Iterable[str]) -> str:
    if "gemini-cli" in scopes:
        return f"To record them, {_CONTENT_SWITCHES['gemini-cli']}."
    return (
        'A streamed OpenAI call reports them only with stream_options={"include_usage": True}. '
        "In your own model function, call goldspan.record_usage."
    )


def for_truncation(settings: Iterable[str]) -> str:
    if steps := [_RAISES.get(setting, f"raise {setting}") for setting in sorted(settings)]:
        return f"In the agent's environment, {' and '.join(steps)}."
    return "The tracing library cut values that were over its own size limit."


def name_of(service: str | None) -> str:
    return f"The service {service}" if service else "A service without a name"
