"""From the spans and log records of a trace to runs."""
