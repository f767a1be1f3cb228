import pytest

from support.servers.anthropic_server import AnthropicServer


@pytest.fixture
def server(monkeypatch):
    with AnthropicServer() as server:
        server.install(monkeypatch)
        yield server
