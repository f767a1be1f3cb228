"""Recording one call of a decorated function or a wrapped client as a span."""
