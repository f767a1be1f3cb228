"""The airline agent in LangGraph, which remembers conversations with a checkpointer."""

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from openinference.instrumentation.langchain import LangChainInstrumentor

from support.airline.tools import POLICY, TOOLS

LangChainInstrumentor().instrument()
agent = create_agent("openai:gpt-4o", TOOLS, system_prompt=POLICY, checkpointer=InMemorySaver())


def chat(message, session_id):
    state = agent.invoke(
        {"messages": [{"role": "user", "content": message}]},
        {"configurable": {"thread_id": session_id}},
    )
    return state["messages"][-1].text
