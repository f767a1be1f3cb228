"""The airline agent in the OpenAI Agents SDK, which remembers conversations in sessions."""

from agents import Agent, Runner, SQLiteSession, function_tool
from openinference.instrumentation import using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from support.airline.tools import POLICY, TOOLS

OpenAIAgentsInstrumentor().instrument()  # This replaces the exporter that sends traces to OpenAI.
agent = Agent("airline", model="gpt-4o", instructions=POLICY, tools=[*map(function_tool, TOOLS)])
sessions = {}


def chat(message, session_id):
    if session_id not in sessions:
        sessions[session_id] = SQLiteSession(session_id)
    with using_session(session_id):
        # Some turns of the data have more than the default of ten model calls.
        result = Runner.run_sync(agent, message, session=sessions[session_id], max_turns=40)
    return result.final_output
