"""A collector with a scripted judge is killed and stopped, and what it relies on fails."""

from dataclasses import replace

import pytest

from support.faults import scenarios as faults
from support.faults.rig import new_rig

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with new_rig(tmp_path_factory.mktemp("crashes"), judge=True, quick=True) as rig:
        # A stop ends with its work, so these only keep a busy machine from cutting it short.
        rig.limits = replace(rig.limits, drain_seconds=25, finish_seconds=30)
        yield rig


def test_kills_lose_nothing_and_cost_no_more_than_the_calls_in_flight(rig):
    faults.kill_while_the_folder_is_made(rig)
    faults.kill_during_a_migration(rig, times=1)
    faults.kill_under_load(rig, times=1)
    rig.check()


def test_sigterm_drains_and_pays_for_nothing_twice(rig):
    faults.terminate_under_load(rig, times=1)
    rig.check()


def test_passing_faults_need_no_restart(rig):
    for fault in faults.JUDGE_FAULTS:
        faults.judge_fault(rig, fault, runs=2)
    faults.embedded_store_out_of_disk(rig, times=1)
    rig.check()
