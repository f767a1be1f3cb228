"""A tool that hands the model an error has failed, whatever its span's status says."""

import gzip
import json

import pytest

from goldspan_traces.assembly.tool_errors import returned_error
from support import SHARED
from support.otlp import agent, chat, run_of, tool

MCP_ERROR = {"content": [{"type": "text", "text": "No such order"}], "isError": True}


@pytest.mark.parametrize(
    "result",
    [
        "Error: flight HAT030 not available",
        "ERROR: timeout",
        "Error",
        "**Error:** no such user",
        "Error: ValueError('no')\n Please fix your mistakes.",
        "Error fetching the weather: 503",
        "Error 404: Not Found",
        "Error executing tool search: closed",
        "An error occurred while running the tool. Please try again. Error: closed",
        "Failed to connect to the warehouse",
        "requests.exceptions.ConnectionError: refused",
        "KeyError('sku')",
        'Traceback (most recent call last):\n  File "a.py"',
        "<tool_use_error>File does not exist.</tool_use_error>",
        "No such order.\n\nFix the errors and try again.",
        "meta=None content=[TextContent(type='text', text='No')] isError=True",
        "{'error': 'No such order'}",
        "I encountered an error while trying to use the tool. This was the error: closed",
        "search is not a valid tool, try one of [find].",
        "Unknown tool name: 'search'. Available tools: find",
        "1 validation error for find\nid\n  Field required",
        "Error fetching order 7: timeout\nTry again later.",
        ["Error: closed"],
        {"error": {"code": -32602}},
        {"success": False},
        "503 Service Unavailable",
        "Connection refused",
        "Timeout after 30s",
        "Rate limit exceeded. Try again in 20 seconds.",
        "The inventory service is temporarily unavailable.",
        "Permission denied: orders",
        "Unable to connect to the database",
        "API request failed with status 500",
        "[Errno 111] Connection refused",
        "Fehler: Zeitüberschreitung",
        {"status": "failed", "reason": "upstream timeout"},
        {"code": 500, "message": "boom"},
        {"type": "error", "message": "boom"},
        {"error_code": "DB_DOWN", "message": "boom"},
        {"detail": "Internal Server Error"},
        {"status_code": 503, "body": "busy"},
        {"content": [{"type": "text", "text": "Error: closed"}], "isError": False},
    ],
)
def test_these_results_are_errors(result):
    assert returned_error(result)


@pytest.mark.parametrize(
    "result",
    [
        {"error": "No such order"},
        {"Error": "No such order", "order_id": "A-7"},
        {"error": True, "message": "No such order"},
        {"error": {"code": 404, "message": "No such order"}},
        {"errors": [{"message": "No such order"}], "data": None},
        {"status": "error", "error_message": "No such order"},
        {"ok": False, "reason": "No such order"},
        {"is_error": True, "content": "No such order"},
        {"result": {"error": "No such order"}},
        [{"error": "No such order"}],
        {"status": "failed", "message": "No such order"},
        {"success": "false", "message": "No such order"},
        {"error_code": "E7", "message": "No such order"},
        {"code": 404, "message": "No such order"},
        {"title": "Not Found", "status": 404, "detail": "No such order", "instance": "/orders"},
        {"error": "No such order", "order": "A-7", "user": "u-1", "region": "eu"},
        {"jsonrpc": "2.0", "id": 1, "result": MCP_ERROR},
        MCP_ERROR,
    ],
)
def test_an_error_object_gives_its_message(result):
    assert returned_error(result) == "No such order"


