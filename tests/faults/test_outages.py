"""A collector whose ClickHouse server, a stand-in behind a proxy, fails."""

import socket
import threading
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from goldspan_collector.limits import Limits
from goldspan_collector.store import StoreError, summary
from support.collector import running
from support.faults import scenarios as faults
from support.faults.rig import new_rig

pytestmark = pytest.mark.slow  # The outages last for real seconds.


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with new_rig(tmp_path_factory.mktemp("outages"), server=True, quick=True) as rig:
        rig.limits = replace(rig.limits, drain_seconds=1, finish_seconds=0.5)
        yield rig


def test_a_failing_store_loses_nothing_and_doubles_nothing(rig):
    for fault in faults.STORE_FAULTS:
        faults.store_fault(rig, fault, requests=8)
    rig.check()


def test_a_store_that_hangs_blocks_neither_refusals_nor_the_api_nor_the_exit(rig):
    faults.overload(rig, senders=80, size=64_000)
    faults.terminate_while_the_store_hangs(rig)
    rig.check()


def test_a_query_that_hangs_does_not_hold_up_a_stop(monkeypatch):
    began, released, ended = (threading.Event() for _ in range(3))

    def hang(*_):
        began.set()
        released.wait(60)
        ended.set()
        raise StoreError("The store did not answer.")

    monkeypatch.setattr(summary, "totals", hang)
    with socket.socket() as reader:
        with running(limits=Limits(drain_seconds=1)) as collector:
            reader.connect(("127.0.0.1", urlsplit(collector.url).port))
            reader.sendall(b"GET /api/summary HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert began.wait(60)
        assert not ended.is_set()
        released.set()
