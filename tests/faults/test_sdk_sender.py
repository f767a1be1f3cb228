"""An agent that uses the SDK loses no run while the collector is killed and started again."""

import pytest

from support.faults import scenarios as faults
from support.faults.rig import new_rig


@pytest.mark.slow
def test_no_run_is_lost_or_counted_twice_across_a_restart(tmp_path):
    with new_rig(tmp_path, quick=True) as rig:
        faults.sdk_across_restarts(rig, 1, runs_while_away=20)
        rig.check()
