"""The long run of the faults that tests/faults tries quickly, with the product's own limits.

    python benchmarks/faults.py [GROUP ...] [--seed N] [--kills N]

Each group drives real `goldspan serve` processes on loopback. The traffic is simulated, the judge
is scripted, and the ClickHouse server is a stand-in over the embedded engine. Linux only.
"""

import argparse
import re
import sys
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.faults import scenarios as faults
from support.faults.rig import new_rig


@contextmanager
def rig_in(parent, **options):
    with tempfile.TemporaryDirectory(dir=parent) as folder, new_rig(Path(folder), **options) as rig:
        yield rig


def attempt(rig, scenario, *arguments, **options):
    said = scenario(rig, *arguments, **options)
    rig.check()
    name = " ".join([scenario.__name__, *(each for each in arguments if isinstance(each, str))])
    print(f"{name}: {said}. Exact for {rig.ledger.runs:,} runs so far.", flush=True)


def kills(options):
    with rig_in(None, seed=options.seed) as rig:
        attempt(rig, faults.kill_under_load, options.kills, again_in_start_up=0.1)


def sdk(options):
    with rig_in(None, seed=options.seed) as rig:
        attempt(rig, faults.sdk_across_restarts, 10, runs_while_away=400)


def crashes(options):
    for seed in range(options.seed, options.seed + 5):
        with rig_in(None, seed=seed) as rig:
            attempt(rig, faults.kill_while_the_folder_is_made)
    with rig_in(None, seed=options.seed) as rig:
        attempt(rig, faults.kill_during_a_migration, 5)


def judge_kills(options):
    with rig_in(None, seed=options.seed, judge=True) as rig:
        attempt(rig, faults.kill_under_load, 5)
        attempt(rig, faults.terminate_under_load, 3)


def outages(options):
    with rig_in(None, seed=options.seed, server=True) as rig:
        for fault in faults.STORE_FAULTS:
            attempt(rig, faults.store_fault, fault, 100)
        attempt(rig, faults.terminate_while_the_store_hangs)


def full_disk(options):
    with rig_in(options.small_disk, seed=options.seed) as rig:
        attempt(rig, faults.embedded_store_out_of_disk, 10, small_disk=bool(options.small_disk))


def judge_outages(options):
    with rig_in(None, seed=options.seed, judge=True) as rig:
        for fault in faults.JUDGE_FAULTS:
            attempt(rig, faults.judge_fault, fault, 100)


def troubles(options):
    with rig_in(None, seed=options.seed, scripted=True) as rig:
        attempt(rig, faults.bad_scorers)
        attempt(rig, faults.poisonous_trace, 500)
        attempt(rig, faults.clocks_days_off)
        attempt(rig, faults.endless_trace, 5)


def memory(options):
    """Memory is bounded if four times the load takes about the same."""
    peaks = []
    for senders in (64, 256):
        with rig_in(None, seed=options.seed, server=True) as rig:
            rig.start()
            idle = peak_mib(rig)
            attempt(rig, faults.overload, senders, 4 * 2**20)
            peaks.append(peak_mib(rig))
            print(
                f"  {4 * senders} MiB offered: a peak of {peaks[-1]} MiB, from {idle} MiB",
                flush=True,
            )
    print(f"  four times the load took {peaks[1] / peaks[0]:.2f} times the memory")
    assert peaks[1] < 1.5 * peaks[0]


def peak_mib(rig):
    status = Path(f"/proc/{rig.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) // 1024


def main():
    every = (kills, sdk, crashes, judge_kills, outages, full_disk, judge_outages, troubles, memory)
    groups = {group.__name__: group for group in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(groups)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=100, help="how many, in the group `kills`")
    parser.add_argument(
        "--small-disk", metavar="DIR", help="a file system of about 200 MB that may be filled up"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - groups.keys():
        parser.error(f"there is no group {min(unknown)!r}")
    failed = []
    for name in options.groups or groups:
        try:
            groups[name](options)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
