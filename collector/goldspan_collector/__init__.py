"""The service: receives OTLP, stores it in ClickHouse, scores runs and serves the results."""
