"""A collector whose ClickHouse server, a stand-in behind a proxy, fails."""

from dataclasses import replace

import pytest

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
