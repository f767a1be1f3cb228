"""Decorators and client wrappers that make an agent emit OpenTelemetry spans."""
