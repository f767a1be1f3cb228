"""The private names that the SDK relies on exist in the installed releases, and only one module
uses them."""

import ast
import inspect
from pathlib import Path

import anthropic
import openai
import pytest
from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider

import goldspan
from goldspan import private_apis


def test_opentelemetry_still_has_what_we_use():
    provider = TracerProvider()
    tracer = provider.get_tracer("theirs")
    private_apis.set_replaceable_global_provider(provider)

    assert trace.get_tracer_provider() is provider
    assert private_apis.existing_tracers(provider) == [tracer]
    assert private_apis.is_disabled(provider) is False
    assert context._SUPPRESS_INSTRUMENTATION_KEY


@pytest.mark.parametrize("make", [anthropic.Anthropic, openai.OpenAI])
def test_the_clients_still_have_what_we_use(make):
    client = make(api_key="none")
    parameters = inspect.signature(client._process_response).parameters

    assert {"cast_to", "options", "response", "stream", "stream_cls"} <= parameters.keys()
    assert callable(client._make_status_error_from_response)
    assert callable(client._maybe_override_cast_to)


def test_no_other_module_uses_a_private_attribute_of_another_object():
    ours = {"_replace", "_fields", "_goldspan_start_info"}  # The first two are NamedTuple's.
    found = [
        f"{path.name}:{node.lineno} {node.attr}"
        for path in Path(goldspan.__file__).parent.rglob("*.py")
        if path.name != "private_apis.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ours
        and ast.unparse(node.value) != "self"
    ]

    assert found == []
