"""The agent under test: a Python function or an HTTP endpoint."""
