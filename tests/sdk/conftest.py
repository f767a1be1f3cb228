"""Gives each test a process in which neither goldspan nor OpenTelemetry is set up."""

import pytest
from opentelemetry import trace
from opentelemetry.util._once import Once

from goldspan import settings
from goldspan.calls.capture import capture
from support.sdk_spans import Receiver
from support.servers.model_server import ModelServer


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())
    monkeypatch.setattr(settings, "current", settings.SdkSettings())
    yield
    if settings.current.sender:
        settings.current.sender.retire()


@pytest.fixture
def spans(fresh_process):
    with capture() as captured:
        yield captured.spans


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def models():
    with ModelServer() as server:
        yield server
