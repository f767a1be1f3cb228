"""Tracing the Anthropic and OpenAI clients."""
