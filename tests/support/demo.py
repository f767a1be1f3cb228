"""The demo's finished data. `goldspan demo` runs once in a test session, whoever asks first.

To reuse it between sessions while you work, set GOLDSPAN_TEST_SESSION to a folder.
"""

import fcntl
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support import run_goldspan
from support.collector import new_store
from support.servers.anthropic_server import AnthropicServer

# This process may hold the tests' own folder, and so cannot open the demo's.
_DUMP = """
import sys
from pathlib import Path
from goldspan_collector.store.connect import open_folder

out = Path(sys.argv[1])
store = open_folder(out / "data")
for table in store.query(sys.argv[2]):
    name = table["name"]
    store.execute(f"INSERT INTO FUNCTION file('{out}/{name}.native', Native) SELECT * FROM {name}")
store.close()
"""
_TABLES = """
    SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0
        AND engine LIKE '%MergeTree' AND name != 'schema_versions'
"""


def demo_folder():
    """Holds `data`, the demo's data folder, and `output.txt`, what it printed."""
    out = Path(os.environ["GOLDSPAN_TEST_SESSION"]) / "demo"
    out.mkdir(exist_ok=True)
    with (out / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (out / "output.txt").exists():
            with AnthropicServer() as paid:
                demo = run_goldspan("demo", "--data", out / "data", "--port", 0, env=paid.env)
            assert demo.returncode == 0, demo.stderr
            assert not paid.requests, "the demo used a key without being asked to"
            subprocess.run([sys.executable, "-c", _DUMP, out, _TABLES], check=True)
            (out / "output.txt").write_text(demo.stdout + demo.stderr)
    return out


@contextmanager
def demo_store():
    """A copy of the demo's database, which a test may change."""
    dumps = list(demo_folder().glob("*.native"))
    with new_store() as store:
        for dump in dumps:
            store.insert_native(dump.stem, [dump.read_bytes()])
        yield store
