"""Writers that come at about the same time share an insert, and a lone one does not wait."""

import threading
from concurrent.futures import ThreadPoolExecutor

from goldspan_collector.store.group_commit import GroupCommit
from support.collector import eventually

FOREVER = 3600  # A wait that no writer ends would run into the suite's time limit.


def test_a_lone_writer_never_waits():
    inserts = []
    commit = GroupCommit("numbers", inserts.append, FOREVER)

    for number in range(3):
        commit.write([number])

    assert inserts == [[0], [1], [2]]


def test_an_insert_waits_for_as_many_writers_as_were_seen_at_once():
    inserts, may_end = [], threading.Event()

    def insert(items):
        inserts.append(sorted(items))
        may_end.wait()

    commit = GroupCommit("numbers", insert, FOREVER)
    with ThreadPoolExecutor(3) as pool:
        first = pool.submit(commit.write, [0])
        eventually(lambda: inserts)
        pool.submit(commit.write, [1])
        eventually(lambda: commit._writers)
        may_end.set()
        first.result()
        pool.submit(commit.write, [2])

    assert inserts == [[0], [1, 2]]
