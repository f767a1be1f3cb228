"""What goldspan is compared with: its last release, and other products with their telemetry off."""

import os
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
from meter import WORK, require, wait_for

from support import ROOT
from support.collector import free_port

RELEASE, _RELEASE_COMMIT = "goldspan 0.1", "c9d577c"
QUIET = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "TRACELOOP_TELEMETRY": "false",
    "TRACELOOP_METRICS_ENABLED": "false",
    "DO_NOT_TRACK": "true",
}


@dataclass(frozen=True, kw_only=True)
class Server:
    name: str
    packages: str
    command: str
    environment: dict[str, str]
    database: str
    count: str  # SQL for the spans stored.
    tokens: str  # And for their input and output tokens.


PHOENIX = Server(
    name="Phoenix 20.26.1",
    packages="arize-phoenix==20.26.1 opentelemetry-sdk==1.45.0 opentelemetry-proto==1.45.0"
    " opentelemetry-exporter-otlp==1.45.0 opentelemetry-semantic-conventions==0.66b0 uvloop",
    command="phoenix serve",
    environment={
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": "{port}",
        "PHOENIX_GRPC_PORT": "{second_port}",
        "PHOENIX_WORKING_DIR": "{folder}",
    },
    database="phoenix.db",
    count="SELECT count(*) FROM spans",
    tokens="SELECT sum(llm_token_count_prompt), sum(llm_token_count_completion) FROM spans",
)
MLFLOW = Server(
    name="MLflow 3.18.2",
    packages="mlflow==3.18.2",
    command="mlflow server --backend-store-uri sqlite:///mlflow.db --host 127.0.0.1 --port {port}",
    environment={},
    database="mlflow.db",
    count="SELECT count(*) FROM spans",
    tokens="SELECT sum(input_tokens), sum(output_tokens) FROM trace_info",
)
SERVERS = (MLFLOW, PHOENIX)


@dataclass(frozen=True)
class Running:
    pid: int
    http: httpx2.Client
    database: Path

    def ask(self, sql: str) -> tuple[int, ...]:
        with closing(sqlite3.connect(self.database, timeout=60)) as connection:
            return connection.execute(sql).fetchone()


def installed(packages: str) -> Path:
    """The folder of an environment's programs. It is made once, and named for its first package."""
    folder = WORK / packages.split()[0].replace("==", "-")
    if not (folder / "installed").exists():
        print(f"Installing {packages.split()[0]}", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet"]  # pip gives up on some of these.
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        install = [*uv, "pip", "install", "--compile-bytecode", "--python", folder]
        subprocess.run([*install, *packages.split()], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def release_environment() -> dict[str, str]:
    """With these variables, `serve_process` runs the last release, with today's libraries."""
    folder = WORK / _RELEASE_COMMIT
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", _RELEASE_COMMIT], cwd=ROOT)
        subprocess.run(["tar", "--extract"], input=archive, cwd=folder, check=True)
        (folder / "installed").touch()
    packages = sorted({each.parent for each in folder.glob("*/goldspan*") if each.is_dir()})
    return {"PYTHONPATH": os.pathsep.join(map(str, packages))}


def environment() -> dict[str, str]:
    ours = ("PYTHONPATH", "OTEL_", "ANTHROPIC_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | QUIET


@contextmanager
def serving(server: Server, folder: Path) -> Iterator[Running]:
    programs = installed(server.packages)
    blanks = {"port": free_port(), "second_port": free_port(), "folder": folder}
    env = environment() | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    env |= {name: value.format(**blanks) for name, value in server.environment.items()}
    url, log = f"http://127.0.0.1:{blanks['port']}", folder / "log"
    http = httpx2.Client(base_url=url, headers={"x-mlflow-experiment-id": "0"}, timeout=600)
    with log.open("w") as output:
        command = server.command.format(**blanks).split()
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )

    def answers() -> bool:
        require(process.poll() is None, f"{server.name} did not start:\n{log.read_text()}")
        with suppress(httpx2.TransportError):
            return http.get("/health").is_success
        return False

    try:
        wait_for(answers)
        yield Running(process.pid, http, folder / server.database)
    finally:
        http.close()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
