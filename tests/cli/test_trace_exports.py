"""Jaeger's and Tempo's JSON, through `import`, `score` and `replay`."""

import json

import pytest

import goldspan as sdk
from goldspan_traces.otlp.files import read_traces
from support import SHARED
from support.collector import running
from support.recorded import record, replayed

TOOLS = pytest.mark.parametrize("tool", ["jaeger", "tempo"])
TRACE_ID = "5a" * 16
ASKED = []


@TOOLS
@pytest.mark.shared
def test_an_export_is_imported_and_scored_but_refused_as_a_request(goldspan, tool):
    path = SHARED / f"cases/files/{tool}-export/trace.json"
    with running() as collector:
        posted = collector.post(path.read_bytes(), content_type="application/json")
        imported = goldspan("import --collector", collector.url, path)
        collector.drain()
        run = collector.run(TRACE_ID)

    scored = goldspan("score --scorer model_errors", path)

    assert (posted.status_code, imported.stdout) == (400, "Imported 1 trace.\n")
    assert (run["llm_calls"], run["input_tokens"], run["output_tokens"]) == (1, 40, 6)
    assert TRACE_ID in scored.stdout
    assert "1 of 1 passed" in scored.stdout


@sdk.tool
def find(order):
    ASKED.append(order)
    return {"status": "packed"}


@sdk.agent
def answer(question):
    return f"It is {find(question)['status']}."


def as_tempo(path):
    return {"batches": json.loads(path.read_text())["resourceSpans"]}


def as_jaeger(path):
    def tag(key, value):
        kind = {bool: "bool", int: "int64", float: "float64"}.get(type(value), "string")
        is_list = isinstance(value, list)
        return {"key": key, "type": kind, "value": json.dumps(value) if is_list else value}

    (trace,) = read_traces(path)
    spans = [
        {
            "traceID": trace.trace_id,
            "spanID": span.span_id,
            "operationName": span.name,
            "references": [{"refType": "CHILD_OF", "spanID": span.parent_id}]
            * bool(span.parent_id),
            "startTime": span.start_ns // 1000,
            "duration": (span.end_ns - span.start_ns) // 1000,
            "tags": [tag(*pair) for pair in span.attributes.items()],
            "processID": "p1",
        }
        for span in trace.spans
    ]
    return {"data": [{"spans": spans, "processes": {"p1": {"serviceName": "shop"}}}]}


@pytest.mark.parametrize("convert", [as_jaeger, as_tempo])
def test_an_export_replays_without_running_a_tool(tmp_path, convert):
    export = tmp_path / "export.json"
    recorded = record(tmp_path / "traces.jsonl", lambda: answer("A-7"))
    export.write_text(json.dumps(convert(recorded), indent=2))
    ASKED.clear()

    assert (replayed(export, answer)["status"], ASKED) == ("same", [])
