"""Golden cases, offline evaluation and replay."""
