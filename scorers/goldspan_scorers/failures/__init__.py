"""Failure modes: what went wrong in a run, and which failures are the same one."""
