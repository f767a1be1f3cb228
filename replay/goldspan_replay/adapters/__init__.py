"""Hooks into model clients and agent frameworks, through which a replay answers their calls."""
