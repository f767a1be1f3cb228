"""What real libraries sent, posted to a running collector."""

import json

import pytest

from support import SHARED
from support.collector import running

pytestmark = pytest.mark.shared

CAPTURES = sorted(path.parent for path in SHARED.glob("otlp/*/expected.json"))


@pytest.fixture(scope="module")
def collector():
    with running() as collector:
        for body in (path for folder in CAPTURES for path in sorted(folder.glob("[0-9]*"))):
            _, kind, encoding = body.name.split(".")
            media = "application/json" if encoding == "json" else "application/x-protobuf"
            for _ in range(2):
                reply = collector.post(body.read_bytes(), f"/v1/{kind}", content_type=media)
                assert reply.status_code == 200
        collector.drain()
        yield collector


@pytest.mark.parametrize("folder", CAPTURES, ids=lambda folder: folder.name)
def test_a_capture_sent_twice_gives_its_expected_values(collector, folder):
    expected = json.loads((folder / "expected.json").read_text())
    for field in ["library", *expected.pop("not_in_spans", [])]:
        expected.pop(field, None)

    run = collector.run(expected["trace_id"])
    run["tool_calls"] = [call["name"] for call in run["tool_calls"]]

    assert {field: run[field] for field in expected} == expected


def test_each_capture_is_one_run(collector):
    assert collector.get("/api/summary")["runs"] == len(CAPTURES) > 0
