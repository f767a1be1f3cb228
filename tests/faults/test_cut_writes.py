"""The embedded engine reports success for files that it could not write whole."""

import subprocess
import sys

# In a process of its own, since the limit holds for every file of a process.
PROGRAM = """
import resource
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from goldspan_collector.store import StoreError
from goldspan_collector.store.connect import open_folder
from goldspan_collector.store.table import Table

# As under a quota, nothing that a program can ask beforehand shows the limit.
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.getrlimit = lambda _: limits
table = Table(name="t", columns="a UInt8, s String DEFAULT randomString(9000)", order_by="a")

@contextmanager
def files_cut_short():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    with suppress(StoreError):
        yield
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)

def insert(number):
    store.insert(table, [{"a": number}])
    print(number, end=" ")

with closing(open_folder(Path("data"))) as store:
    store.execute(*table.create(store.layout))
    insert(1)
    with files_cut_short():
        insert(2)
    print(store.writes_fail, end=" ")
    insert(3)
    with files_cut_short():
        store.execute("OPTIMIZE TABLE t FINAL")
        insert(4)
    print(store.tuples("SELECT a, length(s) FROM t ORDER BY a"))

    # An insert that is under way while another one fails leaves the tables as that one loaded them.
    statements, execute = [], store.execute
    with suppress(StoreError), store._writing("t"):
        with files_cut_short():
            insert(5)
        store.execute = lambda sql: (statements.append(sql), execute(sql))
    print(statements)
"""


def test_a_cut_insert_is_not_acknowledged_and_a_cut_merge_loses_nothing(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)

    assert said == "1 True 3 [(1, 9000), (3, 9000)]\n[]\n"
