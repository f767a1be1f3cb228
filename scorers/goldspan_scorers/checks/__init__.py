"""Scorers that need no model. Each is a table of settings that can be called."""
