"""Delivering finished spans to the collector or to a file."""
