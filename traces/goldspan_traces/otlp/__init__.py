"""OTLP requests and trace files, decoded into spans and log records."""
