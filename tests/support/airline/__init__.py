"""Real traffic: the airline conversations, played through real agents against a scripted model.

    turns = airline.record("langgraph", range(5))
    turns = airline.record("pydantic-ai", range(10), fault=airline.Fault("model_down", start=6))

The frameworks, their instrumentation and the spans are real. The model's replies and the tools'
results come from tau-bench (Sierra, MIT), and a token is four bytes. A test that records is `slow`,
and also `shared` unless it brings conversations of its own. Recordings are kept in the folder that
GOLDSPAN_AIRLINE_CACHE names, or else for the length of the test session.
"""

from support.airline.recording import AGENTS, FRAMEWORKS, environment, record, write_traces
from support.airline.script import Fault, ToolUse, Turn, conversations

__all__ = [
    "AGENTS",
    "FRAMEWORKS",
    "Fault",
    "ToolUse",
    "Turn",
    "conversations",
    "environment",
    "record",
    "write_traces",
]
