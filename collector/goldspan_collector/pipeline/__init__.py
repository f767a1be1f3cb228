"""From stored spans to runs with their local scores."""
