"""Feedback from users and outside evaluators: how it is received, and how it becomes scores."""
