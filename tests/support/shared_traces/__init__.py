"""Programs whose traces hold several runs. Each is a process, since tracing is global."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from support import ROOT


@contextmanager
def program(name, *arguments):
    """Yields a function that sends the program a line, and returns the JSON that it then prints."""
    command = [sys.executable, "-m", f"support.shared_traces.{name}", *arguments]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield ask
        finally:
            process.kill()
