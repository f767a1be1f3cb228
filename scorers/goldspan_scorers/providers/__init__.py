"""Calls to a chat model of any provider. Start with `client.ModelClient`."""
