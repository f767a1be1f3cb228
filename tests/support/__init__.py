"""What several test files share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = (ROOT / os.environ.get("GOLDSPAN_SHARED", "../shared")).resolve()
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
GOLDSPAN = [sys.executable, "-m", "goldspan_cli"]


def run_goldspan(*arguments, cwd=None, env=None):
    """Runs the real command, and gives the finished process with its output as text."""
    return subprocess.run(
        [*GOLDSPAN, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
