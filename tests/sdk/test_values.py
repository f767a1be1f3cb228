import io
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import goldspan
from goldspan.calls.capture import capture
from support.sdk_spans import data

RESULT = "gen_ai.tool.call.result"


@goldspan.tool
def echo(value):
    return value


class Line(pydantic.BaseModel):
    unit_price: Decimal = pydantic.Field(alias="unitPrice")
    tags: set[str]


class Point(NamedTuple):
    x: float
    y: float


@dataclass
class Order:
    id: UUID
    due: date
    lines: list[Line]
    to: Point
    label: bytes


def test_typed_results_can_be_rebuilt_from_their_record(spans):
    line = Line(unitPrice=Decimal("1.10"), tags={"b", "a"})
    order = Order(UUID(int=7), date(2026, 1, 2), [line], Point(1.5, 2), b"ok")

    assert echo(order) is order
    assert pydantic.TypeAdapter(Order).validate_python(data(spans[0], RESULT)) == order
    assert "goldspan.truncated" not in spans[0].attributes


class HttpClient:
    api_key = "secret"

    def __repr__(self):
        pytest.fail("The repr of an unknown object may be slow, or hold a secret")


def circular():
    value = {}
    value["me"] = value
    return value


def nested(depth, width):
    value = []
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    ("make", "mark"),
    [
        (circular, "<circular>"),
        (HttpClient, "<HttpClient>"),
        (lambda: b"\xff\x00" * 10, "<bytes>"),
        (lambda: 10**5000, "<int>"),
        (lambda: range(10**12), "<range>"),
        (lambda: nested(5000, 1), "<too deep>"),
        (lambda: nested(25, 10), "items]"),
        (lambda: list(range(1_000_000)), "items]"),
        (lambda: dict.fromkeys(range(100_000)), "items]"),
    ],
)
def test_what_cannot_be_recorded_leaves_a_bounded_mark(spans, make, mark):
    value = make()

    assert goldspan.tool(lambda value: "ran")(value) == "ran"

    recorded = spans[0].attributes["gen_ai.tool.call.arguments"]
    assert mark in recorded
    assert len(recorded) < 450_000
    assert spans[0].attributes["goldspan.truncated"] == ("gen_ai.tool.call.arguments",)


def test_iterators_and_files_are_not_consumed(spans):
    read = goldspan.tool(lambda numbers, file: (list(numbers), file.read()))

    assert read(iter([1, 2]), io.StringIO("text")) == ([1, 2], "text")
    assert list(echo(iter([1, 2]))) == [1, 2]


def test_a_huge_value_keeps_its_start_and_spares_its_neighbours(spans):
    echo({"page": "x" * 5_000_000, "title": "y" * 2000})

    page = "x" * 100_000 + "…[truncated 4900000 characters]"
    assert data(spans[0], RESULT) == {"page": page, "title": "y" * 2000}
    assert RESULT in spans[0].attributes["goldspan.truncated"]


def test_arguments_are_recorded_as_they_were_at_the_call(receiver):
    goldspan.init(endpoint=receiver.url)

    goldspan.tool(lambda history: history.append("later"))(["first"])

    assert goldspan.flush()
    assert receiver.spans[0]["gen_ai.tool.call.arguments"] == '{"history":["first"]}'


def test_a_secret_field_stays_masked(spans):
    echo(pydantic.SecretStr("hunter2"))

    assert "hunter2" not in str(spans[0].attributes)


WORDS = st.sampled_from(["role", "type", "content", "text", "user", "tool_calls", "usage", "id"])
TEXT = WORDS | st.text(st.characters(), max_size=5) | st.just("\ud83d")
ANYTHING = st.recursive(
    st.none() | st.floats() | st.integers() | st.binary(max_size=3) | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(TEXT | st.integers() | st.tuples(TEXT), inner, max_size=3)
    ),
    max_leaves=12,
)


@given(ANYTHING)
def test_any_value_gives_a_span_of_strict_json_and_valid_unicode(value):
    with capture() as captured:
        for decorator in (goldspan.agent, goldspan.retriever, goldspan.llm):
            assert decorator(lambda value: value)(value) is value

    assert len(captured.spans) == 3
    for span in captured.spans:
        json.dumps(dict(span.attributes), ensure_ascii=False).encode()
        result = json.loads(span.attributes["goldspan.result"], parse_constant=pytest.fail)
        assert data(span, "goldspan.arguments") == {"value": result}
