"""Replay: an agent runs again while its tools and models answer from a recorded trace."""
