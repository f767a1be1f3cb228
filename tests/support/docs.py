"""Runs the fenced examples of a docs page, in order, in a scratch folder.

    ```toml title="goldspan.toml"   is written to that file (any language)
    ```python                       is run
    ```console                      each `$ command` is run by bash

A command must exit 0, or as its closing `# exits 1` says. The lines under it must occur in its
output in that order, whatever the spacing; `...` stands for anything. A command that ends in `&`
is a server: the page goes on once it has printed those lines, and it is stopped at the end. Each
command has its own shell, but `cd FOLDER` and `export NAME=value` carry over. Other blocks are
not run.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from support import ROOT

_FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_page(page, folder, *, replace=None, env=None):
    """`page` starts from the project's root. The folder gets a copy of examples/.

    `replace` swaps text in the page first, such as a fixed port for a free one.
    """
    text = (ROOT / page).read_text(encoding="utf-8")
    for old, new in (replace or {}).items():
        assert old in text, f"{page} does not hold {old!r}"
        text = text.replace(old, str(new))
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    with ExitStack() as servers:
        shell = _Shell(folder, env or {}, servers)
        for language, options, body in _FENCE.findall(text):
            if title := re.search(r'title="(.+?)"', options):
                (shell.folder / title[1]).parent.mkdir(parents=True, exist_ok=True)
                (shell.folder / title[1]).write_text(body, encoding="utf-8")
            elif language == "python":
                shell.run([sys.executable, "-c", body])
            elif language == "console":
                for command, expected in _COMMAND.findall(body):
                    shell.type(command, expected)
    assert shell.commands, f"{page} has no example to run"


class _Shell:
    def __init__(self, folder, env, servers):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.folder, self.servers, self.commands = folder, servers, 0
        self.env = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **env}

    def type(self, command, expected):
        if moved := re.fullmatch(r"cd (\S+)", command):
            self.folder = (self.folder / moved[1]).resolve(strict=True)
        elif exported := re.fullmatch(r"export (\w+)=(\S*)", command):
            self.env[exported[1]] = exported[2]
        elif command.endswith("&"):
            self.serve(command[:-1], expected)
        else:
            status = re.search(r"# exits (\d+)$", command)
            output = self.run(
                ["bash", "-o", "pipefail", "-c", command], int(status[1]) if status else 0
            )
            assert not (line := _missing(expected, output)), f"{command}\nlacks {line!r}:\n{output}"

    def start(self, arguments, output):
        self.commands += 1
        return subprocess.Popen(
            arguments,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self, arguments, status=0):
        process = self.start(arguments, subprocess.PIPE)
        self.servers.callback(_stop, process)
        output = process.communicate()[0].decode()
        assert process.returncode == status, (
            f"{arguments[-1]}\nexited {process.returncode}:\n{output}"
        )
        return output

    def serve(self, command, expected):
        log = Path(self.servers.enter_context(tempfile.TemporaryDirectory())) / "output"
        with log.open("wb") as output:
            process = self.start(["bash", "-c", command], output)
        self.servers.callback(_stop, process)
        end = time.monotonic() + 120
        while line := _missing(expected, log.read_text(errors="replace")):
            running = process.poll() is None and time.monotonic() < end
            assert running, f"{command}\nlacks {line!r}:\n{log.read_text()}"
            time.sleep(0.05)


def _missing(expected, output):
    """The first expected line that the output does not have in its place."""
    output, position = " ".join(output.split()), 0
    for line in expected.splitlines():
        for part in " ".join(line.split()).split("..."):
            position = output.find(part.strip(), position)
            if position < 0:
                return line
            position += len(part.strip())
    return None


def _stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
