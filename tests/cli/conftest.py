import subprocess
import sys

import pytest

from goldspan_cli.main import main


@pytest.fixture
def goldspan(tmp_path, monkeypatch, capfd):
    """Runs a command in `tmp_path` and in this process, which has the heavy imports already.

    Not for what takes a process over: running an agent, or opening a data folder.
    """
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        monkeypatch.setattr(sys, "argv", ["goldspan", *words.split(), *map(str, more)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        return subprocess.CompletedProcess(sys.argv, end.value.code, *capfd.readouterr())

    return run
