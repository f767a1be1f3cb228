import io
import json
import logging
import socket
import sys

import pytest

from goldspan_collector.runtime.logs import log_handler
from support.collector import eventually, serve_process
from support.otlp import TRACE_ID, agent

FORMATS = pytest.mark.parametrize("log_format", ["text", "json"])


def written(log_format, *records):
    handler, output = log_handler(log_format), io.StringIO()
    handler.setStream(output)
    for each in records:
        handler.handle(each)
    return output.getvalue()


def record(message, *arguments, error=None, at=0, level=logging.WARNING, **extra):
    fields = {"name": "library", "msg": message, "args": arguments, "created": 1_790_000_000 + at}
    fields |= {"levelno": level, "levelname": logging.getLevelName(level)}
    return logging.makeLogRecord(
        fields | extra | {"exc_info": error and (type(error), error, None)}
    )


def test_an_entry_is_one_json_object_with_its_trace_and_exception():
    one = record("Could not judge trace %s", TRACE_ID, error=KeyError("a\nb"), shard=2)

    assert json.loads(written("json", one)) == {
        "time": "2026-09-21T14:13:20.000Z",
        "level": "warning",
        "logger": "library",
        "message": f"Could not judge trace {TRACE_ID}",
        "thread": one.threadName,
        "trace_id": TRACE_ID,
        "exception_type": "KeyError",
        "exception": "KeyError: 'a\\nb'\n",
        "shard": 2,
    }


@FORMATS
@pytest.mark.parametrize("line_end", ["\n", "\r", "\x85", "\u2028", "\x1b[1G", "\ud83d\n"])
def test_a_users_text_cannot_forge_a_line(log_format, line_end):
    forged = f"Köln{line_end}2026-01-01T00:00:00.000Z INFO All is well"

    lines = written(log_format, record("Service %s", forged, error=ValueError(forged))).splitlines()

    assert "All is well" in lines[0]
    assert all(line.isprintable() for line in lines)
    assert all(line.startswith("    | ") for line in lines[1:])


@FORMATS
def test_no_secret_is_written(log_format, monkeypatch):
    names = ("GOLDSPAN_API_KEY", "GOLDSPAN_INGEST_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    for number, name in enumerate(names):
        monkeypatch.setenv(name, f'hush"{number}\n')
    monkeypatch.setenv("GOLDSPAN_CLICKHOUSE", "http://db/goldspan?password=hush4")
    monkeypatch.setattr(sys, "argv", ["serve", "--clickhouse=http://writer:hush%2F5@db:8123/x"])
    secrets = [*(f'hush"{n}' for n in range(4)), "hush4", "hush/5", "https://u:hush6@proxy/"]
    text = " ".join(secrets)

    log = written(
        log_format,
        record("Refused %s", text, error=OSError(text), header=text),
        record("A slip in a format: %d", text),
        record("%s", "x" * 4994 + " " + text + " " + "x" * 20_000),
    )

    assert "hush" not in log
    assert "https://u:[secret]@proxy/" in log
    assert "A slip in a format" in log
    assert len(log) < 12_000


def test_a_fault_that_repeats_for_hours_is_counted_and_hides_no_other():
    hours = [record("Query %s failed", f"{n * 7919:x}-0", at=n) for n in range(0, 7200, 2)]
    hours.insert(1000, record("The disk is full", at=2000))
    later = record("Query %s failed", "1-0", at=9000)

    entries = list(map(json.loads, written("json", *hours, later).splitlines()))

    assert len(entries) == 5 + 23 + 2  # The first five, one in five minutes, and the two others.
    assert sum(1 + entry.get("repeats", 0) for entry in entries) == len(hours) + 1
    assert "The disk is full" in [entry["message"] for entry in entries]


def test_what_is_no_warning_is_never_left_out():
    erased = [record("Erased %d traces", n, level=logging.INFO) for n in range(20)]
    assert len(written("text", *erased).splitlines()) == 20


NOISY = """
import os, threading, warnings

def check(run):
    warnings.warn("an old call\\nwith " + os.environ["GOLDSPAN_API_KEY"])
    threading.Thread(target=lambda: 1 / 0).start()
    return True
"""


@pytest.mark.slow
def test_every_line_of_a_real_collector_is_json(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    config = '[runs]\nsettle_seconds = 0\n[scorers.noisy]\nuse = "noisy:check"'
    env = {"GOLDSPAN_API_KEY": "a-test-key"}
    with serve_process(tmp_path, "--log-format", "json", env=env, config=config) as collector:
        with socket.create_connection(("127.0.0.1", collector.http.base_url.port)) as connection:
            connection.sendall(b"not HTTP\r\n\r\n")
            connection.recv(100)
        collector.send(agent("Hi", "Hello"))
        eventually(lambda: "ZeroDivisionError" in collector.log.read_text())

    lines = [json.loads(line) for line in collector.log.open()]
    entries = {each["logger"]: each for each in lines}
    assert entries["uvicorn.error"]["level"] == "warning"
    assert "with [secret]" in [each["message"] for each in lines]
