"""Receiving OTLP over HTTP and gRPC, and storing it before it is acknowledged."""
