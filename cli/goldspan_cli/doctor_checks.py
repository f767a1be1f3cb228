"""The checks of `goldspan doctor`, from this machine's side."""

import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from logging.handlers import BufferingHandler

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from goldspan.attributes import ORIGIN
from goldspan.export.exporters import to_endpoint
from goldspan_cli.collector_client import RefusalError, call, shown
from goldspan_cli.terminal.console import plain
from goldspan_traces import InputError

_ORIGIN = "doctor"  # Only the origin "production" enters production figures, or is judged.
_REPLY_SECONDS = 40  # The collector gives its own checks less than this.


@dataclass(frozen=True)
class DoctorCheck:
    name: str
    status: str  # ok, warning, failed or skipped.
    detail: str  # Unless all is well, it ends with what to fix.


def examine(url: str, timeout: float) -> Iterator[DoctorCheck]:
    try:
        report = call(url, "GET", "/api/doctor", timeout=_REPLY_SECONDS).json()
    except InputError as error:
        yield _check("collector", "failed", str(error))
        for name in ("store", "judge", "span"):
            yield DoctorCheck(name, "skipped", "it needs the collector")
        return
    theirs, role, settle = report["version"], report["role"], report["settle_seconds"]
    inner = [_check(name, **found) for name, found in report["checks"].items()]
    state, ours = f"goldspan {theirs} answers at {shown(url)}", version("goldspan")
    if theirs == ours:
        yield _check("collector", "ok", state)
    else:
        yield _check("collector", "warning", f"{state}, but this is {ours}; upgrade the older one")
    yield from inner
    if inner[0].status == "failed":
        yield DoctorCheck("span", "skipped", "it needs the store and its workers")
    elif role == "worker" and not _otel("ENDPOINT")[1]:
        remedy = "set OTEL_EXPORTER_OTLP_ENDPOINT to a receiver's address"
        yield DoctorCheck("span", "skipped", f"agents do not send to a worker; {remedy}")
    else:
        try:
            yield _check("span", *_follow(url, _send(url), settle, timeout))
        except InputError as error:
            yield _check("span", "failed", str(error))
    if inner[0].status != "failed" and theirs == ours:
        yield from _traffic(url)


def _traffic(url: str) -> Iterator[DoctorCheck]:
    """A warning for each thing that the last day's traces lack."""
    try:
        found = call(url, "GET", "/api/notices", params={"since": "1d"}, timeout=_REPLY_SECONDS)
    except InputError as error:
        yield _check("traffic", "warning", f"the last day's traces could not be checked: {error}")
        return
    yield from (_check("traffic", "warning", notice["message"]) for notice in found.json())


def _check(name: str, status: str, detail: str) -> DoctorCheck:
    return DoctorCheck(name, status, plain(detail))


def _otel(setting: str) -> tuple[str, str]:
    """The variable that the exporter would read, and its value."""
    own = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    name = own if os.environ.get(own) else f"OTEL_EXPORTER_OTLP_{setting}"
    return name, os.environ.get(name, "")


def _send(url: str) -> str:
    """Sends a test span through the SDK's exporter, and gives its trace id."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        raise InputError("The SDK sends nothing while OTEL_SDK_DISABLED is set. Unset it.")
    variable, endpoint = _otel("ENDPOINT")
    key = os.environ.get("GOLDSPAN_INGEST_KEY") or os.environ.get("GOLDSPAN_API_KEY")
    span, heard = _test_span(), BufferingHandler(capacity=1000)
    library = logging.getLogger("opentelemetry")  # The exporter says why it failed only there.
    library.addHandler(heard)
    try:
        # The variables may name a vendor, who must not get our key.
        own_key = None if _otel("HEADERS")[1] else key
        exporter = to_endpoint(None, None) if endpoint else to_endpoint(url, own_key)
        result = exporter.export([span])
        exporter.shutdown()  # type: ignore[no-untyped-call]
    except (ValueError, OSError, RuntimeError) as error:
        raise InputError(f"The exporter cannot start ({error}). Check OTEL_EXPORTER_*.") from error
    finally:
        library.removeHandler(heard)
    if result is not SpanExportResult.SUCCESS:
        target = f"{shown(endpoint)} ({variable})" if endpoint else shown(url)
        raise InputError(f"{target} did not take the span: {_why_not(heard.buffer, variable)}.")
    return f"{span.context.trace_id:032x}"


def _test_span() -> ReadableSpan:
    resource = Resource.create({"service.name": "goldspan-doctor", ORIGIN: _ORIGIN})
    tracer = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False).get_tracer("goldspan")
    attributes = {"gen_ai.operation.name": "invoke_agent", ORIGIN: _ORIGIN}
    span = tracer.start_span("invoke_agent doctor", attributes=attributes)
    span.end()
    assert isinstance(span, ReadableSpan)
    return span


def _why_not(heard: list[logging.LogRecord], variable: str) -> str:
    """Explains a failed export from its status alone, since the exporter's log may hold a key."""
    arguments = (each for record in heard for each in record.args or ())
    status = next((each for each in arguments if isinstance(each, int) and each >= 400), None)
    if status in (401, 403):
        header = f'{_otel("HEADERS")[0]}="Authorization=Bearer%20KEY"'
        return f"it answered {status}; set {header}, or give goldspan.init an api_key"
    if status in (404, 405):
        path = "ends with /v1/traces" if "TRACES" in variable else "is given without /v1/traces"
        return f"it answered {status}; the address in {variable} {path}"
    if status:
        return f"it answered {status}; see its log"
    return (
        "it is not there, or kept asking for another try; see its log, and check that this is the "
        "port of OTLP over HTTP (4318), since the SDK does not use gRPC (4317)"
    )


def _follow(url: str, trace_id: str, settle: float, timeout: float) -> tuple[str, str]:
    """Waits for the test span to become a run, and returns the check's status and message."""
    sent = f"trace {trace_id} was acknowledged"
    if settle >= timeout:
        wait = f"runs.settle_seconds is {settle:g}; give a longer --timeout to see it become a run"
        return "warning", f"{sent}, but {wait}"
    started = time.monotonic()
    while not _is_run(url, trace_id):
        if time.monotonic() - started > timeout:
            variable, endpoint = _otel("ENDPOINT")
            remedy = "check that a worker runs for every shard, and read its log"
            if endpoint and not endpoint.startswith(url.rstrip("/")):
                remedy = f"check that {shown(endpoint)} ({variable}) forwards to {shown(url)}"
            return "failed", f"{sent}, but is no run after {timeout:g} s; {remedy}"
        time.sleep(0.2)
    return (
        "ok",
        f"trace {trace_id} was sent, and was a run {time.monotonic() - started:.1f} s later",
    )


def _is_run(url: str, trace_id: str) -> bool:
    try:
        call(url, "GET", f"/api/runs/{trace_id}", timeout=_REPLY_SECONDS)
    except RefusalError as error:
        if error.status != 404:
            raise
        return False
    return True
