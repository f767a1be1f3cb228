"""The `goldspan` command."""
