"""Records conversations in another process, and keeps the recordings on disk."""

import functools
import gzip
import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from support import ROOT
from support.airline import script

AGENTS = {  # Each module has `chat(message, session_id)`, and no goldspan code.
    "langgraph": "support.airline.langgraph_agent",
    "pydantic-ai": "support.airline.pydantic_ai_agent",
    "openai-agents": "support.airline.openai_agents_agent",
}
FRAMEWORKS = tuple(AGENTS)
LIBRARIES = (
    "langchain",
    "langchain-core",
    "langchain-openai",
    "langgraph",
    "openai",
    "openai-agents",
    "openinference-instrumentation",
    "openinference-instrumentation-langchain",
    "openinference-instrumentation-openai-agents",
    "opentelemetry-sdk",
    "pydantic-ai-slim",
)
OUTSIDE_SETTINGS = ("ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "OPENAI_", "OTEL_")


def record(framework, conversations=range(5), fault=None):
    """Returns the turns of these conversations, in order.

    A conversation is a position in the data set, or a dict of your own in the same form. All must
    have the same system prompt, as their first message.
    """
    jobs = []
    for position, given in enumerate(conversations):
        conversation = script.conversations()[given] if isinstance(given, int) else given
        active = replace(fault, start=0) if fault and position >= fault.start else None
        key = hashlib.sha256(repr((conversation, active)).encode()).hexdigest()[:16]
        jobs.append((_cache() / f"{framework}-{key}.gz", conversation, active))
    if missing := [job for job in jobs if not job[0].exists()]:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, "-m", "support.airline"],
                input=pickle.dumps((AGENTS[framework], missing)),
                env=environment(Path(folder), missing[0][1]),
                check=True,
            )
    return [turn for job in jobs for turn in pickle.loads(gzip.decompress(job[0].read_bytes()))]


def environment(folder, conversation=None, model_url="http://127.0.0.1:9/v1"):
    """Returns the whole environment for a process that imports one of the agents.

    Tools that really run add their names to `folder / "ledger"`. No setting points off loopback.
    """
    policy = (conversation or script.conversations()[0])["messages"][0]["content"]
    (folder / "policy").write_text(policy, encoding="utf-8")
    return {k: v for k, v in os.environ.items() if not k.startswith(OUTSIDE_SETTINGS)} | {
        "PYTHONPATH": str(ROOT / "tests"),
        "AIRLINE_POLICY": str(folder / "policy"),
        "AIRLINE_LEDGER": str(folder / "ledger"),
        "OPENAI_API_KEY": "scripted",
        "OPENAI_BASE_URL": model_url,
    }


def write_traces(path, turns):
    """Saves the turns as one OTLP request, which every command reads, and returns the path."""
    path.write_bytes(b"".join(turn.request for turn in turns))  # Protobuf messages concatenate.
    return path


@functools.cache
def _cache():
    key = hashlib.sha256(repr([version(name) for name in LIBRARIES]).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        key.update(source.read_bytes())
    named = os.environ.get("GOLDSPAN_AIRLINE_CACHE") or os.environ.get("GOLDSPAN_TEST_SESSION")
    folder = Path(named or ROOT / ".bench") / f"airline-{key.hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
