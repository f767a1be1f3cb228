"""One reader for each way in which libraries describe a span."""
