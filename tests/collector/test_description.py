"""/openapi.json is true of the answers, also of those to bad requests."""

import re

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_collector.times import Period, iso, parse_time
from support.collector import running
from support.otlp import TRACE_ID, agent

JSON = {"content-type": "application/json"}
LABELS = "/api/runs/{id}/labels"


@pytest.fixture(scope="module")
def collector():
    with running(key="a-test-key") as collector:
        collector.send(agent("Hi", "Hello"))
        collector.drain()
        collector.described = collector.get("/openapi.json")
        yield collector


def described_status(collector, method, route, **request):
    """The status of the answer, whose type and body must be as the description says."""
    path = re.sub(r"\{\w+\}", "none", route.replace("{id}", TRACE_ID))
    reply = collector.http.request(method, path, headers=JSON, **request)
    responses = collector.described["paths"][route][method]["responses"]
    status = str(reply.status_code)
    content = (responses.get(status) or responses[f"{status[0]}XX"])["content"]
    schema = content[reply.headers["content-type"]].get("schema")
    if reply.headers["content-type"] == "application/json":
        components = {"components": collector.described["components"]}
        jsonschema.validate(reply.json(), schema | components)
    return reply.status_code


def test_every_route_answers_as_described(collector):
    statuses = {
        (method, route): described_status(collector, method, route)
        for route, operations in collector.described["paths"].items()
        for method in operations
    }

    assert {200, 404, 422} <= set(statuses.values())
    assert max(statuses.values()) < 500
    assert collector.described["security"] == [{"key": []}]
    assert collector.described["paths"]["/health"]["get"]["security"] == []


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (LABELS, b'{"passed": NaN}'),
        (LABELS, b'{"passed": "\\ud83d"}'),
        (LABELS, b'{"passed": true, "\\ud83d": 1}'),
        (LABELS, b"\xff"),
        pytest.param(LABELS, b"[" * 100_000, id="deep"),
        ("/api/evaluations", b"[1e999]"),
        ("/v1/traces", b"["),
    ],
)
def test_a_body_that_does_not_fit_is_refused_as_described(collector, route, body):
    assert described_status(collector, "post", route, content=body) in (400, 422)


def test_a_parameter_that_does_not_fit_is_named_in_one_line(collector):
    reply = collector.http.get("/api/alerts", params={"limit": 0})
    assert reply.json() == {"detail": "limit: Input should be greater than or equal to 1"}


@given(st.integers(0, Period().until_ns // 10**6))
def test_a_time_that_the_api_gives_is_one_that_it_takes(milliseconds):
    assert parse_time(iso(milliseconds * 10**6)) == milliseconds * 10**6
