"""The table [dimensions], on each form in which frameworks record an application's metadata."""

import json

import pytest
from pydantic import ValidationError

from goldspan_dashboards.dimensions import BUILT_IN
from goldspan_scorers.config import BUILT_IN_DIMENSIONS, ScoringConfig
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from support import otlp


def tenant(keys, *spans, **options):
    mapped = ScoringConfig(dimensions={"tenant": keys}).dimensions
    run = assemble(read_trace(otlp.records(*spans, **options)), Prices(), mapped)
    return run.dimensions.get("tenant")


@pytest.mark.parametrize(
    ("key", "attributes"),
    [
        ("app.tenant", {"app.tenant": "7"}),
        ("app.tenant", {"app.tenant": 7}),
        ("org", {"metadata": json.dumps({"org": 7})}),
        ("metadata.org", {"metadata": json.dumps({"org": "7"})}),
        ("org.id", {"metadata": json.dumps({"org": {"id": "7"}})}),
        ("größe", {"metadata": json.dumps({"größe": "7"})}),
        ("org", {"traceloop.association.properties.org": "7"}),
        ("org", {"ai.telemetry.metadata.org": "7"}),
        ("org", {"langsmith.metadata.org": "7"}),
        ("org", {"langfuse.trace.metadata.org": '"7"'}),
        (["old", "org"], {"org": "7"}),
    ],
)
def test_a_key_is_found_on_any_span_as_an_attribute_or_as_metadata(key, attributes):
    root = otlp.agent("Hi", "Hello")
    assert tenant(key, root, otlp.chat(parent=root, attributes=attributes)) == "7"


def test_the_outermost_value_wins_and_the_agents_own_dimension_before_it():
    root = otlp.agent(attributes={"org": "outer"})
    inner = otlp.chat(parent=root, attributes={"org": "inner"})
    own = otlp.chat(parent=root, attributes={"goldspan.dimension.tenant": "own"})
    assert tenant("org", root, inner, resource={"org": "process"}) == "outer"
    assert tenant("org", root, inner, own) == "own"
    assert tenant("org", otlp.agent(), resource={"org": "process"}) == "process"
    assert tenant("org", otlp.agent(attributes={"metadata": '{"org": '})) is None


@pytest.mark.parametrize(
    ("table", "cause"),
    [({"user": "uid"}, "built-in"), ({"a=b": "x"}, "'='"), ({"tenant": ""}, "needs the name")],
)
def test_a_mapping_that_could_not_work_is_refused(table, cause):
    assert set(BUILT_IN_DIMENSIONS) == set(BUILT_IN)
    with pytest.raises(ValidationError, match=cause):
        ScoringConfig(dimensions=table)
