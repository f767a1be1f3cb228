"""ClickHouse, which holds all state and the work queue: connections, schema and queries."""

from goldspan_collector.store.client import Store, StoreError

__all__ = ["Store", "StoreError"]
