"""The airline agent in pydantic-ai, which keeps each conversation's messages."""

from pydantic_ai import Agent

from support.airline.tools import POLICY, TOOLS

Agent.instrument_all()
agent = Agent("openai:gpt-4o", name="airline", instructions=POLICY, tools=TOOLS)
memory = {}


def chat(message, session_id):
    history = memory.get(session_id)
    result = agent.run_sync(message, message_history=history, conversation_id=session_id)
    memory[session_id] = result.all_messages()
    return result.output
