"""From finished spans to the collector or a file."""
