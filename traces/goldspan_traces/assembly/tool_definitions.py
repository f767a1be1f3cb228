"""The tools that a request offered to the model, from any provider's way of declaring them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from goldspan_traces.run import ToolDefinition
from goldspan_traces.values import first, label, mapping, parsed

_GROUPS = ("function_declarations", "functionDeclarations", "function_tools", "tools")
_WRAPPERS = ("function", "toolSpec", "custom")
_SCHEMAS = (
    *("parameters", "input_schema", "inputSchema", "parameters_json_schema"),
    *("parametersJsonSchema", "params_json_schema"),
)
_CACHED_CHARACTERS = 1 << 16


def tool_definitions(value: Any) -> tuple[ToolDefinition, ...]:
    """Reads a list of declarations. An agent sends the same list with every request."""
    if isinstance(value, str) and len(value) <= _CACHED_CHARACTERS:
        return _from_text(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return tuple(tool for item in value for tool in tool_definitions(item))
    return tuple(_read(parsed(value)))


@lru_cache(maxsize=512)
def _from_text(source: str) -> tuple[ToolDefinition, ...]:
    return tuple(_read(parsed(source)))


def _read(value: Any) -> Iterator[ToolDefinition]:
    if isinstance(value, list):
        for item in value:
            yield from _read(item)
    elif isinstance(value, dict):
        if isinstance(group := first(value, *_GROUPS), list):
            yield from _read(group)
            return
        tool = mapping(first(value, *_WRAPPERS)) or value
        # A tool that the provider runs may have only a type, such as "web_search".
        name = label(tool.get("name")) or label(tool.get("type"))
        if name and (name != "function" or "name" in tool):
            schema = mapping(first(tool, *_SCHEMAS))
            yield ToolDefinition(
                name=name,
                description=label(tool.get("description")),
                parameters=(mapping(schema["json"]) if "json" in schema else schema) or None,
            )
