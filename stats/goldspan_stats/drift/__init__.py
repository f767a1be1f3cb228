"""Finding changes in an agent's traffic, and their likely causes. docs/alerts.md has the method."""
