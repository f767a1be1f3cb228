"""A small local classifier of what the user asks for: as a router, and as a check on the agent."""

from goldspan_scorers.intent.agreement import IntentAgreement
from goldspan_scorers.intent.router import IntentRouter, Prediction

__all__ = ["IntentAgreement", "IntentRouter", "Prediction"]
