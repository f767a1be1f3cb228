"""Background threads, leases and logging."""
