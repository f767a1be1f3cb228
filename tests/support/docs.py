"""Runs the fenced examples of a docs page, in order, in a scratch folder.

    ```toml title="goldspan.toml"   is written to that file (any language)
    ```python                       is run
    ```console                      each `$ command` is run by bash, or by `warm_start`

A command must exit 0, or as its closing `# exits 1` says. The lines under it must occur in its
output in that order, whatever the spacing; `...` stands for anything. A command that ends in `&`
is a server: the page goes on once it has printed those lines, and it is stopped at the end. Each
command has its own shell, but `cd FOLDER` and `export NAME=value` carry over. Other blocks are
not run.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from support import ROOT

_FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_PLAIN = re.compile(r"(goldspan [\w ./:=-]+?)(?: > (\S+))? *(?:#.*)?")
# Does the slow imports once, and then forks for each command.
_WARM = """
import gc, json, os, sys
import anthropic, rich.console, typer
import goldspan_replay.evaluation.suite, goldspan_replay.playback.replayer
import goldspan_scorers.intent.training
from goldspan_cli.main import main

gc.freeze()
for line in sys.stdin:
    sys.argv, folder, env, outputs = json.loads(line)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    main()
"""


@contextmanager
def warm_start():
    """A `start` for `run_page`, with which a plain `goldspan` command need not import anew."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", "-u", "-c", _WARM]
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:

        def start(*request):
            print(json.dumps(request, default=str), file=process.stdin, flush=True)
            return int(process.stdout.readline())

        try:
            yield start
        finally:
            _stop(process)


def run_page(page, folder, *, replace=None, env=None, start=None):
    """`page` starts from the project's root. The folder gets a copy of examples/.

    `replace` swaps text in the page first, such as a fixed port for a free one.
    """
    text = (ROOT / page).read_text(encoding="utf-8")
    for old, new in (replace or {}).items():
        assert old in text, f"{page} does not hold {old!r}"
        text = text.replace(old, str(new))
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    with ExitStack() as servers:
        shell = _Shell(folder, env or {}, servers, start)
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
    def __init__(self, folder, env, servers, warm):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.folder, self.servers, self.warm, self.commands = folder, servers, warm, 0
        self.env = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **env}

    def type(self, command, expected):
        if moved := re.fullmatch(r"cd (\S+)", command):
            self.folder = (self.folder / moved[1]).resolve(strict=True)
        elif exported := re.fullmatch(r"export (\w+)=(\S*)", command):
            self.env[exported[1]] = exported[2]
        elif command.endswith("&"):
            self.serve(command[:-1], expected)
        else:
            stated = re.search(r"# exits (\d+)$", command)
            status = int(stated[1]) if stated else 0
            if plain := self.warm and _PLAIN.fullmatch(command.replace("\\\n", "")):
                output = self.run_warm(*plain.groups(), status)
            else:
                output = self.run(["bash", "-o", "pipefail", "-c", command], status)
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

    def run_warm(self, command, redirected, status):
        self.commands += 1
        with tempfile.NamedTemporaryFile() as log:
            if redirected:
                (self.folder / redirected).write_bytes(b"")
            outputs = [redirected or log.name, log.name]
            exited = self.warm(command.split(), self.folder, self.env, outputs)
            output = log.read().decode()
        assert exited == status, f"{command}\nexited {exited}:\n{output}"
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