@pytest.mark.parametrize(
    "result",
    [
        None,
        "",
        0,
        [],
        {"error": None, "total": 3},
        {"error": ""},
        {"error": False},
        {"error": {"code": 0, "message": ""}},
        {"errors": []},
        {"errors": 3, "warnings": 1},
        {"estimate": 4.2, "error": 0.3},
        {"success": True, "errors": ["row 7 was skipped"]},
        {"status": "failed", "payment": "p-1"},
        {"status": "failed", "payment": "p-1", "reason": "The card was declined."},
        {"error_code": 0, "message": "Done"},
        {"code": 404, "name": "Atlanta"},
        {"id": "doc-7", "text": "Error: E42 means a paper jam."},
        {"id": 7, "title": "Printer", "error": "E42", "owner": "Ana", "opened": "May"},
        {"content": [{"type": "text", "text": "Fine"}], "isError": False},
        {"results": [{"error": "E42", "meaning": "Paper jam"}]},
        [{"level": "error", "message": "disk full"}],
        "Error handling in Python uses try and except.",
        "Error codes: E1 means that the door is open.",
        "Error 404 means that a page was not found.",
        "Error 404: what it means\n\nA server sends it when a page is gone.",
        "Error rates fell by half in May.",
        "Errors: 0",
        "Forbidden City tickets cost 60 yuan.",
        "Timeout settings are under Preferences.",
        "Access denied errors mean that the role is missing.",
        {"status": "failed"},
        {"code": 404, "city": "Atlanta"},
        {"message": "Your order has shipped."},
        "Error: none",
        "Failed: 0, passed: 12",
        "Failed payments are tried again after three days.",
        "If the display shows Error: E42, restart the printer.",
        "[ERROR] disk full\n[INFO] cleaned up",
        "ValueError is raised for a bad argument.",
    ],
)
def test_these_results_are_not_errors(result):
    assert returned_error(result) is None


def test_an_error_may_echo_the_arguments():
    arguments = {"origin": "JFK", "destination": "SEA", "date": "2026-05-20"}

    assert returned_error({"error": "No flights"} | arguments, arguments) == "No flights"


def test_a_returned_error_fails_the_tool_and_keeps_its_result():
    root = agent("Where is A-7?", "I cannot find it.")

    run = run_of(root, tool("find", {}, MCP_ERROR, parent=root))

    (call,) = run.tool_calls
    assert (call.error, call.error_returned, call.error_type) == (True, True, None)
    assert (call.error_message, call.result) == ("No such order", MCP_ERROR)
    assert not run.error


@pytest.mark.parametrize(
    "part",
    [
        {"type": "tool_result", "tool_use_id": "c1", "content": "No such order", "is_error": True},
        {"toolResult": {"toolUseId": "c1", "content": "No such order", "status": "error"}},
        {"type": "tool-result", "output": {"type": "error-text", "value": "No such order"}},
    ],
)
@pytest.mark.parametrize("with_span", [True, False])
def test_the_flag_on_a_result_in_the_messages_fails_the_tool(part, with_span):
    root = agent()
    messages = [
        {"role": "user", "content": "Where is A-7?"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find"}]},
        {"role": "user", "content": [part]},
    ]
    spans = [tool("find", parent=root)] * with_span

    (call,) = run_of(root, *spans, chat(messages, "Sorry.", parent=root, start=2)).tool_calls

    assert (call.error, call.error_message) == (True, "No such order")


def test_each_failure_keeps_its_message():
    def raising(message):
        details = {"exception.type": "OSError", "exception.message": message}
        return {"error": True, "events": [("exception", details)]}

    root = agent("Hi", **raising("gave up"))

    run = run_of(
        root, chat(parent=root, **raising("overloaded")), tool("t", parent=root, **raising("shut"))
    )

    failures = [run, *run.model_calls, *run.tool_calls]
    assert [each.error_message for each in failures] == ["gave up", "overloaded", "shut"]
    assert not run.tool_calls[0].error_returned


@pytest.mark.shared
def test_the_airline_conversations_have_73_tool_errors():
    with gzip.open(SHARED / "data/trajectories/tau_airline.jsonl.gz") as lines:
        messages = [m for line in lines for m in json.loads(line)["messages"]]
    results = [m["content"] for m in messages if m["role"] == "tool"]
    parsed = [json.loads(r) if r.startswith(("{", "[")) else r for r in results]

    assert sum(returned_error(result) is not None for result in parsed) == 73
